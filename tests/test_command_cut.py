"""`--output-tensors` ends a model before an operator that cannot be imported."""

import json

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from coralnpu import load
from dev.command import compile_module, coralnpu
from tests.imports import onnx_models
from tests.imports.graph import FLOAT, Graph
from tests.support import MATMUL, assert_all_tuned, assert_one_line_failure

X = np.linspace(-2, 2, 16, dtype=np.float32).reshape(2, 8)
CUT = "--output-tensors=square,positive"


def onnx_file(folder):
    nodes = [
        make_node("Relu", ["x"], ["positive"]),
        make_node("Mul", ["positive", "positive"], ["square"]),
        make_node("Decoder", ["square"], ["y"], domain="mine"),
    ]
    model = onnx_models.model(nodes, [onnx_models.value("x", [2, 8])], [onnx_models.value("y", [2, 8])])
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def tflite_file(folder):
    graph = Graph(FLOAT)
    positive = graph.op("RELU", [graph.x(X.shape)], graph.y(X.shape, name="positive"))
    square = graph.op("SQUARE", [positive], graph.y(X.shape, name="square"))
    (folder / "m.tflite").write_bytes(graph.file(graph.op("Decoder", [square], graph.y(X.shape))))
    return folder / "m.tflite"


@pytest.fixture(params=[onnx_file, tflite_file])
def model(request, tmp_path):
    """`positive = relu(x)`, then `square`, then a custom operator."""
    return request.param(tmp_path)


def test_every_command_takes_the_cut_model(model, tmp_path):
    expected = [np.maximum(X, 0) ** 2, np.maximum(X, 0)]
    module = compile_module(model, tmp_path, [CUT])
    run = module.run([X], results=2)
    np.testing.assert_array_equal(run.outputs, expected)
    assert_all_tuned(module, run)
    loaded = load(model, extra_args=[CUT])
    np.testing.assert_array_equal(loaded(X), expected)
    assert [it.name for it in loaded.outputs] == ["square", "positive"]
    assert "[9 9 9 9" in coralnpu("run", model, CUT, "--input=2x8xf32=3").stdout
    assert "\nOK: " in coralnpu("verify", model, "--output-tensors=square", "--layers").stdout
    assert json.loads(coralnpu("report", model, CUT, "--no-advice", "--format=json").stdout)["totals"][
        "npu_layers"
    ]
    for flags, coverage in ([], "full-eligible"), (["--exact"], "fits"):
        assert coralnpu("check", model, CUT, *flags).stdout.splitlines()[0].endswith(coverage)


@pytest.mark.parametrize("flags", [[], ["--exact"]])
def test_check_refuses_the_whole_model_as_compile_does(flags, model, tmp_path):
    refusal = coralnpu("compile", model, "-o", tmp_path / "m.vmfb", check=False)
    assert_one_line_failure(refusal, "Decoder", "--output-tensors")
    envelope = json.loads(coralnpu("check", model, "--format=json", *flags, check=False).stdout)
    [issue] = envelope["issues"]
    assert (issue["code"], envelope["exitCode"], envelope["data"]["models"]) == ("model.check-failed", 1, [])
    assert issue["message"] in refusal.stderr


def test_names_that_cannot_apply(model, tmp_path):
    for file, names, cause in [
        (model, "absent", '"absent"'),
        (model, "square,", "different names"),
        (model, "square,square", "different names"),
        (MATMUL, "square", "is not a TFLite or ONNX model"),
    ]:
        done = coralnpu("compile", file, f"--output-tensors={names}", "-o", tmp_path / "m.vmfb", check=False)
        assert_one_line_failure(done, cause)
