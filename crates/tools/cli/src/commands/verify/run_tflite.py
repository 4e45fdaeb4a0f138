"""Runs a TFLite model. Arguments: tflite-micro|LiteRT MODEL FOLDER CASES, and each input as TYPE=@FILE."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Runner = Callable[[list[Array]], list[Array]]

#: Operators that take int8 weights under float activations.
HYBRID = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM")


def read_input(value: str) -> Array:
    spec, path = value.split("=@", 1)
    *shape, element = spec.split("x")
    name = "bool" if element == "i1" else element.replace("i", "int").replace("f", "float")
    return np.fromfile(path, name).reshape([int(size) for size in shape])


def dequantize_weights(model: Any, schema: Any) -> bool:
    """tflite-micro refuses hybrid operators, and LiteRT quantises their inputs, which is an approximation."""
    graph, changed = model.subgraphs[0], False
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    hybrid = {getattr(schema.BuiltinOperator, name) for name in HYBRID}
    for operator in (it for it in graph.operators if codes[it.opcodeIndex] in hybrid):
        if graph.tensors[operator.outputs[0]].type != schema.TensorType.FLOAT32:
            continue
        for tensor in (graph.tensors[index] for index in operator.inputs if index >= 0):
            data, parameters = model.buffers[tensor.buffer].data, tensor.quantization
            if tensor.type != schema.TensorType.INT8 or data is None:
                continue
            along = [-1 if axis == parameters.quantizedDimension else 1 for axis in range(len(tensor.shape))]
            stored = data.view(np.int8).reshape(tensor.shape) - np.reshape(parameters.zeroPoint, along)
            reals = stored.astype(np.float32) * np.reshape(parameters.scale, along)
            tensor.type, tensor.quantization, tensor.buffer = (
                schema.TensorType.FLOAT32,
                None,
                len(model.buffers),
            )
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(reals.tobytes(), np.uint8)
            changed = True
    return changed


def tflite_micro(contents: bytes, graph: Any) -> Runner:
    from tflite_micro.python.tflite_micro import runtime

    # Room for every tensor at once, and for the kernels' sums.
    arena = (1 << 20) + 16 * sum(int(np.prod(it.shape)) for it in graph.tensors if it.shape is not None)

    def run_one(inputs: list[Array]) -> list[Array]:
        interpreter = runtime.Interpreter.from_bytes(contents, arena_size=min(arena, 1 << 30))
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        return [np.array(interpreter.get_output(index)) for index in range(len(graph.outputs))]

    def run(inputs: list[Array]) -> list[Array]:
        """It cannot resize a model, so a batch goes through item by item."""
        grown = [
            x.size != np.prod(graph.tensors[it].shape) for x, it in zip(inputs, graph.inputs, strict=True)
        ]
        if not any(grown):
            return run_one(inputs)
        items = range(len(inputs[grown.index(True)]))
        runs = [run_one([x[[i]] if it else x for x, it in zip(inputs, grown, strict=True)]) for i in items]
        return [np.concatenate(parts) for parts in zip(*runs, strict=True)]

    return run


def litert(contents: bytes) -> Runner:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def run(inputs: list[Array]) -> list[Array]:
        interpreter = Interpreter(
            model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        indices = [details["index"] for details in interpreter.get_input_details()]
        for index, array in zip(indices, inputs, strict=True):
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in zip(indices, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    return run


def step(graph: Any, index: int) -> float:
    """One step of a quantised tensor, or of the one from which a float tensor comes."""
    sources = [it.inputs[0] for it in graph.operators if index in it.outputs and len(it.inputs) == 1]
    for tensor in (index, *sources):
        scales = getattr(graph.tensors[tensor].quantization, "scale", None)
        if scales is not None and len(scales):
            return 1 if tensor == index else float(scales[0])
    return 0


def main(name: str, path: str, folder: str, cases: str, *values: str) -> None:
    if name == "LiteRT":
        from ai_edge_litert import schema_py_generated as schema
    else:
        from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema
    contents, note = Path(path).read_bytes(), None
    model = schema.ModelT.InitFromPackedBuf(contents, 0)
    if dequantize_weights(model, schema):
        builder = flatbuffers.Builder(0)
        builder.Finish(model.Pack(builder), b"TFL3")
        contents, note = bytes(builder.Output()), "on the model with its int8 weights dequantised"
    graph = model.subgraphs[0]
    run = litert(contents) if name == "LiteRT" else tflite_micro(contents, graph)

    count = len(values) // int(cases)
    for case in range(int(cases)):
        try:
            results = run([read_input(value) for value in values[case * count : (case + 1) * count]])
        except (RuntimeError, ValueError) as error:
            # tflite-micro has already logged a better cause.
            sys.exit(str(error))
        for index, result in enumerate(results):
            np.save(f"{folder}/{case}-{index}.npy", result)
    # LiteRT's kernels round otherwise than tflite-micro's.
    steps = [step(graph, index) if name == "LiteRT" else 0 for index in graph.outputs]
    print(json.dumps({"name": name, "note": note, "steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
