"""Many small models as one, since starting the compiler takes longer than compiling a node."""

from collections.abc import Iterator, Sequence

import onnx
from onnx import helper


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (it for node in graph.node for it in node.attribute if it.HasField("g")):
        yield from _graphs(attribute.g)


def prefix(index: int) -> str:
    """What the names of a model's tensors and layers start with."""
    return f"case{index}__"


def _rename(graph: onnx.GraphProto, start: str) -> None:
    for inner in _graphs(graph):
        for value in (*inner.input, *inner.output, *inner.value_info):
            value.name = start + value.name
        for tensor in inner.initializer:
            tensor.name = start + tensor.name
        for node in inner.node:
            node.name = ""
            for names in (node.input, node.output):
                names[:] = [name and start + name for name in names]


def merged(models: Sequence[onnx.ModelProto], is_dynamic: bool) -> onnx.ModelProto:
    """They have the same operator sets. One more input, which `is_dynamic`, sends them to IREE's importer."""
    whole = helper.make_model(helper.make_graph([], "main", [], []), opset_imports=models[0].opset_import)
    for index, model in enumerate(models):
        graph = onnx.GraphProto.FromString(model.graph.SerializeToString())
        _rename(graph, prefix(index))
        whole.graph.MergeFrom(graph)
    whole.graph.name = "main"
    if is_dynamic:
        whole.graph.input.append(helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1, "n"]))
    return whole
