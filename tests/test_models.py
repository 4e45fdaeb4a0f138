"""Published models, unchanged, in the default memories: right answers, and every layer on tuned code."""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, DMA, ROOFLINE, RVV_ONLY, compile_module, coralnpu
from dev.tflite import footprint, run_tflite_micro
from tests.support import TUNED, assert_all_tuned

MLPERF_TINY = ["kws_int8", "vww_int8", "resnet8_int8", "ad_int8"]
INTEGER_MODELS = [*MLPERF_TINY, "person_detect", "micro_speech", "mobilenet_v2_224_int8"]
FLOAT_MODELS = ["resnet8_f32", "vww_f32", "ad_f32"]

each_core = pytest.mark.parametrize(
    ("features", "codegens"),
    [
        pytest.param([], TUNED, id="default"),
        pytest.param([RVV_ONLY], {"rvv"}, id="rvv"),
        pytest.param([DMA], TUNED, id="dma"),
    ],
)


def integer_cases(model):
    """Inputs with tflite-micro's outputs: the real input, and some whose outputs do not saturate."""

    def load(kind):
        path = model.with_suffix(f".{kind}.npy")
        return np.load(path) if path.exists() else None

    real, expected = load("input"), load("expected_tflm")
    yield real, load("expected") if expected is None else expected
    if (inputs := load("stress_inputs")) is not None:
        yield from zip(inputs, load("stress_expected"), strict=True)
    elif real.dtype == np.int8:
        noise = np.random.default_rng(0).integers(-30, 30, real.shape)
        for x in (real // 2 + noise, real // 4 + noise, np.full_like(real, -128), np.full_like(real, 127)):
            yield x.astype(np.int8), run_tflite_micro(model.read_bytes(), [x.astype(np.int8)])[0]


def assert_runs_on_tuned_code(model, module, run, codegens):
    assert_all_tuned(module, run, codegens)
    assert len(run.statistics) >= footprint(model.read_bytes()).weighted_layers
    sizes = {
        (record["memory"]["itcm"]["size"], record["memory"]["dtcm"]["size"]) for record in run.statistics
    }
    assert sizes == {(8 << 10, 32 << 10)}


@each_core
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_integer_models_equal_tflite_micro(name, features, codegens, shared, tmp_path):
    model = shared / f"models/{name}.tflite"
    module = compile_module(model, tmp_path, [ALL_ON_NPU, *features])
    for x, expected in integer_cases(model):
        run = module.run([x])
        np.testing.assert_array_equal(run.outputs[0], expected, strict=True)
    assert_runs_on_tuned_code(model, module, run, codegens)


@each_core
@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_models_are_within_tolerance(name, features, codegens, shared, tmp_path):
    model = shared / f"models/{name}.tflite"
    module = compile_module(model, tmp_path, [ALL_ON_NPU, *features])
    run = module.run([np.load(model.with_suffix(".input.npy"))])
    np.testing.assert_allclose(run.outputs[0], np.load(model.with_suffix(".expected.npy")), rtol=0, atol=1e-4)
    assert_runs_on_tuned_code(model, module, run, codegens)


@pytest.mark.parametrize("name", MLPERF_TINY)
def test_the_host_is_left_no_fill_or_copy(name, shared):
    commands = coralnpu("compile", shared / f"models/{name}.tflite", ALL_ON_NPU, "--compile-to=stream").stdout
    assert "stream.cmd.dispatch" in commands
    assert "stream.cmd.fill" not in commands
    assert "stream.cmd.copy" not in commands


def test_the_rooflines_placement_gives_the_same_answers(shared, tmp_path):
    model = shared / "models/kws_int8.tflite"
    module = compile_module(model, tmp_path, [ROOFLINE])
    for x, expected in integer_cases(model):
        np.testing.assert_array_equal(module.run([x]).outputs[0], expected, strict=True)
