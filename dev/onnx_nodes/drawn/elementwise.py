"""Operators that compute each element from one of each operand."""

import numpy as np
from onnx import helper

from dev.onnx_nodes.drawn.draw import ANY, INTEGERS, NUMBERS, SIGNED, Constant, Draw, Node, draws, longs

PARAMETERS = {
    "Celu": "alpha",
    "Elu": "alpha",
    "HardSigmoid": "alpha beta",
    "LeakyRelu": "alpha",
    "Selu": "alpha gamma",
    "Shrink": "bias lambd",
    "Swish": "alpha",
    "ThresholdedRelu": "alpha",
}


@draws(" ".join(PARAMETERS) + " HardSwish Mish Sigmoid Softplus Softsign Tanh Erf Round Ceil Floor")
def activation(d: Draw) -> Node:
    attributes = {name: d.maybe(d.real(0.1, 2)) for name in PARAMETERS.get(d.operator, "").split()}
    x = d.floats(d.shape(0)) * np.float32(d.pick(1, 1, 60))
    return Node([np.asarray(x)], attributes, opset=24 if d.operator == "Swish" else 23)


@draws("com.microsoft::QuickGelu")
def quick_gelu(d: Draw) -> Node:
    return Node([d.floats(d.shape(), -5, 5)], {"alpha": d.maybe(d.real(0.1, 2))})


@draws("Gelu com.microsoft::Gelu")
def gelu(d: Draw) -> Node:
    return Node([d.floats(d.shape(), -5, 5)], {"approximate": d.pick(None, "none", "tanh")})


@draws("Abs Sign Neg Relu")
def of_a_number(d: Draw) -> Node:
    return Node([d.tensor(d.shape(0), d.pick(*NUMBERS if d.operator in {"Abs", "Sign"} else SIGNED))])


@draws("Add Sub Mul Max Min Equal Less LessOrEqual Greater GreaterOrEqual BitwiseAnd BitwiseOr BitwiseXor")
def of_two(d: Draw) -> Node:
    shape, dtype = d.shape(0), d.pick(*NUMBERS)
    return Node([d.tensor(d.narrower(shape), dtype), d.either(d.tensor(d.narrower(shape), dtype))])


@draws("Div Mod", 2)
def division(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*NUMBERS)
    divisor = d.tensor(d.narrower(shape), dtype)
    # The references trap on a division by 0, and on that of the least integer by -1.
    divisor[np.abs(divisor.astype(float) + 0.5) < 0.6] = 3
    fmod = d.flag() if d.operator == "Mod" else None
    return Node([d.tensor(shape, dtype), d.either(divisor)], {"fmod": fmod})


@draws("Pow", 2)
def power(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick("float32", "int32", "int64")
    if dtype == "float32":
        exponent = d.pick(d.floats(d.narrower(shape)), d.integers(d.narrower(shape), -2, 3))
        return Node([d.floats(shape, 0.5, 3), d.either(exponent)])
    return Node([d.integers(shape, -70, 70, dtype), d.either(d.integers(d.narrower(shape), 0, 5, dtype))])


@draws("BitShift")
def shift(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*INTEGERS)
    bits = d.integers(d.narrower(shape), 0, np.iinfo(dtype).bits - 1, dtype)
    return Node([d.tensor(shape, dtype), d.either(bits)], {"direction": d.pick("LEFT", "RIGHT")})


@draws("Clip", 2)
def clip(d: Draw) -> Node:
    if d.number(0, 3) == 0:
        return Node([d.floats(d.shape())], {"min": d.maybe(-0.5), "max": d.maybe(1.0)}, opset=10)
    dtype = d.pick(*NUMBERS)
    return Node([d.tensor(d.shape(), dtype), *(d.maybe(d.either(d.tensor([], dtype))) for _ in range(2))])


@draws("PRelu")
def parametric_relu(d: Draw) -> Node:
    shape = d.shape()
    return Node([d.floats(shape), d.either(d.floats(d.narrower(shape)))])


@draws("Where")
def where(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*ANY)
    return Node([d.tensor(shape, "bool"), *(d.either(d.tensor(d.narrower(shape), dtype)) for _ in range(2))])


@draws("Cast", 4)
def cast(d: Draw) -> Node:
    x, to = d.tensor(d.shape(), d.pick(*NUMBERS, "bool")), np.dtype(d.pick(*NUMBERS, "bool", "float16"))
    # A float that the integer does not hold has no defined result.
    x = np.abs(x) * 60 if x.dtype == np.float32 else x
    return Node(
        [x],
        {"to": helper.np_dtype_to_tensor_dtype(to), "saturate": d.flag(), "round_mode": d.maybe("up")},
        opset=24,
    )


@draws("IsInf")
def is_infinite(d: Draw) -> Node:
    x = d.rng.choice(np.array([-np.inf, np.inf, np.nan, 1], np.float32), d.shape())
    return Node([x], {"detect_negative": d.flag(), "detect_positive": d.flag()})


@draws("Dropout")
def dropout(d: Draw) -> Node:
    return Node([d.floats(d.shape())], {"ratio": d.maybe(0.3)}, opset=10)


@draws("CastLike")
def cast_like(d: Draw) -> Node:
    x, like = d.tensor(d.shape(), d.pick(*INTEGERS)), d.tensor([1], d.pick(*NUMBERS))
    return Node([x, like], {"saturate": d.flag(), "round_mode": d.maybe("up")}, opset=24)


@draws("IsNaN")
def is_nan(d: Draw) -> Node:
    return Node([d.rng.choice(np.array([np.inf, np.nan, 1], np.float32), d.shape())])


@draws("BlackmanWindow HammingWindow HannWindow")
def window(d: Draw) -> Node:
    return Node([longs(d.number(2, 20))], {"periodic": d.flag(), "output_datatype": d.maybe(1)})


@draws("Range")
def count(d: Draw) -> Node:
    bounds = [Constant(np.array(it, np.float32)) for it in (d.real(-2, 2), d.real(3, 9), d.real(0.5, 2))]
    return Node(bounds, {"stash_type": 1}, opset=d.pick(27, 28))
