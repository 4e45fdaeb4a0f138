"""ONNX models against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.helper import make_node, make_opsetid
from onnxruntime.quantization import QuantFormat, QuantType

from dev.command import ALL_ON_NPU, compile_module, coralnpu
from tests.imports.onnx_models import model, network, quantize, value
from tests.support import assert_all_tuned, assert_one_line_failure


def images(count):
    return np.random.default_rng(2).uniform(-1, 1, (count, 3, 8, 8)).astype(np.float32)


def expected(path, x):
    options = onnxruntime.SessionOptions()
    # On an x86 without VNNI, its sums of uint8 by int8 products otherwise saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def test_an_old_opset_with_a_dynamic_batch_and_external_weights(tmp_path):
    path = tmp_path / "my models" / "Old.ONNX"
    path.parent.mkdir()
    onnx.save(
        network(opset=7), path, "protobuf", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    module = compile_module(path, tmp_path, [ALL_ON_NPU, "--batch=3"])
    run = module.run([images(3)])
    np.testing.assert_allclose(run.outputs[0], expected(path, images(3)), rtol=0, atol=1e-5, strict=True)
    assert_all_tuned(module, run)
    assert {"stem", "pool", "/mix/Conv", "scores"} <= {placed["layer"] for placed in module.placement}

    (path.parent / "w.bin").unlink()
    assert_one_line_failure(coralnpu("run", path, check=False), path, "w.bin")


@pytest.mark.parametrize("layout", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
def test_a_quantised_model_multiplies_integers(layout, tmp_path):
    path = tmp_path / "m.onnx"
    quantize(path, quant_format=layout, per_channel=True, activation_type=QuantType.QUInt8)
    module = compile_module(path, tmp_path)
    run = module.run([images(1)])
    [step] = [it for it in onnx.load(path).graph.initializer if it.name == "scores_scale"]
    np.testing.assert_allclose(
        run.outputs[0], expected(path, images(1)), rtol=0, atol=1.01 * onnx.numpy_helper.to_array(step)
    )
    assert_all_tuned(module, run)
    assert any("conv" in placed["name"] and placed["factor_bits"] == 8 for placed in module.placement)


def test_uint8_goes_in_and_comes_out(tmp_path):
    nodes = [
        make_node("Cast", ["x"], ["f"], to=TensorProto.FLOAT),
        make_node("QuantizeLinear", ["f", "s", "z"], ["y"]),
    ]
    ends = [[value(name, [2, 128], TensorProto.UINT8)] for name in "xy"]
    onnx.save(model(nodes, *ends, {"s": np.float32(1.3), "z": np.uint8(3)}, name=""), tmp_path / "m.onnx")
    x = np.arange(256, dtype=np.uint8).reshape(2, 128)
    [y] = compile_module(tmp_path / "m.onnx", tmp_path).run([x], "--function=main").outputs
    np.testing.assert_array_equal(y, expected(tmp_path / "m.onnx", x), strict=True)
    assert "2x128xui8" in coralnpu("verify", tmp_path / "m.onnx", "--samples=1").stdout


@pytest.mark.parametrize(
    ("node", "says"),
    [
        (make_node("Bernoulli", ["a"], ["b"], 'co"in', seed=1.0), 'Bernoulli (node 1, layer "co\\"in")'),
        (make_node("Unheard", ["a"], ["b"]), 'Unheard (node 1, layer "b")'),
        (make_node("Special", ["a"], ["b"], domain="mine"), "mine::Special (node 1, "),
    ],
    ids=["host", "onnx", "domain"],
)
def test_a_refusal_names_the_node(node, says, tmp_path):
    nodes = [make_node("Relu", ["x"], ["a"]), node, make_node("Relu", ["b"], ["y"])]
    contents = model(nodes, [value("x", [4])], [value("y", [4])], opset=15)
    contents.opset_import.append(make_opsetid("mine", 1))
    onnx.save(contents, tmp_path / "m.onnx")
    assert_one_line_failure(coralnpu("run", tmp_path / "m.onnx", check=False), "m.onnx", says)


def test_a_damaged_file_and_a_static_batch(tmp_path):
    path, contents = tmp_path / "m.onnx", network(batch=1).SerializeToString()
    for damaged in (contents[: len(contents) // 2], b"version https://git-lfs.github.com/spec/v1\n"):
        path.write_bytes(damaged)
        assert_one_line_failure(
            coralnpu("run", path, check=False), path, "is damaged, or is not an ONNX model"
        )
    path.write_bytes(contents)
    assert_one_line_failure(
        coralnpu("run", path, "--batch=2", check=False), path, "no input with a dynamic batch"
    )
