"""`coralnpu ktir` with the interpreter: its files, its reports and its errors."""

import json

import numpy as np
import pytest

from dev.command import ROOT, coralnpu
from dev.ktir_cases import argument_flags
from tests.ktir.kernels import KERNELS
from tests.ktir.text import run_command
from tests.support import assert_one_line_failure

EXAMPLE = ROOT / "examples/ktir/row_max.mlir"
X = np.random.default_rng(0).normal(size=(16, 64)).astype(np.float16)
ARGUMENTS = {"in": X, "out": np.zeros_like(X), "rows": 16}


def test_it_writes_each_array_and_prints_the_report(tmp_path):
    done, results = run_command(tmp_path, EXAMPLE, ARGUMENTS, "--function=row_max")
    np.testing.assert_array_equal(results["in"], X, strict=True)
    np.testing.assert_array_equal(results["out"], X - X.max(1, keepdims=True), strict=True)
    assert "Spyre, not the Coral NPU" in done.stdout
    assert "Kernel cycles  40\n" in done.stdout


def test_the_json_follows_the_hardware_and_the_pipeline(tmp_path):
    flags = ["--latency=json", "--hardware=hbm_bandwidth_tb_s=1.024", "--hardware=clock_ghz=2", "--trace"]
    report = json.loads(run_command(tmp_path, EXAMPLE, ARGUMENTS, *flags)[0].stdout)
    assert [report[key] for key in ("kernel_cycles", "kernel_time_us", "bottleneck")] == [
        16,
        0.008,
        "compute",
    ]
    assert report["critical_core_trace"][0] == {"op_type": "ktdp.load", "category": "memory", "cycles": 1}
    assert len(report["per_core"]) == 4
    done, _ = run_command(tmp_path, EXAMPLE, ARGUMENTS, *flags, "--pipeline=overlapped")
    assert json.loads(done.stdout)["kernel_cycles"] == 8


@pytest.mark.parametrize("name", ["grid_by_division", "causal_mask", "int8_batch_matmul"])
def test_arrays_keep_their_types_and_a_saved_file_acts_as_a_clean_one(name, tmp_path):
    kernel, arguments, expected = KERNELS[name]()
    file = tmp_path / "my kernel.KTIR"
    file.write_bytes(str(kernel).replace("\n", "\r\n\t").encode("utf-8-sig"))
    for array, result in run_command(tmp_path, file, arguments)[1].items():
        np.testing.assert_array_equal(result, expected[array], strict=True)


@pytest.mark.parametrize(
    ("change", "flag", "cause"),
    [
        ({"rows": 99}, "--trace", "row_max.mlir:21:5: ktdp.store on core 0 starts in unmapped HBM"),
        ({"rows": "many"}, "--trace", "expected a number or @FILE.npy"),
        ({"row": 1}, "--trace", "no argument row; it takes (in, out, rows)"),
        ({"in": "@nothing.npy"}, "--trace", "nothing.npy"),
        ({"in": X.astype("f")}, "--trace", "in is an array of f32"),
        ({}, "--function=other", "it has row_max"),
        ({}, "--hardware=lx_size_mb=0.0001", "LX overflow on core 0"),
        ({}, "--hardware=speed=2", "unknown field `speed`"),
        ({}, "--hardware=clock_ghz=0", "clock_ghz is 0"),
        ({}, "--engine=gpu", "interpreter or npu"),
        ({}, "--layers", "not a flag of the interpreter"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(change, flag, cause, tmp_path):
    flags = [*argument_flags(tmp_path, ARGUMENTS | change), flag, f"--out-dir={tmp_path / 'out'}"]
    done = coralnpu("ktir", EXAMPLE, *flags, check=False)
    assert_one_line_failure(done, cause)
    assert done.stdout == ""
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("words", [("ktir", "--verify-only"), ("opt",), ("compile", "--compile-to=input")])
def test_each_command_places_an_error_in_the_text(words, tmp_path):
    file = tmp_path / "bad.mlir"
    file.write_text(EXAMPLE.read_text().replace("%row, %wide", "%row, %max"))
    assert_one_line_failure(coralnpu(*words, file, check=False), f"{file}:20:", "%max has the type")


def test_a_trace_has_a_limit(tmp_path):
    (tmp_path / "k.mlir").write_text("""
func.func @k() attributes {grid = [4096]} {
  %start = arith.constant 0 : index
  %end = arith.constant 1000000 : index
  %step = arith.constant 1 : index
  scf.for %i = %start to %end step %step {
    %next = arith.addi %i, %step : index
  }
  return
}
""")
    done = coralnpu("ktir", tmp_path / "k.mlir", "--trace", "--threads=1", check=False)
    assert_one_line_failure(done, "k.mlir:6:3", "limit of 8192 ops")
