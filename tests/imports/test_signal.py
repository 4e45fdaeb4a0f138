"""The `Signal` operators against tflite-micro, and complex numbers against LiteRT, over successive calls."""

import numpy as np
import pytest

from dev.command import compile_module, coralnpu
from dev.tflite import input_specs, stream_litert, stream_tflite_micro
from tests.imports import signal_models as make
from tests.imports.graph import FLOAT, INT16, Graph
from tests.imports.signal_models import UINT32
from tests.support import assert_all_tuned, assert_one_line_failure

CALLS = 24


def given(graph, shape, dtype=INT16):
    return graph.feed(graph.value(shape, dtype=dtype), np.zeros(shape))


def run_both(graph, results, folder, chosen=None, reference=stream_tflite_micro):
    """For each result, our stack of calls and the reference's. `chosen` has such stacks for some inputs."""
    model, path = graph.file(results), folder / "m.tflite"
    path.write_bytes(model)
    stacks = [np.stack([make.samples(graph.rng, *spec) for _ in range(CALLS)]) for spec in input_specs(model)]
    stacks = [(chosen or {}).get(index, stack) for index, stack in enumerate(stacks)]
    module = compile_module(path, folder, ())
    run = module.run(stacks, results=len(results))
    assert_all_tuned(module, run)
    calls = [[np.array(stack[call]) for stack in stacks] for call in range(CALLS)]
    expected = zip(*reference(model, calls), strict=True)
    return list(zip(run.outputs, map(np.stack, expected), strict=True))


def assert_same(pairs):
    for index, (got, wanted) in enumerate(pairs):
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, err_msg=f"result {index}", strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"result {index}", strict=True)


@pytest.mark.parametrize("dtype", [INT16, "int32", FLOAT])
def test_ffts_of_every_radix_equal_tflite_micro(dtype, tmp_path):
    graph = Graph(dtype)
    results = [
        *make.rfft(graph, given(graph, (2, 230), dtype), 240),
        *make.rfft(graph, given(graph, (6,), dtype), 6),
        *make.irfft(graph, given(graph, (2, 242), dtype)),
    ]
    assert_same(run_both(graph, results, tmp_path))


def test_a_front_end_equals_tflite_micro_at_each_step(tmp_path):
    graph = Graph(INT16)
    [windowed] = make.window(graph, given(graph, (120,)))
    scaled, bits = make.auto_scale(graph, windowed)
    [energies] = make.energy(graph, *make.rfft(graph, scaled, 128))
    [amplitudes] = make.square_root(graph, *make.filter_bank(graph, energies, 13), bits)
    signal, noise = make.subtract_noise(graph, amplitudes)
    [features] = make.logarithm(graph, *make.pcan(graph, signal, noise))
    assert_same(run_both(graph, [scaled, bits, energies, amplitudes, signal, noise, features], tmp_path))


def test_the_steps_of_a_front_end_take_all_values_of_their_types(tmp_path):
    graph = Graph(INT16)
    squares, frame = given(graph, (60,), "uint64"), given(graph, (6,))
    x, noise = given(graph, (61,), UINT32), given(graph, (61,), UINT32)
    results = [
        *make.square_root(graph, squares, graph.constant(0)),
        *make.auto_scale(graph, frame),
        *make.energy(graph, frame),
        *make.window(graph, given(graph, (3, 7)), shift=9),
        *make.filter_bank(graph, x, 5, weights=(-(2**15), 2**15)),
        *make.subtract_noise(graph, x, clamping=True, smoothing_bits=3, bits=20),
        *make.pcan(graph, x, noise, shift=17),
        *make.logarithm(graph, x, bits=0, scale=1600),
    ]
    # A root is rounded up from just past r * (r + 1).
    roots = graph.rng.integers(0, 2**32, (CALLS, 15), np.uint64) >> graph.rng.integers(0, 32, 15, np.uint64)
    roots[0, :6] = [0, 1, 2**16 - 1, 2**16, 2**31, 2**32 - 1]
    edges = np.hstack([roots * roots, roots * (roots + 1), roots * (roots + 1) + 1, roots * (roots + 2)])
    frames = graph.rng.choice(np.int16([-32768, -9000, -300, -20, -1, 0, 5]), (CALLS, 6))
    frames[:3] = [[0] * 6, [7, -32768, -9000, -300, -20, -1], [-32768, -9000, -20, -300, 1, 2]]
    assert_same(run_both(graph, results, tmp_path, {0: edges, 1: frames}))


def test_streams_carry_over_between_calls(tmp_path):
    graph = Graph(INT16)
    x, channels = given(graph, (2, 12)), given(graph, (5,))
    flagged = [
        *make.framer(graph, x, 10, 4, prefill=True),
        *make.framer(graph, x, 23, 3, prefill=False),
        *make.framer(graph, x, 4, 6, prefill=False),
        *make.stacker(graph, channels, 2, 3, step=4),
        *make.stacker(graph, channels, 0, 0, step=1),
    ]
    others = [
        *(y for samples in (0, 5, 31) for y in make.delay(graph, x, samples)),
        *make.overlap_add(graph, given(graph, (2, 3, 11)), 2),
        *make.overlap_add(graph, given(graph, (19, 18)), 1),
        *make.overlap_add(graph, given(graph, (1, 8), FLOAT), 4),
        *make.overlap_add(graph, given(graph, (3, 4), FLOAT), 4),
    ]
    pairs = run_both(graph, others + flagged, tmp_path)
    frames, flags = pairs[len(others) :: 2], pairs[len(others) + 1 :: 2]
    assert_same(pairs[: len(others)] + flags)
    assert_same((got[valid], wanted[valid]) for (got, wanted), (_, valid) in zip(frames, flags, strict=True))


def test_complex_numbers_equal_litert(tmp_path):
    graph = Graph(FLOAT)
    x, gains = given(graph, (2, 5, 100), FLOAT), given(graph, (9,), "complex64")
    spectra = [y for lengths in ([4, 16], [8, 128], [1, 2]) for y in make.rfft2d(graph, x, lengths)]
    product = graph.op("MUL", [spectra[0], gains], graph.like(spectra[0]), "Mul")
    size = graph.op("COMPLEX_ABS", [product], graph.value(product.shape))
    assert_same(run_both(graph, [*spectra, product, size], tmp_path, reference=stream_litert))


REFUSALS = {
    "factor 7": lambda graph, x: make.rfft(graph, x, 28),
    "odd length 15": lambda graph, x: make.rfft(graph, x, 15),
    "fft_length is 1000000": lambda graph, x: make.rfft(graph, x, 10**6),
    "delay_length is -1": lambda graph, x: make.delay(graph, x, -1),
    "past the limit": lambda graph, x: make.delay(graph, x, 2**30),
    "frame_step of 5": lambda graph, x: make.framer(graph, x, 8, 5, prefill=True),
    "stacker_step is 4": lambda graph, x: make.stacker(graph, x, 1, 1, step=4),
    "shift is 32": lambda graph, x: make.window(graph, x, shift=32),
    "int16": make.logarithm,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_option_or_the_type(cause, tmp_path):
    graph, path = Graph(INT16), tmp_path / "m.tflite"
    path.write_bytes(graph.file(REFUSALS[cause](graph, given(graph, (12,)))))
    assert_one_line_failure(
        coralnpu("compile", path, "-o", tmp_path / "m.vmfb", check=False), "Signal", cause
    )
