"""Spells an int8 TFLite model as ONNX's QDQ, with the same weights and scales."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.command import Array
from dev.tflite import read_model

OPERATORS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


class _Writer:
    """As in an export from PyTorch, images have their channels first from the input on."""

    def __init__(self, model: Any) -> None:
        self.model, self.tensors = model, model.subgraphs[0].tensors
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, operator: str, *inputs: str | Array, result: str = "", **attributes: Any) -> str:
        names = [it if isinstance(it, str) else f"c{len(self.nodes)}_{i}" for i, it in enumerate(inputs)]
        pairs = zip(inputs, names, strict=True)
        self.constants += [numpy_helper.from_array(it, name) for it, name in pairs if not isinstance(it, str)]
        self.nodes.append(helper.make_node(operator, names, [result or f"f{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def quantization(self, index: int, dtype: str = "int8") -> list[Array]:
        found = self.tensors[index].quantization
        return [np.array(found.scale, np.float32).squeeze(), np.array(found.zeroPoint, dtype).squeeze()]

    def reals(self, index: int) -> str:
        return self.op("DequantizeLinear", f"t{index}", *self.quantization(index))

    def weights(self, index: int, order: list[int]) -> str:
        tensor = self.tensors[index]
        dtype = "int8" if tensor.type == schema.TensorType.INT8 else "int32"
        stored = np.asarray(self.model.buffers[tensor.buffer].data).view(dtype).reshape(tensor.shape)
        return self.op("DequantizeLinear", stored.transpose(order), *self.quantization(index, dtype), axis=0)

    def layer(self, operator: Any) -> str:
        code = runtime.get_builtin_code_from_operator_code(self.model.operatorCodes[operator.opcodeIndex])
        name, options, inputs = OPERATORS[code], operator.builtinOptions, list(operator.inputs)
        x, shape = self.reals(inputs[0]), self.tensors[inputs[0]].shape
        if name == "ADD":
            return self.op("Add", x, self.reals(inputs[1]))
        if name == "SOFTMAX":
            return self.op("Softmax", x)
        if name == "RESHAPE":
            x = self.op("Transpose", x, perm=CHANNELS_LAST) if len(shape) == len(CHANNELS_LAST) else x
            return self.op("Reshape", x, np.array(self.tensors[operator.outputs[0]].shape, np.int64))
        if name == "FULLY_CONNECTED":
            return self.op("Gemm", x, self.weights(inputs[1], [0, 1]), self.weights(inputs[2], [0]), transB=1)
        window: dict[str, Any] = {
            "strides": [options.strideH, options.strideW],
            "auto_pad": "SAME_UPPER" if options.padding == schema.Padding.SAME else "VALID",
        }
        if name == "AVERAGE_POOL_2D":
            return self.op(
                "AveragePool", x, kernel_shape=[options.filterHeight, options.filterWidth], **window
            )
        order, group = {"CONV_2D": (CHANNELS_FIRST, 1), "DEPTHWISE_CONV_2D": ([3, 0, 1, 2], int(shape[3]))}[
            name
        ]
        return self.op(
            "Conv", x, self.weights(inputs[1], order), self.weights(inputs[2], [0]), group=group, **window
        )


def as_qdq(tflite: bytes) -> bytes:
    """For a model of one input and one result, whose activations are those that its quantisation implies."""
    model = read_model(tflite)
    graph, writer = model.subgraphs[0], _Writer(model)
    for operator in graph.operators:
        [result] = operator.outputs
        writer.op("QuantizeLinear", writer.layer(operator), *writer.quantization(result), result=f"t{result}")

    def port(index: int) -> list[onnx.ValueInfoProto]:
        shape = graph.tensors[index].shape
        sizes = shape[CHANNELS_FIRST] if len(shape) == len(CHANNELS_FIRST) else shape
        return [helper.make_tensor_value_info(f"t{index}", TensorProto.INT8, sizes.tolist())]

    spelled = helper.make_graph(
        writer.nodes, "main", port(*graph.inputs), port(*graph.outputs), writer.constants
    )
    opsets = [helper.make_opsetid("", 21)]
    return bytes(helper.make_model(spelled, opset_imports=opsets, ir_version=10).SerializeToString())
