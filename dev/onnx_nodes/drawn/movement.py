"""Operators that move elements."""

import math

import numpy as np

from dev.onnx_nodes.drawn.draw import ANY, Constant, Draw, Node, draws, longs


@draws("Pad", 5)
def pad(d: Draw) -> Node:
    shape, dtype = [size + 2 for size in d.shape()], d.pick(*ANY)
    mode, axes = d.pick(None, "constant", "reflect", "edge", "wrap"), d.maybe(d.axes(len(shape)))
    pads = d.numbers(d.pick(0, 0, -1), 2, 2 * len(axes or shape))
    if d.number(0, 9) == 0:
        return Node(
            [d.floats(shape)], {"pads": d.numbers(0, 2, 2 * len(shape)), "value": d.maybe(1.5)}, opset=10
        )
    value = d.maybe(d.either(d.tensor([], dtype)))
    return Node([d.tensor(shape, dtype), longs(pads), value, longs(axes) if axes else None], {"mode": mode})


@draws("Slice", 3)
def cut(d: Draw) -> Node:
    x = d.tensor(d.shape(), d.pick(*ANY))
    axes = d.axes(x.ndim)
    steps = [d.pick(1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [d.pick(d.number(-6, 4), 0 if step > 0 else -1) for step in steps]
    ends = [d.pick(d.number(-6, 6), 2**63 - 1 if step > 0 else -(2**63)) for step in steps]
    if set(steps) == {1} and d.number(0, 1):
        return Node([x], {"starts": starts, "ends": ends, "axes": axes}, opset=9)
    return Node([x, *map(longs, (starts, ends, axes, steps))])


@draws("Split")
def split(d: Draw) -> Node:
    shape, lengths = d.shape(), d.numbers(1, 3, d.number(1, 3))
    axis = d.axis(len(shape))
    shape[axis] = sum(lengths)
    x = d.tensor(shape, d.pick(*ANY))
    return d.pick(
        Node([x, longs(lengths)], {"axis": axis}, len(lengths)),
        Node([x], {"axis": axis, "num_outputs": len(lengths)}, len(lengths)),
        Node([x], {"axis": axis, "split": lengths}, len(lengths), opset=11),
    )


@draws("Concat")
def concatenate(d: Draw) -> Node:
    shape, dtype = d.shape(), d.pick(*ANY)
    axis, parts = d.axis(len(shape)), []
    for shape[axis] in d.numbers(1, 4, d.number(2, 3)):
        parts.append(d.tensor(shape, dtype))
    return Node([parts[0], *map(d.either, parts[1:])], {"axis": axis})


@draws("Transpose")
def transpose(d: Draw) -> Node:
    x = d.tensor(d.shape(), d.pick(*ANY))
    return Node([x], {"perm": d.maybe(d.rng.permutation(x.ndim).tolist())})


@draws("Tile Expand")
def repeat(d: Draw) -> Node:
    shape = d.shape()
    x = d.tensor(shape if d.operator == "Tile" else d.narrower(shape), d.pick(*ANY))
    return Node([x, longs(d.numbers(1, 3, x.ndim) if d.operator == "Tile" else shape)])


@draws("Squeeze Unsqueeze")
def squeeze(d: Draw) -> Node:
    shape = d.shape()
    axes = d.axes(len(shape))
    x = d.tensor(
        [1 if {it, it - len(shape)} & {*axes} else size for it, size in enumerate(shape)], d.pick(*ANY)
    )
    return d.pick(Node([x, longs(axes)]), Node([x], {"axes": axes}, opset=11))


@draws("DepthToSpace SpaceToDepth")
def blocks(d: Draw) -> Node:
    side, (batch, channels, height, width) = d.number(2, 3), d.numbers(1, 3, 4)
    if d.operator == "SpaceToDepth":
        return Node([d.floats([batch, channels, height * side, width * side])], {"blocksize": side})
    x = d.floats([batch, channels * side * side, height, width])
    return Node([x], {"blocksize": side, "mode": d.pick(None, "DCR", "CRD")})


@draws("Trilu")
def triangle(d: Draw) -> Node:
    return Node(
        [d.tensor(d.shape(2), d.pick(*ANY)), d.maybe(d.either(d.integers([], -3, 3)))], {"upper": d.flag()}
    )


@draws("Gather GatherElements", 2)
def gather(d: Draw) -> Node:
    x = d.tensor(d.shape(), d.pick(*ANY))
    axis = d.axis(x.ndim)
    shape = d.shape(0, 2) if d.operator == "Gather" else [d.number(1, size) for size in x.shape]
    indices = d.integers(shape, -x.shape[axis], x.shape[axis] - 1, d.pick("int32", "int64"))
    return Node([x, d.either(indices)], {"axis": axis})


@draws("GatherND")
def gather_blocks(d: Draw) -> Node:
    x = d.tensor(d.shape(2), d.pick(*ANY))
    batch = d.number(0, x.ndim - 1)
    shape = [*x.shape[:batch], *d.shape(0, 2)]
    points = [d.integers(shape, -size, size - 1) for size in x.shape[batch : d.number(batch + 1, x.ndim)]]
    return Node([x, d.either(np.stack(points, -1))], {"batch_dims": batch})


@draws("ScatterElements", 2)
def scatter(d: Draw) -> Node:
    x = d.tensor(d.shape(), dtype := d.pick("float32", "int32", "uint8"))
    axis, shape = d.axis(x.ndim), [d.number(1, size) for size in x.shape]
    # No place gets two updates, whose order is open.
    indices = np.argsort(d.floats(x.shape), axis)[tuple(map(slice, shape))] - d.pick(0, x.shape[axis])
    attributes = {"axis": axis, "reduction": d.pick(None, "none", "add", "mul", "max", "min")}
    return Node([x, d.either(indices), d.tensor(shape, dtype)], attributes)


@draws("ScatterND", 2)
def scatter_blocks(d: Draw) -> Node:
    x = d.tensor(d.shape(), dtype := d.pick("float32", "int32", "uint8"))
    sizes = x.shape[: d.number(1, x.ndim)]
    places = d.rng.permutation(math.prod(sizes))[: d.number(1, 4)]
    updates = d.tensor([len(places), *x.shape[len(sizes) :]], dtype)
    reduction = d.pick(None, "add", "mul", "max", "min")
    return Node(
        [x, d.either(np.stack(np.unravel_index(places, sizes), -1)), updates], {"reduction": reduction}
    )


@draws("OneHot")
def one_hot(d: Draw) -> Node:
    indices, depth = d.integers(d.shape(1, 3), -6, 6), d.number(1, 5)
    return Node([indices, longs(depth), d.either(d.floats([2]))], {"axis": d.maybe(d.axis(indices.ndim + 1))})


@draws("ReverseSequence")
def reverse_sequence(d: Draw) -> Node:
    x, time = d.tensor(d.shape(2), d.pick(*ANY)), d.number(0, 1)
    lengths = d.integers([x.shape[1 - time]], 1, x.shape[time])
    return Node([x, d.either(lengths)], {"time_axis": time, "batch_axis": 1 - time})


@draws("Resize", 12)
def resize(d: Draw) -> Node:
    shape, mode = [*d.numbers(1, 2, 2), *d.numbers(2, 7, 2)], d.pick("nearest", "linear", "cubic")
    placing = d.pick(
        None,
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    )
    axes, by_sizes = d.pick(None, [2, 3], [3, 2]), d.number(0, 1)

    def spatial(values: list[float], others: list[int], dtype: str) -> Constant:
        return Constant(np.array(values if axes else [*others, *values], dtype))

    ends = [
        spatial([d.real(-0.1, 0.3) + 0.8 * end for _ in range(2)], [end] * 2, "float32").array
        for end in (0, 1)
    ]
    region = Constant(np.concatenate(ends)) if placing == "tf_crop_and_resize" else None
    scales = spatial([d.pick(0.5, 0.75, 1, 1.5, 2, 2, 3, 1.7) for _ in range(2)], [1, 1], "float32")
    sizes = spatial([*d.numbers(1, 12, 2)], shape[:2], "int64")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": placing,
        "axes": axes,
        "nearest_mode": d.pick(None, "round_prefer_ceil", "floor", "ceil"),
        "antialias": d.pick(None, None, 1) if mode != "nearest" else None,
        "cubic_coeff_a": d.maybe(-0.5),
        "exclude_outside": d.flag() if mode == "cubic" else None,
        "extrapolation_value": d.maybe(7.0),
        "keep_aspect_ratio_policy": d.pick(None, "not_larger", "not_smaller") if axes and by_sizes else None,
    }
    x = d.tensor(shape, d.pick("float32", "uint8") if mode == "nearest" else "float32")
    return Node([x, region, *([None, sizes] if by_sizes else [scales])], attributes)


@draws("Upsample")
def upsample(d: Draw) -> Node:
    x, scales = d.floats(d.shape(4)), [1.0, 1.0, d.pick(1.0, 2.0, 1.5), d.pick(2.0, 3.0)]
    mode = d.pick(None, "nearest", "linear")
    return d.pick(
        Node([x], {"mode": mode, "scales": scales}, opset=7),
        Node([x, Constant(np.array(scales, np.float32))], {"mode": mode}, opset=9),
    )


@draws("GridSample", 4)
def grid_sample(d: Draw) -> Node:
    rank = d.pick(2, 2, 2, 3)
    x = d.floats([*d.numbers(1, 2, 2), *d.numbers(2, 5, rank)])
    attributes = {
        "mode": d.pick(None, "linear", "nearest", "cubic"),
        "padding_mode": d.pick(None, "border", "reflection"),
        "align_corners": d.flag(),
    }
    return Node([x, d.floats([len(x), *d.numbers(1, 4, rank), rank], -2.5, 2.5)], attributes)


@draws("TensorScatter")
def update_cache(d: Draw) -> Node:
    shape, new = [size + 2 for size in d.shape(3)], d.number(1, 2)
    axis, mode = d.number(1, len(shape) - 1), d.pick(None, "circular")
    update = d.floats([*shape[:axis], new, *shape[axis + 1 :]])
    starts = d.maybe(d.integers(shape[:1], 0, shape[axis] - (0 if mode else new)))
    return Node([d.floats(shape), update, starts], {"axis": axis, "mode": mode}, opset=24)


@draws("MaxUnpool")
def unpool(d: Draw) -> Node:
    x, pads = d.floats([1, 2, *d.numbers(2, 4, 2)]), d.maybe(d.numbers(0, 1, 4))
    attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": pads}
    return Node([x, d.rng.permutation(2 * x.size)[: x.size].reshape(x.shape)], attributes)
