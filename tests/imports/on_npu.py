"""Runs a TFLite model that must lie wholly on the NPU, and compares its results."""

import numpy as np

from dev.command import compile_module, coralnpu
from dev.tflite import read_model
from tests.support import assert_one_line_failure


def run_on_npu(model, inputs, folder):
    (folder / "m.tflite").write_bytes(model)
    module = compile_module(folder / "m.tflite", folder, ())
    assert [(it["name"], it["reason"]) for it in module.placement if it["device"] != "npu"] == []
    return module.run(inputs, results=len(read_model(model).subgraphs[0].outputs)).outputs


def assert_same(results, expected, names=None):
    for name, got, wanted in zip(names or range(len(expected)), results, expected, strict=True):
        if wanted.dtype == np.float32:
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-4, err_msg=str(name), strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=str(name), strict=True)


def assert_refused(model, folder, *says):
    (folder / "m.tflite").write_bytes(model)
    done = coralnpu("compile", folder / "m.tflite", "-o", folder / "m.vmfb", check=False)
    assert_one_line_failure(done, *says)
