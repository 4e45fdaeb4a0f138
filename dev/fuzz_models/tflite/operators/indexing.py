"""Operators that read or write at positions which may be known only at run time."""

import numpy as np

from dev.fuzz_models.tflite.grower import Grower, Operand, need
from dev.fuzz_models.tflite.parts import ANY, BOOL, CALLS, INT32, INT64, NUMBERS, Tensor, Type
from dev.fuzz_models.tflite.reference import LITERT
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT8

RANKS = range(1, 6)


def small_shape(g: Grower, least: int = 0) -> list[int]:
    return [g.draw.size(6) for _ in range(g.draw.between(least, 2))]


def index_type(g: Grower) -> str:
    return INT64 if g.rarely(0.1) else INT32


def table_like(g: Grower, x: Tensor) -> Tensor:
    return g.source(x.shape, x.type, constant=True) if g.rarely(0.2) else x


@draws("SLICE", ANY, RANKS, "moves", weight=4)
def cut(g: Grower, x: Tensor, kind: str) -> None:
    draw = g.draw
    sizes = np.array([draw.choice(size, draw.between(1, size)) for size in x.shape])
    begin = g.indices([x.rank], x.shape - sizes + 1) if g.rarely(0.3) else None
    if begin:
        g.move(kind, x, begin, sizes)
    else:
        start = draw.rng.integers(0, x.shape - sizes + 1)
        g.move(
            kind, x, start, np.where((start + sizes == x.shape) & (draw.rng.random(x.rank) < 0.5), -1, sizes)
        )


@draws("GATHER", ANY, RANKS, "moves", weight=4)
def gather(g: Grower, x: Tensor, kind: str) -> None:
    axis = g.axis(x.rank)
    if batch := g.draw.choice(0, g.draw.between(0, axis % x.rank)):
        at = g.indices([*x.shape[:batch], *small_shape(g)], x.shape[axis], index_type(g))
        batch -= g.draw.choice(0, at.rank) if batch < at.rank else 0
    else:
        at = g.positions(x.shape[axis], small_shape(g), index_type(g))
    g.move(kind, table_like(g, x), at, table="Gather", axis=axis, batchDims=batch)


@draws("GATHER_ND", ANY, RANKS, "moves", weight=1.5)
def gather_nd(g: Grower, x: Tensor, kind: str) -> None:
    depth = g.draw.between(1, x.rank)
    g.move(kind, table_like(g, x), g.indices([*small_shape(g), depth], x.shape[:depth], index_type(g)))


@draws("EMBEDDING_LOOKUP", [FLOAT, INT8], range(2, 5))
def embedding(g: Grower, x: Tensor, kind: str) -> None:
    rows = g.positions(x.shape[0], [g.draw.size(9)])
    need(rows.rank == 1 and rows.dtype == INT32)
    if x.dtype == FLOAT and g.draw.chance(0.3):
        g.op(kind, [rows, g.source(x.shape, Type(INT8, (0.03,)), constant=True)], FLOAT)
    else:
        g.op(kind, [rows, table_like(g, x)], x.type, exact=True)


@draws("DYNAMIC_UPDATE_SLICE", ANY, RANKS, "moves", weight=2)
def update_slice(g: Grower, x: Tensor, kind: str) -> None:
    shape = [g.draw.choice(size, g.draw.between(1, size)) for size in x.shape]
    # A start from which the update would not fit is moved back.
    starts = g.draw.rng.integers(-1, np.array(x.shape) + 1, (CALLS, x.rank))
    g.move(kind, x, g.partner(x, shape, alike=True), g.tensor(starts, INT32, g.draw.chance(0.3)))


@draws("ONE_HOT", [INT32], range(4), "moves")
def one_hot(g: Grower, x: Tensor, kind: str) -> None:
    dtype, axis = g.draw.choice(FLOAT, FLOAT, INT32, BOOL), g.draw.between(-1, x.rank)
    on, off = (g.source((), dtype, constant=not g.rarely()) for _ in range(2))
    g.op(kind, [g.within(x, -3, 20), g.draw.size(12), on, off], dtype, "OneHot", exact=True, axis=axis)


@draws("SCATTER_ND", [FLOAT, INT32], range(1, 5))
def scatter(g: Grower, x: Tensor, kind: str) -> None:
    """Updates that meet add up."""
    outer, leading = g.draw.between(1, min(2, x.rank)), small_shape(g, least=1)
    at = g.indices([*x.shape[:outer], len(leading)], leading)
    g.op(kind, [at, x, [*leading, *x.shape[outer:]]], x.type)


@draws("SPARSE_TO_DENSE", NUMBERS, [0, 1], "moves")
def sparse_to_dense(g: Grower, x: Tensor, kind: str) -> None:
    shape, count = [g.draw.between(2, 30) for _ in range(g.draw.between(1, 2))], x.size if x.rank else 2
    need(count <= np.prod(shape))
    flat = [np.sort(g.draw.rng.choice(np.prod(shape), count, replace=False)) for _ in range(CALLS)]
    at = np.stack(np.unravel_index(flat, shape), axis=-1)
    at = at[..., 0] if len(shape) == 1 and g.draw.chance() else at
    inputs: list[Operand] = [g.tensor(at, INT32, g.draw.chance()), shape, x, g.partner(x, (), alike=True)]
    g.op(kind, inputs, x.type, "SparseToDense", exact=True, references=[LITERT])
