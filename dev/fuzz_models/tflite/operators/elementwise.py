"""Functions of one or two elements, and changes of type."""

from typing import Any

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.fuzz_models.tflite.graph import Layer
from dev.fuzz_models.tflite.grower import Grower, fit_for_arithmetic, need
from dev.fuzz_models.tflite.parts import (
    ANY,
    BOOL,
    CALLS,
    COMPLEX,
    INT32,
    INT64,
    NUMBERS,
    QUANTIZED,
    REALS,
    Operator,
    Tensor,
    Type,
)
from dev.fuzz_models.tflite.reference import LITERT, MICRO
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8, Span

SIGNED = (FLOAT, INT8, INT16)


def unit(dtype: str, signed: bool) -> Type:
    """What TFLite prescribes for results in 0..1, or in -1..1."""
    if dtype not in {INT8, UINT8}:
        return Type(dtype, (2**-15,) * (dtype == INT16))
    offset = 128 if dtype == UINT8 else 0
    return Type(dtype, (2**-7,), offset) if signed else Type(dtype, (2**-8,), offset - 128)


@draws("COS SIN", [FLOAT])
@draws("CEIL FLOOR ROUND", [FLOAT], response="jumps", exact=True)
@draws("SIGN", [FLOAT, INT32], response="jumps", exact=True)
@draws("NEG", [FLOAT, INT32], exact=True)
@draws("SQUARE", [FLOAT])
@draws("ABS", [*SIGNED, INT32])
@draws("ELU", [FLOAT, INT8])
@draws("HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1", [FLOAT, INT8, UINT8])
@draws("RELU", REALS)
@draws("LOGICAL_NOT", [BOOL])
def unary(g: Grower, x: Tensor, kind: str, exact: bool = False) -> None:
    g.op(kind, [x], x.type if g.draw.chance(0.2) else x.dtype, exact=exact)


@draws("EXP", SIGNED, domain=(-40, 3))
@draws("LOG RSQRT SQRT", SIGNED, domain=(0.1, 12))
def partial_function(g: Grower, x: Tensor, kind: str, domain: Span) -> None:
    g.op(kind, [g.within(x, *domain)], x.dtype)


@draws("RELU6", REALS)
def relu6(g: Grower, x: Tensor, kind: str) -> None:
    # tflite-micro ignores the scale of the result.
    if g.draw.chance():
        g.op(kind, [x], x.type)
    else:
        g.op(kind, [x], x.dtype, references=[LITERT])


@draws("LOGISTIC TANH", REALS, weight=2)
def squash(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x], unit(x.dtype, signed=kind == "TANH"))


@draws("GELU", [FLOAT, INT8, UINT8])
def gelu(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x], x.dtype, "Gelu", approximate=g.draw.chance())


@draws("LEAKY_RELU", REALS)
def leaky_relu(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x], x.dtype, "LeakyRelu", alpha=g.draw.choice(0.01, 0.2, 0.3, 0.5, 1.5))


def smaller_shape(g: Grower, x: Tensor) -> list[int]:
    """One that broadcasts to that of `x`."""
    return [size if g.draw.chance(0.6) else 1 for size in x.shape][g.draw.between(0, x.rank) :]


def pair(g: Grower, x: Tensor, alike: bool = False) -> list[Tensor]:
    """`x` and a tensor that broadcasts with it, in either order."""

    def broadcasts(it: Tensor) -> bool:
        sizes = zip(it.shape[::-1], x.shape[::-1], strict=False)
        fit = it is not x and it.exact >= x.exact and fit_for_arithmetic(it)
        same = it.type == x.type if alike else it.dtype == x.dtype
        return fit and same and all(a == b or 1 in {a, b} for a, b in sizes)

    other = g.earlier(broadcasts) if g.draw.chance(0.8) else None
    other = other or g.partner(x, smaller_shape(g, x) if g.draw.chance(0.4) else x.shape, alike)
    return [x, other][:: g.draw.choice(1, -1)]


@draws("ADD", NUMBERS, weight=6, plain=2)
@draws("SUB MUL", NUMBERS, weight=3, plain=0.6)
def arithmetic(g: Grower, x: Tensor, kind: str) -> None:
    options = g.activation() | ({} if kind == "MUL" else {"potScaleInt16": False})
    # tflite-micro ignores the activation of a sum of int32.
    references = [LITERT] if (kind, x.dtype) == ("ADD", INT32) else [MICRO, LITERT]
    g.op(kind, pair(g, x), x.dtype, kind.title(), exact=x.dtype == UINT8, references=references, **options)


@draws("SQUARED_DIFFERENCE", [*SIGNED, INT32])
@draws("LOGICAL_AND LOGICAL_OR", [BOOL])
@draws("BITWISE_XOR", [INT32])
def binary(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, pair(g, x), x.dtype)


@draws("MAXIMUM MINIMUM", NUMBERS)
def extreme(g: Grower, x: Tensor, kind: str) -> None:
    g.move(kind, *pair(g, x, alike=True))


@draws("EQUAL NOT_EQUAL", ANY, response="jumps")
@draws("LESS LESS_EQUAL GREATER GREATER_EQUAL", NUMBERS, response="jumps")
def compare(g: Grower, x: Tensor, kind: str) -> None:
    # LiteRT compares int16 as it is stored, whatever the scales. tflite-micro's GREATER of it is never true.
    stored = x.dtype == INT16
    g.op(kind, pair(g, x, alike=stored or g.draw.chance()), BOOL, references=[MICRO, LITERT][stored:])


def divisor(g: Grower, x: Tensor) -> Tensor:
    shape = smaller_shape(g, x) if g.draw.chance() else x.shape
    span = g.draw.choice((1, 9), (-9, -1)) if x.dtype == INT32 else g.draw.choice((0.5, 3), (-3, -0.5))
    return g.source(shape, x.dtype, span, g.draw.chance())


@draws("DIV", NUMBERS)
def divide(g: Grower, x: Tensor, kind: str) -> None:
    # For a quantised dividend near zero the references shift by more than 31 bits, which C leaves undefined.
    x = g.within(x, 1, 5) if x.dtype in QUANTIZED else x
    g.op(kind, [x, divisor(g, x)], x.dtype, "Div", **g.activation())


@draws("FLOOR_DIV FLOOR_MOD", [FLOAT, INT32], response="jumps")
def floor_divide(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x, divisor(g, x)], x.dtype)


@draws("POW", [FLOAT, INT32])
def power(g: Grower, x: Tensor, kind: str) -> None:
    if x.dtype == FLOAT and g.draw.chance():
        inputs = [g.within(x, 0.1, 8), g.source(smaller_shape(g, x), FLOAT, (-1.5, 2), g.draw.chance())]
    else:
        inputs = [g.within(x, -20, 20), g.indices(smaller_shape(g, x), 4, x.dtype)]
    g.op(kind, inputs, x.dtype)


@draws("ATAN2", [FLOAT], response="jumps")
def angle(g: Grower, x: Tensor, kind: str) -> None:
    # The angle jumps at a zero, whose sign is not promised if it was computed.
    computed = any(x in layer.results for layer in g.layers)
    g.op(
        kind,
        [g.source(x.shape, FLOAT) if computed and not x.data.all() else x, g.source(x.shape, FLOAT)],
        FLOAT,
    )


@draws("RIGHT_SHIFT", [INT32])
def shift(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x, g.indices(smaller_shape(g, x), g.draw.choice(8, 32))], INT32)


@draws("PRELU", REALS, range(1, 5))
def prelu(g: Grower, x: Tensor, kind: str) -> None:
    slopes = g.source(smaller_shape(g, x), INT8 if x.dtype == INT16 else x.dtype, (-0.3, 1.2), not g.rarely())
    g.op(kind, [x, slopes], x.dtype)


@draws("ADD_N", [FLOAT, INT8, INT32])
def add_n(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x, *(g.partner(x, alike=True) for _ in range(g.draw.between(1, 3)))], x.dtype)


@draws("SELECT SELECT_V2", ANY, response="moves", weight=1.5)
def select(g: Grower, x: Tensor, kind: str) -> None:
    # LiteRT makes a scalar of a result with one element.
    need(x.size > 1 or not x.rank)
    if kind == "SELECT":
        shape, values = g.draw.choice(x.shape, x.shape, x.shape[:1]), [x, g.partner(x, alike=True)]
    else:
        shape, values = g.draw.choice(x.shape, tuple(smaller_shape(g, x))), pair(g, x, alike=True)
    mask = g.earlier(lambda it: it.dtype == BOOL and it.shape in {shape, x.shape}) or g.source(shape, BOOL)
    g.op(kind, [mask, *values], x.type, exact=True)


@draws("QUANTIZE", REALS, weight=4)
def requantize(g: Grower, x: Tensor, kind: str) -> None:
    dtype = g.draw.choice(*QUANTIZED, *[g.kind] * (g.kind in QUANTIZED))
    references = [MICRO] if x.dtype == UINT8 and dtype == INT8 else [MICRO, LITERT]
    g.op(kind, [x], dtype, reals=x.reals, references=references)


@draws("DEQUANTIZE", QUANTIZED, weight=2)
def dequantize(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x], FLOAT, reals=x.reals, exact=True)


@draws("FAKE_QUANT", [FLOAT], response="jumps")
def fake_quant(g: Grower, x: Tensor, kind: str) -> None:
    # A float that is a whole step off is out of tolerance, so no value may lie near half a step.
    low, high, bits = -g.draw.rng.uniform(0, 3), g.draw.rng.uniform(0.5, 6), g.draw.choice(4, 8, 8)
    need(not g.depth and (abs(x.data / ((high - low) / (2**bits - 1)) % 1 - 0.5) > 1e-4).all())
    g.op(kind, [x], FLOAT, "FakeQuant", min=low, max=high, numBits=bits)


@draws("CAST", [*ANY, INT64], response="jumps", weight=3)
def cast(g: Grower, x: Tensor, kind: str) -> None:
    dtype = g.draw.choice(FLOAT, FLOAT, FLOAT, INT32, INT32, BOOL, INT64, *QUANTIZED)
    # C leaves a float that the integer cannot hold undefined.
    x = g.within(x, 0, 40) if (x.dtype, dtype) == (FLOAT, UINT8) else x
    need(not g.depth or x.dtype != FLOAT)
    g.op(kind, [x], Type(dtype), reals=x.data, exact=True)


@draws("BITCAST", [FLOAT, INT32], response="jumps")
def bitcast(g: Grower, x: Tensor, kind: str) -> None:
    # The sign of a zero is not promised.
    x = g.within(x, 0.1, 40) if x.dtype == FLOAT else x
    g.op(kind, [x], Type(INT32 if x.dtype == FLOAT else g.draw.choice(INT8, INT16, UINT8)), exact=True)


@draws("BUCKETIZE", [FLOAT, INT32], response="jumps")
def bucketize(g: Grower, x: Tensor, kind: str) -> None:
    edges = np.sort(g.draw.rng.choice(x.data.ravel(), g.draw.between(1, 6))) + g.draw.choice(0, 0.5)
    g.op(kind, [x], INT32, "Bucketize", boundaries=edges.astype(FLOAT).tolist())


@draws("REAL IMAG COMPLEX_ABS", [FLOAT], range(2, 5), weight=0.7)
def spectrum(g: Grower, x: Tensor, kind: str) -> None:
    """Complex values stay inside the layer, since a model can neither take nor give them."""
    lengths = [g.draw.choice(1, 1, 2, 4, 8), g.draw.choice(2, 4, 8, 16, 32)]
    zeros = np.zeros((CALLS, *x.shape[:-2], lengths[0], lengths[1] // 2 + 1))
    values, y = Tensor(Type(COMPLEX), zeros), Tensor(Type(FLOAT), zeros)
    steps = [Operator("RFFT2D", [x, g.constant(lengths)], [values]), Operator(kind, [values], [y])]
    g.add(Layer(steps), references=[LITERT])


def type_option(name: str, dtype: str) -> dict[str, Any]:
    return {name: getattr(schema.TensorType, dtype.upper())}
