"""Assertions and inputs that several test files use."""

from pathlib import Path

import numpy as np

from dev.command import ROOT

DATA = Path(__file__).parent / "data"
MATMUL = DATA / "matmul.mlir"
RUNNING_SUM = DATA / "running_sum.mlir"
DIGITS = ROOT / "examples/digits/digits.tflite"
SEVEN = ROOT / "examples/digits/seven.npy"

TUNED = {"rvv", "zvt"}


def assert_all_tuned(module, run, allowed=TUNED):
    """Every dispatch is on the NPU, and every kernel that ran is tuned code. Folded padding has no kernel."""
    strays = [
        f"{placed['name']}: {placed['device']}, {placed['codegen']}: {placed['reason']}"
        for placed in module.placement
        if placed["device"] != "npu" or placed["codegen"] not in {*allowed, None}
    ]
    assert not strays, "; ".join(strays)
    assert run.statistics
    assert {record["codegen"] for record in run.statistics} <= allowed


def assert_one_line_failure(done, *parts):
    """The command failed without crashing, and gave one line that holds each of `parts`."""
    assert done.returncode in {1, 2}, done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    assert done.stderr.startswith("coralnpu: error: ")
    for part in parts:
        assert str(part) in done.stderr


def matmul_operands():
    """Small whole numbers for data/matmul.mlir, whose product is exact in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-9, 10, shape).astype(np.float32) for shape in ((20, 48), (48, 24))]


def running_sums(frames, gain):
    """The two results of data/running_sum.mlir over successive calls."""
    totals = [np.full(7, 8, np.float32)]
    for frame in frames:
        totals.append(totals[-1] / 2 + frame * gain)
    return np.array([totals[1:], totals[:-1]])
