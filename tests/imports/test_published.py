"""The published models that have published results."""

import numpy as np
import pytest

from dev.command import compile_module
from tests.support import assert_all_tuned


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("kws_f32.tflite", 1e-4),
        ("mnist.onnx", 1e-4),
        ("mnist_lstm_f32.tflite", 1e-4),
        ("mnist_lstm_int8.tflite", 0),
        ("mobilenet_v1_025_128_uint8.tflite", 1),
        ("seanet_conv_16x8.mlir", 0),
        ("seanet_conv_16x8.tflite", 0),
    ],
)
def test_published_models_give_their_published_results(name, tolerance, shared, tmp_path):
    model = shared / "models" / name
    module = compile_module(model, tmp_path)
    run, expected = (
        module.run([np.load(model.with_suffix(".input.npy"))]),
        np.load(model.with_suffix(".expected.npy")),
    )
    assert (run.outputs[0].shape, run.outputs[0].dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(run.outputs[0].astype(float), expected, rtol=0, atol=tolerance)
    assert_all_tuned(module, run)
