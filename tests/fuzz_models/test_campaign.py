"""A slice of the campaign, and proof that the fuzzer notices, blames and shrinks a fault."""

from dataclasses import replace

import numpy as np
import pytest

from dev.fuzz_models import check, reals
from dev.fuzz_models.__main__ import main
from dev.fuzz_models.check import PATHS, Checker, Fault
from dev.fuzz_models.generate import generate
from dev.fuzz_models.network import ARITHMETIC, KINDS, POOLS, SOURCES, WEIGHTED, Layer, Network
from dev.fuzz_models.shrink import shrink

DTCM_BYTES = 32 << 10


def dense(seed):
    return Network("int8", (Layer("input", seed=seed, shape=(2, 9)), Layer("dense", (0,), units=5)), (1,))


@pytest.mark.parametrize("path", PATHS)
def test_random_models_equal_their_reference(path, tmp_path, capsys):
    status = main(["--count=30", f"--path={path}", "--shrink=0", f"--out={tmp_path}"])
    printed = capsys.readouterr().out
    assert status == 0, printed
    assert printed.startswith(f"{path}: 30 models, 0 failed, 0 refused; kernels: ")
    assert path in printed.split("kernels: ")[1]


def test_the_generator_is_seeded_and_reaches_every_layer_of_every_kind():
    networks = [generate(seed) for seed in range(400)]
    assert generate(7) == networks[7]
    assert all(Network.from_json(network.to_json()) == network for network in networks)
    ops = {*SOURCES, *WEIGHTED, *POOLS, *ARITHMETIC, "concatenate", "pad", "transpose", "softmax"}
    for kind in KINDS:
        some = [network for network in networks if network.kind == kind]
        assert {layer.op for network in some for layer in network.layers} >= ops - {"sub", "mul"}
        assert max(value.size for network in some for value in reals.evaluate(network)) > DTCM_BYTES


def test_one_wrong_element_is_blamed_on_its_model(monkeypatch):
    def bounds(network, true_bounds=check.bounds):
        [(expected, _)] = true_bounds(network)
        expected = expected ^ (np.arange(10).reshape(2, 5) == 7 if network == dense(1) else 0)
        return [(expected.astype(np.int8),) * 2]

    monkeypatch.setattr(check, "bounds", bounds)
    [(network, fault)] = Checker(PATHS["rvv"]).failures([dense(seed) for seed in range(3)])
    assert (network, fault.kind) == (dense(1), "values")
    assert "1 of 10 elements wrong: [1, 2]" in fault.message


def test_a_layer_on_the_host_fails_and_is_written_out(tmp_path, capsys):
    (tmp_path / "network.json").write_text(dense(0).to_json())
    flags = ["--path=rvv", "--shrink=0", f"--out={tmp_path}", "--coralnpu-roofline-speedup-threshold=1e9"]
    assert main([f"--replay={tmp_path}/network.json", *flags]) == 1
    assert "on the host" in capsys.readouterr().out
    folder = tmp_path / "replay-rvv"
    assert Network.from_json((folder / "network.json").read_text()) == dense(0)
    assert (
        f"coralnpu run {folder}/case.tflite --input=@{folder}/input0.npy"
        in (folder / "command.sh").read_text()
    )


def test_a_failure_shrinks_to_what_causes_it():
    fault = Fault("values", "")

    class StridesFail:
        def failures(self, networks, _):
            for network in networks:
                if any(layer.op == "conv" and layer.stride[0] > 1 for layer in network.layers):
                    yield network, fault

    conv = Layer("conv", (1,), units=19, kernel=(3, 3), stride=(2, 2), biased=True, activation="RELU")
    layers = (Layer("input", shape=(2, 11, 13, 7)), Layer("depthwise", (0,)), conv, Layer("softmax", (2,)))
    small, _ = shrink(Network("int8", layers, (1, 3)), fault, StridesFail())
    assert [layer.op for layer in small.layers] == ["input", "conv"]
    assert small.layers[0].shape == (1, 1, 1, 1)
    assert replace(small.layers[1], stride=(1, 1)) == Layer("conv", (0,))
