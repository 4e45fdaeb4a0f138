"""Writes int8 TFLite models, and runs models on tflite-micro or LiteRT."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.command import Array

SCHEMA_VERSION = 3
ARENA_BYTES = 32 << 20

Pair = tuple[int, int]


@dataclass(frozen=True)
class Quantization:
    """A real value is `scale * (stored - zero_point)`."""

    scale: float
    zero_point: int


#: TFLite fixes this for the result of an int8 softmax.
PROBABILITIES = Quantization(1 / 256, -128)


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]
    quantization: Quantization


@dataclass(frozen=True)
class Weights:
    """int8 values with a scale for each output channel, or one for all, and an int32 bias."""

    values: Array
    scales: Array
    bias: Array


@dataclass(frozen=True)
class Window:
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    same: bool = False

    def output_size(self, image: Sequence[int], kernel: Sequence[int]) -> list[int]:
        reach = [0 if self.same else (k - 1) * d for k, d in zip(kernel, self.dilation, strict=True)]
        return [-((r - n) // s) for n, r, s in zip(image, reach, self.stride, strict=True)]

    def options(self) -> dict[str, int]:
        padding = schema.Padding.SAME if self.same else schema.Padding.VALID
        return {"padding": padding, "strideH": self.stride[0], "strideW": self.stride[1]}

    def dilated_options(self) -> dict[str, int]:
        return self.options() | {"dilationHFactor": self.dilation[0], "dilationWFactor": self.dilation[1]}


def activation_option(activation: str) -> dict[str, int]:
    return {"fusedActivationFunction": getattr(schema.ActivationFunctionType, activation)}


def _empty_subgraph(name: str) -> Any:
    graph = schema.SubGraphT()
    graph.name, graph.tensors, graph.operators, graph.inputs, graph.outputs = name, [], [], [], []
    return graph


class Model:
    """A model under construction. Each layer takes the name and the quantization of its result."""

    def __init__(self, dynamic_batch: bool = False) -> None:
        self._dynamic_batch = dynamic_batch
        self._graph = _empty_subgraph("main")
        self._graphs = [self._graph]
        self._buffers = [schema.BufferT()]
        self._codes: list[str] = []

    def input(self, name: str, shape: Sequence[int], quantization: Quantization) -> Tensor:
        tensor = self._activation(name, shape, quantization)
        self._graph.inputs.append(tensor.index)
        return tensor

    def conv(
        self, name: str, x: Tensor, weights: Weights, window: Window, out: Quantization, activation: str
    ) -> Tensor:
        """The weights are [output channel, height, width, input channel]."""
        size = window.output_size(x.shape[1:3], weights.values.shape[1:3])
        y = self._activation(name, (x.shape[0], *size, weights.values.shape[0]), out)
        options = window.dilated_options() | activation_option(activation)
        return self._operator("CONV_2D", self._weighted(name, x, weights, 0), y, "Conv2D", options)

    def depthwise(
        self, name: str, x: Tensor, weights: Weights, window: Window, out: Quantization, activation: str
    ) -> Tensor:
        """The weights are [1, height, width, output channel]."""
        size = window.output_size(x.shape[1:3], weights.values.shape[1:3])
        y = self._activation(name, (x.shape[0], *size, weights.values.shape[3]), out)
        options = window.dilated_options() | activation_option(activation)
        options["depthMultiplier"] = y.shape[3] // x.shape[3]
        inputs = self._weighted(name, x, weights, 3)
        return self._operator("DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2D", options)

    def dense(self, name: str, x: Tensor, weights: Weights, out: Quantization, activation: str) -> Tensor:
        """The weights are [output, input]. All but the first dimension of `x` are flattened."""
        y = self._activation(name, (x.shape[0], weights.values.shape[0]), out)
        inputs = self._weighted(name, x, weights, 0)
        return self._operator("FULLY_CONNECTED", inputs, y, "FullyConnected", activation_option(activation))

    def pool(self, name: str, x: Tensor, kind: str, kernel: Pair, window: Window) -> Tensor:
        """`kind` is MAX or AVERAGE."""
        size = window.output_size(x.shape[1:3], kernel)
        y = self._activation(name, (x.shape[0], *size, x.shape[3]), x.quantization)
        options = window.options() | {"filterHeight": kernel[0], "filterWidth": kernel[1]}
        return self._operator(f"{kind}_POOL_2D", [x.index], y, "Pool2D", options)

    def elementwise(self, name: str, kind: str, a: Tensor, b: Tensor, out: Quantization) -> Tensor:
        """`kind` is ADD, SUB or MUL."""
        y = self._activation(name, np.broadcast_shapes(a.shape, b.shape), out)
        return self._operator(kind, [a.index, b.index], y, kind.title(), {})

    def pad(self, name: str, x: Tensor, amounts: Sequence[Pair]) -> Tensor:
        shape = [size + sum(amount) for size, amount in zip(x.shape, amounts, strict=True)]
        inputs = [x.index, self._constant(f"{name}/amounts", np.array(amounts, np.int32))]
        return self._operator("PAD", inputs, self._activation(name, shape, x.quantization), "Pad", {})

    def softmax(self, name: str, x: Tensor) -> Tensor:
        y = self._activation(name, x.shape, PROBABILITIES)
        return self._operator("SOFTMAX", [x.index], y, "Softmax", {"beta": 1.0})

    def argmax(self, name: str, x: Tensor) -> Tensor:
        """The int32 index of the largest value along the last dimension."""
        axis = self._constant(f"{name}/axis", np.array(len(x.shape) - 1, np.int32))
        y = Tensor(self._tensor(name, x.shape[:-1], "INT32"), x.shape[:-1], Quantization(1, 0))
        return self._operator(
            "ARG_MAX", [x.index, axis], y, "ArgMax", {"outputType": schema.TensorType.INT32}
        )

    def serialize(self, outputs: Sequence[Tensor]) -> bytes:
        return self._file([tensor.index for tensor in outputs])

    def _file(self, outputs: list[int]) -> bytes:
        self._graph.outputs = outputs
        model = schema.ModelT()
        model.version, model.subgraphs, model.buffers = SCHEMA_VERSION, self._graphs, self._buffers
        model.operatorCodes = [schema.OperatorCodeT() for _ in self._codes]
        for entry, code in zip(model.operatorCodes, self._codes, strict=True):
            entry.builtinCode = getattr(schema.BuiltinOperator, code, schema.BuiltinOperator.CUSTOM)
            entry.deprecatedBuiltinCode = min(entry.builtinCode, 127)
            # LiteRT has no first version of this operator.
            entry.version = 2 if code == "BROADCAST_TO" else 1
            entry.customCode = code if entry.builtinCode == schema.BuiltinOperator.CUSTOM else None
        builder = flatbuffers.Builder(0)
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    @contextmanager
    def _subgraph(self) -> Iterator[int]:
        """What is added meanwhile goes to a new subgraph, whose index this gives."""
        caller, self._graph = self._graph, _empty_subgraph(f"subgraph{len(self._graphs)}")
        self._graphs.append(self._graph)
        yield len(self._graphs) - 1
        self._graph = caller

    def _tensor(self, name: str, shape: Sequence[int], element: str) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.type = name, list(shape), getattr(schema.TensorType, element)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _quantize(self, index: int, scales: Array, zero_point: int, axis: int) -> int:
        parameters = self._graph.tensors[index].quantization = schema.QuantizationParametersT()
        parameters.scale, parameters.zeroPoint = scales.tolist(), [zero_point] * len(scales)
        parameters.quantizedDimension = axis
        return index

    def _activation(self, name: str, shape: Sequence[int], quantization: Quantization) -> Tensor:
        index = self._tensor(name, shape, "INT8")
        self._quantize(index, np.array([quantization.scale]), quantization.zero_point, 0)
        if self._dynamic_batch:
            self._graph.tensors[index].shapeSignature = [-1, *shape[1:]]
        return Tensor(index, tuple(shape), quantization)

    def _constant(self, name: str, values: Array) -> int:
        index = self._tensor(name, values.shape, values.dtype.name.upper())
        self._graph.tensors[index].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT())
        self._buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def _weighted(self, name: str, x: Tensor, weights: Weights, axis: int) -> list[int]:
        scales = weights.scales.astype(np.float32)
        values = self._quantize(self._constant(f"{name}/weights", weights.values), scales, 0, axis)
        bias_scales = scales * np.float32(x.quantization.scale)
        return [
            x.index,
            values,
            self._quantize(self._constant(f"{name}/bias", weights.bias), bias_scales, 0, 0),
        ]

    def _operator(
        self, kind: str, inputs: list[int], y: Tensor, table: str, options: dict[str, Any]
    ) -> Tensor:
        self._append(kind, inputs, [y.index], table, options)
        return y

    def _append(
        self, kind: str, inputs: list[int], outputs: list[int], table: str | None, options: dict[str, Any]
    ) -> None:
        """`kind` is a builtin name or a custom code, and `table` names the type of the options."""
        if kind not in self._codes:
            self._codes.append(kind)
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs, operator.outputs = self._codes.index(kind), inputs, outputs
        if table and hasattr(schema.BuiltinOptions2, f"{table}Options"):
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{table}Options")
            operator.builtinOptions2 = getattr(schema, f"{table}OptionsT")()
            vars(operator.builtinOptions2).update(options)
        elif table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(schema, f"{table}OptionsT")()
            vars(operator.builtinOptions).update(options)
        elif options:
            operator.customOptions = list(flexbuffers.Dumps(options))
        self._graph.operators.append(operator)


def read_model(model: bytes) -> Any:
    """The model as the schema's Python objects."""
    return schema.ModelT.InitFromPackedBuf(model, 0)


def _spec(tensor: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    [name] = [name for name, code in vars(schema.TensorType).items() if code == tensor.type]
    return tuple(int(size) for size in tensor.shape), np.dtype(name.lower())


def input_specs(model: bytes) -> list[tuple[tuple[int, ...], np.dtype[Any]]]:
    """The shape and element type of each input."""
    graph = read_model(model).subgraphs[0]
    return [_spec(graph.tensors[index]) for index in graph.inputs]


def stream_tflite_micro(model: bytes, calls: Sequence[Sequence[Array]]) -> list[list[Array]]:
    """The results of successive calls, between which the model keeps its state."""
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=ARENA_BYTES)
    count, results = schema.Model.GetRootAs(model).Subgraphs(0).OutputsLength(), []
    for inputs in calls:
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(index)) for index in range(count)])
    return results


def stream_litert(
    model: bytes, calls: Sequence[Sequence[Array]], optimized: bool = False
) -> list[list[Array]]:
    """The same with LiteRT's reference kernels, or its optimised ones."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if optimized else OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    results = []
    for inputs in calls:
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(it["index"]) for it in interpreter.get_output_details()])
    return results


def run_tflite_micro(model: bytes, inputs: Sequence[Array]) -> list[Array]:
    return stream_tflite_micro(model, [inputs])[0]


def run_litert(model: bytes, inputs: Sequence[Array]) -> list[Array]:
    return stream_litert(model, [inputs])[0]


@dataclass(frozen=True)
class Footprint:
    """The work and the data that no compiler can avoid."""

    #: How many convolution, depthwise and dense layers there are, and their multiply-accumulates.
    weighted_layers: int
    macs: int
    #: Constants, inputs and outputs, each once.
    bytes: int


def footprint(model: bytes) -> Footprint:
    parsed = read_model(model)
    graph = parsed.subgraphs[0]
    operators = schema.BuiltinOperator
    channel_axis = {operators.CONV_2D: 0, operators.DEPTHWISE_CONV_2D: 3, operators.FULLY_CONNECTED: 0}
    macs = []
    for operator in graph.operators:
        code = runtime.get_builtin_code_from_operator_code(parsed.operatorCodes[operator.opcodeIndex])
        if code in channel_axis:
            weights, result = (
                graph.tensors[operator.inputs[1]].shape,
                graph.tensors[operator.outputs[0]].shape,
            )
            macs.append(int(np.prod(result)) * int(np.prod(weights)) // int(weights[channel_axis[code]]))
    buffers = [parsed.buffers[index].data for index in {tensor.buffer for tensor in graph.tensors}]
    ends = [_spec(graph.tensors[index]) for index in (*graph.inputs, *graph.outputs)]
    moved = sum(int(np.prod(shape)) * dtype.itemsize for shape, dtype in ends)
    return Footprint(len(macs), sum(macs), moved + sum(len(data) for data in buffers if data is not None))
