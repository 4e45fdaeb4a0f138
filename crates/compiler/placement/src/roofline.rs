//! The time that one dispatch takes on each device.

use coralnpu_target::Features;
use coralnpu_target::rates::{BUS_BYTES_PER_NS, TILE_EDGE, ZVT_OPS_PER_NS, rvv_ops_per_ns};

use crate::{Contraction, Dtype, RootKind, Workload};

const LAUNCH_NS: f64 = 800.0;
const HOP_NS: f64 = 5000.0;
const HOST_OPS_PER_NS: f64 = 8.0;
const HOST_BYTES_PER_NS: f64 = 4.0;

const MATRIX_MAX_BYTES: u64 = 64 << 20;
const VECTOR_MAX_BYTES: u64 = 16 << 20;

/// The distinct neighbouring dispatches on each device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hops {
    pub host_neighbours: u32,
    pub npu_neighbours: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub npu_ns: f64,
    pub host_ns: f64,
    /// Above this many bytes, a positive threshold keeps the dispatch on the host.
    pub max_bytes: u64,
}

impl Estimate {
    pub fn speedup(&self) -> f64 {
        self.host_ns / self.npu_ns
    }
}

pub fn estimate(workload: &Workload, features: &Features, hops: Hops) -> Estimate {
    let (ops, bytes) = (workload.ops as f64, workload.bytes() as f64);
    let (npu_rate, max_bytes) = match matrix_rate(workload).filter(|_| features.zvtbase) {
        Some(rate) => (rate, MATRIX_MAX_BYTES),
        None => (vector_rate(workload, features), VECTOR_MAX_BYTES),
    };
    Estimate {
        npu_ns: LAUNCH_NS
            + HOP_NS * f64::from(hops.host_neighbours)
            + (ops / npu_rate).max(bytes / BUS_BYTES_PER_NS),
        host_ns: HOP_NS * f64::from(hops.npu_neighbours)
            + (ops / host_rate(workload)).max(bytes / HOST_BYTES_PER_NS),
        max_bytes,
    }
}

/// How many elements of this width go through a 32-bit lane at once.
fn packing(bits: Option<u32>) -> f64 {
    match bits {
        Some(..=8) => 4.0,
        Some(9..=16) => 2.0,
        _ => 1.0,
    }
}

fn host_rate(workload: &Workload) -> f64 {
    let inputs = workload.inputs.iter().map(|input| input.element);
    if inputs.clone().any(|element| element == Dtype::Bf16) {
        return HOST_OPS_PER_NS;
    }
    HOST_OPS_PER_NS * packing(inputs.map(|it| it.stored().bits()).min())
}

fn vector_rate(workload: &Workload, features: &Features) -> f64 {
    let lanes = workload.inputs.iter().chain(&workload.outputs).map(|operand| match operand.element {
        Dtype::Integer(bits) => bits,
        _ => 32,
    });
    rvv_ops_per_ns(features.vlen) * packing(lanes.max())
}

/// The rate of the matrix unit, if it suits the dispatch.
fn matrix_rate(workload: &Workload) -> Option<f64> {
    let RootKind::Contraction(contraction) = &workload.root else { return None };
    let output = workload.outputs.first()?;
    if output.element.stored().bits() != 32 || !suits_matrix_unit(contraction) {
        return None;
    }
    let tiled = output.shape.as_ref()?.iter().rev().take(2);
    let fill: f64 =
        tiled.map(|&size| size as f64 / size.max(1).next_multiple_of(TILE_EDGE as usize) as f64).product();
    Some(ZVT_OPS_PER_NS * fill * packing(contraction.factors.into_iter().map(|it| it.stored().bits()).min()))
}

fn suits_matrix_unit(&Contraction { factors, m, n, plain_start, reduced_further }: &Contraction) -> bool {
    let multiplies = |element| matches!(element, Dtype::Float(32) | Dtype::Bf16 | Dtype::Integer(8 | 16));
    let whole_columns = n >= 8 && (n % 8 == 0 || n % 12 == 0);
    factors.into_iter().all(multiplies) && plain_start && !reduced_further && m >= 3 && whole_columns
}
