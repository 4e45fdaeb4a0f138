"""What each layer computes in real numbers, by NumPy in float64."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from dev.command import Array
from dev.draw import Draw
from dev.fuzz_models.case import MisfitError
from dev.fuzz_models.stablehlo.network import ARITHMETIC, POOLS, SOURCES, WEIGHTED, Layer, Network
from dev.linalg import windows
from dev.tflite import Pair

LIMITS = {"NONE": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
OPERATIONS = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


def source(layer: Layer) -> Array:
    """Values over the whole span, with its ends and zero frequent."""
    rng = np.random.default_rng(layer.seed)
    special = rng.choice([*layer.span, np.clip(0, *layer.span)], layer.shape)
    return np.where(rng.random(layer.shape) < 0.1, special, rng.uniform(*layer.span, layer.shape))


def parameters(layer: Layer, shape: Sequence[int]) -> tuple[Array, Array]:
    """The weights, with the result's channel first, and the bias, for an input of `shape`."""
    if layer.op == "dense":
        sizes = [layer.units, math.prod(shape[1:]) if layer.flatten else shape[-1]]
    else:
        groups = shape[-1] if layer.op == "depthwise" else layer.groups
        sizes = [groups * layer.units, *layer.kernel, shape[-1] // groups]
    draw = Draw(layer.seed)
    rows = draw.rng.uniform(-2, 2, (sizes[0], math.prod(sizes[1:]))) / math.sqrt(math.prod(sizes[1:]))
    for row in rows if layer.uneven else ():
        single = np.arange(len(row)) == draw.between(0, len(row) - 1)
        row[:] = draw.choice(row, row, row * 2 ** draw.rng.uniform(-14, 1), row * single, abs(row), 0 * row)
    return rows.reshape(sizes), draw.rng.uniform(-1, 1, sizes[0]) * layer.biased


def padding(layer: Layer, shape: Sequence[int]) -> list[Pair]:
    """What a window adds before and after each dimension."""
    if len(shape) != 4 or min(sizes := layer.window.output_size(shape[1:3], layer.kernel)) < 1:
        raise MisfitError
    axes = zip(sizes, layer.stride, layer.kernel, layer.dilation, shape[1:3], strict=True)
    totals = [max(0, (size - 1) * s + (k - 1) * d + 1 - n) for size, s, k, d, n in axes]
    return [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)]


def patches(layer: Layer, x: Array, outside: float = 0) -> Array:
    padded = np.pad(x, padding(layer, x.shape), constant_values=outside)
    return windows(padded, layer.kernel, layer.stride, layer.dilation)


def products(layer: Layer, x: Array, weights: Array) -> Array:
    """The sums of a weighted layer, without its bias."""
    if layer.op == "dense":
        return np.asarray((x.reshape(len(x), -1) if layer.flatten else x) @ weights.T)
    view, depth = patches(layer, x), weights.shape[3]
    view = view.reshape(*view.shape[:3], -1, depth, *layer.kernel)
    grouped = weights.reshape(view.shape[3], layer.units, *layer.kernel, depth)
    return np.asarray(np.einsum("nyxgchw,guhwc->nyxgu", view, grouped)).reshape(*view.shape[:3], -1)


def window_sums(layer: Layer, x: Array) -> Array:
    return np.asarray(patches(layer, x).sum(axis=(4, 5)))


def unclamped(layer: Layer, xs: Sequence[Array]) -> Array:
    """The result before the activation."""
    if layer.op in SOURCES:
        return source(layer)
    x = xs[0]
    if layer.op in WEIGHTED:
        weights, bias = parameters(layer, x.shape)
        return np.asarray(products(layer, x, weights) + bias)
    if layer.op in ARITHMETIC:
        return np.asarray(OPERATIONS[layer.op](*xs))
    if layer.op == "max_pool":
        return np.asarray(patches(layer, x, -np.inf).max(axis=(4, 5)))
    if layer.op in POOLS:
        return np.asarray(window_sums(layer, x) / window_sums(layer, np.ones_like(x)))
    if layer.op == "softmax":
        odds = np.exp(layer.beta * (x - x.max(axis=-1, keepdims=True)))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
    if layer.op == "pad":
        return np.pad(x, layer.amounts)
    return x.transpose(layer.order) if layer.op == "transpose" else np.concatenate(xs, layer.axis)


def apply(layer: Layer, xs: Sequence[Array]) -> Array:
    return np.asarray(np.clip(unclamped(layer, xs), *LIMITS[layer.activation]))


@functools.lru_cache(64)
def evaluate(network: Network) -> list[Array]:
    """The result of every layer."""
    values: list[Array] = []
    for layer in network.layers:
        values.append(apply(layer, [values[index] for index in layer.inputs]))
    return values
