"""Prints an ONNX model that ends at some of its tensors. Arguments: MODEL NAME..."""

import sys
from collections.abc import Iterator
from pathlib import Path

import onnx


def operands(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and what its bodies take from around them."""
    yield from node.input
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from (value.name for value in body.output)
        yield from (name for inner in body.node for name in operands(inner))


def main(path: str, *names: str) -> None:
    model = onnx.load_model_from_string(Path(path).read_bytes())
    graph, needed = model.graph, set(names)
    known = {*(name for node in graph.node for name in node.output), *(value.name for value in graph.input)}
    for name in names:
        if name not in known:
            sys.exit(
                f'has no tensor "{name}" for --output-tensors; it takes the names of the nodes\' outputs'
            )
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(filter(None, operands(graph.node[index])))
    typed = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}
    outputs = [typed.get(name, onnx.ValueInfoProto(name=name)).SerializeToString() for name in names]
    del graph.output[:]
    graph.output.extend(map(onnx.ValueInfoProto.FromString, outputs))
    sys.stdout.buffer.write(model.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
