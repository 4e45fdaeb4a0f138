"""What keeps transformers and images with their channels first off the bus. Each result is onnxruntime's.

`TRANSFORMER_SEEDS=N` draws more models.
"""

import os

import numpy as np
import pytest

from dev.command import RVV_ONLY, compile_module
from tests.imports.onnx_net import Net

SEEDS = range(int(os.environ.get("TRANSFORMER_SEEDS", 6)))


@pytest.mark.parametrize(("heads", "steps"), [(3, 40), (4, 96), (2, 131), (1, 150)])
def test_the_scores_of_attention_stay_in_dtcm(heads, steps, tmp_path):
    net, depth = Net(), 8
    y = net.attend(*(net.input(1, steps, heads * depth) for _ in "qkv"), heads, depth)
    _, traffic = net.check(y, tmp_path)
    assert traffic < 2 * 4 * heads * steps * steps, "less than writing and reading them once"


def test_a_layer_norm_reads_its_input_once(tmp_path):
    net = Net()
    x = net.input(50, 200)
    _, traffic = net.check(net.op("LayerNormalization", x, net.weights(200), net.weights(200)), tmp_path)
    assert traffic < 2.5 * net.inputs[x].nbytes


def test_only_the_token_that_is_read_is_computed(tmp_path):
    net = Net()
    wide = net.op("Relu", net.op("MatMul", net.input(1, 300, 24), net.weights(96, 24).T))
    y = net.op("Gather", net.op("Softmax", net.op("MatMul", wide, net.weights(24, 96).T)), 7, axis=1)
    constants, traffic = net.check(y, tmp_path)
    assert traffic < constants + 1000


def dequantised(net, shape, bits, group):
    zeros = net.rng.integers(0, 16, (shape[0] // group, shape[1])) if bits == 4 else 128
    scales = np.float32(net.rng.uniform(-1, 1, (shape[0] // group, shape[1])) / 2 ** (bits + 2))
    steps = net.rng.integers(bits // 8, 2**bits, (shape[0] // group, group, shape[1])) - np.expand_dims(
        zeros, -2 * (bits == 4)
    )
    return (np.float32(steps) * scales[:, None]).reshape(shape)


NARROW = {
    "int4 in groups": (5.5, lambda net, shape: dequantised(net, shape, 4, 32)),
    "int4": (4.5, lambda net, shape: dequantised(net, shape, 4, shape[0])),
    "int8 in groups": (10, lambda net, shape: dequantised(net, shape, 8, 32)),
    "int8": (8.5, lambda net, shape: dequantised(net, shape, 8, shape[0])),
    "float16": (16, lambda net, shape: np.float32(np.float16(net.weights(*shape) ** 3))),
    "bfloat16": (16, lambda net, shape: (net.weights(*shape).view(np.uint32) & 0xFFFF0000).view(np.float32)),
}


@pytest.mark.parametrize(("rows", "depth", "units"), [(1, 256, 96), (21, 96, 112), (32, 640, 48)])
@pytest.mark.parametrize("name", NARROW)
def test_narrow_weights_stay_narrow_for_one_row_and_for_many(name, rows, depth, units, tmp_path):
    net, (bits, make) = Net(), NARROW[name]
    constants, _ = net.check(net.op("MatMul", net.input(rows, depth), make(net, (depth, units))), tmp_path)
    assert constants < 1.45 * depth * units * bits / 8


def test_gelu_keeps_its_edges(tmp_path):
    net = Net()
    x = net.input(4, 64)
    net.inputs[x] *= np.float32([[1], [3], [30], [1e-20]])
    net.inputs[x][0, :6] = [np.nan, np.inf, 3e38, -3e38, 0, -5.657]
    net.check(net.op("Gelu", x), tmp_path)


@pytest.mark.parametrize("after", ["Identity", "Abs"])
def test_a_sigmoid_keeps_its_edges_and_its_small_results(after, tmp_path):
    x = np.float32([np.nan, -np.nan, np.inf, -np.inf, 3e38, -3e38, 0, -90, 18, *np.linspace(-87, 17, 503)])
    net = Net()
    net.save(net.op(after, net.op("Sigmoid", net.input(x.size))), tmp_path / "m.onnx")
    [y] = compile_module(tmp_path / "m.onnx", tmp_path).run([x]).outputs
    np.testing.assert_array_equal(y[:9], [np.nan, np.nan, 1, 0, 1, 0, 0.5, 0, 1])
    np.testing.assert_allclose(y[9:], 1 / (1 + np.exp(-np.float64(x[9:]))), rtol=9e-7)


@pytest.mark.parametrize("sides", [(150, 149), (2, 9001), (20_000,), (7, 31, 64)])
def test_a_long_mean_of_equal_floats_does_not_drift(sides, tmp_path):
    net = Net()
    x = net.op("Conv", net.input(1, 1, *sides), np.ones((8, 1, *[1] * len(sides)), np.float32))
    net.save(net.op("GlobalAveragePool", net.op("Clip", x, np.float32(0.3))), tmp_path / "m.onnx")
    [y] = compile_module(tmp_path / "m.onnx", tmp_path).run(list(net.inputs.values())).outputs
    np.testing.assert_allclose(y, np.float64(net.inputs["x0"].clip(0.3)).mean(), rtol=4e-5)


@pytest.mark.parametrize("groups", [1, 2])
def test_windows_slide_over_the_columns_of_the_matrix_unit(groups, tmp_path):
    net = Net()
    net.check(
        net.op("Conv", net.input(1, 4, 5, 6, 5), net.input(6, 4 // groups, 2, 2, 1), group=groups), tmp_path
    )


def flags_of(rng):
    return [f"--coralnpu-dtcm-size-kb={rng.choice([10, 16, 32])}", *([RVV_ONLY] * (rng.random() < 0.25))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_encoder(seed, tmp_path):
    net = Net(seed)
    heads, steps, depth = (int(net.rng.integers(*bounds)) for bounds in [(1, 5), (2, 110), (2, 25)])
    masks = [None, net.input(1, 1, 1, steps), np.triu(np.full((steps, steps), -1e9, np.float32), 1)]
    y = net.block(net.input(1, steps, heads * depth), heads, depth, masks[seed % 3])
    if net.rng.random() < 0.4:
        first, stride = int(net.rng.integers(steps)), int(net.rng.integers(1, 9))
        y = net.op("Slice", y, [first], [int(net.rng.integers(first, steps)) + 1], [1], [stride])
    net.check(y, tmp_path, *flags_of(net.rng))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network_with_its_channels_first(seed, tmp_path):
    net = Net(seed)
    channels = int(net.rng.integers(1, 9))
    y = net.input(int(net.rng.integers(1, 3)), channels, *net.rng.integers(9, 60, 2).tolist())
    y = net.op("Abs", y) if seed % 2 else y
    for _ in range(net.rng.integers(1, 4)):
        side, units = int(net.rng.choice([1, 1, 3])), int(net.rng.integers(2, 33))
        weights, stride = net.weights(units, channels, side, side), int(net.rng.choice([1, 1, 2]))
        y, channels = net.op("Conv", y, weights, pads=[side // 2] * 4, strides=[stride] * 2), units
        y = net.op(str(net.rng.choice(["Relu", "Tanh", "Identity"])), y)
    net.check(y, tmp_path, *flags_of(net.rng))
