"""Makes MLIR bytecode of an ONNX model by IREE's importer. Arguments: MODEL WEIGHTS_FOLDER PREPARED OUTPUT.

PREPARED gets the model as that importer takes it, with the types of its values, for the guard.
"""

import copy
import importlib
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
from iree.compiler.extras import onnx_importer
from onnx_weights import load_weights

#: IREE converts only the later forms of some operators, such as MaxPool.
LEAST_OPSET = 17

STANDARD = {"", "ai.onnx"}

#: Quantised operators that have no shape inference, or that IREE gets wrong: the float operator of each,
#: where its operands start, and where its result's scale is. A scale and a zero point follow an operand.
QUANTIZED: dict[str, tuple[str, Sequence[int], int]] = {
    "QGemm": ("Gemm", [0, 3], 7),
    "QLinearAdd": ("Add", [0, 3], 6),
    "QLinearAveragePool": ("AveragePool", [0], 3),
    "QLinearConcat": ("Concat", range(2, 1 << 16, 3), 0),
    "QLinearConv": ("Conv", [0, 3], 6),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", [0], 3),
    "QLinearLeakyRelu": ("LeakyRelu", [0], 3),
    "QLinearMatMul": ("MatMul", [0, 3], 6),
    "QLinearMul": ("Mul", [0, 3], 6),
    "QLinearSigmoid": ("Sigmoid", [0], 3),
}


def tidy_nodes(graph: onnx.GraphProto) -> None:
    """Gives each a name, and drops the omitted inputs at its end, which IREE takes for present."""
    for node in graph.node:
        while node.input and not node.input[-1]:
            node.input.pop()
        node.name = node.name or next(iter(node.output), "")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                tidy_nodes(attribute.g)


def spell_out(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """One of `QUANTIZED`, as its standard operator between DequantizeLinear and QuantizeLinear."""
    attributes = {it.name: onnx.helper.get_attribute_value(it) for it in node.attribute}
    if (
        node.domain not in {*STANDARD, "com.microsoft"}
        or node.op_type not in QUANTIZED
        or attributes.pop("channels_last", 0)
    ):
        return [node]
    (operator, starts, scale), inputs = QUANTIZED[node.op_type], list(node.input)
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, operands: list[str], **attributes: Any) -> str:
        result = f"{node.output[0]}:{len(nodes)}"
        nodes.append(onnx.helper.make_node(operator, operands, [result], node.name, **attributes))
        return result

    axis = 0 if operator == "Conv" or attributes.get("transB") else 1
    operands = [add("DequantizeLinear", inputs[it : it + 3], axis=axis) for it in starts if it < len(inputs)]
    biases = {"Gemm": inputs[6:7], "Conv": inputs[8:9]}.get(operator, [])
    if any(biases):
        bias = add("Cast", biases, to=onnx.TensorProto.FLOAT)
        operands.append(add("Mul", [bias, add("Mul", [inputs[1], inputs[4]])]))
    result = add(operator, operands, **attributes)
    if any(inputs[scale : scale + 1]):
        add("QuantizeLinear", [result, *inputs[scale : scale + 2]])
    nodes[-1].output[0] = node.output[0]
    return nodes


def refuse(nodes: list[onnx.NodeProto], is_bad: Callable[[onnx.NodeProto], bool], cause: str) -> None:
    for index, node in enumerate(nodes):
        if is_bad(node):
            operator = node.op_type if node.domain in STANDARD else f"{node.domain}::{node.op_type}"
            sys.exit(f'{operator} (node {index}, layer "{node.name}"): {cause}')


def in_floats(node: onnx.NodeProto, types: dict[str, int]) -> list[onnx.NodeProto]:
    """IREE's integers have no sign, so a MaxPool of uint8 is done in floats."""
    if node.op_type != "MaxPool" or types.get(node.input[0]) != onnx.TensorProto.UINT8:
        return [node]
    (operand, result), pool = (node.input[0], node.output[0]), copy.deepcopy(node)
    pool.input[0], pool.output[0] = f"{result}:0", f"{result}:1"
    widen = onnx.helper.make_node("Cast", [operand], pool.input[:1], node.name, to=onnx.TensorProto.FLOAT)
    narrow = onnx.helper.make_node("Cast", pool.output[:1], [result], node.name, to=onnx.TensorProto.UINT8)
    return [widen, pool, narrow]


def replace_nodes(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> onnx.ModelProto:
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return infer_shapes(model)


def infer_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Shapes in the file can hold for another batch, so they are used only where none can be inferred."""
    declared = [onnx.ValueInfoProto.FromString(value.SerializeToString()) for value in model.graph.output]
    foreign = {name for node in model.graph.node if node.domain not in STANDARD for name in node.output}
    kept = [value for value in model.graph.value_info if value.name in foreign]
    del model.graph.value_info[:]
    model.graph.value_info.extend(kept)
    for value in model.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    for value, old in zip(model.graph.output, declared, strict=True):
        if not value.type.tensor_type.HasField("shape") and old.HasField("type"):
            value.CopyFrom(old)
    return model


def record_interface(function: Any, graph: onnx.GraphProto) -> None:
    """IREE records neither names nor types for a function that comes through Torch."""

    def describe(value: onnx.ValueInfoProto) -> dict[str, Any]:
        tensor = value.type.tensor_type
        shape = [it.dim_value if it.HasField("dim_value") else None for it in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        return {
            "name": value.name,
            "key": None,
            "shape": shape,
            "dtype": dtype,
            "scale": None,
            "zero_point": 0,
        }

    weights = {weight.name for weight in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if all(value.type.tensor_type.HasField("shape") for value in (*inputs, *graph.output)):
        ends = {"inputs": list(map(describe, inputs)), "outputs": list(map(describe, graph.output))}
        # Its stubs lack the attributes.
        ir = importlib.import_module("iree.compiler.ir")
        with function.context:
            interface = ir.StringAttr.get(json.dumps({"stateful": False, "aliases": [], **ends}))
            function.attributes["iree.reflection"] = ir.DictAttr.get({"coralnpu.interface": interface})


def main(path: str, folder: str, prepared: str, output: str) -> None:
    model = onnx.load_model_from_string(Path(path).read_bytes())
    load_weights(model, Path(folder))
    tidy_nodes(model.graph)
    model.graph.name = model.graph.name or "main"
    nodes = list(model.graph.node)
    model = replace_nodes(model, [part for node in nodes for part in spell_out(node)])
    types = {it.name: it.type.tensor_type.elem_type for it in (*model.graph.input, *model.graph.value_info)}
    model = replace_nodes(model, [part for node in model.graph.node for part in in_floats(node, types)])
    typed = {value.name for value in (*model.graph.value_info, *model.graph.output) if value.HasField("type")}
    refuse(
        nodes, lambda it: it.domain not in STANDARD and typed.isdisjoint(it.output), "its result has no type"
    )
    if any(it.domain in STANDARD and it.version < LEAST_OPSET for it in model.opset_import):
        model = infer_shapes(onnx.version_converter.convert_version(model, LEAST_OPSET))
    Path(prepared).write_bytes(model.SerializeToString())

    information = onnx_importer.ModelInfo(model)
    module = information.create_module().operation
    onnx_importer.NodeImporter.define_function(information.main_graph, module).import_all()
    record_interface(module.regions[0].blocks[0].operations[0], model.graph)
    module.verify()
    with Path(output).open("wb") as file:
        module.write_bytecode(file)


if __name__ == "__main__":
    main(*sys.argv[1:])
