"""Loops and branches, whose bodies are random graphs too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dev.fuzz_models.case import Place
from dev.fuzz_models.tflite.graph import Layer
from dev.fuzz_models.tflite.grower import Grower, fit_for_arithmetic, need
from dev.fuzz_models.tflite.parts import BOOL, INT32, Operator, Subgraph, Tensor
from dev.fuzz_models.tflite.table import draws, grow
from dev.tflite_graph import FLOAT, INT8, INT16

CARRIED = (FLOAT, INT8, INT16)
RANKS = range(1, 5)


def another(x: Tensor) -> Tensor:
    """A tensor that stands for `x` elsewhere, or at another time. Floats gather errors on the way."""
    return Tensor(x.type, x.data, exact=x.dtype != FLOAT)


def inside(g: Grower, parameters: Sequence[Tensor]) -> Grower:
    need(g.depth < 2)
    return replace(g, depth=g.depth + 1, pool=list(parameters), layers=[])


def successor(g: Grower, x: Tensor) -> Tensor:
    """Adds a few random layers, whose result has the shape and the type of `x`."""
    for _ in range(g.draw.between(1, 2)):
        grow(g)
    need((y := g.pool[-1]).dtype == x.dtype and fit_for_arithmetic(y))
    if y.shape != x.shape:
        y = g.move("RESHAPE", y, [-1])
        if y.size != x.size:
            y = (
                g.move("SLICE", y, [0], [x.size])
                if y.size > x.size
                else g.move("PAD", y, [[0, x.size - y.size]])
            )
        y = g.move("RESHAPE", y, x.shape)
    if y.type != x.type or g.draw.chance():
        y = g.op("ADD", [x, y], x.type, "Add", potScaleInt16=False)
    return y


def operators(g: Grower) -> list[Operator]:
    need(all(layer.place != Place.ANYWHERE for layer in g.layers))
    return [operator for layer in g.layers for operator in layer.operators]


@draws("WHILE", CARRIED, RANKS, weight=4)
def loop(g: Grower, x: Tensor, kind: str) -> None:
    """It runs a fixed number of times, or as often as an input says, or until its values grow too large."""
    draw = g.draw
    carried = [g.constant(0), g.indices((), 5), g.partner(x), x]
    body = inside(g, (parameters := list(map(another, carried)))[2:])
    count, limit, other, value = parameters
    value = successor(body, value)
    count = body.op("ADD", [count, 1], INT32, "Add")
    # The next turn may get its tensors in another order.
    swap = other.type == value.type and draw.chance(0.3)
    step = Subgraph(
        parameters, operators(body), [count, limit, *([value, other] if swap else [other, value])]
    )

    test = inside(g, parameters := list(map(another, carried)))
    count, limit, _, value = parameters
    goes_on = test.op("LESS", [count, draw.between(0, 4) if draw.chance(0.4) else limit], BOOL)
    if x.dtype == INT8 and draw.chance():
        peak = test.move("REDUCE_MAX", value, range(x.rank), table="Reducer")
        below = test.op("LESS_EQUAL", [peak, test.constant(np.median(peak.reals), x.type)], BOOL)
        goes_on = test.op("LOGICAL_AND", [goes_on, below], BOOL)

    options = {
        "condSubgraphIndex": Subgraph(parameters, operators(test), [goes_on]),
        "bodySubgraphIndex": step,
    }
    ys = g.add(Layer([Operator(kind, carried, list(map(another, carried)), "While", options)]))
    need(all(map(fit_for_arithmetic, ys)))


@draws("IF", CARRIED, RANKS, weight=3)
def branch(g: Grower, x: Tensor, kind: str) -> None:
    condition = g.earlier(lambda it: it.dtype == BOOL and it.size == 1)
    condition = condition or g.source(g.draw.choice((), (1,)), BOOL, constant=g.rarely())
    passed, options = list(dict.fromkeys([g.partner(x), x])), {}
    for side in ("then", "else"):
        body = inside(g, parameters := list(map(another, passed)))
        y = parameters[-1] if g.rarely() else successor(body, parameters[-1])
        options[f"{side}SubgraphIndex"] = Subgraph(parameters, operators(body), [y])
    g.add(Layer([Operator(kind, [condition, *passed], [another(x)], "If", options)]))
