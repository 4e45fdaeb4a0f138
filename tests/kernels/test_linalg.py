"""Each family of tuned kernels, written in linalg, against NumPy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from dev.linalg import ELEMENTS, Function, affine_maps, is_integer, typed
from tests.kernels import layers
from tests.kernels.layers import LETTERS, epilogue, operand, start
from tests.kernels.sweep import each_round, each_target, sweep


def contraction(f, draw, dtype, op, spec, sizes):
    """A named contraction. Either operand may be the constant one."""
    (left, right), result = spec.split("->")[0].split(","), spec.split("->")[1]
    a, b = (draw.array([sizes[axis] for axis in axes], dtype) for axes in (left, right))
    kinds = draw.choice((f.argument, f.argument), (f.argument, f.constant), (f.constant, f.argument))
    inputs = [kinds[0](a), kinds[1](b)]
    points = layers.zero_points(draw, dtype) if spec in {"mk,kn->mn", "bmk,bkn->bmn"} else ()
    if points:
        op = f"quantized_{op}"
    elif op.endswith("matmul"):
        op += f" indexing_maps = [{affine_maps(result + 'k', [left, right, result])}]"
    init = start(f, draw, [sizes[axis] for axis in result], dtype)
    sums = np.einsum(spec, *layers.centred(inputs, points)) + init.exact
    return epilogue(f, draw, f.named(op, inputs, init, sums, points), dtype)


def matmul(f, draw, dtype):
    spec = draw.choice("mk,kn->mn", "mk,kn->mn", "km,kn->mn", "mk,nk->mn", "km,nk->mn")
    large = draw.choice((40, 220, 250), (250, 30, 220), (220, 220, 24), (3, 18, 9000))
    sizes = {axis: draw.size(70, most) for axis, most in zip("mnk", large, strict=True)}
    return contraction(f, draw, dtype, "matmul", spec, sizes)


def matvec(f, draw, dtype):
    op, spec = draw.choice(("matvec", "mk,k->m"), ("vecmat", "k,km->m"), ("dot", "k,k->"))
    large = draw.choice((300, 300), (3, 50_000), (12_000, 7))
    return contraction(
        f, draw, dtype, op, spec, {"m": draw.size(140, large[0]), "k": draw.size(140, large[1])}
    )


def batch_matmul(f, draw, dtype):
    spec = draw.choice("bmk,bkn->bmn", "bmk,bkn->bmn", "bkm,bkn->bmn", "bmk,bnk->bmn", "bkm,bnk->bmn")
    sizes = {"b": draw.size(5, 12), "m": draw.size(35, 40), "n": draw.size(35, 70), "k": draw.size(35, 90)}
    return contraction(f, draw, dtype, "batch_matmul", spec, sizes)


def unsigned_matmul(f, draw, dtype):
    m, n, k = draw.size(50, 60), draw.size(50, 200), draw.size(70, 250)
    inputs = [f.argument(draw.array([m, k], dtype)), operand(f, draw, [k, n], dtype)]
    signs = draw.choice("uu", "us", "su")
    a, b = (v.exact & 0xFF if sign == "u" else v.exact for v, sign in zip(inputs, signs, strict=True))
    body = [
        f"%x = arith.ext{signs[0]}i %a : i8 to i32",
        f"%y = arith.ext{signs[1]}i %b : i8 to i32",
        "%p = arith.muli %x, %y : i32",
        "%r = arith.addi %out, %p : i32",
    ]
    init = start(f, draw, [m, n], dtype)
    return epilogue(f, draw, f.generic("mk,kn->mn", inputs, init, body, a @ b + init.exact), dtype)


def image(f, draw, dtype, layout="nhwc"):
    sizes = {
        "n": draw.choice(1, 1, 1, 2),
        "h": draw.size(14, 60),
        "w": draw.size(18, 60),
        "c": draw.size(35, 20),
    }
    return f.argument(draw.array([sizes[axis] for axis in layout], dtype))


def conv_nhwc(f, draw, dtype):
    return epilogue(f, draw, layers.convolution(f, draw, image(f, draw, dtype), draw.size(35, 12)), dtype)


def conv_nchw(f, draw, dtype):
    return layers.convolution(f, draw, image(f, draw, dtype, "nchw"), draw.size(35, 12), "nchw")


def depthwise(f, draw, dtype):
    y = layers.depthwise(f, draw, image(f, draw, dtype), draw.choice(None, None, 1, 2, 3, 8))
    return epilogue(f, draw, y, dtype)


def pooling(f, draw, dtype):
    layout, kind = draw.choice("nhwc", "nhwc", "nchw"), draw.choice("max", "sum")
    y = layers.pooling(f, draw, image(f, draw, dtype, layout), kind, layout)
    return epilogue(f, draw, y, dtype) if kind == "sum" else y


def reduction(f, draw, dtype):
    x = f.argument(draw.array(draw.shape(), dtype))
    rank, axes = len(x.shape), LETTERS[: len(x.shape)]
    longest = int(np.argmax(x.shape))
    reduced = tuple(axis for axis in range(rank) if draw.chance() and x.shape[axis] > 1) or (longest,)
    kept = "".join(axes[axis] for axis in range(rank) if axis not in reduced)
    kind = draw.choice("sum", "sum", "max", "min")
    data = getattr(x.exact, kind)(axis=reduced)
    if is_integer(dtype):
        op = {"sum": "addi", "max": "maxsi", "min": "minsi"}[kind]
        identity = {"sum": 0, "max": np.iinfo(dtype).min, "min": np.iinfo(dtype).max}[kind]
    else:
        op = {"sum": "addf", "max": "maximumf", "min": "minimumf"}[kind]
        identity = {"sum": 0, "max": -np.inf, "min": np.inf}[kind]
    body = [f"%r = arith.{op} %a, %out : {x.element}"]
    if kind == "sum" and dtype == np.int8:
        body, dtype = ["%w = arith.extsi %a : i8 to i32", "%r = arith.addi %w, %out : i32"], np.int32
    return f.generic(f"{axes}->{kept}", [x], f.fill(data.shape, identity, dtype), body, data)


def softmax(f, draw, dtype):
    x = f.argument(5 * draw.array(draw.shape(), dtype))
    axis = draw.choice(*(axis for axis, size in enumerate(x.shape) if size > 1))
    odds = np.exp(x.exact - x.exact.max(axis=axis, keepdims=True))
    text = (
        f"linalg.softmax dimension({axis}) ins({typed([x])}) outs({typed([f.empty(x.shape, dtype)])}) -> TYPE"
    )
    return f.emit(text, (odds / odds.sum(axis=axis, keepdims=True)).astype(dtype))


def padding(f, draw, dtype):
    x = f.argument(draw.array(draw.shape(), dtype))
    amounts = [(draw.choice(0, 0, 1, 3), draw.choice(0, 1, 2)) for _ in x.shape[1:]]
    return f.pad(x, [(draw.between(1, 2), 0), *amounts], draw.zero_point())


INTEGER_OPS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "maxsi": np.maximum,
    "minsi": np.minimum,
}
FLOAT_OPS = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
}
FLOAT_FUNCTIONS = {"math.absf": np.abs, "arith.negf": np.negative, "math.tanh": np.tanh, "math.exp": np.exp}


def elementwise(f, draw, dtype):
    """`select(a < c, g(a) op b, c)` or the like, where `a` may be transposed and the others broadcast too."""
    shape = draw.shape()
    axes = LETTERS[: len(shape)]
    operands, inputs, views = [], [], []
    for index in range(3):
        order = draw.rng.permutation(len(axes)) if draw.chance(0.3) else range(len(axes))
        used = [axis for axis in order if index == 0 or draw.chance(0.7)]
        data = draw.array([shape[axis] for axis in used], dtype)
        operands.append("".join(axes[axis] for axis in used))
        inputs.append(f.constant(data) if index > 0 and draw.chance(0.3) else f.argument(data))
        view = data.transpose(np.argsort(used).tolist())
        views.append(np.expand_dims(view, [axis for axis in range(len(axes)) if axis not in used]))
    (a, b, c), element = views, ELEMENTS[dtype]
    if is_integer(dtype):
        ops, less, shift = INTEGER_OPS, "cmpi slt", draw.between(0, 7)
        body, value = [f"%g = arith.shrsi %a, {f.scalar(shift, dtype)} : {element}"], a >> dtype(shift)
    else:
        ops, less, function = FLOAT_OPS, "cmpf olt", draw.choice(*FLOAT_FUNCTIONS)
        body, value = [f"%g = {function} %a : {element}"], FLOAT_FUNCTIONS[function](a)
    first, second = draw.choice(*ops), draw.choice(*ops)
    body.append(f"%h = arith.{first} %g, %b : {element}")
    if draw.chance(0.3):
        body += [f"%less = arith.{less}, %a, %c : {element}", f"%r = arith.select %less, %h, %c : {element}"]
        data = np.where(a < c, ops[first](value, b), c)
    else:
        body.append(f"%r = arith.{second} %h, %c : {element}")
        data = ops[second](ops[first](value, b), c)
    return f.map(f"{','.join(operands)}->{axes}", inputs, body, data)


def chain(f, draw, dtype):
    """Blocks of layers, some with a residual branch around them."""

    def layer(x, same):
        kind = draw.choice("conv", "conv", "depthwise", "pool")
        if kind == "pool":
            return layers.pooling(f, draw, x, "max", same=same)
        if kind == "depthwise":
            return epilogue(f, draw, layers.depthwise(f, draw, x, same=same), dtype, always=True)
        y = layers.convolution(f, draw, x, x.shape[3] if same else draw.size(20), same=same)
        return epilogue(f, draw, y, dtype, always=True)

    x = f.argument(draw.array([1, draw.size(14, 50), draw.size(14, 50), draw.size(20, 20)], dtype))
    for _ in range(draw.between(2, 3)):
        if draw.chance():
            x = layers.residual_add(f, x, layer(layer(x, True), True) if draw.chance() else layer(x, True))
        else:
            x = layer(x, False)
    return x


WIDE_TOO = (np.int8, np.float32, np.int16, bfloat16)
BOTH = (np.int8, np.float32)
FAMILIES = {
    matmul: WIDE_TOO,
    matvec: BOTH,
    batch_matmul: WIDE_TOO,
    unsigned_matmul: (np.int8,),
    conv_nhwc: WIDE_TOO,
    conv_nchw: BOTH,
    depthwise: BOTH,
    pooling: BOTH,
    reduction: (*BOTH, np.int32),
    softmax: (np.float32,),
    padding: BOTH,
    elementwise: (*BOTH, np.int32),
    chain: BOTH,
}


@each_round
@each_target
@pytest.mark.parametrize(
    ("family", "dtype"),
    [
        pytest.param(family, dtype, id=f"{family.__name__}-{ELEMENTS[dtype]}")
        for family, dtypes in FAMILIES.items()
        for dtype in dtypes
    ],
)
def test_tuned_code_equals_numpy(family, dtype, target, round_, tmp_path):
    def case(f, draw):
        return family(f, draw, dtype)

    sweep(Function, case, f"{family.__name__} {ELEMENTS[dtype]} {round_}", target, tmp_path)
