//! The worked examples that Google publishes for its roofline model, and each rule around them.

use coralnpu_placement::Device::{Host, Npu};
use coralnpu_placement::*;
use coralnpu_target::Features;

const F32: Dtype = Dtype::Float(32);
const I8: Dtype = Dtype::Integer(8);
const I32: Dtype = Dtype::Integer(32);

fn tensor(shape: &[usize], element: Dtype) -> OperandType {
    OperandType { element, shape: Some(shape.to_vec()) }
}

fn workload(root: RootKind, inputs: Vec<OperandType>, output: OperandType, ops: usize) -> Workload {
    let buffers = inputs.iter().chain([&output]).cloned().collect();
    Workload { root, inputs, outputs: vec![output], buffers, ops: ops as u64 }
}

/// A zero fill and a matmul.
fn matmul([m, n, k]: [usize; 3], input: Dtype, output: Dtype) -> Workload {
    let root = Contraction { factors: [input; 2], m, n, plain_start: true, reduced_further: false };
    let inputs = vec![tensor(&[m, k], input), tensor(&[k, n], input)];
    workload(RootKind::Contraction(root), inputs, tensor(&[m, n], output), 2 * m * n * k + m * n)
}

fn map(elements: usize, element: Dtype, ops_each: usize) -> Workload {
    let operand = tensor(&[elements], element);
    workload(RootKind::Structured, vec![operand.clone()], operand, elements * ops_each)
}

fn sort() -> Workload {
    Workload { root: RootKind::Unstructured("iree_linalg_ext.sort".into()), ..map(64, F32, 0) }
}

fn alone(workload: &Workload) -> Estimate {
    estimate(workload, &Features::default(), Hops::default())
}

/// Operations a nanosecond on the NPU and on the host, for a dispatch that arithmetic bounds.
fn rates(workload: &Workload, features: &Features) -> (f64, f64) {
    let workload = Workload { ops: 1 << 40, ..workload.clone() };
    let estimate = estimate(&workload, features, Hops::default());
    let rate = |ns: f64| (workload.ops as f64 / ns * 100.0).round() / 100.0;
    (rate(estimate.npu_ns - 800.0), rate(estimate.host_ns))
}

fn node(workload: Workload, producers: &[usize]) -> Node {
    Node { workload, producers: producers.iter().copied().collect(), affinity: None }
}

fn devices(nodes: &[Node], threshold: f64) -> Vec<Device> {
    let policy = Policy { features: Features::default(), threshold, has_host: true };
    place(nodes, &policy).into_iter().map(|decision| decision.device).collect()
}

#[test]
fn worked_examples() {
    let score = |workload: &Workload, host_neighbours, npu_neighbours| {
        let hops = Hops { host_neighbours, npu_neighbours };
        format!("{:.1}", estimate(workload, &Features::default(), hops).speedup())
    };
    let matvec = matmul([64, 1, 256], F32, F32);
    assert_eq!(score(&matvec, 0, 0), "2.8");
    assert_eq!(score(&matvec, 0, 1), "3.6");
    assert_eq!(score(&matvec, 1, 0), "1.5");
    assert_eq!(score(&matmul([128; 3], F32, F32), 0, 0), "12.6");
}

#[test]
fn narrow_elements_raise_each_rate_by_its_own_rule() {
    let (zvt, rvv) = (Features::default(), Features::default().without_zvt());
    assert_eq!(rates(&matmul([32; 3], F32, F32), &zvt), (102.4, 8.0));
    assert_eq!(rates(&matmul([32; 3], Dtype::Bf16, F32), &zvt), (204.8, 8.0));
    assert_eq!(rates(&matmul([32; 3], Dtype::Integer(16), I32), &zvt), (204.8, 16.0));
    assert_eq!(rates(&matmul([32; 3], I8, I32), &zvt), (409.6, 32.0));
    assert_eq!(rates(&matmul([32; 3], I8, I32), &rvv), (12.8, 32.0));
    assert_eq!(rates(&map(64, I8, 1), &rvv), (51.2, 32.0));
    assert_eq!(rates(&map(64, Dtype::Bf16, 1), &rvv), (12.8, 8.0));
    assert_eq!(rates(&map(64, F32, 1), &"+zve32f,+zvl256b".parse().unwrap()), (25.6, 8.0));
}

#[test]
fn ragged_tiles_lower_the_matrix_rate() {
    assert_eq!(rates(&matmul([4, 24, 32], F32, F32), &Features::default()).0, 19.2);
}

#[test]
fn the_matrix_rate_has_conditions() {
    let npu_rate = |workload: &Workload| rates(workload, &Features::default()).0;
    for shape in [[2, 16, 16], [16, 4, 16], [16, 20, 16]] {
        assert_eq!(npu_rate(&matmul(shape, F32, F32)), 12.8, "{shape:?}");
    }
    assert_eq!(npu_rate(&matmul([16, 12, 16], F32, F32)), 76.8);
    assert_eq!(npu_rate(&matmul([16; 3], I32, I32)), 12.8);
    assert_eq!(npu_rate(&matmul([16; 3], Dtype::Bf16, Dtype::Bf16)), 12.8);
    for (plain_start, reduced_further) in [(false, false), (true, true)] {
        let root = RootKind::Contraction(Contraction {
            factors: [F32; 2],
            m: 16,
            n: 16,
            plain_start,
            reduced_further,
        });
        assert_eq!(npu_rate(&Workload { root, ..matmul([16; 3], F32, F32) }), 12.8);
    }
}

#[test]
fn support_follows_the_three_rules() {
    for root in [RootKind::Copy, RootKind::Softmax, RootKind::Structured] {
        assert_eq!(check_support(&Workload { root, ..map(8, Dtype::Index, 1) }), Ok(()));
    }
    assert!(matches!(check_support(&sort()), Err(Unsupported::Unstructured(_))));
    for element in [Dtype::Integer(4), Dtype::Integer(64), Dtype::Float(64), Dtype::Other] {
        assert_eq!(check_support(&map(8, element, 1)), Err(Unsupported::Element(element)));
    }
    let mut dynamic = map(8, F32, 1);
    dynamic.inputs[0].shape = None;
    assert_eq!(check_support(&dynamic), Err(Unsupported::DynamicShape));
    let argmax = Workload { root: RootKind::TangledReduction, ..map(8, F32, 1) };
    let unpriced = [node(dynamic, &[]), node(argmax, &[])];
    assert_eq!(devices(&unpriced, 1e-9), [Host, Host]);
    assert_eq!(devices(&unpriced, 0.0), [Npu, Npu]);
}

#[test]
fn only_the_root_decides_on_element_types() {
    let mut fused = map(8, F32, 1);
    fused.buffers.push(tensor(&[3], Dtype::Integer(4)));
    assert_eq!(check_support(&fused), Ok(()));
    assert_eq!(fused.bytes(), 32 + 32 + 2);
}

#[test]
fn a_tie_goes_to_the_npu() {
    // Without arithmetic or data the host takes one hop, 5000 ns, and the NPU 800 ns.
    let nodes = [Node { affinity: Some(Npu), ..node(map(0, F32, 0), &[]) }, node(map(0, F32, 0), &[0])];
    assert_eq!(devices(&nodes, 6.25), [Npu, Npu]);
    assert_eq!(devices(&nodes, 6.26), [Npu, Host]);
}

#[test]
fn large_dispatches_stay_on_the_host_unless_the_threshold_is_zero() {
    let at_limit = map(2 << 20, F32, 1);
    let over_limit = map((2 << 20) + 1, F32, 1);
    assert!(alone(&over_limit).speedup() > 1.0);
    assert_eq!(devices(&[node(at_limit, &[]), node(over_limit.clone(), &[])], 1.0), [Npu, Host]);
    assert_eq!(devices(&[node(over_limit, &[])], 0.0), [Npu]);
    let matmuls = [2048, 4096].map(|size| node(matmul([size; 3], F32, F32), &[]));
    assert_eq!(devices(&matmuls, 1.0), [Npu, Host]);
}

#[test]
fn what_external_memory_cannot_hold_stays_on_the_host_at_any_threshold() {
    let maps = [511 << 20, 512 << 20, 1 << 40].map(|elements| node(map(elements, I8, 1), &[]));
    assert_eq!(devices(&maps, 0.0), [Npu, Host, Host]);
}

#[test]
fn a_small_dispatch_follows_its_producer() {
    let small = || map(16, F32, 1);
    assert_eq!(devices(&[node(small(), &[])], 1.0), [Host]);
    assert_eq!(devices(&[node(matmul([128; 3], F32, F32), &[]), node(small(), &[0])], 1.0), [Npu, Npu]);
}

#[test]
fn later_passes_see_consumers() {
    let small = || map(16, F32, 1);
    assert_eq!(devices(&[node(small(), &[]), node(matmul([128; 3], F32, F32), &[0])], 1.0), [Npu, Npu]);
    let modest = || map(1024, F32, 1);
    assert_eq!(devices(&[node(modest(), &[])], 1.0), [Npu]);
    assert_eq!(devices(&[node(modest(), &[]), node(sort(), &[0])], 1.0), [Host, Host]);
}

#[test]
fn equal_hops_do_not_reopen_a_decision() {
    // With one neighbour on each side, a new comparison would move the middle dispatch to the host.
    let nodes = [node(matmul([128; 3], F32, F32), &[]), node(map(16, F32, 1), &[0]), node(sort(), &[1])];
    assert_eq!(devices(&nodes, 1.0), [Npu, Npu, Host]);
}

#[test]
fn affinities_are_kept() {
    let nodes = [
        Node { affinity: Some(Host), ..node(matmul([128; 3], F32, F32), &[]) },
        Node { affinity: Some(Npu), ..node(map(1, F32, 1), &[0]) },
    ];
    assert_eq!(devices(&nodes, 1.0), [Host, Npu]);
}

#[test]
fn without_a_host_everything_goes_to_the_npu() {
    let policy = Policy { features: Features::default(), threshold: 100.0, has_host: false };
    for decision in place(&[node(map(1, F32, 1), &[]), node(sort(), &[0])], &policy) {
        assert_eq!((decision.device, decision.reason), (Npu, Reason::NoHost));
    }
}
