"""Operators whose results depend on a whole axis."""

import numpy as np

from dev.fuzz_models.tflite.grower import Grower, need
from dev.fuzz_models.tflite.operators.elementwise import type_option, unit
from dev.fuzz_models.tflite.parts import BOOL, CALLS, INT32, INT64, NUMBERS, REALS, Tensor, Type
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8

RANKS = range(1, 6)


@draws("MEAN SUM", NUMBERS, RANKS, weight=3)
@draws("REDUCE_MAX REDUCE_MIN", NUMBERS, RANKS, selects=True)
@draws("REDUCE_ALL REDUCE_ANY", [BOOL], RANKS)
@draws("REDUCE_PROD", [FLOAT, INT32], RANKS)
def reduce(g: Grower, x: Tensor, kind: str, selects: bool = False) -> None:
    draw = g.draw
    # An axis may be named twice.
    axes = [1, 2] if x.rank == 4 and draw.chance(0.4) else [g.axis(x.rank) for _ in range(draw.between(1, 3))]
    if kind == "REDUCE_PROD":
        x = g.within(x, -3, 3)
        need(np.maximum(abs(x.data), 1.0).prod(tuple({1 + axis % x.rank for axis in axes})).max() < 2**30)
    of = x.type if selects or draw.chance(0.2) else x.dtype
    named = np.array(axes[0]) if len(axes) == 1 and draw.chance() else np.array(axes)
    g.op(kind, [x, named], of, "Reducer", exact=selects, keepDims=draw.chance())


@draws("ARG_MAX ARG_MIN", [FLOAT, INT8, UINT8, INT32, BOOL], RANKS, "jumps", weight=1.5)
def arg_extreme(g: Grower, x: Tensor, kind: str) -> None:
    dtype, axis = INT64 if g.rarely() else INT32, g.axis(x.rank)
    table = kind.title().replace("_", "")
    g.op(
        kind, [x, np.full(g.draw.between(0, 1) * [1], axis)], dtype, table, **type_option("outputType", dtype)
    )


@draws("CUMSUM", [FLOAT, INT8, INT32], RANKS)
def cumsum(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x, g.axis(x.rank)], x.dtype, "Cumsum", exclusive=g.draw.chance(), reverse=g.draw.chance())


@draws("SOFTMAX", REALS, range(1, 5), weight=3, plain=1)
def softmax(g: Grower, x: Tensor, kind: str) -> None:
    # The references abort if the exponentials of an 8-bit row add up to 512.
    need(x.shape[-1] < 512 or x.dtype not in {INT8, UINT8})
    of = Type(INT16, (2**-16,), -32768) if x.dtype == INT8 and g.rarely() else unit(x.dtype, signed=False)
    g.op(kind, [x], of, "Softmax", exact=x.dtype == UINT8, beta=g.draw.choice(1.0, 1.0, 0.3, 4.0))


@draws("LOG_SOFTMAX", [FLOAT, INT8, UINT8], range(1, 5))
def log_softmax(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x], FLOAT if x.dtype == FLOAT else Type(x.dtype, (1 / 16,), np.iinfo(x.dtype).max))


@draws("L2_NORMALIZATION", [FLOAT, INT8, UINT8], range(1, 5))
def l2_normalization(g: Grower, x: Tensor, kind: str) -> None:
    # A short vector's direction is all rounding.
    need(x.exact or (not g.depth and abs(x.data).max(axis=-1).min() > 0.1))
    g.op(kind, [x], unit(x.dtype, signed=True), "L2Norm")


@draws("TOPK_V2", NUMBERS, RANKS, "jumps")
def top_k(g: Grower, x: Tensor, kind: str) -> None:
    g.results(kind, [x, g.draw.size(x.shape[-1])], [x.type, INT32], exact=True, host=True)


@draws("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", [FLOAT], RANKS, "jumps", weight=0.5)
def suppression(g: Grower, x: Tensor, kind: str) -> None:
    draw = g.draw
    need(x.size % 4 == 0 and x.size <= 400)
    boxes = g.move("RESHAPE", x, [-1, 4])
    # The order of equal scores is left to C++'s library, so all differ.
    scores = g.tensor(draw.rng.random((CALLS, boxes.shape[0])), FLOAT)
    limits = [draw.rng.uniform(0.05, 0.7), draw.rng.uniform(0, 0.6)]
    types = [INT32, INT32]
    if kind.endswith("V5"):
        limits.append(draw.choice(0, 0.5))
        types.insert(1, FLOAT)
    inputs = [boxes, scores, g.constant(draw.size(10)), *(g.constant(it, FLOAT) for it in limits)]
    g.results(kind, inputs, types, host=True)
