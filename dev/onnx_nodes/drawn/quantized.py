"""Operators on quantised tensors."""

from typing import Any

import numpy as np

from dev.command import Array
from dev.onnx_nodes.drawn.draw import BYTES, Constant, Draw, Input, Node, draws
from dev.onnx_nodes.drawn.windows import window


def parameters(d: Draw, dtype: str, size: float = 0.02, shape: tuple[int, ...] = ()) -> list[Input]:
    """A scale near `size`, and a zero point."""
    middle = 128 if dtype == "uint8" else 0
    return [
        Constant(d.floats(shape, size / 2, size)),
        Constant(d.integers(shape, middle - 20, middle + 20, dtype)),
    ]


def stored(d: Draw, shape: list[int], dtype: str) -> Array:
    return d.integers(shape, np.iinfo(dtype).min, np.iinfo(dtype).max, dtype)


def weights(d: Draw, shape: list[int], units: int, of_input: str) -> list[Input]:
    """With their scales and zero points. int8 has 7 bits, of which onnxruntime's sums do not saturate."""
    scales = d.floats(d.pick([], [units]), 0.005, 0.02)
    if of_input == "int8" or d.number(0, 1):
        return [
            Constant(it)
            for it in (d.integers(shape, -63, 63, "int8"), scales, np.zeros_like(scales, np.int8))
        ]
    return [Constant(it) for it in (stored(d, shape, "uint8"), scales, np.full_like(scales, 120, np.uint8))]


@draws("QuantizeLinear DequantizeLinear", 4)
@draws("com.microsoft::QuantizeLinear com.microsoft::DequantizeLinear")
def linear(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*BYTES, *BYTES, "int16", "uint16")
    axis, block = d.axis(len(shape)), d.pick(None, None, 2)
    blocks = [-(-size // 2) if index == axis % len(shape) else size for index, size in enumerate(shape)]
    sizes = blocks if block else d.pick([], [shape[axis]])
    factors = [d.either(d.floats(sizes, 0.005, 0.02)), d.maybe(d.either(stored(d, sizes, dtype)))]
    x = d.floats(shape) if d.operator == "QuantizeLinear" else stored(d, shape, dtype)
    own = (
        {"saturate": d.flag(), "precision": d.maybe(1)}
        if x.dtype == np.float32
        else {"output_dtype": d.maybe(1)}
    )
    attributes = {"axis": axis, "block_size": block, **d.pick({}, own)}
    return Node([x, *factors], attributes)


@draws("DynamicQuantizeLinear")
def dynamic(d: Draw) -> Node:
    return Node([d.floats(d.shape(), d.pick(-2, 0.5, -4), d.pick(1, 3))], results=3)


@draws("MatMulInteger", 3)
def integer_product(d: Draw) -> Node:
    (rows, depth, units), stack, (left, right) = (
        d.numbers(1, 20, 3),
        d.shape(0, 1),
        (d.pick(*BYTES) for _ in "ab"),
    )
    inputs = [
        stored(d, [*stack, rows, depth], left),
        d.either(stored(d, [*d.pick([], stack), depth, units], right)),
    ]
    zeros = [stored(d, [], left), stored(d, [] if stack else d.pick([], [units]), right)]
    return Node([*inputs, *(d.maybe(d.either(it)) for it in zeros)])


@draws("ConvInteger QLinearConv", 3)
def convolution(d: Draw) -> Node:
    sides, attributes = window(d, d.pick(1, 2, 2))
    groups, (depth, units), dtype = d.pick(1, 1, 3), d.numbers(1, 3, 2), d.pick(*BYTES)
    x, shape = (
        stored(d, [1, groups * depth, *sides], dtype),
        [groups * units, depth, *attributes["kernel_shape"]],
    )
    attributes["group"] = groups
    if d.operator == "ConvInteger":
        zeros = [d.maybe(d.either(stored(d, [], dtype))) for _ in range(2)]
        return Node([x, d.either(stored(d, shape, dtype)), *zeros], attributes)
    bias = d.maybe(Constant(d.integers(shape[:1], -999, 999, "int32")))
    inputs = [
        x,
        *parameters(d, dtype),
        *weights(d, shape, shape[0], dtype),
        *parameters(d, dtype, 0.05),
        bias,
    ]
    return Node(inputs, attributes, steps=1)


@draws("QLinearMatMul com.microsoft::QGemm", 2)
def product(d: Draw) -> Node:
    (rows, depth, units), dtype = d.numbers(1, 20, 3), d.pick(*BYTES)
    turns = [d.flag() if d.operator == "QGemm" else None for _ in range(2)]
    inputs = [stored(d, [rows, depth][:: -1 if turns[0] else 1], dtype), *parameters(d, dtype)]
    inputs += weights(d, [depth, units][:: -1 if turns[1] else 1], units, dtype)
    if d.operator == "QLinearMatMul":
        return Node([*inputs, *parameters(d, dtype, 0.05)], steps=1)
    inputs += [
        d.maybe(Constant(d.integers([units], -999, 999, "int32"))),
        *d.pick([], parameters(d, dtype, 0.05)),
    ]
    return Node(inputs, {"transA": turns[0], "transB": turns[1], "alpha": d.maybe(0.5)}, steps=1)


@draws("com.microsoft::QLinearAdd com.microsoft::QLinearMul")
def of_two(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*BYTES)
    a, b = stored(d, shape, dtype), d.either(stored(d, d.narrower(shape), dtype))
    return Node([a, *parameters(d, dtype), b, *parameters(d, dtype), *parameters(d, dtype, 0.04)], steps=1)


@draws("com.microsoft::QLinearConcat")
def concatenate(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*BYTES)
    parts = [it for _ in range(2) for it in (stored(d, shape, dtype), *parameters(d, dtype))]
    return Node([*parameters(d, dtype), *parts], {"axis": d.axis(len(shape))}, steps=1)


@draws("com.microsoft::QLinearLeakyRelu com.microsoft::QLinearSigmoid com.microsoft::QLinearSoftmax")
@draws("com.microsoft::QLinearAveragePool com.microsoft::QLinearGlobalAveragePool")
def of_one(d: Draw) -> Node:
    (sides, pool), dtype, is_last = window(d, 2, dilates=False), d.pick(*BYTES), d.flag()
    attributes: dict[str, dict[str, Any]] = {
        "QLinearLeakyRelu": {"alpha": d.maybe(0.3)},
        "QLinearSoftmax": {"axis": d.axis(4), "opset": d.pick(11, 13)},
        "QLinearAveragePool": {
            **pool,
            "channels_last": is_last,
            "count_include_pad": d.flag(),
            "ceil_mode": d.maybe(0),
        },
        "QLinearGlobalAveragePool": {"channels_last": is_last},
    }
    result = parameters(d, dtype)
    if d.operator == "QLinearSoftmax":
        # onnxruntime takes the scale for the inverse of a whole number.
        result = [Constant(np.array(1 / 256, np.float32)), Constant(np.array(np.iinfo(dtype).min, dtype))]
    x = stored(d, [1, *sides, 3] if is_last else [1, 3, *sides], dtype)
    return Node([x, *parameters(d, dtype), *result], attributes.get(d.operator, {}), steps=1)


@draws("com.microsoft::MatMulNBits", 3)
def packed(d: Draw) -> Node:
    depth, units, block, bits = d.pick(16, 40, 64, 96), d.number(1, 20), d.pick(16, 32), d.pick(4, 4, 8, 2)
    blocks = -(-depth // block)
    inputs: list[Input] = [
        d.floats([*d.shape(1, 2), depth]),
        Constant(stored(d, [units, blocks, block * bits // 8], "uint8")),
        Constant(d.floats([units * blocks], -0.1, 0.1)),
        d.maybe(Constant(stored(d, [units * -(-blocks * bits // 8)], "uint8"))),
        None,
        d.maybe(Constant(d.floats([units]))),
    ]
    return Node(
        inputs, {"K": depth, "N": units, "bits": bits, "block_size": block, "accuracy_level": d.maybe(1)}
    )
