//! Gives each dispatch a device by the roofline model.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::iter::successors;

use coralnpu_graph::LayerId;
use coralnpu_mlir::pass::PassName;
use coralnpu_mlir::{Module, Operation};
use coralnpu_placement::record::Placed;
use coralnpu_placement::{Decision, Device, Node, Policy, check_support, is_supported};

use super::{Pass, PassResult};
use crate::devices::Devices;
use crate::options::Options;
use crate::read::site::{Site, program};
use crate::read::{macs, workload};
use crate::record::Record;
use crate::remarks;

pub static PASS: Pass = Pass {
    name: PassName {
        argument: "coralnpu-place",
        description: "Chooses the NPU or the host for each dispatch",
    },
    run,
};

fn run<'m>(module: &'m Module<'_>, options: &Options) -> PassResult<'m> {
    let Some(devices) = Devices::read(module) else { return Ok(()) };
    let sites = Site::all(module);
    let positions: HashMap<_, _> = sites.iter().enumerate().map(|(index, site)| (site.op, index)).collect();
    let is_foreign = |op: &Operation<'m>| op.name() == "flow.dispatch" && !positions.contains_key(op);
    if !devices.has_host
        && let Some(op) = program(module).into_iter().find(is_foreign)
    {
        return Err(op
            .location()
            .error("this dispatch runs ready-made host code, and there is no host device"));
    }

    let node = |(index, site): (usize, &Site<'m>)| {
        let mut producers = producers(site, &positions);
        // The blocks of a function need not be in the order in which they run.
        producers.retain(|&producer| producer < index);
        Node { workload: workload::read(site), producers, affinity: affinity(site.op, &devices) }
    };
    let nodes: Vec<_> = sites.iter().enumerate().map(node).collect();
    let policy = Policy {
        features: options.target.features,
        threshold: options.threshold,
        has_host: devices.has_host,
    };
    for (index, decision) in coralnpu_placement::place(&nodes, &policy).into_iter().enumerate() {
        let record = record(index, &sites[index], &nodes[index], &decision, &policy);
        remarks::placed(sites[index].op, &record);
        record.write(sites[index].op);
    }
    Ok(())
}

/// The positions of the dispatches whose results `site` reads, through reshapes and updates.
fn producers<'m>(site: &Site<'m>, positions: &HashMap<Operation<'m>, usize>) -> BTreeSet<usize> {
    let mut pending = site.arguments();
    let (mut seen, mut found) = (HashSet::new(), BTreeSet::new());
    while let Some(value) = pending.pop() {
        let Some(op) = value.producer().filter(|&op| seen.insert(op)) else { continue };
        match op.name() {
            "flow.tensor.reshape" | "flow.tensor.update" => pending.extend(op.operands()),
            _ => found.extend(positions.get(&op)),
        }
    }
    found
}

/// The device that the dispatch, or an op around it, is tied to.
fn affinity(dispatch: Operation<'_>, devices: &Devices) -> Option<Device> {
    let text = successors(Some(dispatch), |op| op.parent())
        .find_map(|op| op.attribute("stream.affinity"))?
        .to_string();
    let name = text.strip_prefix("#hal.device.affinity<@")?.split([',', '>']).next()?.trim_matches('"');
    let is_among = |names: &[String]| names.iter().any(|other| other == name);
    is_among(&devices.npus).then_some(Device::Npu).or(is_among(&devices.hosts).then_some(Device::Host))
}

fn record(index: usize, site: &Site<'_>, node: &Node, decision: &Decision, policy: &Policy) -> Record {
    let macs = macs::read(site);
    let placed = Placed {
        id: LayerId(index as u32),
        executable: site.executable.clone(),
        name: site.export.clone(),
        layer: site.layer(),
        device: decision.device,
        reason: decision.reason.to_string(),
        ops: node.workload.ops,
        bytes: node.workload.bytes(),
        npu_ns: decision.estimate.npu_ns,
        host_ns: decision.estimate.host_ns,
        verdict: decision.verdict(),
        macs: macs.map(|macs| macs.count),
        factor_bits: macs.map(|macs| macs.factor_bits),
        ..Placed::default()
    };
    let record = Record { placed, turns: 1, may_fall_back: policy.has_host && node.affinity.is_none() };
    let mut elements = node.workload.buffers.iter().map(|buffer| buffer.element);
    match elements.find(|element| !is_supported(*element)).filter(|_| check_support(&node.workload).is_ok()) {
        Some(element) => record.noting(format_args!("warning: a fused op uses {element}")),
        None => record,
    }
}
