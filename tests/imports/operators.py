"""A small model for each use of a TFLite operator, named `OPERATOR` or `OPERATOR:variant`."""

from functools import partial

import numpy as np

from dev.tflite import Quantization, schema
from tests.imports.graph import FLOAT, INT8, INT16, RELU, RELU6, SAME, TANH, UINT8, VALID

CASES = {}

IMAGE = (1, 6, 9, 8)


def case(name, build=None, **arguments):
    if build is None:
        return lambda build: case(name, build) or build
    CASES[name] = partial(build, **arguments)


def window(padding, stride, size, kernel):
    shape = [
        -(((0 if padding == SAME else k - 1) - n) // s) for n, k, s in zip(size, kernel, stride, strict=True)
    ]
    return shape, {"padding": padding, "strideH": stride[0], "strideW": stride[1]}


def conv(g, x=None, kernel=(3, 3), stride=(1, 1), groups=1, hybrid=False, bias=None, name=None):
    x = x or g.x()
    size, options = window(SAME, stride, x.shape[1:3], kernel)
    w = g.weights((6, *kernel, x.shape[3] // groups), np.prod(kernel) * 8, 0, hybrid)
    y = g.y((x.shape[0], *size, 6), name=name)
    return g.op("CONV_2D", [x, w, g.bias(x, w, 6, bias)], y, "Conv2D", **options, **RELU6)


def depthwise(g, kernel=(3, 3), stride=(1, 1), hybrid=False):
    x, w = g.x(), g.weights((1, *kernel, 16), 9, 3, hybrid)
    size, options = window(SAME, stride, IMAGE[1:3], kernel)
    inputs, y = [x, w, g.bias(x, w, 16)], g.y((1, *size, 16))
    return g.op("DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2D", depthMultiplier=2, **options)


def dense(g, x=None, axis=None, hybrid=False, biased=True, name=None):
    x = x or g.x((1, 7, 40))
    w = g.weights((24, x.shape[-1]), x.shape[-1], axis, hybrid)
    inputs, y = [x, w, g.bias(x, w, 24) if biased else None], g.y((*x.shape[:-1], 24), name=name)
    return g.op("FULLY_CONNECTED", inputs, y, "FullyConnected", keepNumDims=True)


def transpose_conv(g, padding=SAME, shape=(1, 12, 18, 5)):
    x, w = g.x(), g.weights((5, 3, 3, 8), 24, 0)
    options = {"padding": padding, "strideH": 2, "strideW": 2}
    return g.op("TRANSPOSE_CONV", [shape, w, x, g.bias(x, w, 5)], g.y(shape), "TransposeConv", **options)


def pool(g, kind, kernel=(3, 3), stride=(2, 2), padding=SAME):
    x = g.x()
    size, options = window(padding, stride, IMAGE[1:3], kernel)
    options |= {"filterHeight": kernel[0], "filterWidth": kernel[1]}
    return g.op(kind, [x], g.like(x, (1, *size, 8)), "Pool2D", **options)


def lstm(g, batch=1, steps=5, time_major=False, clip=10.0, cell_scale=2**-12, x=None, without=(), extra=()):
    """`without` are inputs to leave out, and `extra` are those to add."""
    x = x or g.x((steps, batch, 12) if time_major else (batch, steps, 12))
    units, hidden = 10, g.covering((-1, 1))
    inputs = [x, *(g.weights((units, depth), depth / 2) for depth in [x.shape[2]] * 4 + [units] * 4)]
    inputs += [None] * 3 + [g.bias(x, w, units) for w in inputs[1:5]] + [None] * 2
    cell = g.state((batch, units), Quantization(cell_scale, 0), FLOAT if g.kind == FLOAT else INT16)
    inputs += [g.state((batch, units), hidden), cell] + [None] * 4
    for position in (*without, *extra):
        inputs[position] = g.weights((units,), 1) if position in extra else None
    y, options = g.value((*x.shape[:2], units), hidden), {"cellClip": clip, "timeMajor": time_major} | TANH
    return g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **options)


case("CONV_2D", conv)
case("CONV_2D:skips", conv, kernel=(1, 3), stride=(2, 2))
case("CONV_2D:groups", conv, groups=2)
case("CONV_2D:bias32", conv, bias="int32")
case("DEPTHWISE_CONV_2D", depthwise)
case("DEPTHWISE_CONV_2D:skips", depthwise, kernel=(1, 3), stride=(2, 2))
case("FULLY_CONNECTED", dense)
case("FULLY_CONNECTED:channels", dense, axis=0)
case("FULLY_CONNECTED:unbiased", dense, biased=False)
case("FULLY_CONNECTED:deep", lambda g: dense(g, g.x((1, 3, 1500))))
case("TRANSPOSE_CONV", transpose_conv)
case("TRANSPOSE_CONV:valid", transpose_conv, padding=VALID, shape=(1, 13, 19, 5))
for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
    case(kind, pool, kind=kind)
    case(f"{kind}:valid", pool, kind=kind, kernel=(2, 2), padding=VALID)
    case(f"{kind}:skips", pool, kind=kind, kernel=(1, 3))
case("UNIDIRECTIONAL_SEQUENCE_LSTM", lstm)
case("UNIDIRECTIONAL_SEQUENCE_LSTM:time_major", lstm, batch=3, time_major=True, clip=0.7, cell_scale=2**-14)
case("UNIDIRECTIONAL_SEQUENCE_LSTM:batch", lstm, batch=2, clip=0.0, cell_scale=2**-11)


def unary(g, kind, domain=(-4, 5), span=(-4, 5), unit=None, table=None, **options):
    x = g.x((16, 130), domain)
    return g.op(
        kind, [x], g.y(x.shape, span) if unit is None else g.value(x.shape, g.unit(unit)), table, **options
    )


for kind in ("ABS", "CEIL", "COS", "ELU", "FLOOR", "HARD_SWISH", "NEG", "QUANTIZE", "ROUND", "SIGN", "SIN"):
    case(kind, unary, kind=kind)
for kind in ("RELU", "RELU_0_TO_1", "RELU_N1_TO_1"):
    case(kind, unary, kind=kind, domain=(-3, 8), span=(0, 6))
for kind in ("LOG", "RSQRT", "SQRT"):
    case(kind, unary, kind=kind, domain=(0.1, 5))
case("EXP", unary, kind="EXP", domain=(-3, 1.5))
case("SQUARE", unary, kind="SQUARE", span=(0, 25))
case("GELU", unary, kind="GELU", table="Gelu")
case("GELU:approximate", unary, kind="GELU", table="Gelu", approximate=True)
case("LEAKY_RELU", unary, kind="LEAKY_RELU", table="LeakyRelu", alpha=0.2)
case("LOGISTIC", unary, kind="LOGISTIC", domain=(-9, 7), unit=False)
case("TANH", unary, kind="TANH", unit=True)
case("SOFTMAX", unary, kind="SOFTMAX", domain=(-8, 8), unit=False, table="Softmax", beta=1.0)
case("L2_NORMALIZATION", unary, kind="L2_NORMALIZATION", unit=True, table="L2Norm")


@case("SOFTMAX:beta")
def softmax_with_beta(g):
    return g.op("SOFTMAX", [g.x((200, 5))], g.value((200, 5), g.unit(False)), "Softmax", beta=0.7)


@case("LOG_SOFTMAX")
def log_softmax(g):
    return g.op("LOG_SOFTMAX", [g.x((50, 10))], g.value((50, 10), Quantization(1 / 16, 127)), "LogSoftmax")


def convert(g, kind, source, target):
    x = g.x((16, 130), dtype=source)
    return g.op(kind, [x], g.value(x.shape, g.covering((-3, 6), target), target))


case("QUANTIZE:from_float", convert, kind="QUANTIZE", source=FLOAT, target=None)
for other in (INT8, INT16, UINT8):
    case(f"QUANTIZE:to_{other}", convert, kind="QUANTIZE", source=None, target=other)
case("DEQUANTIZE", convert, kind="DEQUANTIZE", source=None, target=FLOAT)


@case("CAST")
def cast(g):
    x = g.feed(g.value((4, 9)), g.rng.uniform(0, 100, (4, 9)))
    return g.op("CAST", [x], g.value(x.shape, dtype="int32"))


def binary(g, kind, shape=IMAGE, domain=(-3, 2), span=(-8, 9), table=None, **options):
    return g.op(kind, [g.x(), g.x(shape, domain)], g.y(IMAGE, span), table, **options)


for kind in ("ADD", "SUB", "MUL"):
    case(kind, binary, kind=kind, table=kind.title())
    case(f"{kind}:broadcast", binary, kind=kind, shape=(8,), table=kind.title(), **RELU)
# tflite-micro shifts by more than 31 bits for a dividend near zero, which C leaves undefined.
case("DIV", lambda g: g.op("DIV", [g.x(span=(1, 5)), g.x(span=(0.5, 3))], g.y(IMAGE, (0, 9)), "Div"))
for kind in ("FLOOR_DIV", "FLOOR_MOD"):
    case(kind, binary, kind=kind, domain=(0.5, 3))
case("SQUARED_DIFFERENCE", binary, kind="SQUARED_DIFFERENCE", span=(0, 60))
case("POW", lambda g: g.op("POW", [g.x(span=(0.5, 2)), g.x(span=(-2, 2))], g.y(IMAGE)))
case("PRELU", lambda g: g.op("PRELU", [g.x(), g.reals(g.rng.uniform(-0.2, 0.6, (1, 1, 8)))], g.y(IMAGE)))
case(
    "BATCH_MATMUL",
    lambda g: g.op(
        "BATCH_MATMUL", [g.x((2, 9, 12)), g.x((2, 12, 7))], g.y((2, 9, 7), (-60, 70)), "BatchMatMul"
    ),
)
case(
    "BATCH_MATMUL:adjoint",
    lambda g: g.op(
        "BATCH_MATMUL", [g.x((2, 9, 12)), g.x((7, 12))], g.y((2, 9, 7), (-60, 70)), "BatchMatMul", adjY=True
    ),
)


def alike(g, kind, count=2, shape=IMAGE, table=None, **options):
    """Operands and a result that share their quantization."""
    x = g.x()
    return g.op(kind, [x, *(g.x(like=x) for _ in range(count - 1))], g.like(x, shape), table, **options)


case("RELU6", lambda g: g.op("RELU6", [x := g.x(span=(-3, 8))], g.like(x)))
for kind in ("MAXIMUM", "MINIMUM"):
    case(kind, alike, kind=kind)
case("ADD_N", alike, kind="ADD_N", count=3)
case("CONCATENATION", alike, kind="CONCATENATION", shape=(1, 6, 18, 8), table="Concatenation", axis=2)
case("PACK", alike, kind="PACK", shape=(1, 2, 6, 9, 8), table="Pack", axis=1, valuesCount=2)
for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    case(kind, lambda g, kind=kind: g.op(kind, [g.x(), g.x()], g.value(IMAGE, dtype="bool")))
for kind, count in (("LOGICAL_AND", 2), ("LOGICAL_OR", 2), ("LOGICAL_NOT", 1)):
    case(
        kind,
        lambda g, kind=kind, n=count: g.op(
            kind, [g.truths() for _ in range(n)], g.value((4, 9), dtype="bool")
        ),
    )
for kind in ("REDUCE_ALL", "REDUCE_ANY"):
    case(
        kind,
        lambda g, kind=kind: g.op(kind, [g.truths((20, 2)), [1]], g.value((20,), dtype="bool"), "Reducer"),
    )


def select(g, kind):
    x = g.x()
    return g.op(kind, [g.truths(IMAGE), x, g.x(like=x)], g.like(x))


for kind in ("SELECT", "SELECT_V2"):
    case(kind, select, kind=kind)


def reduce(g, kind, axes, shape, span=None):
    x = g.x((3, 6, 9, 40))
    y = g.y(shape, span) if span else g.like(x, shape)
    return g.op(kind, [x, axes], y, "Reducer", keepDims=len(shape) == 4)


case("MEAN", reduce, kind="MEAN", axes=[1, 2], shape=(3, 40), span=(-1, 2))
case("MEAN:kept", reduce, kind="MEAN", axes=[1, 2], shape=(3, 1, 1, 40))
case("MEAN:last", reduce, kind="MEAN", axes=[-1], shape=(3, 6, 9, 1), span=(-1, 2))
case("SUM", reduce, kind="SUM", axes=[2], shape=(3, 6, 40), span=(-20, 30))
for kind in ("REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
    case(kind, reduce, kind=kind, axes=[0], shape=(6, 9, 40))
for kind in ("ArgMax", "ArgMin"):
    name, options = f"ARG_{kind[3:].upper()}", {"outputType": schema.TensorType.INT32}
    case(
        name,
        lambda g, n=name, t=kind, o=options: g.op(n, [g.x(), 3], g.value(IMAGE[:3], dtype="int32"), t, **o),
    )
case("CUMSUM", lambda g: g.op("CUMSUM", [g.x(), 2], g.y(IMAGE, (-20, 30)), "Cumsum"))


def move(g, kind, operands, shape, table=None, source=IMAGE, **options):
    """An operator that rearranges one tensor."""
    x = g.x(source)
    y = [g.like(x, part) for part in shape] if isinstance(shape, list) else g.like(x, shape)
    return g.op(kind, [x, *operands], y, table, **options)


PADDING, PADDED = [[0, 0], [1, 2], [2, 0], [0, 0]], (1, 9, 11, 8)
ONE_ROW, CENTERS = {"beginMask": 13, "endMask": 13, "shrinkAxisMask": 2}, {"halfPixelCenters": True}
for name, operands, shape, table, options in [
    ("RESHAPE", [[6, -1]], (6, 72), None, {}),
    ("SQUEEZE", [], IMAGE[1:], "Squeeze", {"squeezeDims": [0]}),
    ("EXPAND_DIMS", [1], (1, *IMAGE), None, {}),
    ("TRANSPOSE", [[0, 3, 1, 2]], (1, 8, 6, 9), None, {}),
    ("PAD", [PADDING], PADDED, None, {}),
    ("MIRROR_PAD", [PADDING], PADDED, "MirrorPad", {}),
    ("SLICE", [[0, 1, 2, 0], [1, 3, -1, 8]], (1, 3, 7, 8), None, {}),
    ("STRIDED_SLICE", [[0, 1, 0, 0], [1, 6, 9, 8], [1, 2, 3, 1]], (1, 3, 3, 8), "StridedSlice", {}),
    ("STRIDED_SLICE:last", [[0, -1, 0, 0], [0] * 4, [1] * 4], (1, 9, 8), "StridedSlice", ONE_ROW),
    ("SPLIT_V", [[2, 7], 2], [(1, 6, 2, 8), (1, 6, 7, 8)], "SplitV", {"numSplits": 2}),
    ("UNPACK", [], [(1, 9, 8)] * 6, "Unpack", {"num": 6, "axis": 1}),
    ("REVERSE_V2", [[2]], IMAGE, None, {}),
    ("TILE", [[1, 2, 1, 1]], (1, 12, 9, 8), None, {}),
    ("BROADCAST_TO", [[3, 6, 9, 8]], (3, 6, 9, 8), None, {}),
    ("GATHER", [[4, 0, 4]], (1, 6, 3, 8), "Gather", {"axis": 2}),
    ("GATHER_ND", [[[0, 4], [0, 1]]], (2, 9, 8), None, {}),
    ("DEPTH_TO_SPACE", [], (1, 12, 18, 2), "DepthToSpace", {"blockSize": 2}),
    ("SPACE_TO_DEPTH", [], (1, 2, 3, 72), "SpaceToDepth", {"blockSize": 3}),
    ("SPACE_TO_BATCH_ND", [[2, 2], [[0, 0], [1, 0]]], (4, 3, 5, 8), None, {}),
    ("BATCH_TO_SPACE_ND", [[2, 2], [[0, 0], [1, 0]]], (1, 6, 9, 8), None, {"source": (4, 3, 5, 8)}),
    ("RESIZE_NEAREST_NEIGHBOR", [[12, 18]], (1, 12, 18, 8), "ResizeNearestNeighbor", CENTERS),
    ("RESIZE_NEAREST_NEIGHBOR:odd", [[10, 7]], (1, 10, 7, 8), "ResizeNearestNeighbor", {}),
    ("RESIZE_BILINEAR", [[12, 18]], (1, 12, 18, 8), "ResizeBilinear", CENTERS),
    ("RESIZE_BILINEAR:corners", [[10, 7]], (1, 10, 7, 8), "ResizeBilinear", {"alignCorners": True}),
    ("ZEROS_LIKE", [], IMAGE, None, {}),
]:  # fmt: skip
    case(name, move, kind=name.split(":")[0], operands=operands, shape=shape, table=table, **options)


@case("PADV2")
def pad_with_value(g):
    x = g.x()
    return g.op("PADV2", [x, PADDING, g.reals(1.5, like=x)], g.like(x, PADDED))


@case("SPLIT")
def split(g):
    x = g.x()
    return g.op("SPLIT", [3, x], [g.like(x, (1, 6, 9, 4)) for _ in range(2)], "Split", numSplits=2)


@case("SHAPE")
def reshape_by_shape(g):
    x = g.x((9, 8))
    shape = g.op(
        "SHAPE", [g.x((8, 9))], g.value((2,), dtype="int32"), "Shape", outType=schema.TensorType.INT32
    )
    return g.op("RESHAPE", [x, shape], g.like(x, (8, 9)))


@case("FILL")
def fill(g):
    x = g.x()
    return g.op("MAXIMUM", [x, g.op("FILL", [IMAGE, g.reals(1.5, like=x)], g.like(x))], g.like(x))


def look_up(g, kind):
    table, rows = (
        g.reals(g.rng.uniform(-2, 2, (30, 8))),
        g.feed(g.value((5,), dtype="int32"), [3, 29, 0, 3, 7]),
    )
    if kind == "GATHER":
        return g.op(kind, [table, rows], g.like(table, (5, 8)), "Gather")
    return g.op(kind, [rows, table], g.like(table, (5, 8)))


case("GATHER:rows", look_up, kind="GATHER")
case("EMBEDDING_LOOKUP", look_up, kind="EMBEDDING_LOOKUP")


@case("DYNAMIC_UPDATE_SLICE")
def update_slice(g):
    x = g.x()
    return g.op("DYNAMIC_UPDATE_SLICE", [x, g.x((1, 2, 3, 8), like=x), [0, 1, 4, 0]], g.like(x))
