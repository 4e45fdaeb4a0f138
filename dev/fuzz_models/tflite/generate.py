"""Draws the graph that a seed stands for."""

from functools import partial

from dev.draw import Draw
from dev.fuzz_models.isolate import CrashError, isolated
from dev.fuzz_models.tflite import operators  # noqa: F401 (fills the table)
from dev.fuzz_models.tflite.deep import draw_chain
from dev.fuzz_models.tflite.graph import Graph
from dev.fuzz_models.tflite.grower import Grower
from dev.fuzz_models.tflite.parts import REALS
from dev.fuzz_models.tflite.table import grow

#: The share of plain convolutional networks, and the share of those whose tensors do not fit DTCM.
PLAIN, LARGE = 0.15, 0.2
ATTEMPTS = 20


def draw_graph(seed: int, kind: str, deep: bool, attempt: int) -> Graph:
    draw = Draw([seed, attempt])
    if deep:
        return draw_chain(draw, kind)
    plain = kind in REALS and draw.chance(PLAIN)
    draw.large = draw.chance(LARGE if plain else 0.01)
    g, count = Grower(draw, kind, plain), draw.between(1, 4) if plain else draw.between(3, 8)
    while len(g.layers) < count:
        grow(g)
    return g.graph()


def generate(seed: int, kind: str, deep: bool) -> Graph:
    """If a reference aborts on a layer, the graph is drawn anew."""
    # Imported once, and not by each process.
    import ai_edge_litert.interpreter  # noqa: F401

    for attempt in range(ATTEMPTS):
        try:
            return isolated(partial(draw_graph, seed, kind, deep, attempt))
        except CrashError:
            continue
    raise CrashError(f"the references crash on all {ATTEMPTS} graphs of seed {seed}")
