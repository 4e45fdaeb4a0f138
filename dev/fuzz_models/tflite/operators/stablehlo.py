"""The StableHLO operators of a TFLite file. The interpreters run only a few, so NumPy gives their values."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dev.command import Array
from dev.fuzz_models.tflite.graph import Layer
from dev.fuzz_models.tflite.grower import ELEMENTS, Grower, need
from dev.fuzz_models.tflite.parts import BOOL, CALLS, INT32, Operator, Subgraph, Tensor, Type
from dev.fuzz_models.tflite.table import Response
from dev.fuzz_models.tflite.table import draws as draws_by_name
from dev.tflite_graph import FLOAT

Formula = Callable[..., Any]
BOTH, SOME_AXES = (FLOAT, INT32), range(1, 5)
UNARY: dict[str, Formula] = {
    "ABS": np.abs,
    "NEGATE": np.negative,
    "COSINE": np.cos,
    "TANH": np.tanh,
    "FLOOR": np.floor,
    "CBRT": np.cbrt,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "EXPONENTIAL": np.exp,
    "LOG": np.log,
    "RSQRT": lambda x: x**-0.5,
}
BINARY: dict[str, Formula] = {
    "ADD": np.add,
    "SUBTRACT": np.subtract,
    "MULTIPLY": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "DIVIDE": lambda a, b: (a / b).astype(a.dtype),
    "REMAINDER": np.fmod,
    "POWER": np.power,
    "SHIFT_LEFT": np.left_shift,
}
COMPARISONS = (np.equal, np.not_equal, np.greater_equal, np.greater, np.less_equal, np.less)


def draws(
    names: str, types: Collection[str], ranks: Collection[int] = range(6), response: Response = "computes"
) -> Callable[[Formula], Formula]:
    return draws_by_name(" ".join(f"STABLEHLO_{it}" for it in names.split()), types, ranks, response, 0.15)


def name(kind: str) -> str:
    return kind.removeprefix("STABLEHLO_")


def operator(kind: str, xs: Sequence[Tensor], y: Tensor, /, **options: Any) -> Operator:
    prefix = "StableHLO" if name(kind) == "COMPOSITE" else "Stablehlo"
    table = prefix + name(kind).title().replace("_", "") if options else None
    return Operator(kind, xs, [y], table, options)


def add(g: Grower, kind: str, xs: Sequence[Tensor], formula: Formula, **options: Any) -> None:
    """`formula` gives the result of one call from its operands."""
    need(not g.depth)
    values = np.stack([formula(*(np.asarray(x.data[call]) for x in xs)) for call in range(CALLS)])
    need(0 < values[0].size <= ELEMENTS[g.draw.large] and np.isfinite(values).all())
    y = Tensor(Type(values.dtype.name), values, exact=values.dtype != FLOAT)
    g.keep(Layer([operator(kind, xs, y, **options)], reference="NumPy"))


def applying(
    kind: str, *likes: Tensor, more: Sequence[Tensor] = (), of: str = "", **options: Any
) -> Subgraph:
    """A subgraph of one operator, whose operands are its arguments and then `more`."""
    xs, y = [Tensor(it.type, it.data) for it in likes], Tensor(Type(of or likes[0].dtype), likes[0].data)
    return Subgraph(xs, [operator(f"STABLEHLO_{kind}", [*xs, *more], y, **options)], [y])


def combining(g: Grower, x: Tensor) -> tuple[Any, Tensor, Subgraph]:
    """A way to combine elements: NumPy's function, a start that may be used many times, and the body."""
    kind = g.draw.choice("ADD", "MAXIMUM", "MINIMUM")
    start = g.constant(0 if kind == "ADD" else g.draw.between(-2, 2), x.dtype)
    return BINARY[kind], start, applying(kind, start, start)


def each(g: Grower, x: Tensor, low: int, high: int) -> list[int]:
    return [g.draw.between(low, high) for _ in x.shape]


@draws("ABS NEGATE", BOTH)
@draws("COSINE TANH LOGISTIC EXPONENTIAL LOG RSQRT", [FLOAT])
@draws("FLOOR CBRT", [FLOAT], response="jumps")
def unary(g: Grower, x: Tensor, kind: str) -> None:
    span = {"EXPONENTIAL": (-9, 3), "LOG": (0.5, 30), "RSQRT": (0.5, 30)}.get(name(kind))
    add(g, kind, [g.within(x, *span) if span else x], UNARY[name(kind)])


@draws("ADD SUBTRACT MULTIPLY MAXIMUM MINIMUM", BOTH)
@draws("AND OR", [INT32, BOOL])
def binary(g: Grower, x: Tensor, kind: str) -> None:
    add(g, kind, [x, g.partner(x)], BINARY[name(kind)])


@draws("DIVIDE REMAINDER", BOTH, response="jumps")
@draws("SHIFT_LEFT", [INT32])
@draws("POWER", [FLOAT])
def by_a_positive_number(g: Grower, x: Tensor, kind: str) -> None:
    x = g.within(x, 0.5, 4) if name(kind) == "POWER" else x
    add(g, kind, [x, g.source(x.shape, x.dtype, (1, 5), g.draw.chance())], BINARY[name(kind)])


@draws("CLAMP", BOTH)
def clamp(g: Grower, x: Tensor, kind: str) -> None:
    add(g, kind, [g.partner(x), x, g.partner(x)], lambda low, x, high: np.minimum(np.maximum(x, low), high))


@draws("COMPARE", BOTH, response="jumps")
def compare(g: Grower, x: Tensor, kind: str) -> None:
    direction = g.draw.between(0, 5)
    add(g, kind, [x, g.partner(x)], COMPARISONS[direction], comparisonDirection=direction)


@draws("CONVERT", (*BOTH, BOOL), response="jumps")
def convert(g: Grower, x: Tensor, kind: str) -> None:
    dtype = g.draw.choice(*BOTH)
    add(g, kind, [x], lambda x: x.astype(dtype))


@draws("SELECT", BOTH)
def select(g: Grower, x: Tensor, kind: str) -> None:
    add(g, kind, [g.source(x.shape, BOOL), x, g.partner(x)], np.where)


@draws("RESHAPE", BOTH)
def reshape(g: Grower, x: Tensor, kind: str) -> None:
    add(g, kind, [x], lambda it: it.reshape(x.shape[::-1]))


@draws("TRANSPOSE", BOTH, SOME_AXES)
def transpose(g: Grower, x: Tensor, kind: str) -> None:
    order = g.draw.rng.permutation(x.rank).tolist()
    add(g, kind, [x], lambda x: x.transpose(order), permutation=order)


@draws("BROADCAST_IN_DIM", BOTH, SOME_AXES)
def broadcast(g: Grower, x: Tensor, kind: str) -> None:
    axis, size = g.draw.between(0, x.rank), g.draw.between(1, 4)
    kept = [it for it in range(x.rank + 1) if it != axis]
    add(g, kind, [x], lambda x: np.stack([x] * size, axis), broadcastDimensions=kept)


@draws("CONCATENATE", BOTH, SOME_AXES)
def concatenate(g: Grower, x: Tensor, kind: str) -> None:
    axis = g.draw.between(0, x.rank - 1)
    add(g, kind, [x, g.partner(x)], lambda *all: np.concatenate(all, axis), dimension=axis)


@draws("IOTA", BOTH, SOME_AXES)
def iota(g: Grower, x: Tensor, kind: str) -> None:
    axis = g.draw.between(0, x.rank - 1)
    add(g, kind, [], lambda: np.indices(x.shape)[axis].astype(x.dtype), iotaDimension=axis)


@draws("SLICE", BOTH, SOME_AXES)
def cut(g: Grower, x: Tensor, kind: str) -> None:
    starts, steps = [g.draw.between(0, size - 1) for size in x.shape], each(g, x, 1, 3)
    ends = [g.draw.between(start + 1, size) for start, size in zip(starts, x.shape, strict=True)]
    part = tuple(map(slice, starts, ends, steps))
    add(g, kind, [x], lambda x: x[part], startIndices=starts, limitIndices=ends, strides=steps)


@draws("PAD", BOTH, SOME_AXES)
def pad(g: Grower, x: Tensor, kind: str) -> None:
    low, high, between = each(g, x, -1, 2), each(g, x, -1, 2), each(g, x, 0, 1)

    def padded(x: Array, filling: Array) -> Array:
        for axis, size in enumerate(x.shape):
            x = np.insert(x, np.arange(1, size).repeat(between[axis]), filling, axis)
        x = np.pad(x, 2, constant_values=filling)
        return x[tuple(slice(2 - a, size - 2 + b) for a, b, size in zip(low, high, x.shape, strict=True))]

    options = {"edgePaddingLow": low, "edgePaddingHigh": high, "interiorPadding": between}
    add(g, kind, [x, g.source((), x.dtype, constant=g.draw.chance())], padded, **options)


@draws("DYNAMIC_SLICE DYNAMIC_UPDATE_SLICE", BOTH, SOME_AXES)
def dynamic_slice(g: Grower, x: Tensor, kind: str) -> None:
    sizes, starts = [g.draw.between(1, size) for size in x.shape], [g.indices((), it + 2) for it in x.shape]

    def part(starts: Sequence[Array]) -> tuple[slice, ...]:
        first = np.minimum(starts, np.subtract(x.shape, sizes))
        return tuple(map(slice, first, first + sizes))

    def updated(x: Array, update: Array, *starts: Array) -> Array:
        x = x.copy()
        x[part(starts)] = update
        return x

    if name(kind) == "DYNAMIC_SLICE":
        add(g, kind, [x, *starts], lambda x, *starts: x[part(starts)], sliceSizes=sizes)
    else:
        add(g, kind, [x, g.partner(x, sizes), *starts], updated)


@draws("GATHER", BOTH, SOME_AXES)
def gather(g: Grower, x: Tensor, kind: str) -> None:
    axis = g.draw.between(0, x.rank - 1)
    options = {
        "offsetDims": [it for it in range(x.rank) if it != axis],
        "collapsedSliceDims": [axis],
        "startIndexMap": [axis],
        "indexVectorDim": 1,
        "sliceSizes": [1 if it == axis else size for it, size in enumerate(x.shape)],
    }
    indices = g.indices((g.draw.size(9), 1), x.shape[axis] + 2)
    add(g, kind, [x, indices], lambda x, at: x.take(at[:, 0], axis, mode="clip"), **options)


@draws("SCATTER", BOTH, SOME_AXES)
def scatter(g: Grower, x: Tensor, kind: str) -> None:
    count, (function, _, body) = g.draw.size(9), combining(g, x)

    def scattered(x: Array, at: Array, updates: Array) -> Array:
        x, inside = x.copy(), at[:, 0] < len(x)
        function.at(x, at[inside, 0], updates[inside])
        return x

    options = {
        "updateWindowDims": list(range(1, x.rank)),
        "insertedWindowDims": [0],
        "scatterDimsToOperandDims": [0],
        "indexVectorDim": 1,
        "updateComputationSubgraphIndex": body,
    }
    xs = [x, g.indices((count, 1), x.shape[0] + 1), g.partner(x, (count, *x.shape[1:]))]
    add(g, kind, xs, scattered, **options)


@draws("REDUCE", BOTH, SOME_AXES)
def reduce(g: Grower, x: Tensor, kind: str) -> None:
    axes, (function, start, body) = [it for it in range(x.rank) if g.draw.chance()] or [0], combining(g, x)

    def reduced(x: Array, start: Array) -> Any:
        return function.reduce(x, tuple(axes), x.dtype, initial=start)

    add(g, kind, [x, start], reduced, dimensions=axes, bodySubgraphIndex=body)


@draws("REDUCE_WINDOW", BOTH, SOME_AXES)
def reduce_window(g: Grower, x: Tensor, kind: str) -> None:
    sizes, steps = [g.draw.between(1, min(size, 3)) for size in x.shape], each(g, x, 1, 2)
    padding, (function, start, body) = np.transpose([each(g, x, 0, 1), each(g, x, 0, 1)]), combining(g, x)

    def reduced(x: Array, start: Array) -> Any:
        windows = sliding_window_view(np.pad(x, padding, constant_values=start), sizes)
        windows = windows[tuple(slice(None, None, step) for step in steps)]
        return function.reduce(windows, tuple(range(-x.ndim, 0)), x.dtype, initial=start)

    options = {"windowDimensions": sizes, "windowStrides": steps, "padding": padding.ravel().tolist()}
    ones = {"baseDilations": [1] * x.rank, "windowDilations": [1] * x.rank}
    add(g, kind, [x, start], reduced, bodySubgraphIndex=body, **options, **ones)


@draws("DOT_GENERAL", BOTH, range(1, 4))
def dot(g: Grower, x: Tensor, kind: str) -> None:
    axis, other = g.draw.between(0, x.rank - 1), g.draw.between(0, 1)
    shape = [x.shape[axis], g.draw.size(12)][:: 1 - 2 * other]
    options = {"lhsContractingDimensions": [axis], "rhsContractingDimensions": [other]}
    weights = g.source(shape, x.dtype, (-2, 2), g.draw.chance())
    add(g, kind, [x, weights], lambda a, b: np.tensordot(a, b, (axis, other)), **options)


@draws("CONVOLUTION", [FLOAT], [4])
def convolution(g: Grower, x: Tensor, kind: str) -> None:
    sizes, steps = [g.draw.between(1, min(size, 3)) for size in x.shape[1:3]], each(g, x, 1, 2)[:2]
    padding = each(g, x, 0, 2)

    def convolved(x: Array, weights: Array) -> Any:
        x = np.pad(x, [(0, 0), padding[:2], padding[2:], (0, 0)])
        windows = sliding_window_view(x, (1, *sizes, x.shape[3]))[:, :: steps[0], :: steps[1], 0, 0]
        return np.tensordot(windows, weights, 3)

    add(
        g, kind, [x, g.source([*sizes, x.shape[3], g.draw.size(9)], FLOAT, (-0.5, 0.5), True)], convolved,
        windowStrides=steps, padding=padding, featureGroupCount=1, batchGroupCount=1,
        inputBatchDimension=0, inputFeatureDimension=3, inputSpatialDimensions=[1, 2],
        kernelInputFeatureDimension=2, kernelOutputFeatureDimension=3, kernelSpatialDimensions=[0, 1],
        outputBatchDimension=0, outputFeatureDimension=3, outputSpatialDimensions=[1, 2],
    )  # fmt: skip


@draws("COMPOSITE", [FLOAT])
def composite(g: Grower, x: Tensor, kind: str) -> None:
    inner = g.draw.choice("ABS", "TANH", "COSINE")
    add(g, kind, [x], UNARY[inner], name="random", decompositionSubgraphIndex=applying(inner, x))


@draws("CASE", [FLOAT])
def case(g: Grower, x: Tensor, kind: str) -> None:
    inner = [g.draw.choice("ABS", "NEGATE", "TANH") for _ in range(g.draw.between(1, 3))]
    xs, branches = [g.indices((), len(inner) + 1), x], [applying(it, x) for it in inner]
    add(
        g,
        kind,
        xs,
        lambda at, x: UNARY[inner[min(int(at), len(inner) - 1)]](x),
        branchSubgraphIndices=branches,
    )


@draws("WHILE", [INT32])
def loop(g: Grower, _: Tensor, kind: str) -> None:
    """Counts in steps up to a limit."""
    x, limit, step = g.indices((), 9), g.draw.between(0, 12), g.draw.between(1, 3)
    test = applying("COMPARE", x, more=[g.constant(limit)], of=BOOL, comparisonDirection=5)
    options = {"condSubgraphIndex": test, "bodySubgraphIndex": applying("ADD", x, more=[g.constant(step)])}
    add(g, kind, [x], lambda x: np.int32(x + step * len(range(x, limit, step))), **options)
