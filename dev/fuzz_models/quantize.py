"""Chooses scales and zero points as a converter would from calibration, and then makes them awkward."""

import math
from collections.abc import Callable

import numpy as np

from dev.command import Array
from dev.tflite import Quantization
from dev.tflite_graph import INT16, UINT8, Span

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


def covering(values: Array, kind: str, style: str) -> Quantization:
    low = min(float(values.min()), 0)
    low, high = RANGES[style](low, max(float(values.max()), 0, low + LEAST_SPAN))
    scale = max(-low, high) / 32767 if kind == INT16 else (high - low) / 255
    scale = 2.0 ** math.ceil(math.log2(scale)) if style == "power_of_two" else float(np.float32(scale))
    return Quantization(scale, 0 if kind == INT16 else round(-low / scale) + int(np.iinfo(kind).min))


def weights(reals: Array, kind: str, per_channel: bool, style: str) -> tuple[Array, Array, int]:
    """The stored values, their scales and their zero point. The channel comes first."""
    if kind == UINT8:
        q = covering(reals, kind, style)
        steps = np.clip(np.round(reals / q.scale) + q.zero_point, 0, 255)
        return steps, np.array([q.scale], np.float32), q.zero_point
    largest = np.abs(reals).reshape(len(reals) if per_channel else 1, -1).max(axis=1)
    # Converters give a channel of zeros a tiny scale.
    scales = np.maximum(largest, 2**-16) / 127
    scales = (2 ** np.ceil(np.log2(scales)) if style == "power_of_two" else scales).astype(np.float32)
    return np.round(reals.T / scales).T, scales, 0
