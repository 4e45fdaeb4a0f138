"""Random int8 TFLite layers and small networks, bit for bit against tflite-micro."""

import numpy as np
import pytest

from dev.tflite import Model, Quantization, Weights, Window, run_tflite_micro
from tests.kernels.sweep import each_round, each_target, sweep

#: The standard deviation of the stored values that each layer is scaled for.
SPREAD = 60


class Network:
    """A model, its inputs, and random layers whose results neither vanish nor saturate."""

    def __init__(self):
        self.model = Model()
        self.inputs = []
        self.names = (f"tensor{index}" for index in range(10_000))

    def finish(self, results, folder):
        path = folder / "case.tflite"
        path.write_bytes(self.model.serialize(results))
        return path, self.inputs, run_tflite_micro(path.read_bytes(), self.inputs)

    def input(self, draw, shape):
        self.inputs.append(draw.array(shape, np.int8))
        return self.model.input(next(self.names), shape, quantization(draw))

    def image(self, draw):
        return self.input(
            draw, [draw.choice(1, 1, 1, 2), draw.size(14, 60), draw.size(18, 60), draw.size(35, 20)]
        )

    def conv(self, draw, x, channels, same=False):
        (kernel, window), out = draw_window(draw, x, same), quantization(draw)
        weights = draw_weights(draw, [channels, *kernel, x.shape[3]], 0, x, out)
        return self.model.conv(next(self.names), x, weights, window, out, activation(draw, out))

    def depthwise(self, draw, x, multiplier=1, same=False):
        (kernel, window), out = draw_window(draw, x, same), quantization(draw)
        weights = draw_weights(draw, [1, *kernel, x.shape[3] * multiplier], 3, x, out)
        return self.model.depthwise(next(self.names), x, weights, window, out, activation(draw, out))

    def dense(self, draw, x, outputs):
        out = quantization(draw)
        weights = draw_weights(draw, [outputs, int(np.prod(x.shape[1:]))], 0, x, out, per_channel=False)
        return self.model.dense(next(self.names), x, weights, out, activation(draw, out))

    def pool(self, draw, x, kind):
        kernel, window = draw_window(draw, x, False, dilations=(1,))
        return self.model.pool(next(self.names), x, kind, kernel, window)

    def add(self, draw, a, b, kind="ADD"):
        out = Quantization(a.quantization.scale + b.quantization.scale, draw.between(-60, 60))
        return self.model.elementwise(next(self.names), kind, a, b, out)


def quantization(draw):
    return Quantization(float(np.float32(draw.rng.uniform(0.01, 0.1))), draw.zero_point())


def activation(draw, out):
    return draw.choice("NONE", "RELU", "RELU6") if out.zero_point < 0 else "NONE"


def draw_window(draw, x, same, dilations=(1, 1, 1, 2, 3)):
    """A kernel size and a window that fit. `same` keeps the image's size."""
    kernel, dilation = draw.pair(1, 1, 2, 3, 3, 3, 4, 5), draw.pair(*dilations)
    stride = (1, 1) if same else draw.pair(1, 1, 2, 2, 3)
    valid = Window(stride, dilation)
    if not same and draw.chance() and min(valid.output_size(x.shape[1:3], kernel)) > 0:
        return kernel, valid
    return kernel, Window(stride, dilation, same=True)


def draw_weights(draw, shape, axis, x, out, per_channel=True):
    """Some channels have a single weight of 1 or -1, so their scale is near 1 and their shift below 32."""
    rows = np.moveaxis(np.maximum(draw.array(shape, np.int8), -127), axis, 0).copy()
    flat = rows.reshape(len(rows), -1)
    for channel in np.flatnonzero(draw.rng.random(len(flat)) < (0.3 if per_channel else 0)):
        flat[channel] = 0
        flat[channel, draw.between(0, flat.shape[1] - 1)] = draw.choice(-1, 1)
    norms = np.maximum(np.linalg.norm(flat.astype(float), axis=1), 1)
    gains = draw.rng.uniform(0.3, 1.3, len(flat)) / norms if per_channel else np.array([0.8 / norms.mean()])
    # The bias undoes both zero points, which centres the stored results on 0.
    bias = flat.sum(axis=1) * x.quantization.zero_point - out.zero_point / gains
    bias += draw.rng.normal(0, SPREAD / 4, len(flat)) / gains
    return Weights(
        np.moveaxis(rows, 0, axis), gains * out.scale / x.quantization.scale, bias.astype(np.int32)
    )


def conv(network, draw):
    return network.conv(draw, network.image(draw), draw.size(40, 12))


def depthwise(network, draw):
    return network.depthwise(draw, network.image(draw), draw.choice(1, 1, 1, 2, 3, 8))


def dense(network, draw):
    x = network.input(draw, [draw.choice(1, 1, draw.size(20)), draw.size(200, 700)])
    return network.dense(draw, x, draw.size(140, 130))


def pool(network, draw):
    return network.pool(draw, network.image(draw), draw.choice("MAX", "AVERAGE"))


def softmax(network, draw):
    return network.model.softmax(
        next(network.names), network.input(draw, [draw.size(6, 50), 1 + draw.size(70, 1000)])
    )


def add(network, draw):
    a = network.input(draw, draw.shape())
    b = network.input(draw, [size if draw.chance(0.8) else 1 for size in a.shape])
    return network.add(draw, a, b, draw.choice("ADD", "ADD", "SUB"))


def pad(network, draw):
    amounts = [(0, 0), (draw.between(1, 3), draw.between(0, 2)), draw.pair(0, 1, 2), draw.pair(0, 0, 0, 3)]
    x = network.model.pad(next(network.names), network.image(draw), amounts)
    return draw.choice(
        lambda: x, lambda: network.conv(draw, x, draw.size(20)), lambda: network.depthwise(draw, x)
    )()


def classifier(network, draw):
    """Convolutions, some in residual blocks, then pooling, a dense layer and softmax."""
    x = network.input(draw, [1, draw.size(16, 50), draw.size(16, 50), draw.size(8, 4)])
    x = network.conv(draw, x, draw.size(24, 24))
    for _ in range(draw.between(1, 2)):
        residual = draw.chance()
        y = network.depthwise(draw, x, same=residual) if draw.chance() else x
        y = network.conv(draw, y, x.shape[3] if residual else draw.size(24), same=residual)
        x = network.add(draw, x, y) if residual else y
    x = network.dense(draw, network.pool(draw, x, draw.choice("MAX", "AVERAGE")), draw.between(2, 12))
    return network.model.softmax(next(network.names), x) if draw.chance(0.3) else x


@each_round
@each_target
@pytest.mark.parametrize("family", [conv, depthwise, dense, pool, softmax, add, pad, classifier])
def test_tuned_code_equals_tflite_micro(family, target, round_, tmp_path):
    sweep(Network, family, f"{family.__name__} {round_}", target, tmp_path)
