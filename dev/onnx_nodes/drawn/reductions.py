"""Operators that combine the elements along some dimensions."""

import numpy as np

from dev.onnx_nodes.drawn.draw import Constant, Draw, Node, draws, longs

ORDERED = ("float32", "float32", "int8", "uint8", "int32", "int64")


@draws("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp")
@draws("ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare")
def reduce(d: Draw) -> Node:
    shape = d.shape()
    x = {
        "ReduceLogSum": d.floats(shape, 0.1, 3),
        "ReduceLogSumExp": d.floats(shape, -200, 200),
        "ReduceProd": d.floats(shape, 0.7, 1.3),
        "ReduceMax": d.tensor(shape, d.pick(*ORDERED)),
        "ReduceMin": d.tensor(shape, d.pick(*ORDERED)),
    }.get(
        d.operator,
        d.pick(d.floats(shape), d.floats(shape), d.integers(shape, -99, 99, d.pick("int32", "int64"))),
    )
    axes, keeps = d.pick(None, d.axes(x.ndim), d.axes(x.ndim)), d.flag()
    return d.pick(
        Node([x], {"axes": axes, "keepdims": keeps}, opset=11),
        Node([x, longs(axes) if axes else None], {"keepdims": keeps, "noop_with_empty_axes": d.flag()}),
    )


@draws("ArgMax ArgMin", 2)
def index_of_extreme(d: Draw) -> Node:
    x = d.tensor(d.shape(), d.pick(*ORDERED))
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), "keepdims": d.flag(), "select_last_index": d.flag()})


@draws("TopK", 2)
def top(d: Draw) -> Node:
    x = d.tensor(d.shape(), d.pick(*ORDERED))
    axis = d.axis(x.ndim)
    k = d.number(1, x.shape[axis])
    if x.dtype == np.float32 and d.number(0, 1):
        return Node([x], {"axis": axis, "k": k}, 2, opset=9)
    return Node([x, longs([k])], {"axis": axis, "largest": d.flag(), "sorted": d.maybe(1)}, 2)


@draws("CumSum")
def running(d: Draw) -> Node:
    x = d.tensor(d.shape(), d.pick("float32", "int32"))
    axis = d.pick(longs(d.axis(x.ndim)), d.either(np.array(d.axis(x.ndim), np.int32)))
    return Node([x, axis], {"exclusive": d.flag(), "reverse": d.flag()})


@draws("Softmax LogSoftmax Hardmax", 2)
def softmax(d: Draw) -> Node:
    x = d.floats(d.shape(2), -100, 100)
    return Node([x], {"axis": d.maybe(d.axis(x.ndim))}, opset=d.pick(11, 23))


@draws("LpNormalization")
def lp(d: Draw) -> Node:
    x = d.floats(d.shape())
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), "p": d.pick(None, 1, 2)})


@draws("LayerNormalization RMSNormalization SimplifiedLayerNormalization", 2)
def layer(d: Draw) -> Node:
    x = d.floats([size + 1 for size in d.shape()])
    axis, is_centred = d.axis(x.ndim), d.operator == "LayerNormalization"
    factors = [d.either(d.floats(x.shape[axis:])) for _ in range(d.number(1, 1 + is_centred))]
    attributes = {"axis": axis, "epsilon": d.maybe(0.1), "stash_type": d.maybe(1)}
    return Node([x, *factors], attributes, d.pick(1, 3) if is_centred else 1)


@draws("com.microsoft::SkipSimplifiedLayerNormalization")
def skip_layer(d: Draw) -> Node:
    shape = d.shape(3, 3)
    factors = [Constant(d.floats(shape[-1:])) for _ in range(d.number(1, 2))]
    # Only small values show which epsilon was taken.
    terms = [d.floats(shape, -0.01, 0.01) for _ in range(2)]
    return Node([*terms, *factors], {"epsilon": d.pick(0.1, 1e-5, None)})


@draws("BatchNormalization InstanceNormalization GroupNormalization")
def by_channels(d: Draw) -> Node:
    groups = d.number(1, 3)
    x = d.floats([d.number(1, 2), groups * d.number(1, 3), *d.numbers(2, 4, d.number(1, 3))])
    factors = [d.either(d.floats(x.shape[1:2], 0.1, 2)) for _ in range(4)]
    if d.operator == "BatchNormalization":
        return d.pick(
            Node([x, *factors], {"epsilon": d.maybe(0.1), "momentum": d.maybe(0.5)}),
            Node([x, *factors], {"momentum": d.maybe(0.5), "training_mode": 1}, 3),
            Node([x, *factors], {"spatial": 1}, opset=7),
        )
    attributes = (
        {"num_groups": groups, "stash_type": d.maybe(1)} if d.operator == "GroupNormalization" else {}
    )
    return Node([x, *factors[:2]], {"epsilon": d.maybe(0.1), **attributes})


@draws("MatMul", 2)
def matmul(d: Draw) -> Node:
    (rows, depth, columns), stack = d.numbers(1, 20, 3), d.shape(0, 2)
    left = d.pick([depth], [*d.narrower(stack), rows, depth], [*stack, rows, depth])
    right = d.pick([depth], [depth, columns], [*d.narrower(stack), depth, columns])
    return Node([d.floats(left), d.either(d.floats(right))])


@draws("Gemm com.microsoft::FusedMatMul", 2)
def general(d: Draw) -> Node:
    (rows, depth, columns), turns = d.numbers(1, 20, 3), [d.flag(), d.flag()]
    shapes = zip(([rows, depth], [depth, columns]), turns, strict=True)
    a, b = (d.floats(shape[:: -1 if turn else 1]) for shape, turn in shapes)
    attributes = {"transA": turns[0], "transB": turns[1], "alpha": d.maybe(0.7)}
    if d.operator == "FusedMatMul":
        return Node([a, d.either(b)], {**attributes, "transBatchA": d.maybe(0), "transBatchB": d.maybe(0)})
    bias = d.maybe(d.either(d.floats(d.narrower([rows, columns]))))
    return Node([a, d.either(b), bias], {**attributes, "beta": d.maybe(-0.4)})


@draws("Einsum", 2)
def einsum(d: Draw) -> Node:
    sizes = dict(zip("abcd", d.numbers(1, 5, 4), strict=True))
    terms = ["".join(d.rng.permutation([*sizes])[: d.number(1, 3)]) for _ in range(d.number(1, 2))]
    used = d.rng.permutation(sorted({*"".join(terms)}))
    equation = ",".join(terms) + d.pick("", "->" + "".join(used[: d.number(0, len(used))]))
    return Node([d.floats([sizes[it] for it in term]) for term in terms], {"equation": equation})


@draws("Det")
def determinant(d: Draw) -> Node:
    shape = [*d.shape(0, 2), *[d.number(1, 4)] * 2]
    return Node([d.floats(shape) * d.integers(shape, 0, 3, "int8")])
