"""The sweep's models of one TFLite operator, at any size. A case is `OPERATOR` or `OPERATOR:variant`."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.tflite import Quantization, Window
from dev.tflite_graph import FLOAT, INT8, INT16, SAME, TANH, UINT8, Graph, Shape, Span, Value

#: The height, width and channels of an image. Nothing is a multiple of a vector's length but by chance.
SIZES = {"small": (10, 14, 12), "large": (46, 38, 44)}

BOTH, BYTES, FLOATS = (INT8, FLOAT), (INT8,), (FLOAT,)


class Bench(Graph):
    """A graph that knows the size of its case, and counts the least work that it needs."""

    def __init__(self, kind: str, size: tuple[int, int, int]) -> None:
        super().__init__(kind)
        self.h, self.w, self.c = size
        self.image, self.rows = (1, *size), (self.h * self.w, self.c)
        self.matrix_macs = self.vector_macs = self.unread_bytes = 0

    def reads_only(self, x: Value, y: Value) -> Value:
        """Notes that no more of `x` has to be read than `y` holds."""
        self.unread_bytes += max(0, prod(x.shape) - prod(y.shape)) * np.dtype(x.dtype).itemsize
        return y


Build = Callable[[Bench], Value | list[Value]]
CASES: dict[tuple[str, str], Build] = {}


def case(
    name: str, kinds: Sequence[str], build: Callable[..., Value | list[Value]], **arguments: Any
) -> None:
    """`build` takes the graph and the operator."""
    for kind in kinds:
        CASES[name, kind] = partial(build, operator=name.partition(":")[0], **arguments)


def convolution(g: Bench, operator: str, side: int = 3, stride: int = 1) -> Value:
    x, window, is_plain = g.x(g.image), Window((stride, stride), same=True), operator == "CONV_2D"
    depth = side * side * (g.c if is_plain else 1)
    w = g.weights((g.c if is_plain else 1, side, side, g.c), depth, 0 if is_plain else 3)
    y = g.y((1, *window.output_size((g.h, g.w), (side, side)), g.c))
    options = {"padding": SAME, "strideH": stride, "strideW": stride}
    if is_plain:
        g.matrix_macs += prod(y.shape) * depth
        return g.op(operator, [x, w, g.bias(x, w, g.c)], y, "Conv2D", **options)
    g.vector_macs += prod(y.shape) * depth
    return g.op(operator, [x, w, g.bias(x, w, g.c)], y, "DepthwiseConv2D", depthMultiplier=1, **options)


def transposed_convolution(g: Bench, operator: str) -> Value:
    x, w, shape = g.x((1, g.h // 2, g.w // 2, g.c)), g.weights((g.c, 3, 3, g.c), 3 * g.c, 0), g.image
    g.matrix_macs += prod(x.shape) * 9 * g.c
    options = {"padding": SAME, "strideH": 2, "strideW": 2}
    return g.op(operator, [shape, w, x, g.bias(x, w, g.c)], g.y(shape), "TransposeConv", **options)


def dense(g: Bench, operator: str, rows: int = 1, hybrid: bool = False) -> Value:
    depth, units = g.h * g.w // 2, 3 * g.c
    x, w = g.x((rows, depth)), g.weights((units, depth), depth, hybrid=hybrid)
    g.matrix_macs += rows * depth * units
    return g.op(operator, [x, w, g.bias(x, w, units)], g.y((rows, units)), "FullyConnected")


def batch_matmul(g: Bench, operator: str) -> Value:
    g.matrix_macs += 3 * prod(g.image)
    inputs, reach = [g.x((3, g.h, g.c)), g.x((3, g.c, g.w))], 20 * g.c**0.5
    return g.op(operator, inputs, g.y((3, g.h, g.w), (-reach, reach)), "BatchMatMul")


def lstm(g: Bench, operator: str) -> Value:
    x, units, hidden = g.x((1, g.h, g.w)), g.c, g.covering((-1, 1))
    weights = [g.weights((units, depth), depth / 2) for depth in [g.w] * 4 + [units] * 4]
    cell = g.state((1, units), Quantization(2**-12, 0), FLOAT if g.kind == FLOAT else INT16)
    inputs = [x, *weights, None, None, None, *(g.bias(x, w, units) for w in weights[:4]), None, None]
    inputs += [g.state((1, units), hidden), cell, None, None, None, None]
    g.matrix_macs += g.h * 4 * units * g.w
    g.vector_macs += g.h * 4 * units * units
    return g.op(operator, inputs, g.value((1, g.h, units), hidden), "UnidirectionalSequenceLSTM", **TANH)


def pool(g: Bench, operator: str) -> Value:
    x, shape = g.x(g.image), (1, g.h // 2, g.w // 2, g.c)
    g.vector_macs += 9 * prod(shape)
    options = {"padding": SAME, "strideH": 2, "strideW": 2, "filterHeight": 3, "filterWidth": 3}
    return g.op(operator, [x], g.like(x, shape), "Pool2D", **options)


case("CONV_2D", (*BOTH, INT16), convolution)
case("CONV_2D:pointwise", BOTH, convolution, side=1)
case("DEPTHWISE_CONV_2D", BOTH, convolution)
case("DEPTHWISE_CONV_2D:strided", BYTES, convolution, stride=2)
case("TRANSPOSE_CONV", BOTH, transposed_convolution)
case("FULLY_CONNECTED", BOTH, dense)
case("FULLY_CONNECTED:rows", BYTES, dense, rows=18)
case("FULLY_CONNECTED:hybrid", FLOATS, dense, hybrid=True)
case("BATCH_MATMUL", BOTH, batch_matmul)
case("UNIDIRECTIONAL_SEQUENCE_LSTM", BOTH, lstm)
case("AVERAGE_POOL_2D", BOTH, pool)
case("MAX_POOL_2D", BYTES, pool)
case("L2_POOL_2D", FLOATS, pool)


def unary(g: Bench, operator: str, domain: Span = (-4, 5), table: str | None = None, **options: Any) -> Value:
    return g.op(operator, [g.x(g.rows, domain)], g.y(g.rows), table, **options)


def unit(
    g: Bench, operator: str, signed: bool, long: bool = False, table: str | None = None, **options: Any
) -> Value:
    """An operator whose result is within 0..1 or -1..1."""
    shape = g.rows[::-1] if long else g.rows
    return g.op(operator, [g.x(shape)], g.value(shape, g.unit(signed)), table, **options)


def log_softmax(g: Bench, operator: str) -> Value:
    return g.op(operator, [g.x(g.rows)], g.value(g.rows, Quantization(1 / 16, 127)), "LogSoftmax")


def local_response(g: Bench, operator: str) -> Value:
    options = {"radius": 2, "bias": 1, "alpha": 0.1, "beta": 0.75}
    return g.op(operator, [g.x(g.image)], g.y(g.image), "LocalResponseNormalization", **options)


def convert(g: Bench, operator: str, source: str, target: str) -> Value:
    quantization = None if operator == "CAST" else g.covering((-3, 6), target)
    return g.op(operator, [g.x(g.rows, dtype=source)], g.value(g.rows, quantization, target))


for name in ("ABS", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
    case(name, BYTES if name in {"ABS", "RELU"} else FLOATS, unary)
for name in ("CEIL", "COS", "EXP", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE", "ZEROS_LIKE"):
    case(name, FLOATS, unary)
for name in ("ELU", "HARD_SWISH"):
    case(name, BOTH, unary)
for name in ("LOG", "RSQRT", "SQRT"):
    case(name, BOTH if name == "RSQRT" else FLOATS, unary, domain=(0.1, 5))
case("GELU", FLOATS, unary, table="Gelu")
case("LEAKY_RELU", BYTES, unary, table="LeakyRelu", alpha=0.2)
case("LOCAL_RESPONSE_NORMALIZATION", FLOATS, local_response)
case("LOGISTIC", (*BOTH, INT16), unit, signed=False)
case("TANH", (*BOTH, INT16), unit, signed=True)
case("SOFTMAX", (*BOTH, INT16), unit, signed=False, table="Softmax", beta=1.0)
case("SOFTMAX:long", BOTH, unit, signed=False, long=True, table="Softmax", beta=1.0)
case("L2_NORMALIZATION", BOTH, unit, signed=True, table="L2Norm")
case("LOG_SOFTMAX", BOTH, log_softmax)
case("QUANTIZE", BYTES, convert, source=FLOAT, target=INT8)
case("QUANTIZE:again", BYTES, convert, source=INT8, target=INT8)
case("DEQUANTIZE", BYTES, convert, source=INT8, target=FLOAT)
case("CAST", FLOATS, convert, source=FLOAT, target="int32")


def binary(g: Bench, operator: str, per_channel: bool = False, table: str | None = None) -> Value:
    inputs = [g.x(g.image, (1, 5)), g.x((g.c,) if per_channel else g.image, (0.5, 3))]
    return g.op(operator, inputs, g.y(g.image, (-3, 15)), table)


def alike(g: Bench, operator: str, count: int = 2, chooses: bool = False) -> Value:
    """Operands and a result that share their quantization."""
    truths = [g.truths(g.image)] if chooses else []
    x = g.x(g.image)
    return g.op(operator, [*truths, x, *(g.x(g.image, like=x) for _ in range(count - 1))], g.like(x))


def truths(g: Bench, operator: str, count: int = 2) -> Value:
    inputs = [g.truths(g.image) if operator.startswith("LOGICAL") else g.x(g.image) for _ in range(count)]
    return g.op(operator, inputs, g.value(g.image, dtype="bool"))


for name in ("ADD", "SUB", "MUL", "DIV"):
    case(name, BOTH if name in {"ADD", "DIV"} else BYTES, binary, table=name.title())
case("MUL:channels", BYTES, binary, per_channel=True, table="Mul")
for name in ("ATAN2", "FLOOR_DIV", "FLOOR_MOD", "POW"):
    case(name, FLOATS, binary)
case("SQUARED_DIFFERENCE", BYTES, binary)
case("PRELU", BYTES, lambda g, operator: g.op(
    operator, [g.x(g.image), g.reals(g.rng.uniform(-0.2, 0.6, (1, 1, g.c)))], g.y(g.image)
))  # fmt: skip
for name in ("MAXIMUM", "MINIMUM"):
    case(name, BYTES, alike)
case("ADD_N", BYTES, alike, count=3)
for name in ("SELECT", "SELECT_V2"):
    case(name, FLOATS if name == "SELECT" else BYTES, alike, chooses=True)
for name in (
    "EQUAL",
    "NOT_EQUAL",
    "LESS",
    "LESS_EQUAL",
    "GREATER",
    "GREATER_EQUAL",
    "LOGICAL_AND",
    "LOGICAL_OR",
):
    case(name, BYTES, truths)
case("LOGICAL_NOT", BYTES, truths, count=1)


def reduce(g: Bench, operator: str, axes: Sequence[int] = (3,)) -> Value:
    shape = [size for axis, size in enumerate(g.image) if axis not in axes]
    x = g.truths(g.image) if operator in {"REDUCE_ALL", "REDUCE_ANY"} else g.x(g.image, (-1, 1.2))
    y = g.y(shape, (-20, 30)) if operator == "SUM" else g.like(x, shape)
    return g.op(operator, [x, axes], y, "Reducer")


def index_of_extreme(g: Bench, operator: str, long: bool = False) -> Value:
    shape, table = g.rows[::-1] if long else g.rows, operator.title().replace("_", "")
    y = g.value(shape[:1], dtype="int32")
    return g.op(operator, [g.x(shape), 1], y, table, outputType=schema.TensorType.INT32)


case("MEAN", BOTH, reduce, axes=(1, 2))
case("MEAN:channels", BOTH, reduce)
for name in ("SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY"):
    case(name, BYTES, reduce)
case("REDUCE_PROD", FLOATS, reduce)
case("ARG_MAX", BOTH, index_of_extreme)
case("ARG_MIN:long", BOTH, index_of_extreme, long=True)
case("CUMSUM", BOTH, lambda g, operator: g.op(operator, [g.x(g.image), 2], g.y(g.image, (-40, 60)), "Cumsum"))

#: From an image's height, width and channels: the constant operands, and the shape of the result.
Move = Callable[[int, int, int], tuple[list[Any], Shape]]


def move(g: Bench, operator: str, rule: Move, table: str | None = None, **options: Any) -> Value:
    x, (operands, shape) = g.x(g.image), rule(g.h, g.w, g.c)
    y = g.op(operator, [x, *operands], g.like(x, shape), table, **options)
    return y if operator.startswith("RESIZE") else g.reads_only(x, y)


def resized(times: float) -> Move:
    return lambda h, w, c: ([[int(h * times), int(w * times)]], (1, int(h * times), int(w * times), c))


def padded(h: int, w: int, c: int) -> tuple[list[Any], Shape]:
    return [[[0, 0], [1, 2], [2, 1], [0, 0]]], (1, h + 3, w + 3, c)


def shuffled(count: int) -> list[int]:
    return list(np.random.default_rng(0).permutation(count))


MOVES: dict[str, tuple[Move, dict[str, Any]]] = {
    "RESHAPE": (lambda h, w, c: ([[h, -1]], (h, w * c)), {}),
    "SQUEEZE": (lambda h, w, c: ([], (h, w, c)), {"table": "Squeeze", "squeezeDims": [0]}),
    "EXPAND_DIMS": (lambda h, w, c: ([1], (1, 1, h, w, c)), {}),
    "TRANSPOSE": (lambda h, w, c: ([[0, 3, 1, 2]], (1, c, h, w)), {}),
    "PAD": (padded, {}),
    "PADV2": (padded, {}),
    "MIRROR_PAD": (padded, {"table": "MirrorPad"}),
    "SLICE": (lambda h, w, c: ([[0, 1, 2, 0], [1, h - 2, -1, c]], (1, h - 2, w - 2, c)), {}),
    "STRIDED_SLICE": (
        lambda h, w, c: ([[0] * 4, [1, h, w, c], [1, 2, 2, 1]], (1, h // 2, w // 2, c)),
        {"table": "StridedSlice"},
    ),
    "REVERSE_V2": (lambda h, w, c: ([[2]], (1, h, w, c)), {}),
    "TILE": (lambda h, w, c: ([[1, 1, 2, 1]], (1, h, 2 * w, c)), {}),
    "BROADCAST_TO": (lambda h, w, c: ([[3, h, w, c]], (3, h, w, c)), {}),
    "GATHER": (lambda h, w, c: ([shuffled(w)], (1, h, w, c)), {"table": "Gather", "axis": 2}),
    "GATHER_ND": (lambda h, w, c: ([[[0, row] for row in shuffled(h)]], (h, w, c)), {}),
    "DEPTH_TO_SPACE": (
        lambda h, w, c: ([], (1, 2 * h, 2 * w, c // 4)),
        {"table": "DepthToSpace", "blockSize": 2},
    ),
    "SPACE_TO_DEPTH": (
        lambda h, w, c: ([], (1, h // 2, w // 2, 4 * c)),
        {"table": "SpaceToDepth", "blockSize": 2},
    ),
    "SPACE_TO_BATCH_ND": (lambda h, w, c: ([[2, 2], [[0, 0], [0, 0]]], (4, h // 2, w // 2, c)), {}),
    "RESIZE_NEAREST_NEIGHBOR": (resized(2), {"table": "ResizeNearestNeighbor"}),
    "RESIZE_NEAREST_NEIGHBOR:uneven": (resized(1.7), {"table": "ResizeNearestNeighbor"}),
    "RESIZE_BILINEAR": (resized(2), {"table": "ResizeBilinear", "halfPixelCenters": True}),
    "RESIZE_BILINEAR:uneven": (resized(1.7), {"table": "ResizeBilinear", "alignCorners": True}),
}
for name, (rule, options) in MOVES.items():
    case(name, (*BOTH, UINT8) if "BILINEAR" in name else BYTES, move, rule=rule, **options)


def batch_to_space(g: Bench, operator: str) -> Value:
    x = g.x((4, g.h // 2, g.w // 2, g.c))
    return g.op(operator, [x, [2, 2], [[0, 0], [0, 0]]], g.like(x, g.image))


def join(g: Bench, operator: str) -> Value:
    inputs = [x := g.x(g.image), g.x(g.image, like=x)]
    if operator == "PACK":
        return g.op(operator, inputs, g.like(x, (1, g.h, g.w, 2, g.c)), "Pack", axis=3, valuesCount=2)
    return g.op(operator, inputs, g.like(x, (1, g.h, g.w, 2 * g.c)), "Concatenation", axis=3)


def split(g: Bench, operator: str) -> list[Value]:
    x = g.x((g.h * g.w, 2, g.c))
    if operator == "UNPACK":
        return g.op(operator, [x], [g.like(x, g.rows) for _ in range(2)], "Unpack", num=2, axis=1)
    halves = [g.like(x, (g.h * g.w, 2, g.c // 2)) for _ in range(2)]
    if operator == "SPLIT":
        return g.op(operator, [2, x], halves, "Split", numSplits=2)
    return g.op(operator, [x, [g.c // 2] * 2, 2], halves, "SplitV", numSplits=2)


def look_up(g: Bench, operator: str) -> Value:
    table, count = g.reals(g.rng.uniform(-2, 2, g.rows)), 4 * g.h
    rows = g.feed(g.value((count,), dtype="int32"), g.rng.integers(0, g.rows[0], count))
    y = g.reads_only(table, g.like(table, (count, g.c)))
    return (
        g.op(operator, [table, rows], y, "Gather")
        if operator == "GATHER"
        else g.op(operator, [rows, table], y)
    )


def update_slice(g: Bench, operator: str) -> Value:
    x, start = g.x(g.image), g.feed(g.value((4,), dtype="int32"), [0, 3, 0, 0])
    return g.op(operator, [x, g.x((1, 2, g.w, g.c), like=x), start], g.like(x))


case("BATCH_TO_SPACE_ND", BYTES, batch_to_space)
for name in ("CONCATENATION", "PACK"):
    case(name, BYTES, join)
for name in ("SPLIT", "SPLIT_V", "UNPACK"):
    case(name, BYTES, split)
for name in ("GATHER:rows", "EMBEDDING_LOOKUP"):
    case(name, BYTES, look_up)
case("DYNAMIC_UPDATE_SLICE", BYTES, update_slice)
