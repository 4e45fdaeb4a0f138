"""Adds tflite-micro's `Signal` operators to a graph, with their results and their constant tables."""

import numpy as np

from dev.tflite import schema
from tests.imports.graph import INT16

UINT32 = "uint32"


def signal(graph, name, inputs, results, **options):
    """`results` are pairs of a shape and a type. Gives a list."""
    made = [graph.value(shape, dtype=dtype) for shape, dtype in results]
    return graph.op(f"Signal{name}", inputs, made, **options)


def type_option(x):
    return {"T": getattr(schema.TensorType, x.dtype.upper())}


def window(graph, x, shift=12):
    weights = graph.constant(graph.rng.integers(-(2**13), 2**13, x.shape[-1]), INT16)
    return signal(graph, "Window", [x, weights], [(x.shape, INT16)], shift=shift)


def auto_scale(graph, x):
    return signal(graph, "FftAutoScale", [x], [(x.shape, INT16), ((), "int32")])


def rfft(graph, x, length):
    result = ((*x.shape[:-1], length + 2), x.dtype)
    return signal(graph, "Rfft", [x], [result], fft_length=length, **type_option(x))


def irfft(graph, x):
    length = x.shape[-1] - 2
    result = ((*x.shape[:-1], length), x.dtype)
    return signal(graph, "Irfft", [x], [result], fft_length=length, **type_option(x))


def energy(graph, x):
    """Of all bins, since tflite-micro leaves the others as its memory was."""
    bins = x.shape[0] // 2
    return signal(graph, "Energy", [x], [((bins,), UINT32)], start_index=0, end_index=bins)


def filter_bank(graph, x, channels, weights=(0, 4097)):
    """Its bands lie anywhere. `weights` is the range of their values."""
    widths = graph.rng.integers(0, x.shape[0] // 2, channels + 1)
    tables = [
        *graph.rng.integers(*weights, (2, widths.sum())),
        graph.rng.integers(0, x.shape[0] - widths),
        widths.cumsum() - widths,
        widths,
    ]
    inputs = [x, *(graph.constant(table, INT16) for table in tables)]
    return signal(graph, "FilterBank", inputs, [((channels,), "uint64")], num_channels=channels)


def square_root(graph, x, bits):
    return signal(graph, "FilterBankSquareRoot", [x, bits], [(x.shape, UINT32)])


def subtract_noise(graph, x, clamping=False, smoothing_bits=10, bits=14):
    even, odd, least = graph.rng.integers(0, 2**bits, 3).tolist()
    return signal(
        graph,
        "FilterBankSpectralSubtraction",
        [x],
        [(x.shape, UINT32)] * 2,
        num_channels=x.shape[0],
        smoothing=even,
        one_minus_smoothing=2**bits - even,
        alternate_smoothing=odd,
        alternate_one_minus_smoothing=2**bits - odd,
        smoothing_bits=smoothing_bits,
        min_signal_remaining=least,
        clamping=clamping,
        spectral_subtraction_bits=bits,
    )


def pcan(graph, x, noise, shift=6):
    gains = graph.constant(graph.rng.integers(-(2**15), 2**15, 125), INT16)
    return signal(graph, "PCAN", [x, noise, gains], [(x.shape, UINT32)], snr_shift=shift)


def logarithm(graph, x, bits=3, scale=64):
    options = {"input_correction_bits": bits, "output_scale": scale}
    return signal(graph, "FilterBankLog", [x], [(x.shape, INT16)], **options)


def delay(graph, x, samples):
    return signal(graph, "Delay", [x], [(x.shape, INT16)], delay_length=samples)


def framer(graph, x, size, step, prefill):
    results = [((*x.shape[:-1], x.shape[-1] // step, size), INT16), ((), "bool")]
    return signal(graph, "Framer", [x], results, frame_size=size, frame_step=step, prefill=prefill)


def stacker(graph, x, left, right, step):
    return signal(
        graph,
        "Stacker",
        [x],
        [((x.shape[0] * (left + right + 1),), INT16), ((), "bool")],
        num_channels=x.shape[0],
        stacker_left_context=left,
        stacker_right_context=right,
        stacker_step=step,
    )


def overlap_add(graph, x, step):
    result = ((*x.shape[:-2], x.shape[-2] * step), x.dtype)
    return signal(graph, "OverlapAdd", [x], [result], frame_step=step, **type_option(x))


def rfft2d(graph, x, lengths):
    """LiteRT's builtin operator."""
    result = graph.value((*x.shape[:-2], lengths[0], lengths[1] // 2 + 1), dtype="complex64")
    return [graph.op("RFFT2D", [x, lengths], result)]


def samples(rng, shape, dtype):
    """The input of one call: noise that is loud, quiet or both, or that has the type's extremes in it."""
    if np.dtype(dtype).kind in "fc":
        real, imaginary = rng.uniform(-1, 1, (2, *shape))
        return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)
    limits, kind = np.iinfo(dtype), rng.integers(4)
    noise = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    if kind == 0:
        return noise
    if kind == 1:
        ends = rng.choice(np.array([limits.min, limits.max], dtype), shape)
        return np.where(rng.random(shape) < rng.choice([0.1, 1]), ends, noise)
    return noise >> rng.integers(0, limits.bits, shape if kind == 2 else (), dtype)
