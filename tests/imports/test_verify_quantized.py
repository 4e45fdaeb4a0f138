"""`verify` on quantised ONNX models: its reference is exact, and it tells rounding from a fault."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from dev.command import coralnpu
from tests.imports.onnx_models import model, value
from tests.imports.test_verify import assert_blames, with_fault


@pytest.mark.parametrize("operator", ["MatMulInteger", "QLinearMatMul"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_references_sums_do_not_saturate(operator, dtype, tmp_path):
    """Two neighbouring products pass 16 bits."""
    weights = {"w": np.full((16, 4), 127, np.int8), "s": np.float32(1), "t": np.float32(8192)}
    weights |= {"x0": dtype(0), "w0": np.int8(0)}
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs, result = ["x", "w"], TensorProto.INT32
    if operator == "QLinearMatMul":
        inputs, result = ["x", "s", "x0", "w", "s", "w0", "t", "x0"], element
    ends = [value("x", [2, 16], element)], [value("y", [2, 4], result)]
    onnx.save(model([make_node(operator, inputs, ["y"])], *ends, weights), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.full((2, 16), np.iinfo(dtype).max, dtype))
    printed = coralnpu("verify", tmp_path / "m.onnx", f"--input=@{tmp_path}/x.npy").stdout
    assert re.search(r"(\d) of \1 dispatches", printed) and "OK: the results agree" in printed


def amplifier(path):
    """Means of four, which often lie half-way between two steps, and a layer that magnifies each step."""
    factors = np.random.default_rng(0).integers(-127, 128, (64, 16)).astype(np.int8)
    weights = {
        "w": factors,
        "s": np.float32(0.0123),
        "z": np.int8(0),
        "ws": np.float32(0.021),
        "t": np.float32(0.0017),
    }
    nodes = [make_node("DequantizeLinear", ["w", "ws", "z"], ["real"])]

    def requantized(name, scale):
        nodes.append(make_node("QuantizeLinear", [name, scale, "z"], [f"{name}_q"]))
        nodes.append(make_node("DequantizeLinear", [f"{name}_q", scale, "z"], [f"{name}_r"]))

    requantized("x", "s")
    nodes.append(make_node("ReduceMean", ["x_r"], ["mean"], axes=[1], keepdims=0))
    requantized("mean", "s")
    nodes.append(make_node("MatMul", ["mean_r", "real"], ["dense"]))
    requantized("dense", "t")
    onnx.save(model(nodes, [value("x", [8, 4, 64])], [value("dense_r", [8, 16])], weights), path)
    return factors


def test_rounding_that_piles_up_is_no_fault(tmp_path):
    amplifier(path := tmp_path / "m.onnx")
    assert "OK: only rounding has piled up" in coralnpu("verify", path).stdout
    assert coralnpu("verify", path, "--tolerance=0.002", check=False).returncode == 1


def test_a_fault_after_such_rounding_is_named(tmp_path):
    unit = amplifier(path := tmp_path / "m.onnx")[:, 0]
    env = with_fault(tmp_path, *(it.tobytes().hex().upper().encode() for it in (unit, unit[::-1])))
    assert_blames(coralnpu("verify", path, env=env, check=False), '"dense" (node 6, MatMul)')


def test_a_dynamically_quantised_lstm_has_a_reference(shared):
    assert "OK: the results agree" in coralnpu("verify", shared / "faults/dynamic_quant_lstm.onnx").stdout
