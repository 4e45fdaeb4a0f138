"""Compiled kernels leave the same memory on Spike as on the built-in simulator."""

import csv

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, CORALNPU, GENERAL, ROOT, compile_module, execute
from dev.draw import Draw
from dev.linalg import Function
from tests.kernels.test_linalg import FAMILIES

ORACLE = CORALNPU.with_name("coralnpu-oracle")
WITHOUT_ZVT = "--coralnpu-target-cpu-features=+m,+f,+zbb,+zvl128b,+zve32f,+zfbfmin,+zvfbfmin,+zvfbfwma"


def compare(source, folder, *flags):
    """Runs every kernel on both, and returns the code generators that made them."""
    module = compile_module(source, folder, [ALL_ON_NPU, WITHOUT_ZVT, *flags])
    rows = list(csv.DictReader(execute(ORACLE, module.path).stdout.splitlines()))
    return {row["codegen"] for row in rows}


@pytest.mark.parametrize(("flags", "codegen"), [((), {"rvv"}), ((GENERAL,), {"general", "rvv"})])
def test_a_whole_model(flags, codegen, tmp_path):
    """The copies between general kernels are tuned code."""
    assert compare(ROOT / "examples/digits/digits.tflite", tmp_path, *flags) == codegen


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_random_kernels_of_each_family(family, tmp_path):
    function = Function()
    types = [dtype for dtype in FAMILIES[family] for _ in range(2)]
    results = [family(function, Draw([7, case], large=case == 0), dtype) for case, dtype in enumerate(types)]
    source, _, _ = function.finish(results, tmp_path)
    assert compare(source, tmp_path) == {"rvv"}


def test_a_file_without_kernels_is_an_error(tmp_path):
    path = tmp_path / "input.npy"
    np.save(path, np.zeros(4))
    done = execute(ORACLE, path, check=False)
    assert (done.returncode, done.stderr) == (1, f"error: {path}: it holds no NPU kernel\n")
