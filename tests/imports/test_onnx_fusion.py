"""What is done in the kernel before it, or in integers: interleaving, joining, rescaling and normalising."""

import json
import re

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

from dev.command import compile_module, coralnpu
from tests.imports.onnx_net import Net, reference
from tests.imports.test_onnx_speed import SEEDS, flags_of

ACTIVATIONS = {
    "Identity": lambda net, x: x,
    "Relu": lambda net, x: net.op("Relu", x),
    "Clip": lambda net, x: net.op("Clip", x, np.float32(-0.3), np.float32(0.7)),
    "LeakyRelu": lambda net, x: net.op("LeakyRelu", x),
    "SiLU": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
}


def verified(path, *flags):
    """Gives the report's layers that have a kernel."""
    printed = coralnpu("verify", path, *flags).stdout
    assert re.search(r"(\d+) of \1 dispatches", printed) and "OK: " in printed
    layers = json.loads(coralnpu("report", path, "--format=json", "--no-advice", *flags).stdout)["layers"]
    return [it for it in layers if it["cycles"]]


def enlarged(net, x, channels, units, side, stride=2, rank=2):
    pads = [max(side - stride, 0) // 2] * 2 * rank
    weights = net.weights(channels, units, *[side] * rank)
    return net.op("ConvTranspose", x, weights, net.weights(units), strides=[stride] * rank, pads=pads)


@pytest.mark.parametrize("activation", ["Identity", "Relu"])
def test_a_transposed_convolution_stores_bytes_where_they_belong(activation, tmp_path):
    net = Net()
    y = ACTIVATIONS[activation](net, enlarged(net, net.input(1, 12, 20, 20), 12, 16, 2))
    y = net.op("Conv", y, net.weights(4, 16, 1, 1))
    layers = verified(*net.quantised(y, tmp_path, per_channel=True))
    assert not [it for layer in layers for it in layer["writes"] if it.endswith("i32")]
    assert activation == "Relu" or not [it for it in layers[1:-1] if not it["macs"]]


def test_the_parts_of_a_concatenation_are_written_in_place(tmp_path):
    net = Net()
    x = net.op("Conv", net.input(1, 3, 30, 30), net.weights(8, 3, 1, 1))
    first = net.op("Conv", x, net.weights(16, 8, 1, 1))
    second = net.op("Conv", first, net.weights(16, 16, 1, 1))
    y = net.op("Conv", net.op("Concat", first, second, axis=1), net.weights(4, 32, 1, 1))
    net.save(y, tmp_path / "m.onnx")
    assert not [it for it in verified(tmp_path / "m.onnx") if "memcpy" in it["dispatch"]]


def test_a_row_names_the_operators_of_its_table_and_not_the_next_layer(tmp_path):
    net = Net()
    y = ACTIVATIONS["SiLU"](net, net.op("Conv", net.input(1, 3, 12, 12), net.weights(16, 3, 3, 3)))
    layers = verified(*net.quantised(net.op("Conv", y, net.weights(8, 16, 3, 3)), tmp_path))
    rows = [[it["kind"] for it in layer["operators"]] for layer in layers if layer["macs"]]
    assert [[it for it in row if "uantize" not in it] for row in rows] == [
        ["Conv", "Sigmoid", "Mul"],
        ["Conv"],
    ]


def run_from_bytes(net, x, function, folder, scale=0.05, zero=-7):
    """The results of `function` of the floats that `x` stands for: ours, and onnxruntime's."""
    name, parameters = net.input(*x.shape), (np.float32(scale), np.int8(zero))
    net.inputs[name] = np.float32(x - zero) * parameters[0]
    real = net.op("DequantizeLinear", net.op("QuantizeLinear", name, *parameters), *parameters)
    net.save(function(real), folder / "m.onnx")
    module = compile_module(folder / "m.onnx", folder, [f"--coralnpu-dump-kernels-to={folder / 'kernels'}"])
    return module.run([net.inputs[name]]).outputs[0], reference(folder / "m.onnx").run(None, net.inputs)[0]


@pytest.mark.parametrize("ratio", [0.013, 0.37, 0.5, 0.97, 1.61, 2, 40, 700])
def test_a_change_of_scale_is_exact_for_every_byte(ratio, tmp_path):
    net, parameters = Net(), (np.float32(0.05 / ratio), np.int8(11))
    x = np.arange(-128, 128).repeat(8)

    def rescaled(real):
        """The pool takes bytes, so they are stored."""
        y = net.op("Reshape", net.op("QuantizeLinear", real, *parameters), [1, 1, -1])
        return net.op("DequantizeLinear", net.op("MaxPool", y, kernel_shape=[2]), *parameters)

    np.testing.assert_array_equal(*run_from_bytes(net, x, rescaled, tmp_path))
    code = "".join(it.read_text() for it in (tmp_path / "kernels").glob("*.s"))
    assert ("vluxei" in code) == (ratio == 0.5), "only halves that go to the even step need a table"


@pytest.mark.parametrize("width", [3, 50, 4000])
def test_the_moments_of_bytes_do_not_cancel(width, tmp_path):
    net = Net()
    x = np.vstack([np.full((3, width), [[127], [-128], [101]]), net.rng.integers(-128, 128, (2, width))])
    x[0, 0], x[1, 1:] = 126, -127
    got, _ = run_from_bytes(
        net,
        x,
        lambda it: net.op("LayerNormalization", it, np.ones(width, np.float32), epsilon=1e-12),
        tmp_path,
    )
    exact = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12 / 0.05**2)
    np.testing.assert_allclose(got, exact, rtol=1e-4, atol=1e-3)
    assert not got[2].any()


@pytest.mark.parametrize("scale", [0.002, 0.05, 3])
def test_a_softmax_of_bytes(scale, tmp_path):
    net = Net()
    x = np.vstack([np.full(70, -128), [127] + [-128] * 69, *net.rng.integers(-128, 128, (20, 70))])
    got, expected = run_from_bytes(net, x, lambda it: net.op("Softmax", it), tmp_path, scale)
    np.testing.assert_allclose(got, expected, rtol=2e-5, atol=1e-30)


def decoder(net):
    rng, rank = net.rng, int(net.rng.choice([1, 2, 2, 2]))

    def activated(x):
        return ACTIVATIONS[rng.choice(list(ACTIVATIONS))](net, x)

    def mixed(x, channels, side):
        units = int(rng.choice([3, 4, 8, 16, 24]))
        weights = net.weights(units, channels, *[side] * rank)
        return activated(net.op("Conv", x, weights, pads=[side // 2] * 2 * rank)), units

    channels = int(rng.integers(1, 20))
    y = net.input(
        int(rng.choice([1, 1, 2])), channels, *rng.integers(3, 15 if rank == 2 else 90, rank).tolist()
    )
    for step in rng.permutation(["enlarge", "join", rng.choice(["enlarge", "join", "normalise"])]):
        if step == "enlarge":
            units = int(rng.choice([1, 5, 8, 16, 20]))
            y = enlarged(
                net, y, channels, units, int(rng.integers(1, 6)), int(rng.choice([1, 2, 2, 3])), rank
            )
            y, channels = activated(y), units
        elif step == "join":
            parts = [mixed(y, channels, int(rng.choice([1, 3])))]
            parts.append(mixed(*(parts[0] if rng.random() < 0.5 else (y, channels)), int(rng.choice([1, 3]))))
            parts += [(y, channels)] * int(rng.random() < 0.3)
            y, channels = net.op("Concat", *(it for it, _ in parts), axis=1), sum(it for _, it in parts)
        else:
            y = net.op("InstanceNormalization", y, net.weights(channels), net.weights(channels), epsilon=0.01)
    return mixed(y, channels, int(rng.choice([1, 3])))[0] if rng.random() < 0.7 else y


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_decoder(seed, tmp_path):
    net = Net(seed)
    y, flags = decoder(net), flags_of(net.rng)
    net.check(y, tmp_path, *flags)
    kind = [QuantType.QInt8, QuantType.QUInt8][seed % 2]
    verified(*net.quantised(y, tmp_path, per_channel=seed % 3 > 0, activation_type=kind), *flags)
