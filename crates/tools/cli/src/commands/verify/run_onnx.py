"""Runs an ONNX model. Arguments: WEIGHTS_FOLDER MODEL FOLDER CASES, and each input as TYPE=@FILE."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

#: onnxruntime has no kernels for some older operators.
LEAST_OPSET = 7


def step(graph: onnx.GraphProto, name: str) -> float:
    """One step of the last quantisation before a tensor. The order of sums is open, so a tie can flip."""
    producers = {output: node for node in graph.node for output in node.output}
    while (node := producers.get(name)) and node.input:
        if node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm")):
            return 1
        if node.op_type == "DequantizeLinear":
            scales = [onnx.numpy_helper.to_array(it) for it in graph.initializer if it.name == node.input[1]]
            return float(np.max(scales, initial=0))
        if node.op_type in {"ArgMax", "ArgMin", "Shape"}:
            break
        name = node.input[0]
    return 0


def main(weights: str, path: str, folder: str, cases: str, *values: str) -> None:
    model = onnx.load_model_from_string(Path(path).read_bytes())
    onnx.load_external_data_for_model(model, weights)
    if any(it.domain in {"", "ai.onnx"} and it.version < LEAST_OPSET for it in model.opset_import):
        model = onnx.version_converter.convert_version(model, LEAST_OPSET)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    # On a CPU without VNNI, its faster int8 kernels saturate their sums.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    types = {
        it.name: onnx.helper.tensor_dtype_to_np_dtype(it.type.tensor_type.elem_type)
        for it in model.graph.input
    }
    remaining = iter(values)
    for case in range(int(cases)):
        feed = {}
        for argument in session.get_inputs():
            spec, file = next(remaining).split("=@", 1)
            shape = [int(size) for size in spec.split("x")[:-1]]
            feed[argument.name] = np.fromfile(file, types[argument.name]).reshape(shape)
        for index, result in enumerate(session.run(None, feed)):
            np.save(f"{folder}/{case}-{index}.npy", result)
    steps = [step(model.graph, output.name) for output in model.graph.output]
    note = "a quantised result may be one step off" if any(steps) else None
    print(json.dumps({"name": "onnxruntime", "note": note, "steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
