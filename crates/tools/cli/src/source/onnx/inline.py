"""Prints an ONNX model with nodes in the place of its functions. Arguments: MODEL SIZES OPERATOR...

SIZES is a JSON object with the shapes of inputs. Each OPERATOR is one that ONNX defines by others.
"""

import json
import sys
from pathlib import Path

import onnx
import onnx.inliner

#: Earlier operator sets have rules of their own, such as for broadcasting.
LEAST_OPSET = 7
UPGRADED_OPSET = 17


def fix_sizes(graph: onnx.GraphProto, sizes: dict[str, list[int | None]]) -> None:
    for value in graph.input:
        for dimension, size in zip(value.type.tensor_type.shape.dim, sizes.get(value.name, []), strict=False):
            if size is not None:
                dimension.dim_value = size
            elif dimension.HasField("dim_value"):
                dimension.Clear()


def main(path: str, sizes: str, *operators: str) -> None:
    model = onnx.load_model_from_string(Path(path).read_bytes())
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    fix_sizes(model.graph, json.loads(sizes))
    if any(it.domain in {"", "ai.onnx"} and it.version < LEAST_OPSET for it in model.opset_import):
        model = onnx.version_converter.convert_version(model, UPGRADED_OPSET)
    if operators:
        names = [(domain, name) for domain, _, name in (it.rpartition("::") for it in operators)]
        # A definition may depend on the types of the node's inputs.
        weights = model.graph.initializer
        model.graph.value_info.extend(
            onnx.helper.make_tensor_value_info(it.name, it.data_type, it.dims) for it in weights
        )
        model = onnx.shape_inference.infer_shapes(model)
        model = onnx.inliner.inline_selected_functions(model, names, inline_schema_functions=True)
    sys.stdout.buffer.write(model.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
