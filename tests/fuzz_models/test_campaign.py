"""A slice of the campaign, and proof that the fuzzer draws every operator, and blames and shrinks."""

import faulthandler
import os
import pickle
import re
from functools import partial

import numpy as np
import pytest

from dev.command import ROOT
from dev.draw import Draw
from dev.fuzz_models.__main__ import main
from dev.fuzz_models.check import PATHS, Checker, Fault
from dev.fuzz_models.isolate import CrashError, isolated
from dev.fuzz_models.seeds import generate
from dev.fuzz_models.shrink import first_difference, shrink
from dev.fuzz_models.stablehlo.network import Layer, Network
from dev.fuzz_models.stablehlo.program import Program
from dev.fuzz_models.tflite.graph import main_subgraph
from dev.fuzz_models.tflite.grower import Grower
from dev.fuzz_models.tflite.table import TABLE, attempt, use
from dev.tflite_graph import FLOAT, INT8


def chain(*kinds, seed=0):
    g = Grower(Draw(seed), INT8)
    x = g.source((2, 5), INT8, (-3, 3))
    for kind in kinds:
        x = g.op(kind, [x], INT8)
    return g.graph()


def test_random_models_equal_their_reference(tmp_path, capsys):
    status = main(["--count=23", "--shrink=0", f"--out={tmp_path}"])
    printed = capsys.readouterr().out
    assert status == 0, printed
    for path, line, count in zip(list(PATHS)[:-1], printed.splitlines(), (23, 18, 10, 10, 3), strict=True):
        assert line.startswith(f"{path}: {count} models, 0 failed; kernels: ")
        assert path in {"split", "small"} or path in line.split("kernels: ")[1]


def test_a_seed_decides_the_model(tmp_path):
    files = [generate(seed).write(tmp_path)[0].read_bytes() for seed in (7, 7, 17)]
    assert files[0] == files[1] != files[2]


def test_every_operator_of_the_importer_is_drawn():
    def written(kind):
        growers = [Grower(Draw(seed), FLOAT) for seed in range(3)]
        assert all(attempt(g, partial(use, g, kind, fresh=True), 40) for g in growers), kind
        operators = [it for g in growers for it in main_subgraph(g.layers, []).operators]
        return {it.kind for operator in operators for it in operator.walk()}

    drawn = isolated(lambda: set().union(*map(written, TABLE)))
    table = (ROOT / "crates/import/tflite/src/operators/mod.rs").read_text()
    imported = re.findall(r'\(\s*"(\w+)",\s+(?:One|Many|Moves|Splits|Slots)\(', table)
    assert len(imported) > 150
    assert set(imported) - drawn == set()


def test_a_reference_that_aborts_does_not_end_the_fuzzer():
    with pytest.raises(CrashError, match="Abort"):
        isolated(lambda: faulthandler.disable() and os.abort())


def test_one_wrong_element_is_blamed_on_its_model_and_its_first_layer():
    graphs, checker = [chain("ABS", "RELU", seed=seed) for seed in range(3)], Checker(PATHS["rvv"])
    for layer in graphs[1].layers:
        layer.results[0].data[2, 1, 2] ^= 1
    [(graph, fault)] = checker.failures(graphs)
    assert (graph, fault.kind) == (graphs[1], "values")
    message = first_difference(graph, fault, checker).message
    assert message.startswith("layer0 (ABS of int8[2, 5]")
    assert "1 of 30 elements wrong: [2, 1, 2]" in message


def test_a_layer_on_the_host_fails_and_is_written_out(tmp_path, capsys):
    (tmp_path / "case.pickle").write_bytes(pickle.dumps(graph := chain("ABS")))
    flags = ["--path=rvv", "--shrink=0", f"--out={tmp_path}", "--coralnpu-roofline-speedup-threshold=1e9"]
    assert main([f"--replay={tmp_path}/case.pickle", *flags]) == 1
    assert "on the host" in capsys.readouterr().out
    folder = tmp_path / "replay-rvv"
    assert pickle.loads((folder / "case.pickle").read_bytes()).describe() == graph.describe()
    assert np.array_equal(np.load(folder / "expected0.npz")["low"], graph.outputs[0].data)
    command = (folder / "command.sh").read_text()
    assert f"coralnpu run {folder}/case.tflite --input=@{folder}/input0.npy" in command


def shrunk(case, fails):
    class Mock:
        def failures(self, cases, _):
            return ((case, Fault("values", "")) for case in cases if fails(case))

    return shrink(case, Fault("values", ""), Mock())[0]


def test_a_graph_shrinks_to_the_layers_that_fail_together():
    def kinds(graph):
        return [layer.operators[0].kind for layer in graph.layers]

    graph = chain("ELU", "HARD_SWISH", "ABS", "RELU", "ELU")
    assert kinds(shrunk(graph, lambda it: {"ABS", "RELU"} <= set(kinds(it)))) == ["ABS", "RELU"]


def test_a_network_shrinks_to_the_option_that_fails():
    conv = Layer("conv", (1,), units=19, kernel=(3, 3), stride=(2, 2), biased=True, activation="RELU")
    layers = (Layer("input", shape=(2, 11, 13, 7)), Layer("depthwise", (0,)), conv, Layer("softmax", (2,)))
    small = shrunk(
        Program(Network(layers, (1, 3))), lambda it: any(x.stride[0] > 1 for x in it.network.layers)
    )
    assert small.network.layers[0].shape == (1, 1, 1, 1)
    assert small.network.layers[1:] == (Layer("conv", (0,), stride=(2, 2)),)
