"""A TFLite model as a list of layers whose values are all known, so that it can be cut anywhere."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dev.command import Array
from dev.fuzz_models.case import Expected, Place, layer_name
from dev.fuzz_models.tflite.parts import (
    CALLS,
    COMPLEX,
    RESOURCE,
    Operator,
    Subgraph,
    Tensor,
    Type,
    closed,
    operands,
)
from dev.fuzz_models.tflite.write import serialize
from dev.tflite_graph import FLOAT

#: Times the largest magnitude of the result, if that is above 1.
FLOAT_TOLERANCE = 1e-4


@dataclass(eq=False)
class Layer:
    """One operator, or the few that share a variable."""

    operators: Sequence[Operator]
    #: These run before the first call, and after all other layers of each call.
    initial: Sequence[Operator] = ()
    final: Sequence[Operator] = ()
    place: Place = Place.NPU
    reference: str = ""
    #: The reference first makes this many calls with zeros, if its state starts as whatever memory held.
    priming: int = 0

    @property
    def results(self) -> list[Tensor]:
        return [
            y for operator in self.operators for y in operator.outputs if y.dtype not in {RESOURCE, COMPLEX}
        ]

    @property
    def operands(self) -> list[Tensor]:
        return operands([*self.operators, *self.final])

    def __str__(self) -> str:
        kinds = "+".join(it.kind for operator in self.operators for it in operator.walk())
        types = ", ".join(f"{x.dtype}{list(x.shape)}" for x in self.operands[:3])
        return f"{kinds} of {types}, by {self.reference}"


def main_subgraph(layers: Sequence[Layer], outputs: Sequence[Tensor]) -> Subgraph:
    operators = [it for layer in layers for it in layer.operators]
    operators += [it for layer in layers for it in layer.final]
    if initial := [it for layer in layers for it in layer.initial]:
        once = {"initSubgraphIndex": Subgraph([], initial, [])}
        operators.insert(0, Operator("CALL_ONCE", [], [], "CallOnce", once))
    return closed(operators, outputs)


def bounds(y: Tensor) -> tuple[Array, Array]:
    if np.issubdtype(y.dtype, np.inexact):
        error = FLOAT_TOLERANCE * max(1.0, y.largest)
        return y.data - error, y.data + error
    if y.exact:
        return y.data, y.data
    return y.data - (y.data > np.iinfo(y.dtype).min), y.data + (y.data < np.iinfo(y.dtype).max)


@dataclass(frozen=True)
class Graph:
    layers: tuple[Layer, ...]
    outputs: tuple[Tensor, ...]

    def describe(self) -> list[tuple[str, Place]]:
        return [(str(layer), layer.place) for layer in self.layers]

    def write(self, folder: Path) -> tuple[Path, list[Array]]:
        main, path = main_subgraph(self.layers, self.outputs), folder / "case.tflite"
        # It is the inputs that say how many calls there are.
        main.inputs = main.inputs or [Tensor(Type(FLOAT), np.zeros((CALLS, 1), FLOAT))]
        names = {it: f"{layer_name(at)}/" for at, layer in enumerate(self.layers) for it in layer.operators}
        path.write_bytes(serialize(main, names))
        return path, [x.data for x in main.inputs]

    def expected(self) -> list[Expected]:
        owners = {y: index for index, layer in enumerate(self.layers) for y in layer.results}
        return [Expected(owners[y], *bounds(y)) for y in self.outputs]

    def beside(self, others: Sequence["Graph"]) -> "Graph":
        # Parts of one model share their tensors, and must not here.
        graphs = [self, *map(copy.deepcopy, others)]
        layers = tuple(layer for graph in graphs for layer in graph.layers)
        return Graph(layers, tuple(y for graph in graphs for y in graph.outputs))

    def exposed(self) -> "Graph":
        return replace(self, outputs=tuple(y for layer in self.layers for y in layer.results))

    def keeping(self, outputs: Iterable[Tensor], without: Layer | None = None) -> "Graph":
        """Only the layers that `outputs` need. The results of the layer `without` become inputs."""
        kept = tuple(y for y in outputs if not (without and y in without.results))
        needed, layers = set(kept), list[Layer]()
        for layer in reversed(self.layers):
            if layer is not without and needed.intersection(layer.results):
                needed.update(layer.operands)
                layers.insert(0, layer)
        return Graph(tuple(layers), kept)

    def simpler(self) -> Iterator["Graph"]:
        graphs = [Graph((layer,), tuple(layer.results)) for layer in self.layers]
        graphs += [self.keeping([y]) for y in self.outputs]
        graphs += [self.keeping(layer.results) for layer in self.layers]
        graphs += [self.keeping(self.outputs, without=layer) for layer in self.layers]
        graphs += [self.keeping(it for it in self.outputs if it is not y) for y in self.outputs]
        size = (len(self.layers), len(self.outputs))
        return (it for it in graphs if it.outputs and (len(it.layers), len(it.outputs)) < size)
