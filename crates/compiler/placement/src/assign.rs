//! Gives every dispatch of a program a device, weighing the cost of crossing between them.

use std::collections::BTreeSet;
use std::fmt;

use coralnpu_target::{DDR, Features};

use crate::record::{Device, Verdict};
use crate::{Estimate, Hops, Unsupported, Workload, check_support, estimate};

/// What the NPU's external memory holds, less room for the gaps between buffers.
const ADDRESSABLE_BYTES: u64 = DDR.size as u64 - (64 << 10);

/// One use of a dispatch. Nodes come in program order.
#[derive(Clone, Debug)]
pub struct Node {
    pub workload: Workload,
    /// The positions of the nodes whose results it reads.
    pub producers: BTreeSet<usize>,
    /// The device that the program itself asks for.
    pub affinity: Option<Device>,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub features: Features,
    /// How many times as fast as the host the NPU must be.
    pub threshold: f64,
    pub has_host: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub device: Device,
    pub reason: Reason,
    /// The figures of the last comparison.
    pub estimate: Estimate,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Affinity,
    NoHost,
    Unsupported(Unsupported),
    TooLarge { bytes: u64, max_bytes: u64 },
    Speedup { speedup: f64, threshold: f64 },
}

impl Decision {
    pub fn verdict(&self) -> Verdict {
        match self.reason {
            Reason::Affinity => Verdict::Affinity,
            Reason::NoHost => Verdict::NoHost,
            Reason::Unsupported(_) => Verdict::Unsupported,
            Reason::TooLarge { .. } => Verdict::TooLarge,
            Reason::Speedup { .. } if self.device == Device::Npu => Verdict::MeetsThreshold,
            Reason::Speedup { .. } => Verdict::NotWorthIt,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Affinity => f.write_str("the program sets its affinity"),
            Self::NoHost => f.write_str("there is no host device"),
            Self::Unsupported(cause) => write!(f, "unsupported: {cause}"),
            Self::TooLarge { bytes, max_bytes } => {
                write!(f, "it moves {bytes} bytes, over the limit of {max_bytes}")
            }
            Self::Speedup { speedup, threshold } => {
                write!(f, "estimated speed-up {speedup:.2}, threshold {threshold}")
            }
        }
    }
}

/// One decision for each node.
pub fn place(nodes: &[Node], policy: &Policy) -> Vec<Decision> {
    let mut neighbours: Vec<_> = nodes.iter().map(|node| node.producers.clone()).collect();
    let mut decisions = Vec::with_capacity(nodes.len());
    for (index, node) in nodes.iter().enumerate() {
        decisions.push(decide(node, policy, hops(&node.producers, &decisions)));
        for &producer in &node.producers {
            neighbours[producer].insert(index);
        }
    }
    for index in (0..nodes.len()).rev().chain(0..nodes.len()) {
        let hops = hops(&neighbours[index], &decisions);
        let moving_saves_hops = match decisions[index].device {
            Device::Npu => hops.npu_neighbours < hops.host_neighbours,
            Device::Host => hops.host_neighbours < hops.npu_neighbours,
        };
        if moving_saves_hops {
            decisions[index] = decide(&nodes[index], policy, hops);
        }
    }
    decisions
}

/// Counts the neighbours that have been placed so far.
fn hops(neighbours: &BTreeSet<usize>, decisions: &[Decision]) -> Hops {
    let placed = neighbours.iter().filter_map(|&index| decisions.get(index));
    let on = |device| placed.clone().filter(|decision| decision.device == device).count() as u32;
    Hops { host_neighbours: on(Device::Host), npu_neighbours: on(Device::Npu) }
}

fn decide(node: &Node, policy: &Policy, hops: Hops) -> Decision {
    let estimate = estimate(&node.workload, &policy.features, hops);
    let (bytes, threshold) = (node.workload.bytes(), policy.threshold);
    let max_bytes = if threshold > 0.0 { estimate.max_bytes } else { ADDRESSABLE_BYTES };
    let (device, reason) = if let Some(device) = node.affinity {
        (device, Reason::Affinity)
    } else if !policy.has_host {
        (Device::Npu, Reason::NoHost)
    } else if let Err(cause) = check_support(&node.workload)
        && !(threshold == 0.0 && cause.yields_to_threshold_zero())
    {
        (Device::Host, Reason::Unsupported(cause))
    } else if bytes > max_bytes {
        (Device::Host, Reason::TooLarge { bytes, max_bytes })
    } else {
        let device = if estimate.host_ns >= threshold * estimate.npu_ns { Device::Npu } else { Device::Host };
        (device, Reason::Speedup { speedup: estimate.speedup(), threshold })
    };
    Decision { device, reason, estimate }
}
