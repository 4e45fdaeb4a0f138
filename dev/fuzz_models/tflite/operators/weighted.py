"""Convolutions and products of matrices, with weights in each form that a file can hold them."""

import math
from typing import Any

import numpy as np

from dev.command import Array
from dev.fuzz_models.tflite import quantize
from dev.fuzz_models.tflite.grower import Grower, Operand, need, same_in_each_call
from dev.fuzz_models.tflite.operators.windows import window
from dev.fuzz_models.tflite.parts import INT32, INT64, REALS, Operator, Tensor, Type
from dev.fuzz_models.tflite.reference import LITERT, in_floats, run
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT8, INT16, SAME, UINT8, VALID, Shape

#: The most multiply-accumulates of a layer, by whether the graph is large.
MACS = {False: 300_000, True: 2_500_000}


def real_weights(g: Grower, shape: Shape, axis: int = 0) -> Array:
    """At times the channels along `axis` differ widely in size, and some are zero or have a single term."""
    draw, depth = g.draw, math.prod(shape) // shape[axis]
    need(math.prod(shape) <= MACS[draw.large] // 16)
    rows = draw.rng.uniform(-2, 2, (shape[axis], depth)) / math.sqrt(depth)
    for row in rows if draw.chance(0.3) else ():
        single = np.arange(depth) == draw.between(0, depth - 1)
        row[:] = draw.choice(row, row, row * 2 ** draw.rng.uniform(-14, 1), row * single, abs(row), 0 * row)
    if g.deep and draw.chance(0.3):
        rows[draw.rng.random(len(rows)) < draw.choice(0.3, 0.6, 0.9)] = 0
    return np.moveaxis(rows.reshape(shape[axis], *np.delete(shape, axis)), 0, axis)


def weights(g: Grower, x: Tensor, shape: Shape, axis: int = 0, per_channel: float = 0.8) -> Tensor:
    """For an operator that takes `x`. `per_channel` is the chance of a scale for each index of `axis`."""
    # The 16x8 scheme has no zero points, though a softmax of int8 may give one.
    need(x.dtype != INT16 or x.type.zero_point == 0)
    reals, channels = real_weights(g, shape, axis), axis if g.draw.chance(per_channel) else None
    if x.dtype == UINT8:
        return g.tensor(same_in_each_call(reals), UINT8, constant=True)
    if x.dtype == FLOAT and not g.rarely():
        return g.tensor(np.stack([reals, -reals, reals / 2]), FLOAT, constant=not g.rarely())
    narrow = x.dtype == INT8 and g.rarely(0.1)
    result = g.constant(reals, quantize.symmetric(reals, channels, g.style(), 7 if narrow else 127))
    result.packing = "int4" if narrow else "dense"
    return result


def bias(g: Grower, x: Tensor, w: Tensor, count: int, narrow: float = 0.3) -> Tensor:
    """`narrow` is the chance that a 16x8 layer has a bias of 32 bits, and not 64."""
    reals = g.draw.rng.uniform(-1, 1, count) * g.draw.chance(0.9)
    if x.dtype == FLOAT:
        return g.constant(reals, FLOAT)
    scales = np.array(w.type.scales, np.float32) * np.float32(x.scale)
    dtype = INT64 if x.dtype == INT16 and not g.draw.chance(narrow) else INT32
    return g.constant(reals, Type(dtype, tuple(scales.tolist())))


@draws("CONV_2D", REALS, [4], weight=7, plain=7)
def conv(g: Grower, x: Tensor, kind: str) -> None:
    draw, (kernel, options) = g.draw, window(g, x, dilates=True)
    groups = math.gcd(x.shape[3], 12) if x.dtype != UINT8 and draw.chance(0.2) else 1
    units = x.shape[3] if draw.chance(0.3) else groups * draw.size(36 // groups, draw.choice(12, 90))
    if g.deep and draw.chance(0.8):
        groups, units = 1, draw.choice(2, 4, 8, 8, 16, 16, 24, 32, 48, 64, 96)
    w = weights(g, x, [units, *kernel, x.shape[3] // groups])
    need(x.size // x.shape[3] * w.size <= MACS[draw.large])
    b = None if g.rarely(0.1) else bias(g, x, w, units)
    reals = convolved(g, kind, x, w, "Conv2D", options := options | g.activation(), b, units)
    g.op(kind, [x, w, b], x.dtype, "Conv2D", reals=reals, exact=x.dtype == UINT8, **options)


@draws("DEPTHWISE_CONV_2D", REALS, [4], weight=4, plain=4)
def depthwise(g: Grower, x: Tensor, kind: str) -> None:
    (kernel, options), multiplier = window(g, x, dilates=True), g.draw.choice(1, 1, 1, 1, 2, 3, 8)
    w = weights(g, x, [1, *kernel, x.shape[3] * multiplier], axis=3)
    need(x.size // x.shape[3] * w.size <= MACS[g.draw.large])
    # tflite-micro reads any bias of a 16x8 depthwise layer as 64-bit, and crashes on one that is given as -1.
    b = None if g.rarely(0.1) else bias(g, x, w, w.shape[3], narrow=0)
    options |= {"depthMultiplier": multiplier} | g.activation()
    reals = convolved(g, kind, x, w, "DepthwiseConv2D", options, b, w.shape[3])
    g.op(
        kind,
        [x, w, b] if b else [x, w],
        x.dtype,
        "DepthwiseConv2D",
        reals=reals,
        exact=x.dtype == UINT8,
        **options,
    )


def convolved(
    g: Grower,
    kind: str,
    x: Tensor,
    w: Tensor,
    table: str,
    options: dict[str, Any],
    b: Tensor | None,
    units: int,
) -> Array:
    """The result in real numbers. LiteRT, which works it out, insists on a bias."""
    operator = Operator(
        kind, [x, w, b or g.constant(np.zeros(units), FLOAT)], [Tensor(Type(FLOAT))], table, options
    )
    return run(in_floats(operator), LITERT)[0]


@draws("TRANSPOSE_CONV", REALS, [4], weight=3)
def transpose_conv(g: Grower, x: Tensor, kind: str) -> None:
    draw = g.draw
    kernel, stride, same = draw.pair(1, 2, 3, 3, 4, 5), draw.pair(1, 2, 2, 3), draw.chance()
    # Any size of which a convolution would make that of `x`.
    size = [
        (n - 1) * s + (1 if same else k) + draw.choice(s - 1 if same else 0, draw.between(0, s - 1))
        for n, k, s in zip(x.shape[1:3], kernel, stride, strict=True)
    ]
    w = weights(g, x, [draw.size(9), *kernel, x.shape[3]], per_channel=1)
    need(w.packing == "dense" and x.size // x.shape[3] * w.size <= MACS[draw.large])
    inputs: list[Operand] = [[x.shape[0], *size, w.shape[0]], w, x, bias(g, x, w, w.shape[0], narrow=0)]
    options = {"padding": SAME if same else VALID, "strideH": stride[0], "strideW": stride[1]}
    g.op(kind, inputs[: draw.choice(3, 4, 4)], x.dtype, "TransposeConv", **options, **g.activation())


@draws("CONV_3D", [FLOAT], [5])
def conv_3d(g: Grower, x: Tensor, kind: str) -> None:
    draw, units = g.draw, g.draw.size(9)
    w = g.constant(real_weights(g, [*(draw.between(1, 3) for _ in "DHW"), x.shape[4], units], 4), FLOAT)
    options = {f"stride{axis}": draw.choice(1, 1, 2) for axis in "DHW"} | g.activation()
    options |= {f"dilation{axis}Factor": draw.choice(1, 1, 2) for axis in "DHW"}
    inputs = [x, w, bias(g, x, w, units)][: draw.choice(2, 3)]
    g.op(kind, inputs, FLOAT, "Conv3D", padding=draw.choice(SAME, VALID), **options)


@draws("FULLY_CONNECTED", REALS, range(1, 5), weight=5, plain=3)
def dense(g: Grower, x: Tensor, kind: str) -> None:
    draw, keeps = g.draw, g.draw.chance()
    depth = x.shape[-1] if keeps else math.prod(x.shape[draw.between(0, x.rank - 1) :])
    w = weights(g, x, [depth if draw.chance(0.2) else draw.size(40, 130), depth], per_channel=0.4)
    need(x.size * w.shape[0] <= MACS[draw.large])
    b = bias(g, x, w, w.shape[0]) if draw.chance(0.8) else None
    g.op(kind, [x, w, b], x.dtype, "FullyConnected", keepNumDims=keeps, **g.activation())


@draws("DENSIFY", [FLOAT, INT8], range(1, 5))
def unpacked_weights(g: Grower, x: Tensor, kind: str) -> None:
    """A dense layer whose weights are sparse, or float16, or both."""
    draw = g.draw
    reals = real_weights(g, [draw.size(20), x.shape[-1]])
    reals *= draw.rng.random(reals.shape) < 0.4
    of = quantize.symmetric(reals, None, "fitted") if x.dtype == INT8 else draw.choice(FLOAT, "float16")
    w = g.constant(reals, of)
    need(w.data.any())
    if w.dtype != "float16" or draw.chance():
        w.packing = "sparse"
        w = g.move(kind, w, reals=w.reals, references=[LITERT])
    if w.dtype == "float16":
        w = g.op("DEQUANTIZE", [w], FLOAT, reals=w.data, exact=True, references=[LITERT])
    w.role = "constant"
    g.op("FULLY_CONNECTED", [x, w, bias(g, x, w, w.shape[0])], x.dtype, "FullyConnected")


@draws("BATCH_MATMUL", [FLOAT, INT8, INT16], range(2, 6), weight=3)
def batch_matmul(g: Grower, x: Tensor, kind: str) -> None:
    draw, (adjoint_x, adjoint_y) = g.draw, g.draw.pair(0, 0, 1)
    batch = [size if draw.chance(0.7) else 1 if size > 1 else 2 for size in x.shape[:-2]]
    matrix = [x.shape[-2 if adjoint_x else -1], draw.choice(*x.shape[-2:], draw.size(20))]
    other = g.partner(x, [*batch[draw.choice(0, 0, 1, 3) :], *matrix[:: -1 if adjoint_y else 1]])
    g.op(kind, [x, other], x.dtype, "BatchMatMul", adjX=bool(adjoint_x), adjY=bool(adjoint_y))
