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


def sequence_model(path, node=None):
    """A dense layer over `[batch, steps, 8]`, and one more node."""
    weights = {
        "w": np.random.default_rng(0).uniform(-1, 1, (8, 8)).astype(np.float32),
        "p": np.array([0, 1, 0] * 2),
    }
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), node or make_node("Relu", ["a"], ["y"])]
    onnx.save(model(nodes, [value("x", ["batch", "steps", 8])], [value("y", None)], weights, opset=19), path)
    return np.random.default_rng(1).uniform(-1, 1, (1, 5, 8)).astype(np.float32)


def test_dim_fixes_a_dimension_and_one_that_is_left_is_told(tmp_path):
    x = sequence_model(path := tmp_path / "m.onnx")
    module = compile_module(path, tmp_path, ["--dim=steps=5"])
    run = module.run([x])
    np.testing.assert_allclose(run.outputs[0], expected(path, x), atol=1e-5, strict=True)
    assert_all_tuned(module, run)

    warning = coralnpu("compile", path, "-o", module.path).stderr
    assert "--dim=steps=N" in warning and "slower" in warning
    np.testing.assert_allclose(
        module.run([x[:, :3]]).outputs[0], expected(path, x[:, :3]), atol=1e-5, strict=True
    )
    assert_one_line_failure(coralnpu("export", path, "-o", tmp_path / "out", check=False), "--dim=steps=N")
    for flag, says in {
        "--dim=step=5": '"steps"',
        "--dim=steps": "NAME=N",
        "--dim=steps=-1": "NAME=N",
    }.items():
        assert_one_line_failure(coralnpu("run", path, flag, check=False), says)


def test_irees_importer_gets_only_what_is_proven_of_it(tmp_path):
    x = sequence_model(path := tmp_path / "m.onnx", make_node("Pad", ["a", "p"], ["y"], "ring", mode="wrap"))
    assert_one_line_failure(
        coralnpu("run", path, check=False), "--dim=steps=N", 'Pad (layer "ring")', "mode=wrap"
    )
    [y] = compile_module(path, tmp_path, ["--dim=steps=5"]).run([x]).outputs
    np.testing.assert_allclose(y, expected(path, x), atol=1e-5, strict=True)


@pytest.mark.parametrize("command", ["run", "check"])
def test_an_attribute_that_the_table_lacks_is_refused(command, tmp_path):
    sequence_model(path := tmp_path / "m.onnx", make_node("Relu", ["a"], ["y"], ceiling=6.0))
    done = coralnpu(command, path, "--dim=steps=5", check=False)
    assert done.returncode == 1
    assert all(it in done.stderr for it in ("Relu (node 1", '"ceiling"', "--output-tensors=a"))


def test_weights_behind_a_symbolic_link(tmp_path):
    (folder := tmp_path / "snapshot").mkdir()
    onnx.save(
        network(), path := folder / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    (folder / "w").rename(tmp_path / "blob")
    (folder / "w").symlink_to("../blob")
    assert "with 100% of" in coralnpu("verify", path, "--samples=1").stdout

    contents = onnx.load(path, load_external_data=False)
    contents.graph.initializer[0].external_data[0].value = "../blob"
    path.write_bytes(contents.SerializeToString())
    assert_one_line_failure(coralnpu("run", path, check=False), "outside the model's folder")


def test_more_parts_than_a_dispatch_has_operands(tmp_path):
    names = [f"part{index}" for index in range(100)]
    nodes = [make_node("LeakyRelu", ["x"], [name], alpha=index / 128) for index, name in enumerate(names)]
    nodes += [
        make_node("Concat", names, ["all"], axis=0),
        make_node("Cast", ["all"], ["y"], to=TensorProto.FLOAT16),
    ]
    onnx.save(
        model(nodes, [value("x", [1])], [value("y", [100], TensorProto.FLOAT16)]), path := tmp_path / "m.onnx"
    )
    x = np.array([-3], np.float32)
    np.testing.assert_array_equal(
        compile_module(path, tmp_path).run([x]).outputs[0], expected(path, x), strict=True
    )


@pytest.mark.parametrize("name", ["model.pt", "model.pt2"])
def test_a_pytorch_file_gets_advice(name, tmp_path):
    (tmp_path / name).write_bytes(b"PK\x03\x04\0\0")
    assert_one_line_failure(coralnpu("run", tmp_path / name, check=False), name, "torch.onnx.export(")
    assert "torch.onnx.export(" in coralnpu("check", tmp_path / name).stdout


def test_a_gather_of_the_first_element_leaves_its_source_whole(tmp_path):
    nodes = [make_node("Abs", ["x"], ["a"]), make_node("Pad", ["a", "pads"], ["y"], mode="edge")]
    onnx.save(
        model(nodes, [value("x", [6])], [value("y", [8])], {"pads": np.array([2, 0])}), tmp_path / "m.onnx"
    )
    x = np.arange(-7, -1, dtype=np.float32)
    module = compile_module(tmp_path / "m.onnx", tmp_path)
    run = module.run([x])
    np.testing.assert_array_equal(run.outputs[0], np.pad(-x, (2, 0), "edge"), strict=True)
    assert_all_tuned(module, run)


def test_random_operators_have_their_distributions(tmp_path):
    normal, uniform = {"mean": 3.0, "scale": 2.0, "dtype": 1}, {"low": 1.0, "high": 4.0, "dtype": 1}
    nodes = [
        make_node("RandomNormal", [], ["a"], shape=[4000], **normal),
        make_node("RandomNormalLike", ["x"], ["b"], **normal),
        make_node("RandomUniform", [], ["c"], shape=[4000], **uniform),
        make_node("RandomUniformLike", ["x"], ["d"], **uniform),
        make_node("Bernoulli", ["x"], ["e"], dtype=1),
    ]
    contents = model(nodes, [value("x", [4000])], [value(it, [4000]) for it in "abcde"], opset=17)
    onnx.save(contents, tmp_path / "m.onnx")
    run = compile_module(tmp_path / "m.onnx", tmp_path).run([np.full(4000, 0.2, np.float32)], results=5)
    moments = [(3, 2), (3, 2), (2.5, 0.75**0.5), (2.5, 0.75**0.5), (0.2, 0.4)]
    np.testing.assert_allclose([(it.mean(), it.std()) for it in run.outputs], moments, rtol=0.1)
