"""Each kind of fault that the fuzzer has found, as a small network."""

from dataclasses import replace

import pytest

from dev.fuzz_models.check import PATHS, Checker
from dev.fuzz_models.network import Layer, Network


def image(*shape, span=(-3.0, 3.0), **choices):
    return Layer("input", shape=shape, span=span, **choices)


def assert_right(kind, *layers, path="zvt"):
    checker = Checker(PATHS[path])
    assert [fault for _, fault in checker.failures([Network(kind, layers, (len(layers) - 1,))])] == []
    assert checker.kernels


@pytest.mark.parametrize(("kind", "beta", "span"), [("int8", 0.3, 9.0), ("uint8", 4.0, 20.0)])
def test_a_quantised_softmax_with_a_beta(kind, beta, span):
    assert_right(kind, image(300, 7, span=(-span, span)), Layer("softmax", (0,), beta=beta))


def test_a_concatenation_of_uint8_changes_the_scales_of_its_parts():
    parts = image(2, 90, 3), image(2, 50, 3, span=(0.0, 7.0)), image(2, 1, 3, range="coarse")
    assert_right("uint8", *parts, Layer("concatenate", (0, 1, 2), axis=1, range="wider"))


@pytest.mark.parametrize("same", [False, True])
def test_an_average_of_uint8_rounds_halves_up(same):
    pool = Layer("average_pool", (0,), kernel=(4, 2), stride=(1, 2), same=same)
    assert_right("uint8", image(1, 6, 7, 5), pool)


def test_a_sum_whose_weights_are_all_zero_has_tuned_code():
    conv = Layer("conv", (0,), seed=674686768, kernel=(2, 17), biased=True, uneven=True)
    assert_right("int8", image(1, 2, 17, 4), conv)


def test_a_sum_whose_weights_are_all_minus_one_has_tuned_code():
    conv = Layer("conv", (0,), seed=1393267661, uneven=True, range="symmetric")
    assert_right("uint8", image(1, 1, 1, 2, span=(-1.0, 1.0), seed=1091034633), conv)


def test_the_general_path_rounds_bf16_between_fused_operations():
    dense = Layer("dense", (0,), units=9, biased=True)
    assert_right("bfloat16", image(5, 12), dense, Layer("softmax", (1,), beta=0.3), path="general")


@pytest.mark.parametrize(
    "layer",
    [
        Layer("add", (0, 0), activation="RELU6"),
        Layer("conv", (0,), units=4, kernel=(3, 2), stride=(2, 1), same=True, activation="RELU6"),
        Layer("depthwise", (0,), units=2, kernel=(2, 2), dilation=(1, 2), activation="RELU6"),
        Layer("dense", (0,), units=5, activation="RELU6"),
    ],
    ids=lambda layer: layer.op,
)
def test_the_bound_of_an_activation_half_way_between_two_steps(layer):
    """With a scale of 12 / 255, 6 is 127.5 steps from zero in float32, and less in float64."""
    assert_right("int8", image(1, 5, 6, 7, span=(-9.0, 9.0)), replace(layer, range="symmetric"))
