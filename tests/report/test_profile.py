"""The trace of `coralnpu run --profile`."""

import itertools
import json

import numpy as np
import pytest

from dev.command import DMA, RVV_ONLY, coralnpu, read_statistics
from dev.tflite import Model, Quantization, Weights, Window
from tests.check.support import write
from tests.support import assert_one_line_failure

CYCLES_A_MICROSECOND = 800
INPUTS = ["--input=20x48xf32=1", "--input=48x24xf32=2"]


def tracks(path):
    """The spans of each track, as nanoseconds. None may overlap the next."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = {name: [] for name in names.values()}
    for event in [event for event in events if event["ph"] == "X"]:
        start = round(1000 * event["ts"])
        spans[names[event["tid"]]].append(event | {"start": start, "end": start + round(1000 * event["dur"])})
        assert event["cat"] == event["args"]["basis"] == "estimate"
    assert list(spans) == ["Host", "Core", "DMA"]
    assert all(a["end"] <= b["start"] for track in spans.values() for a, b in itertools.pairwise(track))
    return spans


def traced(folder, side, *flags):
    """The spans of a pointwise layer and an argmax on a square image, and each kernel's record."""
    builder, unit = Model(), Quantization(0.1, 0)
    values = np.random.default_rng(0).integers(-99, 99, (128, 1, 1, 128), np.int8)
    weights = Weights(values, np.array([0.01]), np.ones(128, np.int32))
    y = builder.conv("conv", builder.input("x", (1, side, side, 128), unit), weights, Window(), unit, "NONE")
    model = write(folder / "m.tflite", builder.serialize([builder.argmax('<a "b', y)]))
    trace, statistics = folder / "trace.json", folder / "statistics.jsonl"
    flags = [*flags, "--coralnpu_stats_format=json", f"--coralnpu_stats_file={statistics}"]
    coralnpu("run", model, "--profile", trace, f"--input=1x{side}x{side}x128xi8=1", *flags)
    return tracks(trace), read_statistics(statistics)


def test_host_layers_and_kernels_are_in_order(tmp_path):
    spans, [record] = traced(tmp_path, 6, "--coralnpu-roofline-speedup-threshold=3.7")
    (load, argmax, *rest), [kernel] = spans["Host"], spans["Core"]
    assert [span["name"] for span in (load, kernel, argmax)] == ["load kernel", "conv", '<a "b']
    assert {span["name"] for span in rest} <= {'<a "b'}
    assert (load["start"], load["end"], kernel["end"]) == (0, kernel["start"], argmax["start"])
    assert kernel["dur"] * CYCLES_A_MICROSECOND == pytest.approx(record["cycles"]["kernel"], abs=1)


def test_transfers_lie_within_their_kernel(tmp_path):
    spans, [record, *_] = traced(tmp_path, 16, DMA, RVV_ONLY, "--coralnpu-dtcm-size-kb=16")
    kernel = spans["Core"][0]
    assert "dma" not in record
    assert len(spans["DMA"]) > 1
    assert sum(span["args"]["bytes"] for span in spans["DMA"]) <= record["external_bytes"]
    for span in spans["DMA"]:
        assert kernel["start"] < span["start"] < span["end"] <= kernel["end"]
        # A row of 16 bytes takes 12 cycles of the bus.
        assert span["dur"] * CYCLES_A_MICROSECOND >= span["args"]["bytes"] / 16 * 12


def test_a_compiled_module_has_its_kernels_and_an_idle_dma_track(tmp_path, matmul):
    done = coralnpu("run", matmul.path, *INPUTS, f"--profile={tmp_path / 'trace.json'}")
    assert "cycles" not in done.stdout
    assert [len(spans) for spans in tracks(tmp_path / "trace.json").values()] == [1, 1, 0]


def test_a_failed_run_leaves_no_trace(tmp_path, matmul):
    done = coralnpu("run", matmul.path, INPUTS[0], f"--profile={tmp_path / 'trace.json'}", check=False)
    assert_one_line_failure(done)
    assert not list(tmp_path.iterdir())
