"""The kernels of ktir-cpu, against the arrays and the latencies that it gave."""

import pytest

from coralnpu.ktir import HardwareConfig, KTIRError, KTIRInterpreter
from dev.command import ROOT, coralnpu
from dev.ktir_cases import find_cases, run_on_npu

FOLDER = ROOT.parent / "shared/inputs/ktir"
CASES = find_cases(FOLDER)
#: `scripts/ktir npu` runs the larger ones.
SMALL = [case for case in CASES if "expected" in case.facts and case.elements < 100_000]


def name(item):
    return getattr(item, "folder", item).name


@pytest.mark.parametrize("case", CASES, ids=name)
def test_the_interpreter_gives_the_same_values_and_latency(case):
    facts, arguments = case.facts, case.arguments()
    interpreter = KTIRInterpreter(
        HardwareConfig(), trace_latency="critical_core_trace" in facts.get("latency", {})
    )
    interpreter.load(case.kernel)
    if "expected_error" in facts:
        with pytest.raises(KTIRError) as caught:
            interpreter.execute_function(facts["function"], **arguments)
        assert caught.value.kind == facts["expected_error"]["kind"]
        assert facts["expected_error"]["upstream_exception"] in [it.__name__ for it in caught.type.__mro__]
        return
    case.assert_results(arguments, interpreter.execute_function(facts["function"], **arguments))
    report, latency = interpreter.get_latency_report(), facts["latency"]
    core = report.critical_core
    assert (report.kernel_cycles, report.kernel_time_us) == pytest.approx(
        (latency["kernel_cycles"], latency["kernel_time_us"]), rel=1e-9
    )
    assert (report.bottleneck, len(report.counters)) == (latency["bottleneck"], latency["cores"])
    parts = [
        core.compute_cycles,
        core.memory_cycles,
        core.comm_cycles,
        core.total_flops,
        core.dram_bytes,
        core.comm_bytes,
    ]
    assert parts == pytest.approx(list(latency["critical_core"].values()), rel=1e-9)
    if core.trace:
        assert [f"{it.op_type} {it.category} {it.cycles}" for it in core.trace if it.cycles] == latency[
            "critical_core_trace"
        ]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("parse_only/*.mlir")), ids=name)
def test_the_reader_and_iree_verify_the_files_that_do_not_run(file):
    coralnpu("ktir", file, "--verify-only")
    assert '"ktdp.load"' in coralnpu("opt", file).stdout


@pytest.mark.parametrize("case", SMALL, ids=name)
def test_the_npu_gives_the_same_values_or_names_the_op_that_it_lacks(case, tmp_path):
    assert run_on_npu(case, tmp_path).startswith(("matches", "refused"))
