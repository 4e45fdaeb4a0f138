//! Which run belongs to which layer.

use coralnpu_report::{Placement, Report};
use coralnpu_stats::Record;
use coralnpu_stats::record::LayerId;
use serde_json::{Value, json};

const CONV: &str = "main_dispatch_0_conv_4x4";

fn name(id: u32) -> String {
    ["a", "b", "c", "c"][id as usize].into()
}

fn dispatch(id: u32, device: &str, kernels: usize) -> Value {
    let kernels = vec![json!({"file": "", "itcm_bytes": 4, "dtcm_bytes": 4}); kernels];
    let codegen = (device == "npu").then_some("rvv");
    json!({"id": id, "name": CONV, "layer": name(id), "device": device, "codegen": codegen, "kernels": kernels,
           "macs": 80, "factor_bits": 32, "host_ns": 100.0, "repeats": 2})
}

fn report(dispatches: &[Value], runs: &[(u32, u64)], basis: &str) -> Report {
    let record = |&(id, cycles): &(u32, u64)| {
        let mut record = Record::default();
        (record.dispatch.name, record.dispatch.layer) = (CONV.into(), name(id));
        record.dispatch.id = Some(LayerId(id));
        (record.cycles.total, record.cycles.kernel, record.cycles.basis) = (cycles, cycles, basis.into());
        record
    };
    let placement: Placement = serde_json::from_value(json!({"dispatches": dispatches})).unwrap();
    Report::new("model".into(), placement, runs.iter().map(record).collect())
}

fn column(report: &Report, key: &str) -> Value {
    let document: Value = serde_json::from_str(&report.to_json()).unwrap();
    document["layers"].as_array().unwrap().iter().map(|layer| layer[key].clone()).collect()
}

#[test]
fn layers_that_share_a_dispatch_get_their_own_costs() {
    let dispatches = [dispatch(0, "npu", 1), dispatch(1, "host", 0), dispatch(2, "npu", 1)];
    let expected = "\
layer            dispatch  device  code  est. cycles  instructions  external bytes
a                conv_4x4  npu     rvv     1,000,007             -               -
b                conv_4x4  host    -               -             -               -
c                conv_4x4  npu     rvv            20             -               -
total (partial)                            1,000,027             -               -
Cycles are the simulator's estimates, with a memory latency of 10.
Not counted in the cycles are layers on the host: 1.
On the system 'reference': 1.25 ms at 800 MHz, 0 bytes of flash and 0 of RAM.
";
    assert_eq!(report(&dispatches, &[(0, 1_000_007), (2, 20)], "estimate").cost_table(), expected);
}

#[test]
fn layers_of_one_name_are_told_apart_by_their_ids() {
    let dispatches =
        [(0, "npu", 0), (2, "npu", 2), (1, "host", 0), (3, "npu", 1)].map(|it| dispatch(it.0, it.1, it.2));
    let report = report(&dispatches, &[(2, 1), (2, 2), (3, 4), (2, 8), (2, 16), (3, 32)], "estimate");
    assert_eq!(column(&report, "cycles"), json!([null, 27, null, 36]));
    assert_eq!(column(&report, "runs"), json!([0, 2, 2, 2]));
    assert_eq!(column(&report, "macs"), json!([0, 160, 160, 160]));
}

#[test]
fn only_a_counter_is_measured_and_instructions_give_no_share_of_peak() {
    let dispatches = [dispatch(0, "npu", 1), dispatch(1, "host", 0)];
    for (basis, share, category) in
        [("measured", json!(0.5), "measured"), ("instructions", json!(null), "estimate")]
    {
        let report = report(&dispatches, &[(0, 20)], basis);
        assert_eq!(column(&report, "share_of_peak")[0], share);
        assert_eq!(report.to_text().contains("0.0000250 ms at 800 MHz"), basis == "measured");
        let trace: Value = serde_json::from_str(&report.to_trace()).unwrap();
        let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let spans: Value = spans.map(|span| json!([span["name"], span["cat"], span["dur"]])).collect();
        assert_eq!(spans, json!([["a", category, 0.025], ["b", "estimate", 0.2]]));
    }
}
