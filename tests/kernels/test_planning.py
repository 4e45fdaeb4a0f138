"""What planning a whole model saves, each time with the reference's bytes."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from dev.command import DMA, RVV_ONLY, compile_module
from dev.draw import Draw
from dev.tflite import Quantization, Weights, Window, run_litert, run_tflite_micro
from dev.tflite_graph import SAME, UINT8, Graph
from tests.kernels.test_tflite import Network, draw_weights
from tests.support import assert_all_tuned

RELU = Quantization(0.05, -128)
each_core = pytest.mark.parametrize("flags", [(), (RVV_ONLY,)], ids=["zvt", "rvv"])


@dataclass
class Outcome:
    plan: str
    statistics: list

    def size(self, name):
        return int(re.search(rf"{name} (\d+) B", self.plan)[1])

    @property
    def cycles(self):
        return sum(record["cycles"]["total"] for record in self.statistics)


def checked(model, inputs, folder, *flags, reference=run_tflite_micro):
    (source := folder / "case.tflite").write_bytes(model)
    module = compile_module(source, folder, [f"--coralnpu-dump-plan-to={folder / 'plan'}", *flags])
    run, [expected] = module.run(inputs), reference(model, inputs)
    assert len(np.unique(expected)) > 20, "a result that saturates would hide a fault"
    np.testing.assert_array_equal(run.outputs[0], expected)
    assert_all_tuned(module, run)
    return Outcome((folder / "plan").read_text(), run.statistics)


class Layers(Network):
    def __init__(self, seed=0):
        super().__init__()
        self.draw = Draw(seed)

    def convolve(self, x, channels, kernel=1, stride=1, alive=None):
        """Without `channels` it is depthwise. Only the first `alive` of them are ever above zero."""
        shape, axis = (
            ([channels, kernel, kernel, x.shape[3]], 0) if channels else ([1, kernel, kernel, x.shape[3]], 3)
        )
        weights = draw_weights(self.draw, shape, axis, x, RELU)
        if alive:
            dead = self.draw.rng.permutation(channels)[alive:]
            weights.values[dead], weights.bias[dead] = 0, -100
        layer = self.model.conv if channels else self.model.depthwise
        return layer(next(self.names), x, weights, Window((stride, stride), same=True), RELU, "RELU")

    def check(self, result, folder, *flags):
        return checked(self.model.serialize([result]), self.inputs, folder, *flags)


@each_core
def test_large_activations_stay_in_dtcm_through_a_residual_block_and_a_pool(flags, tmp_path):
    net = Layers()
    x = net.convolve(net.input(net.draw, [1, 61, 40, 3]), 16, 3)
    y = net.convolve(net.convolve(x, None, 3), 16)
    y = net.model.pool("pool", net.add(net.draw, x, y), "MAX", (2, 2), Window((2, 2)))
    outcome = net.check(y, tmp_path, *flags)
    assert "repeat" in outcome.plan
    assert outcome.size("arena") < np.prod(x.shape) / 2


@each_core
def test_an_expansion_runs_in_slices_of_its_channels(flags, tmp_path):
    net = Layers()
    wide = net.convolve(net.input(net.draw, [1, 10, 9, 112]), 512)
    outcome = net.check(net.convolve(wide, None, 3, stride=2), tmp_path, *flags)
    assert outcome.size("arena") < np.prod(wide.shape)


@each_core
def test_channels_without_weights_are_not_computed_or_stored(flags, tmp_path):
    net = Layers()
    x = net.convolve(net.input(net.draw, [1, 6, 7, 32]), 256, alive=11)
    x = net.model.pool("pool", net.convolve(x, None, 3), "AVERAGE", (2, 2), Window())
    outcome = net.check(net.convolve(x, 64), tmp_path, *flags)
    assert outcome.size("constants") < (32 + 9 + 64) * 256 / 4


@pytest.mark.parametrize("seed", range(3))
def test_an_addition_is_exact_for_every_pair_of_bytes(seed, tmp_path):
    net = Layers(seed)
    a, b = (net.input(net.draw, [1, 256, 256]) for _ in "ab")
    net.inputs = list(np.indices([256, 256], np.uint8)[:, None].view(np.int8))
    net.check(net.add(net.draw, a, b), tmp_path)


@pytest.mark.parametrize(
    ("depth", "channels", "spread"), [(64, 32, 45), (44, 16, 30), (200, 48, 12), (27, 8, 60)]
)
def test_sums_in_16_bits_hold_the_extreme_inputs_of_each_channel(depth, channels, spread, tmp_path):
    net = Layers()
    values = net.draw.rng.normal(0, spread, [channels, 1, 1, depth]).clip(-127, 127).astype(np.int8)
    x = net.model.input("x", [1, 2, channels, depth], Quantization(1.0, 0))
    greatest = np.where(values.reshape(channels, depth) < 0, -128, 127).astype(np.int8)
    net.inputs = [np.stack([greatest, ~greatest])[None]]
    weights = Weights(
        values, 1 / np.abs(values.astype(int)).sum(axis=(1, 2, 3)), np.zeros(channels, np.int32)
    )
    net.check(net.model.conv("y", x, weights, Window(), Quantization(1.1, 0), "NONE"), tmp_path, RVV_ONLY)


@pytest.mark.parametrize(("kernel", "depth"), [(1, 40), (3, 3), (3, 16)])
def test_the_zero_point_of_uint8_weights_takes_no_pass_of_its_own(kernel, depth, tmp_path):
    g = Graph(UINT8)
    x = g.x([1, 13, 18, depth])
    w = g.weights([24, kernel, kernel, depth], kernel * kernel * depth)
    options = {"padding": SAME, "strideH": 1, "strideW": 1}
    y = g.op("CONV_2D", [x, w, g.bias(x, w, 24)], g.y([1, 13, 18, 24]), "Conv2D", **options)
    outcome = checked(g.file(y), g.inputs, tmp_path, reference=run_litert)
    names = [record["dispatch"]["name"] for record in outcome.statistics]
    assert len([name for name in names if re.search("reduction|conv|matmul", name)]) == 1, names


def test_the_next_weights_are_fetched_while_a_layer_computes(tmp_path):
    net = Layers()
    x = net.input(net.draw, [1, 11, 9, 64])
    for _ in range(2):
        x = net.convolve(net.convolve(x, None, 3), 64)
    plain, fetching = (net.check(x, tmp_path, *flags) for flags in ([], [DMA]))
    assert "beside DMA" in fetching.plan
    assert fetching.cycles < 0.96 * plain.cycles


def test_nothing_is_fetched_beside_a_layer_that_keeps_the_bus_busy(tmp_path):
    net = Layers()
    x = net.input(net.draw, [1, 1, 1, 128])
    for channels in (128, 8, 128):
        x = net.convolve(x, channels)
    plain, fetching = (net.check(x, tmp_path, *flags) for flags in ([], [DMA]))
    assert fetching.cycles <= plain.cycles
