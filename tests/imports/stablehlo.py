"""Builds the StableHLO operators that a TFLite file can hold.

Each of `CASES` gives a result and its value by JAX or NumPy, since LiteRT runs only a few of them.
"""

from functools import partial

import numpy as np
from jax import lax

from tests.imports.graph import FLOAT


def op(g, kind, inputs, expected, /, **options):
    """The inputs are values, or arrays to feed. `expected` gives the result its type."""
    values = [g.feed(like(g, x), x) if isinstance(x, np.ndarray | np.generic) else x for x in inputs]
    prefix = "StableHLO" if kind == "COMPOSITE" else "Stablehlo"
    table = prefix + kind.title().replace("_", "") if options else None
    y = g.op(f"STABLEHLO_{kind}", values, like(g, expected), table, **options)
    return y, np.asarray(expected)


def like(g, array):
    return g.value(array.shape, dtype=array.dtype.name)


def reals(g, *shape, low=-3):
    return g.rng.uniform(low, 3, shape).astype(FLOAT)


def whole(g, *shape, low=-9, high=9):
    return g.rng.integers(low, high, shape).astype("int32")


def subgraph(g, arguments, build):
    """The index of a new subgraph. `build` takes values like `arguments`, and gives its results."""
    with g._subgraph() as index:
        values = [like(g, it) for it in arguments]
        g._graph.inputs = [it.index for it in values]
        g._graph.outputs = [it.index for it in build(*values)]
    return index


def body(g, kind):
    """Of two floats. With no `kind` it gives the second."""
    zero = np.float32(0)
    return subgraph(g, [zero, zero], lambda a, b: [op(g, kind, [a, b], zero)[0] if kind else b])


def elementwise(g, kind, function, count, make):
    inputs = [make(g, 3, 8) for _ in range(count)]
    return op(g, kind, inputs, function(*inputs))


def compare(g):
    a, b = whole(g, 40), whole(g, 40)
    return op(g, "COMPARE", [a, b], a >= b, comparisonDirection=2, compareType=3)


def select(g):
    inputs = [reals(g, 9) > 0, reals(g, 9), reals(g, 9)]
    return op(g, "SELECT", inputs, lax.select(*inputs))


def broadcast(g):
    x = reals(g, 1, 5)
    return op(
        g, "BROADCAST_IN_DIM", [x], lax.broadcast_in_dim(x, (2, 5, 3), (0, 1)), broadcastDimensions=[0, 1]
    )


def cut(g):
    x = reals(g, 5, 9)
    return op(g, "SLICE", [x], x[1:4, 2:9:3], startIndices=[1, 2], limitIndices=[4, 9], strides=[1, 3])


def pad(g, fed):
    x, filling, amounts = reals(g, 4, 5), np.float32(7), [(2, -1, 1), (-2, 3, 2)]
    low, high, between = map(list, zip(*amounts, strict=True))
    options = {"edgePaddingLow": low, "edgePaddingHigh": high, "interiorPadding": between}
    inputs = [x, filling if fed else g.constant(filling, FLOAT)]
    return op(g, "PAD", inputs, lax.pad(x, filling, amounts), **options)


def dynamic_slice(g):
    x, starts = reals(g, 5, 9), np.int32([1, 8])
    return op(g, "DYNAMIC_SLICE", [x, *starts], lax.dynamic_slice(x, starts, (2, 3)), sliceSizes=[2, 3])


def dynamic_update(g):
    x, update, starts = reals(g, 5, 9), reals(g, 2, 3), np.int32([4, 2])
    return op(g, "DYNAMIC_UPDATE_SLICE", [x, update, *starts], lax.dynamic_update_slice(x, update, starts))


def dot(g, make):
    a, b = make(g, 4, 2, 6), make(g, 6, 5, 2)
    options = {"lhsBatchingDimensions": [1], "rhsBatchingDimensions": [2]}
    options |= {"lhsContractingDimensions": [2], "rhsContractingDimensions": [0]}
    expected = lax.dot_general(a, b, (([2], [0]), ([1], [2])))
    return op(g, "DOT_GENERAL", [a, g.constant(b, b.dtype.name)], expected, **options)


def convolution(g):
    x, weights = reals(g, 2, 4, 6, 7), reals(g, 3, 2, 2, 6)
    expected = lax.conv_general_dilated(
        x, weights[::-1], (2, 1), [(1, 2), (0, -1)], (1, 2), (1, 3), ("NCHW", "HWIO", "CHWN"), 2
    )
    return op(
        g, "CONVOLUTION", [x, g.constant(weights, FLOAT)], expected,
        windowStrides=[2, 1], padding=[1, 2, 0, -1], lhsDilation=[1, 2], rhsDilation=[1, 3],
        windowReversal=[True, False], featureGroupCount=2, batchGroupCount=1,
        inputBatchDimension=0, inputFeatureDimension=1, inputSpatialDimensions=[2, 3],
        kernelInputFeatureDimension=2, kernelOutputFeatureDimension=3, kernelSpatialDimensions=[0, 1],
        outputBatchDimension=3, outputFeatureDimension=0, outputSpatialDimensions=[1, 2],
    )  # fmt: skip


def reduce(g):
    x = reals(g, 3, 4, 5)
    inputs = [x, g.constant(2, FLOAT)]
    return op(g, "REDUCE", inputs, x.sum((0, 2)) + 2, dimensions=[0, 2], bodySubgraphIndex=body(g, "ADD"))


def reduce_window(g):
    x, least = reals(g, 2, 7, 6), np.float32(-np.inf)
    expected = lax.reduce_window(
        x, least, lax.max, (1, 3, 2), (1, 2, 1), [(0, 0), (1, 1), (0, 2)], None, (1, 1, 2)
    )
    return op(
        g, "REDUCE_WINDOW", [x, g.constant(least, FLOAT)], expected,
        windowDimensions=[1, 3, 2], windowStrides=[1, 2, 1], baseDilations=[1, 1, 1],
        windowDilations=[1, 1, 2], padding=[0, 0, 1, 1, 0, 2], bodySubgraphIndex=body(g, "MAXIMUM"),
    )  # fmt: skip


def gather(g):
    x, indices = reals(g, 5, 6, 7), whole(g, 2, 3, 2, low=-1, high=8)
    expected = lax.gather(
        x, indices, lax.GatherDimensionNumbers((1, 3), (1,), (2, 1)), (5, 1, 3), mode="clip"
    )
    options = {"offsetDims": [1, 3], "collapsedSliceDims": [1], "startIndexMap": [2, 1], "indexVectorDim": 2}
    return op(g, "GATHER", [x, indices], expected, sliceSizes=[5, 1, 3], **options)


def scatter(g, kind, function, indices):
    x, indices, updates = reals(g, 5, 6), np.int32(indices), reals(g, 2, len(indices))
    expected = function(x, indices, updates, lax.ScatterDimensionNumbers((0,), (0,), (0, 1)))
    options = {"updateWindowDims": [0], "insertedWindowDims": [0], "scatterDimsToOperandDims": [0, 1]}
    options |= {"indexVectorDim": 1, "updateComputationSubgraphIndex": body(g, kind)}
    return op(g, "SCATTER", [x, indices, updates], expected, **options)


def applying(g, kind, x):
    return subgraph(g, [x], lambda value: [op(g, kind, [value], x)[0]])


def composite(g):
    x = reals(g, 3, 8)
    index = subgraph(g, [x], lambda value: [g.op("TANH", [value], like(g, x))])
    return op(g, "COMPOSITE", [x], np.tanh(x), name="test.tanh", decompositionSubgraphIndex=index)


def case(g, index):
    x, kinds = reals(g, 8), {"ABS": np.abs, "NEGATE": np.negative, "FLOOR": np.floor}
    expected = [*kinds.values()][index if 0 <= index < len(kinds) else -1](x)
    branches = [applying(g, kind, x) for kind in kinds]
    return op(g, "CASE", [np.int32(index), x], expected, branchSubgraphIndices=branches)


def loop(g):
    x = np.float32(3)
    is_small = subgraph(
        g, [x], lambda it: [op(g, "COMPARE", [it, g.constant(50, FLOAT)], np.True_, comparisonDirection=5)[0]]
    )
    square = subgraph(g, [x], lambda it: [op(g, "MULTIPLY", [it, it], x)[0]])
    return op(g, "WHILE", [x], x**4, condSubgraphIndex=is_small, bodySubgraphIndex=square)


positive = partial(reals, low=0.1)
ELEMENTWISE = [
    ("ABS", lax.abs, 1, reals), ("ADD", lax.add, 2, whole), ("AND", lax.bitwise_and, 2, whole),
    ("CBRT", lax.cbrt, 1, reals), ("CLAMP", lax.clamp, 3, reals), ("COSINE", lax.cos, 1, reals),
    ("CONVERT", np.int32, 1, reals), ("DIVIDE", lax.div, 2, positive), ("EXPONENTIAL", lax.exp, 1, reals),
    ("FLOOR", lax.floor, 1, reals), ("LOG", lax.log, 1, positive), ("LOGISTIC", lax.logistic, 1, reals),
    ("MAXIMUM", lax.max, 2, reals), ("MINIMUM", lax.min, 2, whole), ("MULTIPLY", lax.mul, 2, reals),
    ("NEGATE", lax.neg, 1, reals), ("OR", lax.bitwise_or, 2, whole), ("POWER", lax.pow, 2, positive),
    ("REMAINDER", lax.rem, 2, reals), ("RESHAPE", np.ravel, 1, reals), ("RSQRT", lax.rsqrt, 1, positive),
    ("SHIFT_LEFT", lax.shift_left, 2, whole), ("SUBTRACT", lax.sub, 2, reals), ("TANH", lax.tanh, 1, reals),
]  # fmt: skip
CASES = {
    kind: partial(elementwise, kind=kind, function=function, count=count, make=make)
    for kind, function, count, make in ELEMENTWISE
} | {
    "BROADCAST_IN_DIM": broadcast,
    "CASE": partial(case, index=1),
    "CASE:outside": partial(case, index=-1),
    "COMPARE": compare,
    "COMPOSITE": composite,
    "CONCATENATE": lambda g: op(
        g, "CONCATENATE", x := [reals(g, 2, 3), reals(g, 2, 4)], np.hstack(x), dimension=1
    ),
    "CONVOLUTION": convolution,
    "DOT_GENERAL": partial(dot, make=reals),
    "DOT_GENERAL:whole": partial(dot, make=whole),
    "DYNAMIC_SLICE": dynamic_slice,
    "DYNAMIC_UPDATE_SLICE": dynamic_update,
    "GATHER": gather,
    "IOTA": lambda g: op(g, "IOTA", [], lax.broadcasted_iota(FLOAT, (3, 4), 1), iotaDimension=1),
    "PAD": partial(pad, fed=False),
    "PAD:fed": partial(pad, fed=True),
    "REDUCE": reduce,
    "REDUCE_WINDOW": reduce_window,
    "SCATTER": partial(scatter, kind=None, function=lax.scatter, indices=[[0, 1], [3, 4], [7, 0]]),
    "SCATTER:sums": partial(scatter, kind="ADD", function=lax.scatter_add, indices=[[1, 1], [1, 2], [4, 0]]),
    "SELECT": select,
    "SLICE": cut,
    "TRANSPOSE": lambda g: op(
        g, "TRANSPOSE", [x := reals(g, 2, 3, 4)], x.transpose(2, 0, 1), permutation=[2, 0, 1]
    ),
    "WHILE": loop,
}
