"""Networks to report on."""

import numpy as np

from dev.tflite import Model, Quantization, Weights, Window

UNIT, SAME = Quantization(0.05, 0), Window(same=True)


def weights(rng, shape, channels=None):
    count = channels or shape[0]
    return Weights(
        rng.integers(-99, 99, shape, np.int8), np.full(count, 0.002), rng.integers(-99, 99, count, np.int32)
    )


def network(blocks):
    """Two layers whose tensors outgrow DTCM, then residual blocks of two layers, a pool and a classifier."""
    model, rng = Model(), np.random.default_rng(0)
    x = model.conv(
        "wide", model.input("x", (1, 64, 64, 3), UNIT), weights(rng, (16, 3, 3, 3)), SAME, UNIT, "RELU"
    )
    x = model.depthwise("down", x, weights(rng, (1, 3, 3, 16), 16), Window((2, 2), same=True), UNIT, "RELU")
    x = model.pool("shrink", x, "MAX", (4, 4), Window((4, 4)))
    for block in range(blocks):
        y = model.conv(f"grow{block}", x, weights(rng, (32, 1, 1, 16)), SAME, UNIT, "RELU")
        y = model.conv(f"mix{block}", y, weights(rng, (16, 1, 1, 32)), SAME, UNIT, "NONE")
        x = model.elementwise(f"add{block}", "ADD", x, y, UNIT)
    x = model.dense("classes", x, weights(rng, (10, 8 * 8 * 16)), UNIT, "NONE")
    return model.serialize([model.softmax("scores", x)])
