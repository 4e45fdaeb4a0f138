"""The runtime library for aarch64, in IREE's own aarch64 runtime under qemu-user."""

import os
from pathlib import Path

import numpy as np
import pytest

from dev.command import (
    ALL_ON_NPU,
    GENERAL,
    RVV_ONLY,
    compile_module,
    execute,
    input_flags,
    read_statistics,
)
from dev.tflite import run_tflite_micro
from tests.support import DIGITS, MATMUL, SEVEN, matmul_operands

SITE = os.environ.get("CORALNPU_TEST_AARCH64_SITE")
AARCH64 = "--iree-llvmcpu-target-triple=aarch64-none-elf"

pytestmark = pytest.mark.skipif(not SITE, reason="needs the cross build of scripts/test-aarch64")


def check(source, folder, flags, inputs, expected):
    """The results are right, and the kernels cost what they cost on this machine."""
    module = compile_module(source, folder, [ALL_ON_NPU, AARCH64, *flags])
    outputs = [folder / f"output{index}.npy" for index in range(len(expected))]
    execute(
        *("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", Path(SITE, "iree/_runtime_libs/iree-run-module")),
        f"--executable_plugin={SITE}/coralnpu/_prefix/lib/libcoralnpu_runtime.so",
        *("--device=local-sync", f"--module={module.path}", *input_flags(folder, inputs)),
        *(f"--output=@{path}" for path in outputs),
        env={"CORALNPU_STATS_FORMAT": "json", "CORALNPU_STATS_FILE": str(folder / "statistics")},
    )
    for path, array in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(np.load(path), array)
    native = compile_module(source, folder / "native", [ALL_ON_NPU, *flags]).run(
        inputs, results=len(expected)
    )
    assert native.statistics
    assert read_statistics(folder / "statistics") == native.statistics


@pytest.mark.parametrize("flags", [[], [RVV_ONLY], [GENERAL]], ids=["zvt", "rvv", "general"])
def test_a_matmul_keeps_subnormal_floats(tmp_path, flags):
    a, b = matmul_operands()
    a = a * np.float32(2.0**-145)
    check(MATMUL, tmp_path, flags, [a, b], [(a.astype(np.float64) @ b).astype(np.float32)])


def test_an_int8_model_equals_tflite_micro(tmp_path):
    inputs = [np.load(SEVEN)]
    check(DIGITS, tmp_path, [], inputs, run_tflite_micro(DIGITS.read_bytes(), inputs))
