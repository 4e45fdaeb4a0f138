"""The table from each operator to the function that draws a use of it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from dev.fuzz_models.case import MisfitError
from dev.fuzz_models.tflite.grower import Grower, fit_for_arithmetic, need
from dev.fuzz_models.tflite.parts import Tensor

#: What an operator does to an error in its operands: passes it on, changes it smoothly, or may jump.
Response = Literal["moves", "computes", "jumps"]
Function = TypeVar("Function", bound=Callable[..., object])


@dataclass(frozen=True)
class Entry:
    #: Adds the operator to a graph, with the given tensor as its main operand.
    add: Callable[[Grower, Tensor], object]
    #: What that operand may be.
    types: Collection[str]
    ranks: Collection[int]
    response: Response
    #: How often it is drawn, and how often in a plain network.
    weight: float
    plain: float

    def takes(self, x: Tensor) -> bool:
        fit = self.response == "moves" or (fit_for_arithmetic(x) and (x.exact or self.response != "jumps"))
        return fit and x.dtype in self.types and x.rank in self.ranks


TABLE: dict[str, Entry] = {}


def draws(
    kinds: str,
    types: Collection[str],
    ranks: Collection[int] = range(6),
    response: Response = "computes",
    weight: float = 1,
    plain: float = 0,
    **arguments: Any,
) -> Callable[[Function], Function]:
    """Enters a function of the grower, the operand and the operator's name, for each of the `kinds`."""

    def enter(function: Function) -> Function:
        for kind in kinds.split():
            TABLE[kind] = Entry(
                partial(function, kind=kind, **arguments), types, ranks, response, weight, plain
            )
        return function

    return enter


def use(g: Grower, kind: str, fresh: bool) -> None:
    """Adds the operator on a tensor of the pool, or if there is none and `fresh` allows, on a new input."""
    entry = TABLE[kind]
    if not (x := g.earlier(entry.takes)):
        need(fresh)
        dtype = g.kind if g.kind in entry.types else g.draw.choice(*entry.types)
        rank = 4 if 4 in entry.ranks and g.draw.chance(0.6) else g.draw.choice(*entry.ranks)
        x = g.source(g.shape(rank), dtype)
    entry.add(g, x)


def attempt(g: Grower, add: Callable[[], object], times: int) -> bool:
    """Tries until what is drawn fits."""
    layers, pool = len(g.layers), len(g.pool)
    for _ in range(times):
        try:
            add()
        except MisfitError:
            del g.layers[layers:], g.pool[pool:]
        else:
            return True
    return False


def grow(g: Grower) -> None:
    """Adds a use of some operator."""
    weights = np.array([entry.plain if g.plain else entry.weight for entry in TABLE.values()])
    while True:
        kind = str(g.draw.rng.choice(list(TABLE), p=weights / weights.sum()))
        fresh = not g.pool or (not g.depth and g.draw.chance(0.3))
        if attempt(g, partial(use, g, kind, fresh), 3):
            return
