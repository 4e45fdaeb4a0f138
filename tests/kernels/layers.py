"""Random linalg layers on a given input, from which the families and the chains are made."""

import numpy as np

from dev.linalg import accumulator, is_integer, window_attributes, windows

LETTERS = "pqrs"


def operand(f, draw, shape, dtype):
    """A constant, whose packing is the compiler's job, or a value known only at run time."""
    data = draw.array(shape, dtype)
    return f.constant(data) if draw.chance(0.6) else f.argument(data)


def start(f, draw, shape, dtype, channel_axis=-1):
    """The accumulator's first value: zero, a broadcast bias, or a whole tensor."""
    wide = accumulator(dtype)
    kind = draw.choice("zero", "zero", "bias", "tensor") if shape else "zero"
    if kind == "zero":
        return f.fill(shape, 0, wide)
    narrow = np.int16 if is_integer(dtype) else np.float32
    if kind == "tensor":
        return f.argument(draw.array(shape, narrow).astype(wide))
    axes = LETTERS[: len(shape)]
    bias = f.constant(draw.array([shape[channel_axis]], narrow).astype(wide))
    data = np.moveaxis(np.moveaxis(np.zeros(shape, wide), channel_axis, -1) + bias.data, -1, channel_axis)
    copy = "arith.maxsi" if is_integer(dtype) else "arith.maximumf"
    return f.map(f"{axes[channel_axis]}->{axes}", [bias], [f"%r = {copy} %a, %a : {bias.element}"], data)


def requantise(f, draw, x):
    """i32 to i8 with a spread of results. Small multipliers put the shifts on both sides of 31."""
    channels = x.shape[-1] if draw.chance(0.7) else 1
    largest = np.abs(x.exact).reshape(-1, channels).max(axis=0) + 1
    scales = draw.rng.uniform(60, 300, channels) / largest
    # TOSA requires that the value fit in `shift` bits, and the multiplier in 31.
    least = np.log2(largest).astype(int) + 2
    most = np.maximum(least, np.floor(31 - np.log2(scales)).astype(int))
    shifts = np.where(draw.rng.random(channels) < 0.5, most, draw.rng.integers(least, most + 1))
    multipliers = np.minimum(scales * 2.0**shifts, 2**31 - 1).astype(np.int32)
    return f.rescale(x, multipliers, shifts.astype(np.int8), draw.zero_point(), draw.chance(0.7))


def bias_and_relu(f, draw, x):
    axes = LETTERS[: len(x.shape)]
    bias = operand(f, draw, x.shape[-1:], np.float32)
    body = ["%s = arith.addf %a, %b : f32", f"%r = arith.maximumf %s, {f.scalar(0, np.float32)} : f32"]
    return f.map(f"{axes},{axes[-1]}->{axes}", [x, bias], body, np.maximum(x.data + bias.data, 0))


def epilogue(f, draw, x, dtype, always=False):
    """What may follow the accumulation of `dtype` products. With `always`, the result is `dtype` again."""
    if not x.shape or dtype == np.int16 or not (always or draw.chance(0.6)):
        return x
    return requantise(f, draw, x) if is_integer(dtype) else bias_and_relu(f, draw, x)


def zero_points(draw, dtype):
    """Those of the input and the weights, or none."""
    return (
        (draw.zero_point(), draw.choice(0, draw.zero_point())) if dtype == np.int8 and draw.chance() else ()
    )


def centred(values, points):
    return [value.exact - point for value, point in zip(values, points or (0, 0), strict=True)]


def draw_window(f, draw, x, spatial_axes, same, pad_with):
    """Pads `x` and returns it with a kernel, stride and dilation that fit. `same` keeps the image's size."""
    kernel, dilation = draw.pair(1, 2, 3, 3, 3, 4, 5), draw.pair(1, 1, 1, 2, 3)
    stride = (1, 1) if same else draw.pair(1, 1, 2, 2, 3)
    amounts = [(0, 0)] * 4
    padded = same or draw.chance()
    for axis, size, step in zip(spatial_axes, kernel, dilation, strict=True):
        reach = (size - 1) * step
        total = reach if padded else max(0, reach + 1 - x.shape[axis])
        amounts[axis] = (total // 2, total - total // 2)
    x = f.pad(x, amounts, pad_with) if np.any(amounts) else x
    # IREE cannot fold an axis with one output and unused input after it, so such an axis has no stride.
    slack = [
        x.shape[axis] - (k - 1) * d - 1 for axis, k, d in zip(spatial_axes, kernel, dilation, strict=True)
    ]
    return (
        x,
        kernel,
        [1 if 0 < room < step else step for room, step in zip(slack, stride, strict=True)],
        dilation,
    )


def convolution(f, draw, x, channels, layout="nhwc", same=False):
    points = zero_points(draw, x.dtype)
    spatial = (layout.index("h"), layout.index("w"))
    x, kernel, stride, dilation = draw_window(f, draw, x, spatial, same, points[0] if points else 0)
    filters = "fchw" if layout == "nchw" else draw.choice("hwcf", "fhwc")
    sizes = {"f": channels, "c": x.shape[layout.index("c")], "h": kernel[0], "w": kernel[1]}
    weights = operand(f, draw, [sizes[axis] for axis in filters], x.dtype)
    image, taps = centred([x, weights], points)
    patches = windows(np.einsum(f"{layout}->nhwc", image), kernel, stride, dilation)
    result = layout.replace("c", "f").replace("h", "y").replace("w", "x")
    sums = np.einsum(f"nyxchw,{filters}->{result}", patches, taps)
    init = start(f, draw, sums.shape, x.dtype, layout.index("c"))
    op = f"conv_2d_{layout}_{filters}{'_q' if points else ''} {window_attributes(stride, dilation)}"
    return f.named(op, [x, weights], init, sums + init.exact, points)


def depthwise(f, draw, x, multiplier=None, same=False):
    """With a multiplier, the result has a fifth dimension for it."""
    points = zero_points(draw, x.dtype)
    x, kernel, stride, dilation = draw_window(f, draw, x, (1, 2), same, points[0] if points else 0)
    extra = "m" if multiplier else ""
    weights = operand(f, draw, [*kernel, x.shape[3], multiplier][: 3 + len(extra)], x.dtype)
    image, taps = centred([x, weights], points)
    sums = np.einsum(f"nyxchw,hwc{extra}->nyxc{extra}", windows(image, kernel, stride, dilation), taps)
    init = f.fill(sums.shape, 0, accumulator(x.dtype)) if multiplier else start(f, draw, sums.shape, x.dtype)
    op = f"depthwise_conv_2d_nhwc_hwc{extra}{'_q' if points else ''} {window_attributes(stride, dilation)}"
    y = f.named(op, [x, weights], init, sums + init.exact, points)
    if not multiplier:
        return y
    text = f"tensor.collapse_shape {y.name} [[0], [1], [2], [3, 4]] : {y.type} into TYPE"
    return f.emit(text, y.data.reshape(*y.shape[:3], -1))


def pooling(f, draw, x, kind, layout="nhwc", same=False):
    """`kind` is max or sum. A dilated window may see only padding, so the lowest float is a modest one."""
    lowest = np.iinfo(x.dtype).min if is_integer(x.dtype) else -100.0
    identity, dtype = (lowest, x.dtype) if kind == "max" else (0, accumulator(x.dtype))
    x, kernel, stride, dilation = draw_window(
        f, draw, x, (layout.index("h"), layout.index("w")), same, identity
    )
    patches = windows(np.einsum(f"{layout}->nhwc", x.exact), kernel, stride, dilation)
    data = np.einsum(f"nhwc->{layout}", getattr(patches, kind)(axis=(4, 5), initial=identity))
    op = f"pooling_{layout}_{kind} {window_attributes(stride, dilation)}"
    return f.named(op, [x, f.empty(kernel, dtype)], f.fill(data.shape, identity, dtype), data)


def residual_add(f, x, y):
    """For int8, the mean of the two."""
    axes = LETTERS[: len(x.shape)]
    if not is_integer(x.dtype):
        return f.map(f"{axes},{axes}->{axes}", [x, y], ["%r = arith.addf %a, %b : f32"], x.data + y.data)
    body = [
        "%x = arith.extsi %a : i8 to i32",
        "%y = arith.extsi %b : i8 to i32",
        "%s = arith.addi %x, %y : i32",
        f"%h = arith.shrsi %s, {f.scalar(1, np.int32)} : i32",
        "%r = arith.trunci %h : i32 to i8",
    ]
    return f.map(f"{axes},{axes}->{axes}", [x, y], body, ((x.exact + y.exact) >> 1).astype(np.int8))
