"""Runs an ONNX model. Arguments: WEIGHTS_FOLDER MODEL FOLDER CASES, and each input's stack as TYPE=@FILE.

A case may have a value for each result after its inputs. Nodes take those in the place of quantised results.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnx_weights import graphs, load_weights
from results import save_results

#: onnxruntime has no kernels for some older operators.
LEAST_OPSET = 7

ROUNDING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm")

#: On an x86 without VNNI, onnxruntime's sums of products with int8 saturate, and those of uint8 do not.
#: For each operator, the places of its factors and their zero points, and that of its result's zero point.
PRODUCTS: dict[str, tuple[dict[int, int], int | None]] = {
    "ConvInteger": ({0: 2, 1: 3}, None),
    "MatMulInteger": ({0: 2, 1: 3}, None),
    "QGemm": ({0: 2, 3: 5}, 8),
    "QLinearConv": ({0: 2, 3: 5}, 7),
    "QLinearMatMul": ({0: 2, 3: 5}, 7),
}

#: By the names that the command gives them.
QUANTIZED = {
    "i8": TensorProto.INT8,
    "ui8": TensorProto.UINT8,
    "i16": TensorProto.INT16,
    "ui16": TensorProto.UINT16,
}


def step(graph: onnx.GraphProto, name: str) -> float:
    """One step of the last quantisation before a tensor. The order of sums is open, so a tie can flip."""
    producers = {output: node for node in graph.node for output in node.output}
    wanted = name
    while (node := producers.get(name)) and node.input:
        if node.op_type.startswith(ROUNDING):
            return 1 if name == wanted or node.op_type != "DynamicQuantizeLinear" else 0
        if node.op_type == "DequantizeLinear":
            scales = [onnx.numpy_helper.to_array(it) for it in graph.initializer if it.name == node.input[1]]
            return float(np.max(scales, initial=0))
        if node.op_type in {"ArgMax", "ArgMin", "Shape"}:
            break
        name = node.input[0]
    return 0


class Exact:
    """Rewrites the nodes of which onnxruntime gives less than their definition."""

    def __init__(self, graph: onnx.GraphProto, types: dict[str, int]) -> None:
        self.graph, self.types = graph, types
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.graph.name}:exact:{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def shifted(self, name: str, by: int) -> str:
        """int8 as uint8 for 128, and the reverse for -128. No name stands for 0."""
        shift = self.add("Constant", value=helper.make_tensor("", TensorProto.INT32, [], [by]))
        total = self.add("Add", self.add("Cast", name, to=TensorProto.INT32), shift) if name else shift
        return self.add("Cast", total, to=TensorProto.UINT8 if by > 0 else TensorProto.INT8)

    def unsigned(self, node: onnx.NodeProto) -> None:
        factors, result_zero = PRODUCTS[node.op_type]
        has_signed_input = self.types.get(node.input[0]) == TensorProto.INT8
        for factor, zero in factors.items():
            if self.types.get(node.input[factor]) == TensorProto.INT8:
                node.input.extend([""] * (zero + 1 - len(node.input)))
                node.input[factor], node.input[zero] = (
                    self.shifted(node.input[it], 128) for it in (factor, zero)
                )
        if result_zero is None or not has_signed_input or not any(node.input[result_zero:][:1]):
            self.nodes.append(node)
            return
        node.input[result_zero] = self.shifted(node.input[result_zero], 128)
        result, node.output[0] = node.output[0], f"{node.output[0]}:unsigned"
        self.nodes.append(node)
        self.shifted(node.output[0], -128)
        self.nodes[-1].output[0] = result

    def hybrid_lstm(self, node: onnx.NodeProto) -> None:
        """On its dequantised weights, since onnxruntime also rounds each step's inputs."""
        for weights, first in ((1, 8), (2, 10)):
            layout = self.add("Constant", value=helper.make_tensor("", TensorProto.INT64, [3], [0, 1, -1]))
            scale, zero = (self.add("Reshape", it, layout) for it in node.input[first : first + 2])
            stored, zero = (self.add("Cast", it, to=TensorProto.FLOAT) for it in (node.input[weights], zero))
            node.input[weights] = self.add(
                "Transpose", self.add("Mul", self.add("Sub", stored, zero), scale), perm=[0, 2, 1]
            )
        node.op_type, node.domain = "LSTM", ""
        del node.input[8:]

    def rewrite(self) -> None:
        for node in self.graph.node:
            if node.op_type == "DynamicQuantizeLSTM":
                self.hybrid_lstm(node)
            for attribute in node.attribute:
                if (node.op_type, attribute.name) == ("MatMulNBits", "accuracy_level"):
                    attribute.i = 1
            if node.op_type in PRODUCTS:
                self.unsigned(node)
            else:
                self.nodes.append(node)
        nodes = [onnx.NodeProto.FromString(it.SerializeToString()) for it in self.nodes]
        del self.graph.node[:]
        self.graph.node.extend(nodes)


def make_exact(model: onnx.ModelProto) -> None:
    inferred = graphs(onnx.shape_inference.infer_shapes(model).graph)
    values = (it for graph in inferred for it in (*graph.input, *graph.value_info, *graph.output))
    types = {it.name: it.type.tensor_type.elem_type for it in values}
    types |= {it.name: it.data_type for graph in inferred for it in graph.initializer}
    for node in (node for graph in inferred for node in graph.node if node.op_type in PRODUCTS):
        # Nothing is inferred after onnxruntime's own operators, but a factor has its zero point's type.
        for factor, zero in PRODUCTS[node.op_type][0].items():
            if zero < len(node.input) and types.get(node.input[zero]):
                types[node.input[factor]] = types[node.input[zero]]
    for graph in reversed(graphs(model.graph)):
        Exact(graph, types).rewrite()


def cut_apart(graph: onnx.GraphProto, specs: list[str]) -> list[str]:
    """Gives the nodes an input in the place of each quantised result. Returns those names, by the results."""
    rounded = {name for node in graph.node if node.op_type.startswith(ROUNDING) for name in node.output}
    names = {}
    for output, spec in zip(graph.output, specs, strict=True):
        if output.name in rounded and (element := QUANTIZED.get(spec.split("x")[-1])):
            names[output.name] = f"{output.name}:given"
            graph.input.append(helper.make_tensor_value_info(names[output.name], element, shape_of(spec)))
    for node in (node for inner in graphs(graph) for node in inner.node):
        node.input[:] = [names.get(it, it) for it in node.input]
    return [names.get(output.name, "") for output in graph.output]


def shape_of(spec: str) -> list[int]:
    return [int(size) for size in spec.split("x")[:-1]]


def main(weights: str, path: str, folder: str, cases: str, *values: str) -> None:
    model = onnx.load_model_from_string(Path(path).read_bytes())
    load_weights(model, Path(weights))
    if any(it.domain in {"", "ai.onnx"} and it.version < LEAST_OPSET for it in model.opset_import):
        model = onnx.version_converter.convert_version(model, LEAST_OPSET)
    steps = [step(model.graph, output.name) for output in model.graph.output]
    constants = {it.name for it in model.graph.initializer}
    names = [it.name for it in model.graph.input if it.name not in constants]
    if len(values) > len(names):
        names += cut_apart(model.graph, [it.split("=@")[0].split("x", 1)[1] for it in values[len(names) :]])
    if any(
        node.op_type in {*PRODUCTS, "DynamicQuantizeLSTM", "MatMulNBits"}
        for it in graphs(model.graph)
        for node in it.node
    ):
        make_exact(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    types = {
        it.name: helper.tensor_dtype_to_np_dtype(it.type.tensor_type.elem_type) for it in model.graph.input
    }
    given = zip(names, (it.split("=@", 1) for it in values), strict=False)
    stacks = {
        name: np.fromfile(file, types[name]).reshape(shape_of(spec)) for name, (spec, file) in given if name
    }
    feeds = ({name: stack[case, ...] for name, stack in stacks.items()} for case in range(int(cases)))
    save_results(folder, (session.run(None, feed) for feed in feeds))
    note = "a quantised result may be one step off" if any(steps) else None
    print(json.dumps({"name": "onnxruntime", "note": note, "steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
