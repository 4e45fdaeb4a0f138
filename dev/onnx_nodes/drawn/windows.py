"""Convolutions and pools."""

from typing import Any

from dev.onnx_nodes.drawn.draw import Draw, Node, draws


def window(d: Draw, rank: int, dilates: bool = True) -> tuple[list[int], dict[str, Any]]:
    """The sides of an input, and the attributes of a window that fits them."""
    taps, auto_pad = d.numbers(1, 3, rank), d.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes: dict[str, Any] = {
        "kernel_shape": taps,
        "strides": d.maybe(d.numbers(1, 3, rank)),
        "dilations": d.maybe(d.numbers(1, 2, rank)) if dilates and not auto_pad else None,
        "auto_pad": auto_pad,
        "pads": None if auto_pad else d.pick(None, *[[d.number(0, it - 1) for it in taps * 2]] * 2),
    }
    if "Pool" in d.operator and auto_pad and attributes["strides"]:
        # The references disagree on a padding below -1.
        attributes["strides"] = [
            min(stride, it + 1) for stride, it in zip(attributes["strides"], taps, strict=True)
        ]
    return d.numbers(5, 9 - rank, rank), attributes


@draws("Conv", 5)
def convolution(d: Draw) -> Node:
    sides, attributes = window(d, d.pick(1, 2, 2, 2, 3))
    groups, (depth, units) = d.pick(1, 1, 2, 3), d.numbers(1, 3, 2)
    weights = d.floats([groups * units, depth, *attributes["kernel_shape"]])
    inputs = [d.floats([d.number(1, 2), groups * depth, *sides]), d.either(weights)]
    return Node([*inputs, d.maybe(d.either(d.floats([len(weights)])))], {**attributes, "group": groups})


@draws("ConvTranspose", 7)
def transposed(d: Draw) -> Node:
    sides, attributes = window(d, rank := d.pick(1, 2, 2, 2, 3))
    sides, strides = [it - 2 for it in sides], attributes["strides"] or [1] * rank
    groups, (depth, units) = d.pick(1, 1, 2, 3), d.numbers(1, 3, 2)
    if not attributes["auto_pad"] and d.number(0, 3) == 0:
        whole = zip(sides, strides, attributes["kernel_shape"], strict=True)
        shape = [(side - 1) * stride + taps - d.number(0, 2) for side, stride, taps in whole]
        attributes |= {"output_shape": shape, "pads": None, "dilations": None}
    elif not attributes["auto_pad"]:
        attributes["output_padding"] = d.maybe([d.number(0, it - 1) for it in strides])
    else:
        # The references disagree where a stride exceeds the kernel.
        attributes["strides"] = list(map(min, strides, attributes["kernel_shape"]))
    weights = d.floats([groups * depth, units, *attributes["kernel_shape"]])
    inputs = [d.floats([d.number(1, 2), groups * depth, *sides]), d.either(weights)]
    return Node([*inputs, d.maybe(d.either(d.floats([groups * units])))], {**attributes, "group": groups})


@draws("MaxPool AveragePool LpPool", 4)
def pool(d: Draw) -> Node:
    sides, attributes = window(d, d.pick(1, 2, 2, 2, 3))
    shape = [*d.numbers(1, 3, 2), *sides]
    attributes["ceil_mode"] = None if attributes["auto_pad"] else d.flag()
    if d.operator == "MaxPool":
        x = d.tensor(shape, d.pick("float32", "float32", "int8", "uint8"))
        return Node([x], {**attributes, "storage_order": d.flag()}, d.number(1, 2))
    own = {"p": d.pick(None, 1, 2, 3)} if d.operator == "LpPool" else {"count_include_pad": d.flag()}
    if own.get("count_include_pad") and attributes.get("dilations"):
        # The references disagree on the three together, so the importer refuses them.
        attributes["ceil_mode"] = None
    return Node([d.floats(shape)], attributes | own)


@draws("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d: Draw) -> Node:
    return Node(
        [d.floats(d.shape(3, 5))], {"p": d.pick(None, 1, 3) if "Lp" in d.operator else None}, opset=21
    )


@draws("LRN")
def local_response(d: Draw) -> Node:
    attributes = {"size": d.pick(1, 3, 5), "alpha": d.maybe(0.3), "beta": d.maybe(0.5), "bias": d.maybe(2.0)}
    return Node([d.floats(d.shape(4))], attributes)
