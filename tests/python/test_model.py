"""A `Model`'s state, the description of its inputs and outputs, and its cycles."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import coralnpu
from coralnpu import TensorInfo
from tests.imports import onnx_models
from tests.support import DATA, MATMUL, RUNNING_SUM, matmul_operands, running_sums

FRAMES = np.arange(21, dtype=np.float32).reshape(3, 7)
GAIN = np.full(7, 2, np.float32)


def test_state_lasts_until_a_reset(kernels):
    model = coralnpu.load(RUNNING_SUM)
    gain = model.resident(GAIN)
    for _ in range(2):
        results = np.array([model(frame, gain) for frame in FRAMES])
        np.testing.assert_array_equal(results.swapaxes(0, 1), running_sums(FRAMES, GAIN))
        model.reset()
    assert len(kernels()) >= 6


def test_cycles_are_those_of_the_last_call(matmul, kernels):
    model, other = coralnpu.load(matmul.path), coralnpu.load(RUNNING_SUM)
    assert model.cycles is None
    model(*matmul_operands())
    [record] = kernels()

    def cycles(model, *arguments):
        return {(model(*arguments), model.cycles)[1] for _ in range(20)}

    with ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(cycles, other, GAIN, GAIN)
        assert cycles(model, *matmul_operands()) == {record["cycles"]["total"]}
        assert len(meanwhile.result()) == 1
    on_host = coralnpu.load(MATMUL, extra_args=["--coralnpu-roofline-speedup-threshold=1e9"])
    assert cycles(on_host, *matmul_operands()) == {0}


def test_mlir_has_its_declared_types():
    model = coralnpu.load(DATA / "unsigned.mlir")
    assert model.inputs == (TensorInfo("input0", (256,), np.dtype("uint8")),)
    assert model.outputs == (TensorInfo("output0", (256,), np.dtype("uint8")),)
    with pytest.raises(ValueError, match="input0 takes unsigned integers, and not int8"):
        model(np.zeros(256, np.int8))
    assert coralnpu.load(DATA / "dynamic_v2.vmfb").inputs[1] == TensorInfo(
        "input1", (None, None), np.dtype("f4")
    )


def test_an_onnx_model_has_its_names(tmp_path):
    ends = [onnx_models.value("x", ["batch", 8])], [onnx_models.value("y", [8, "batch"])]
    onnx.save(
        onnx_models.model([onnx.helper.make_node("Transpose", ["x"], ["y"])], *ends), tmp_path / "m.onnx"
    )
    model = coralnpu.load(tmp_path / "m.onnx", extra_args=["--batch=2"])
    assert model.inputs + model.outputs == (
        TensorInfo("x", (2, 8), np.dtype("f4")),
        TensorInfo("y", (8, 2), np.dtype("f4")),
    )
