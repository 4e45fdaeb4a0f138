"""Runs a TFLite model. Arguments: REQUEST MODEL FOLDER CASES, and a stack for each input as TYPE=@FILE.

REQUEST is JSON: the `library`, tflite-micro or LiteRT, the `subgraph`, the tensors of its `outputs`, and
whether it `resets`. If not, one interpreter takes all the cases, and the model's state lasts between them.
"""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers
from numpy.typing import NDArray
from results import save_results

Array = NDArray[Any]
Runner = Callable[[list[Array]], list[Array]]

#: The start of IREE's name for an element type, and that of NumPy's.
KINDS = {"i": "int", "ui": "uint", "f": "float", "cf": "complex"}


def read_input(value: str) -> Array:
    spec, path = value.split("=@", 1)
    *shape, element = spec.split("x")
    kind = element.rstrip("0123456789")
    name = "bool" if element == "i1" else KINDS[kind] + element.removeprefix(kind)
    return np.fromfile(path, name).reshape([int(size) for size in shape])


def indices(vector: Any) -> list[int]:
    """Without the operands that are left out. The schema has `None` for an empty vector."""
    return [] if vector is None else [int(index) for index in vector if index >= 0]


def quantization(tensor: Any) -> tuple[list[float], list[int]]:
    scales, zero_points = (getattr(tensor.quantization, name, None) for name in ("scale", "zeroPoint"))
    return ([], []) if scales is None else (list(scales), [] if zero_points is None else list(zero_points))


class Editor:
    """A model, unpacked."""

    def __init__(self, contents: bytes, schema: Any) -> None:
        self.schema, self.model = schema, schema.ModelT.InitFromPackedBuf(contents, 0)
        self.names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
        # Weights can follow the flatbuffer, where packing it again would lose them.
        for buffer in (it for it in self.model.buffers if it.offset > 1):
            buffer.data = np.frombuffer(contents, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
        # A plan of the arena holds only for the graph that it was made for.
        self.model.metadata = self.model.signatureDefs = None

    @property
    def graph(self) -> Any:
        return self.model.subgraphs[0]

    def name(self, operator: Any) -> str:
        code = self.model.operatorCodes[operator.opcodeIndex]
        return str(self.names.get(max(code.builtinCode, code.deprecatedBuiltinCode)))

    def detectors(self) -> list[Any]:
        operators, codes = self.graph.operators or (), self.model.operatorCodes
        return [it for it in operators if codes[it.opcodeIndex].customCode == b"TFLite_Detection_PostProcess"]

    def fault_of_tflite_micro(self) -> str | None:
        """What it would get wrong in silence."""
        if any(
            flexbuffers.Loads(bytes(it.customOptions))["max_classes_per_detection"] > 1
            for it in self.detectors()
        ):
            return "it writes past its results if a detection has several classes"
        for graph in self.model.subgraphs:
            for operator in graph.operators or ():
                tensors = [graph.tensors[it] for it in indices(operator.inputs) + indices(operator.outputs)]
                if self.name(operator) == "MUL" and len({it.type for it in tensors}) > 1:
                    return "its MUL keeps the type of its inputs"
                if self.name(operator) == "GREATER" and tensors[0].type == self.schema.TensorType.INT16:
                    return "its GREATER of int16 is never true"
                if self.name(operator) == "SLICE" and self.model.buffers[tensors[2].buffer].data is None:
                    return "it cannot resize the result of a SLICE"
        for operator in (
            it for it in self.graph.operators or () if self.name(it) in ("RELU6", "SPACE_TO_BATCH_ND")
        ):
            x, y = (quantization(self.graph.tensors[it[0]]) for it in (operator.inputs, operator.outputs))
            if self.name(operator) == "RELU6" and x != y:
                return "its RELU6 does not requantise"
            padding = self.model.buffers[self.graph.tensors[operator.inputs[-1]].buffer].data
            if self.name(operator) == "SPACE_TO_BATCH_ND" and any(y[1]) and np.any(padding):
                return "its SPACE_TO_BATCH_ND does not pad with the zero point"
        return None

    def clear_unused_slots(self, results: list[Array]) -> list[Array]:
        """A detector leaves the slots after its last detection as they were. Ours are zero."""
        named = dict(zip(indices(self.graph.outputs), results, strict=True))
        for detector in (it for it in self.detectors() if it.outputs[3] in named):
            width = flexbuffers.Loads(bytes(detector.customOptions))["max_classes_per_detection"]
            for result in (named[it] for it in detector.outputs[:3] if it in named):
                result[:, int(named[detector.outputs[3]].item()) * width :] = 0
        return results

    def enter_at(self, subgraph: int) -> None:
        """An interpreter runs the first subgraph. No operator calls that of a signature."""
        graphs = self.model.subgraphs
        graphs[0], graphs[subgraph] = graphs[subgraph], graphs[0]

    def end_at(self, outputs: list[int]) -> None:
        """Drops the operators that neither these tensors need, nor the variables that those read."""
        if outputs == indices(self.graph.outputs):
            return
        operators, needed = self.graph.operators or [], set(outputs)
        variables = {
            it.outputs[0]: (it.builtinOptions.container, it.builtinOptions.sharedName)
            for it in operators
            if self.name(it) == "VAR_HANDLE"
        }

        def is_needed(operator: Any) -> bool:
            if self.name(operator) == "ASSIGN_VARIABLE":
                return variables.get(operator.inputs[0]) in {
                    variables.get(it) for it in needed & variables.keys()
                }
            return not indices(operator.outputs) or not needed.isdisjoint(indices(operator.outputs))

        count = 0
        while count < len(needed):
            count = len(needed)
            for operator in filter(is_needed, reversed(operators)):
                needed.update(indices(operator.inputs))
        self.graph.operators, self.graph.outputs = list(filter(is_needed, operators)), outputs

    def drop_unused_codes(self) -> None:
        """An interpreter refuses a model that names an unknown operator, even if nothing uses it."""
        operators = [it for graph in self.model.subgraphs for it in graph.operators or ()]
        used = sorted({it.opcodeIndex for it in operators})
        self.model.operatorCodes = [self.model.operatorCodes[index] for index in used]
        for operator in operators:
            operator.opcodeIndex = used.index(operator.opcodeIndex)

    def dequantize_weights(self) -> bool:
        """tflite-micro refuses hybrid operators, and LiteRT quantises their inputs, which is inexact."""
        types, changed = self.schema.TensorType, False
        for graph in self.model.subgraphs:
            for operator in graph.operators or ():
                is_float = [graph.tensors[it].type == types.FLOAT32 for it in indices(operator.outputs)]
                if is_float[:1] != [True] or self.name(operator) in {"DEQUANTIZE", "CAST", "CUSTOM"}:
                    continue
                for tensor in (graph.tensors[index] for index in indices(operator.inputs)):
                    # The first converters marked int8 weights as uint8, with no zero point.
                    is_marked = tensor.type == types.UINT8 and quantization(tensor)[1] == [0]
                    changed |= (tensor.type == types.INT8 or is_marked) and self.dequantize(tensor)
        return changed

    def dequantize(self, tensor: Any) -> bool:
        data, parameters = self.model.buffers[tensor.buffer].data, tensor.quantization
        if data is None or parameters is None or parameters.scale is None:
            return False
        along = [-1 if axis == parameters.quantizedDimension else 1 for axis in range(len(tensor.shape))]
        zero_points = 0 if parameters.zeroPoint is None else np.reshape(parameters.zeroPoint, along)
        stored = data.view(np.int8).reshape(tensor.shape).astype(np.int32) - zero_points
        reals = stored.astype(np.float32) * np.reshape(parameters.scale, along)
        tensor.type, tensor.quantization = self.schema.TensorType.FLOAT32, None
        tensor.buffer = len(self.model.buffers)
        self.model.buffers.append(self.schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(reals.tobytes(), np.uint8)
        return True

    def pack(self) -> bytes:
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


@contextlib.contextmanager
def failing_on_a_log() -> Iterator[None]:
    """tflite-micro logs the cause of a failure, and some of its kernels then go on as if they had worked."""
    with tempfile.TemporaryFile() as log:
        stderr, raised = os.dup(2), ""
        os.dup2(log.fileno(), 2)
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raised = str(error)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        log.seek(0)
        if cause := log.read().decode(errors="replace").strip() or raised:
            sys.exit(cause)


def tflite_micro(contents: bytes, model: Any) -> Runner:
    from tflite_micro.python.tflite_micro import runtime

    graph, interpreters = model.subgraphs[0], list[Any]()
    # Room for every tensor at once, and for the kernels' sums.
    tensors = [it for graph in model.subgraphs for it in graph.tensors or ()]
    arena = (1 << 20) + 16 * sum(int(np.prod(it.shape)) for it in tensors if it.shape is not None)

    def run_item(item: int, inputs: list[Array]) -> list[Array]:
        if item == len(interpreters):
            interpreters.append(runtime.Interpreter.from_bytes(contents, arena_size=min(arena, 1 << 30)))
        for index, array in enumerate(inputs):
            interpreters[item].set_input(array, index)
        interpreters[item].invoke()
        return [np.array(interpreters[item].get_output(index)) for index in range(len(graph.outputs))]

    sizes = [int(np.prod(indices(graph.tensors[it].shape))) for it in indices(graph.inputs)]

    def run(inputs: list[Array]) -> list[Array]:
        """It cannot resize a model, so a batch goes through item by item."""
        grown = [x.size != size for x, size in zip(inputs, sizes, strict=True)]
        if not any(grown):
            return run_item(0, inputs)
        items = range(len(inputs[grown.index(True)]))
        runs = [
            run_item(i, [x[[i]] if it else x for x, it in zip(inputs, grown, strict=True)]) for i in items
        ]
        return [np.concatenate(parts) for parts in zip(*runs, strict=True)]

    return run


def litert(contents: bytes, first: list[Array]) -> Runner:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    tensors = [details["index"] for details in interpreter.get_input_details()]
    for index, array in zip(tensors, first, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def run(inputs: list[Array]) -> list[Array]:
        for index, array in zip(tensors, inputs, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    return run


def step(graph: Any, index: int) -> float:
    """One step of a quantised tensor, or of the one from which a float tensor comes."""
    sources = [
        it.inputs[0]
        for it in graph.operators
        if index in indices(it.outputs) and len(indices(it.inputs)) == 1
    ]
    for tensor in (index, *sources):
        scales = getattr(graph.tensors[tensor].quantization, "scale", None)
        if scales is not None and len(scales):
            return 1 if tensor == index else float(scales[0])
    return 0


def main(request: str, path: str, folder: str, cases: str, *values: str) -> None:
    asked = json.loads(request)
    name = asked["library"]
    if name == "LiteRT":
        from ai_edge_litert import schema_py_generated as schema
    else:
        from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema
    editor = Editor(Path(path).read_bytes(), schema)
    editor.enter_at(asked["subgraph"])
    editor.end_at(asked["outputs"])
    editor.drop_unused_codes()
    if name != "LiteRT" and (fault := editor.fault_of_tflite_micro()):
        sys.exit(fault)
    note = "on the model with its int8 weights dequantised" if editor.dequantize_weights() else None

    stacks, contents, run = list(map(read_input, values)), editor.pack(), None
    results = []
    with contextlib.nullcontext() if name == "LiteRT" else failing_on_a_log():
        for case in range(int(cases)):
            inputs = [stack[case, ...] for stack in stacks]
            if run is None or asked["resets"]:
                run = litert(contents, inputs) if name == "LiteRT" else tflite_micro(contents, editor.model)
            results.append(run(inputs))
    save_results(folder, map(editor.clear_unused_slots, results) if editor.detectors() else results)
    # LiteRT's kernels round otherwise than tflite-micro's.
    steps = [step(editor.graph, index) if name == "LiteRT" else 0 for index in editor.graph.outputs]
    print(json.dumps({"name": name, "note": note, "steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
