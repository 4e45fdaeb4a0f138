"""Each kind of advice is followed as a user would, and gives the saving that it promised."""

import json
import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from dev.command import coralnpu, read_statistics
from dev.tflite import Model, Tensor, Window
from tests.check.support import write
from tests.report.support import SAME, UNIT, weights
from tests.support import TUNED


def advised(model, *flags):
    """The cycles of a model, the first advice of each kind, and the changes that are not advised."""
    document = json.loads(coralnpu("report", model, *flags, "--format=json").stdout)
    assert all(it["saved_share"] >= 0.01 for it in document["advice"])
    return (
        document["totals"]["cycles"],
        {it["kind"]: it for it in document["advice"][::-1]},
        document["tried"],
    )


def cycles(model, x, *flags):
    """Those of a plain run, all of which is tuned code on the NPU."""
    np.save(model.with_suffix(".npy"), x)
    (file := model.with_suffix(".jsonl")).unlink(missing_ok=True)
    flags = [*flags, "--coralnpu_stats_format=json", f"--coralnpu_stats_file={file}", "--layers"]
    assert " host " not in coralnpu("run", model, f"--input=@{model.with_suffix('.npy')}", *flags).stdout
    assert {it["codegen"] for it in read_statistics(file)} <= TUNED
    return sum(it["cycles"]["total"] for it in read_statistics(file))


def assert_kept(advice, before, after):
    assert before - after == pytest.approx(advice["saved_cycles"], rel=0.1)


def test_changes_to_the_chip(tmp_path):
    model, rng = Model(), np.random.default_rng(0)
    x = model.conv(
        "a", model.input("x", (1, 24, 24, 32), UNIT), weights(rng, (64, 3, 3, 32)), SAME, UNIT, "RELU"
    )
    file = write(
        tmp_path / "m.tflite",
        model.serialize([model.conv("b", x, weights(rng, (64, 3, 3, 64)), SAME, UNIT, "RELU")]),
    )
    zeros = np.zeros((1, 24, 24, 32), np.int8)

    def board(*lines):
        return "--system=" + str(write(tmp_path / "board.toml", "\n".join(["base = 'rvv'", *lines])))

    slow, lacking = "weights = 'ddr'", "dma_engine = false"
    before, advice, _ = advised(file, board(slow, lacking))
    assert before == cycles(file, zeros, board(slow, lacking))
    size, flag = re.search(r"(dtcm_kib = \d+).* (--\S+=\d+)", advice["dtcm"]["how"]).groups()
    assert_kept(advice["dtcm"], before, cycles(file, zeros, board(slow, lacking, size)))
    assert_kept(advice["dtcm"], before, cycles(file, zeros, board(slow, lacking), flag))
    assert_kept(
        advice["dma"],
        before,
        cycles(file, zeros, board(slow, *re.findall(r"\w+ = true", advice["dma"]["how"]))),
    )
    assert_kept(advice["weights"], before, cycles(file, zeros, board("weights = 'sram'", lacking)))

    _, advice, tried = advised(
        file, board(slow, "fetch_by_dma = true", "dtcm_kib = 1024", "[memory.sram]", "size_kib = 64")
    )
    assert (advice, [it["kind"] for it in tried]) == ({}, ["weights"])
    assert "does not fit" in tried[0]["failure"]


def tflite_model(channels, floats, seed):
    model, rng, shape = Model(), np.random.default_rng(seed), (1, 16, 16, 16)
    if floats:
        x = Tensor(model._tensor("real", shape, "FLOAT32"), shape, UNIT)
        model._graph.inputs.append(x.index)
        x = model._operator("QUANTIZE", [x.index], model._activation("x", shape, UNIT), None, {})
    else:
        x = model.input("x", shape, UNIT)
    x = model.conv("first", x, weights(rng, (channels, 1, 1, 16)), SAME, UNIT, "RELU")
    y = model.depthwise("each", x, weights(rng, (1, 3, 3, channels), channels), SAME, UNIT, "RELU")
    x = model.conv(
        "last",
        model.elementwise("sum", "ADD", x, y, UNIT),
        weights(rng, (16, 1, 1, channels)),
        Window(),
        UNIT,
        "NONE",
    )
    if floats:
        x = model._operator(
            "DEQUANTIZE", [x.index], Tensor(model._tensor("y", shape, "FLOAT32"), shape, UNIT), None, {}
        )
    return model.serialize([x])


def onnx_model(channels, floats, seed):
    rng, nodes, shape = np.random.default_rng(seed), [], (1, 16, 16, 16)
    constants = {"scale": np.float32(0.05), "zero": np.int8(0)}

    def node(kind, name, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(name, x, dims, **attributes):
        constants[f"{name}.w"], constants[f"{name}.s"] = (
            rng.integers(-99, 99, dims, np.int8),
            np.full(dims[0], 0.002, "f"),
        )
        w = node("DequantizeLinear", f"{name}.real", f"{name}.w", f"{name}.s", axis=0)
        y = node("Conv", name, node("DequantizeLinear", f"{name}.x", x, "scale", "zero"), w, **attributes)
        return node("QuantizeLinear", f"{name}.y", y, "scale", "zero")

    x = conv(
        "first",
        node("QuantizeLinear", "stored", "x", "scale", "zero") if floats else "x",
        (channels, 16, 1, 1),
    )
    x = conv("last", conv("each", x, (channels, 1, 3, 3), group=channels, pads=[1] * 4), (16, channels, 1, 1))
    y = node("DequantizeLinear", "y", x, "scale", "zero") if floats else x
    ports = [
        [helper.make_tensor_value_info(it, TensorProto.FLOAT if floats else TensorProto.INT8, shape)]
        for it in ("x", y)
    ]
    graph = helper.make_graph(
        nodes, "g", *ports, [numpy_helper.from_array(it, name) for name, it in constants.items()]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


@pytest.mark.parametrize(("make", "suffix"), [(tflite_model, "tflite"), (onnx_model, "onnx")])
def test_changes_to_the_model(tmp_path, make, suffix):
    def file(*settings):
        return write(tmp_path / f"m.{suffix}", make(*settings))

    np.save(tmp_path / "x.npy", zeros := np.zeros((1, 16, 16, 16), np.float32))
    before, advice, _ = advised(file(35, True, 0), f"--input=@{tmp_path}/x.npy")
    assert_kept(advice["boundary"], before, cycles(file(35, False, 0), zeros.astype(np.int8)))
    assert advice["channels"]["change"] == 'Give "first" 32 channels, not 35'
    # Training again gives other weights.
    assert_kept(advice["channels"], before, cycles(file(32, True, 1), zeros))


def test_trying_changes_leaves_the_users_own_dumps_alone(tmp_path):
    model, dump = write(tmp_path / "m.tflite", tflite_model(16, False, 0)), tmp_path / "placement.json"
    _, advice, tried = advised(model, f"--coralnpu-dump-placement-to={dump}")
    assert sorted(it["kind"] for it in [*advice.values(), *tried]) == ["dma", "dtcm", "dtcm"]
    assert json.loads(dump.read_text())["dtcm_bytes"] == 32 << 10
