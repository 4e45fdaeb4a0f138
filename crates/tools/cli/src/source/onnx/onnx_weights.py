"""Loads the external weights of an ONNX model."""

from pathlib import Path

import onnx
from onnx import TensorProto


def graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    bodies = [it.g for node in graph.node for it in node.attribute if it.HasField("g")]
    return [graph, *(inner for body in bodies for inner in graphs(body))]


def load_weights(model: onnx.ModelProto, folder: Path) -> None:
    """ONNX's own loader refuses a symbolic link. The command has checked the files' names."""
    for graph in graphs(model.graph):
        for tensor in (*graph.initializer, *(it.t for node in graph.node for it in node.attribute)):
            if tensor.data_location == TensorProto.EXTERNAL:
                entries = {it.key: it.value for it in tensor.external_data}
                with (folder / entries["location"]).open("rb") as file:
                    file.seek(int(entries.get("offset", 0)))
                    tensor.raw_data = file.read(int(entries.get("length", -1)))
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
