"""tflite-micro's `Signal` operators. Streams are drawn so that every call writes its results."""

from typing import Any

import numpy as np

from dev.fuzz_models.tflite.graph import Layer
from dev.fuzz_models.tflite.grower import Grower, need
from dev.fuzz_models.tflite.operators.elementwise import type_option
from dev.fuzz_models.tflite.parts import BOOL, CALLS, INT32, Operator, Tensor, Type
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT16, Shape

UINT32, UINT64 = "uint32", "uint64"
FFT_LENGTHS = (4, 6, 8, 10, 16, 24, 30, 32, 64, 100, 128, 240)


def signal(
    g: Grower, kind: str, inputs: list[Tensor], results: list[tuple[Shape, Type]], **options: Any
) -> None:
    need(not g.depth and all(x.exact or x.dtype == FLOAT for x in inputs))
    ys = [Tensor(of, np.zeros((CALLS, *shape), of.dtype)) for shape, of in results]
    g.add(Layer([Operator(kind, inputs, ys, options=options)]))


def words(g: Grower, count: int, dtype: str = UINT32) -> Tensor:
    """An earlier vector of unsigned numbers, or a new one of all magnitudes."""
    limits, rng, size = np.iinfo(dtype), g.draw.rng, (CALLS, count)
    values = rng.integers(0, limits.max, size, dtype) >> rng.integers(0, limits.bits, size, dtype)
    return g.earlier(lambda it: it.dtype == dtype) or Tensor(Type(dtype), values)


def table(g: Grower, low: int, high: int, count: int) -> Tensor:
    return g.constant(g.draw.rng.integers(low, high, count), INT16)


@draws("SignalWindow", [INT16], [1, 2], weight=0.3)
def window(g: Grower, x: Tensor, kind: str) -> None:
    weights = table(g, -(2**13), 2**13, x.shape[-1])
    signal(g, kind, [x, weights], [(x.shape, x.type)], shift=g.draw.between(8, 15))


@draws("SignalFftAutoScale", [INT16], [1], weight=0.3)
def auto_scale(g: Grower, x: Tensor, kind: str) -> None:
    signal(g, kind, [x], [(x.shape, x.type), ((), Type(INT32))])


@draws("SignalRfft", [INT16, INT32, FLOAT], [1, 2], weight=0.3)
def rfft(g: Grower, x: Tensor, kind: str) -> None:
    length = g.draw.choice(*FFT_LENGTHS)
    need(x.shape[-1] <= length)
    signal(
        g, kind, [x], [((*x.shape[:-1], length + 2), x.type)], fft_length=length, **type_option("T", x.dtype)
    )


@draws("SignalIrfft", [INT16, INT32, FLOAT], [1, 2], weight=0.3)
def irfft(g: Grower, x: Tensor, kind: str) -> None:
    length = x.shape[-1] - 2 if x.shape[-1] - 2 in FFT_LENGTHS else g.draw.choice(*FFT_LENGTHS)
    spectrum = g.partner(x, (*x.shape[:-1], length + 2))
    signal(
        g,
        kind,
        [spectrum],
        [((*x.shape[:-1], length), x.type)],
        fft_length=length,
        **type_option("T", x.dtype),
    )


@draws("SignalEnergy", [INT16], [1], weight=0.3)
def energy(g: Grower, x: Tensor, kind: str) -> None:
    need(x.size % 2 == 0)
    signal(g, kind, [x], [((x.size // 2,), Type(UINT32))], start_index=0, end_index=x.size // 2)


@draws("SignalFilterBank", [INT16], [1], weight=0.3)
def filter_bank(g: Grower, x: Tensor, kind: str) -> None:
    energies, channels = words(g, x.size), g.draw.size(20)
    widths = g.draw.rng.integers(1, energies.size // 2 + 2, channels + 1)
    starts = g.draw.rng.integers(0, energies.size - widths + 1)
    weights = [table(g, 0, 4097, widths.sum()) for _ in range(2)]
    bands = [g.constant(it, INT16) for it in (starts, widths.cumsum() - widths, widths)]
    signal(g, kind, [energies, *weights, *bands], [((channels,), Type(UINT64))], num_channels=channels)


@draws("SignalFilterBankSquareRoot", [INT16], [1], weight=0.3)
def square_root(g: Grower, x: Tensor, kind: str) -> None:
    squares = words(g, x.size, UINT64)
    signal(g, kind, [squares, g.indices((), 12)], [(squares.shape, Type(UINT32))])


@draws("SignalFilterBankSpectralSubtraction", [INT16], [1], weight=0.3)
def subtract_noise(g: Grower, x: Tensor, kind: str) -> None:
    levels, bits = words(g, x.size), g.draw.between(8, 20)
    even, odd, least = g.draw.rng.integers(0, 2**bits, 3).tolist()
    options = {
        "num_channels": levels.size,
        "smoothing": even,
        "one_minus_smoothing": 2**bits - even,
        "alternate_smoothing": odd,
        "alternate_one_minus_smoothing": 2**bits - odd,
        "smoothing_bits": g.draw.between(0, 12),
        "min_signal_remaining": least,
        "clamping": bool(g.draw.chance()),
        "spectral_subtraction_bits": bits,
    }
    signal(g, kind, [levels], [(levels.shape, levels.type)] * 2, **options)


@draws("SignalPCAN", [INT16], [1], weight=0.3)
def pcan(g: Grower, x: Tensor, kind: str) -> None:
    levels = words(g, x.size)
    noise = words(g, levels.size)
    need(noise.shape == levels.shape)
    inputs = [levels, noise, table(g, -(2**15), 2**15, 125)]
    signal(g, kind, inputs, [(levels.shape, levels.type)], snr_shift=g.draw.between(0, 20))


@draws("SignalFilterBankLog", [INT16], [1], weight=0.3)
def logarithm(g: Grower, x: Tensor, kind: str) -> None:
    levels = words(g, x.size)
    options = {"input_correction_bits": g.draw.between(0, 4), "output_scale": g.draw.choice(1, 64, 1600)}
    signal(g, kind, [levels], [(levels.shape, x.type)], **options)


@draws("SignalDelay", [INT16], [1, 2, 3], weight=0.3)
def delay(g: Grower, x: Tensor, kind: str) -> None:
    signal(g, kind, [x], [(x.shape, x.type)], delay_length=g.draw.between(0, 2 * x.shape[-1]))


@draws("SignalFramer", [INT16], [1, 2], weight=0.3)
def framer(g: Grower, x: Tensor, kind: str) -> None:
    length = x.shape[-1]
    step = g.draw.choice(*(it for it in range(1, length + 1) if length % it == 0))
    size = step + g.draw.between(0, 12)
    results = [((*x.shape[:-1], length // step, size), x.type), ((), Type(BOOL))]
    signal(g, kind, [x], [*results], frame_size=size, frame_step=step, prefill=True)


@draws("SignalStacker", [INT16], [1], weight=0.3)
def stacker(g: Grower, x: Tensor, kind: str) -> None:
    left = g.draw.between(0, 4)
    options = {"stacker_left_context": left, "stacker_right_context": 0, "stacker_step": 1}
    signal(g, kind, [x], [((x.size * (left + 1),), x.type), ((), Type(BOOL))], num_channels=x.size, **options)


@draws("SignalOverlapAdd", [INT16, FLOAT], [2, 3], weight=0.3)
def overlap_add(g: Grower, x: Tensor, kind: str) -> None:
    step = g.draw.between(1, x.shape[-1])
    signal(
        g,
        kind,
        [x],
        [((*x.shape[:-2], x.shape[-2] * step), x.type)],
        frame_step=step,
        **type_option("T", x.dtype),
    )
