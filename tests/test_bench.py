"""The benchmark's own arithmetic and guards."""

import dataclasses
import math

import pytest

from dev.benches.figures import chosen_figures, measure_figures
from dev.benches.measure import MeasurementError, measure, model_workload
from dev.benches.operators import SIZES
from dev.benches.regression import regressions
from dev.benches.sweep import time_case
from dev.benches.workloads import KERNELS, floor_cycles
from dev.tflite import footprint
from tests.support import DIGITS


def test_only_a_rise_above_two_percent_or_a_missing_record_fails():
    cycles = {"faster": 500, "at the limit": 1020, "slower": 1021, "new": 1}
    assert regressions(cycles, dict.fromkeys(["faster", "at the limit", "slower"], 1000)) == ["slower", "new"]


def test_the_footprint_counts_each_layer_by_hand():
    model = footprint(DIGITS.read_bytes())
    assert (model.weighted_layers, model.macs) == (4, 64 * 16 * 9 + 64 * 16 * 9 + 64 * 32 * 16 + 512 * 10)
    weights, biases, axis, ends = 144 + 144 + 512 + 5120, 4 * (16 + 16 + 32 + 10), 4, 64 + 4 + 10
    assert model.bytes == weights + biases + axis + ends
    assert (floor_cycles(model, 10), floor_cycles(model, 100)) == (model.macs // 8, 102 * model.bytes // 16)


def test_a_wrong_result_is_not_timed():
    workload = KERNELS[0].workload()
    with pytest.raises(MeasurementError, match="differs"):
        measure(dataclasses.replace(workload, expected=[workload.expected[0] + 1]), [], [10])


def test_a_model_with_work_on_the_host_is_not_timed():
    with pytest.raises(MeasurementError, match="host"):
        measure(model_workload(DIGITS), ["--coralnpu-roofline-speedup-threshold=1e9"], [10])


def test_an_operator_is_timed_beside_the_time_of_its_bytes_on_the_bus():
    timing = time_case(("ADD", "int8", "small"))
    moved = 3 * math.prod(SIZES["small"])
    assert (timing.bytes, timing.floor) == (moved, moved * 12 // 16)
    assert timing.floor < timing.cycles < 4 * timing.floor


def test_a_figure_takes_its_baseline_from_the_folder_and_a_missing_model_is_named(tmp_path):
    (tmp_path / "baseline.csv").write_text("model,zvt,rvv\ndigits,900000,1000000\n")
    (tmp_path / "digits.tflite").write_bytes(DIGITS.read_bytes())
    [figure] = chosen_figures(tmp_path, ["digits rvv*"])
    assert figure.baseline == 1_000_000
    assert 0 < measure_figures([figure], 1)["digits rvv L=10"] < figure.baseline
    with pytest.raises(MeasurementError, match="lacks kws_int8"):
        measure_figures(chosen_figures(tmp_path, ["kws_int8 zvt L=10"]), 1)
