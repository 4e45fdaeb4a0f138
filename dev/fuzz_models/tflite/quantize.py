"""Chooses scales and zero points as a converter would from calibration, and then makes them awkward."""

import math
from collections.abc import Callable

import numpy as np

from dev.command import Array
from dev.fuzz_models.tflite.parts import Type
from dev.tflite_graph import INT8, INT16, Span

#: A result that is all zeros still needs a scale, and one that its inputs' can be turned into.
LEAST_SPAN = 1 / 32

#: From the range of the real values to the range that the stored ones cover.
RANGES: dict[str, Callable[[float, float], Span]] = {
    "fitted": lambda low, high: (low, high),
    "saturating": lambda low, high: (low / 3, high / 4),
    "coarse": lambda low, high: (low * 7, high * 5),
    "symmetric": lambda low, high: (-max(-low, high), max(-low, high)),
    # The activation, and not the type, then bounds the result.
    "wider": lambda low, high: (low - (high - low) / 3, high + (high - low) / 3),
    "positive": lambda low, high: (0, high - low),
    # Factors between such scales put many results exactly half way between two steps.
    "power_of_two": lambda low, high: (low, high),
}


def covering(values: Array, kind: str, style: str) -> Type:
    low = min(float(values.min()), 0)
    low, high = RANGES[style](low, max(float(values.max()), 0, low + LEAST_SPAN))
    scale = max(-low, high) / 32767 if kind == INT16 else (high - low) / 255
    scale = 2.0 ** math.ceil(math.log2(scale)) if style == "power_of_two" else float(np.float32(scale))
    return Type(kind, (scale,), 0 if kind == INT16 else round(-low / scale) + int(np.iinfo(kind).min))


def symmetric(weights: Array, axis: int | None, style: str, steps: int = 127) -> Type:
    """For int8 weights, with a scale for each index of `axis`."""
    channels = weights.reshape(1, -1) if axis is None else np.moveaxis(weights, axis, 0)
    # Converters give a channel of zeros a tiny scale.
    scales = np.maximum(np.abs(channels).reshape(len(channels), -1).max(axis=1), 2**-16) / steps
    scales = 2 ** np.ceil(np.log2(scales)) if style == "power_of_two" else scales
    return Type(INT8, tuple(scales.astype(np.float32).tolist()), 0, axis or 0)
