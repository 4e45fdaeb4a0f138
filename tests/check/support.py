"""Runs `coralnpu check`, and holds every answer to the published schema."""

import json

import jsonschema
import numpy as np
import onnx
from onnx import TensorProto, helper

from dev.command import ROOT, coralnpu

SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/check.schema.json").read_text()))

#: A matrix product that is worth the NPU, and a sort that it cannot run.
PRODUCT_AND_SORT = """
func.func @main(%a: tensor<64x64xf32>, %b: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %product = stablehlo.dot %a, %b : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32> loc("product")
  %sorted = "stablehlo.sort"(%product) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %less = stablehlo.compare LT, %x, %y : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 1 : i64} : (tensor<64x64xf32>) -> tensor<64x64xf32> loc("sort")
  return %sorted : tensor<64x64xf32>
}
"""


def check(*words, status=0, env=None):
    done = coralnpu("check", "--format", "json", *words, env=env, check=False)
    envelope = json.loads(done.stdout)
    SCHEMA.validate(envelope)
    assert done.returncode == envelope["exitCode"] == status, envelope["issues"]
    return envelope


def backends(envelope):
    return [model["backends"][0] for model in envelope["data"]["models"]]


def backend(*words, **options):
    [only] = backends(check(*words, **options))
    return only


def codes(envelope):
    return [issue["code"] for issue in envelope["issues"]]


def priced(report):
    return [(op["op"], op["macs"]) for op in report["ops"]]


def notes(report):
    return "\n".join(report["notes"])


def write(path, contents):
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def table(path, source_format, operators, **fields):
    fields |= {"schema": "coralnpu.op-table.v1", "format": source_format, "compilerVersion": "7"}
    return f"--table={write(path, json.dumps(fields | {'operators': operators}))}"


def floats(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def constant(name, array):
    return onnx.numpy_helper.from_array(np.asarray(array), name)


def weights(name, *shape):
    return constant(name, np.ones(shape, np.float32))


def onnx_model(nodes, inputs, constants=(), **fields):
    """The result is the last node's, with no shape."""
    graph = helper.make_graph(nodes, "main", inputs, [floats(nodes[-1].output[0], None)], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], **fields)
