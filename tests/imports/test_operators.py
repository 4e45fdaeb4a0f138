"""TFLite's operators against tflite-micro. All the cases of a type are one model, which is quicker."""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, compile_module, coralnpu
from dev.tflite import Quantization, run_tflite_micro
from tests.imports.graph import FLOAT, INT8, INT16, UINT8, Graph
from tests.imports.operators import CASES, conv, dense, depthwise, lstm
from tests.support import assert_all_tuned, assert_one_line_failure

#: These lists name operators, or single cases.
NOT_IN_MICRO = {
    "GELU", "POW", "REDUCE_ANY", "REDUCE_PROD", "RELU_0_TO_1", "RELU_N1_TO_1", "SELECT", "SIGN", "TILE",
}  # fmt: skip
FLOAT_ONLY = {
    "CEIL", "COS", "EXP", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "L2_POOL_2D", "LOG", "NEG", "ROUND", "SIN",
    "SQRT", "SQUARE",
    # tflite-micro pads with 0, and not with the zero point as LiteRT and we do.
    "SPACE_TO_BATCH_ND",
}  # fmt: skip
NOT_INT16 = {
    "ARG_MAX", "ARG_MIN", "BATCH_TO_SPACE_ND", "DEPTH_TO_SPACE", "DIV", "ELU", "EMBEDDING_LOOKUP", "EQUAL",
    "FILL", "GATHER", "GATHER_ND", "GREATER", "GREATER_EQUAL", "HARD_SWISH", "L2_NORMALIZATION", "LESS",
    "LESS_EQUAL", "MIRROR_PAD", "NOT_EQUAL", "PRELU", "QUANTIZE:to_uint8", "REDUCE_MAX", "REDUCE_MIN",
    "RESIZE_BILINEAR", "SPACE_TO_DEPTH", "ZEROS_LIKE", "ADD_N", "CUMSUM", "LOG_SOFTMAX",
}  # fmt: skip
LEFT_OUT = {
    FLOAT: {"DEQUANTIZE", "QUANTIZE"},
    INT8: FLOAT_ONLY,
    INT16: FLOAT_ONLY | NOT_INT16,
}


def is_in(name, names):
    return not names.isdisjoint({name, name.split(":")[0]})


def save(graph, results, folder):
    (folder / "m.tflite").write_bytes(graph.file(results))
    return folder / "m.tflite"


def compare(graph, results, folder):
    """Runs on the NPU, and compares each result, which `results` gives with its name."""
    path = save(graph, [result for _, result in results], folder)
    module = compile_module(path, folder)
    run = module.run(graph.inputs, results=len(results))
    expected = run_tflite_micro(path.read_bytes(), graph.inputs)
    for (name, _), got, wanted in zip(results, run.outputs, expected, strict=True):
        if wanted.dtype == FLOAT:
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name, strict=True)
    return module, run


def build(graph, names):
    made = [(name, CASES[name](graph)) for name in names]
    return [(name, y) for name, result in made for y in (result if isinstance(result, list) else [result])]


@pytest.mark.parametrize("kind", LEFT_OUT)
def test_operators_equal_tflite_micro_on_the_npu(kind, tmp_path):
    graph, left_out = Graph(kind), NOT_IN_MICRO | LEFT_OUT[kind]
    names = [name for name in CASES if not is_in(name, left_out) and "LSTM" not in name]
    module, _ = compare(graph, build(graph, names), tmp_path)
    assert {placed["device"] for placed in module.placement} == {"npu"}


@pytest.mark.parametrize("kind", LEFT_OUT)
def test_lstms_equal_tflite_micro_on_tuned_code(kind, tmp_path):
    graph = Graph(kind, seed=1)
    results = build(graph, [name for name in CASES if "LSTM" in name])
    results.append(("stacked", lstm(graph, x=lstm(graph, steps=40))))
    module, run = compare(graph, results, tmp_path)
    assert_all_tuned(module, run)
    assert len(run.statistics) > 2 * 40 * 2 > 2 * len(module.placement)


def test_16x8_layers_are_tuned_even_where_32_bits_overflow(tmp_path):
    graph = Graph(INT16)
    x = graph.feed(graph.value((2, 700), Quantization(1e-4, 0)), [[32767] * 700, [-32768] * 700])
    weights = graph.constant([[127] * 700, [-127] * 700, [5] * 700], INT8, np.float32([1e-3]))
    y = graph.op(
        "FULLY_CONNECTED",
        [x, weights, graph.bias(x, weights, 3)],
        graph.y((2, 3), (-400, 400)),
        "FullyConnected",
    )
    assert_all_tuned(
        *compare(graph, [("full", y), ("conv", conv(graph)), ("depthwise", depthwise(graph))], tmp_path)
    )


def test_quantize_saturates_and_rounds_halves_away_from_zero(tmp_path):
    graph = Graph(INT8)
    x = graph.feed(graph.value((8,), dtype=FLOAT), [0.25, -0.25, 1.25, -1.25, 0.24999999, 64, -70, 1e8])
    _, run = compare(
        graph, [("y", graph.op("QUANTIZE", [x], graph.value((8,), Quantization(0.5, 3))))], tmp_path
    )
    assert run.outputs[0].tolist() == [4, 2, 6, 0, 3, 127, -128, 127]


def test_int4_weights(tmp_path):
    graph = Graph(INT8)
    x, weights = graph.x((1, 40)), graph.nibbles((24, 40))
    y = graph.op(
        "FULLY_CONNECTED", [x, weights, graph.bias(x, weights, 24)], graph.y((1, 24)), "FullyConnected"
    )
    assert_all_tuned(*compare(graph, [("y", y)], tmp_path))


def verify(graph, results, folder, *flags):
    return coralnpu("verify", save(graph, results, folder), "--samples=1", *flags).stdout


def test_operators_that_only_litert_has(tmp_path):
    graph = Graph(FLOAT)
    results = build(graph, [name for name in CASES if is_in(name, NOT_IN_MICRO - {"POW"})])
    assert "LiteRT (tflite-micro cannot run it: " in verify(graph, [y for _, y in results], tmp_path)


def test_a_uint8_model_takes_and_gives_uint8(tmp_path):
    graph = Graph(UINT8)
    results = build(graph, ["CONV_2D:skips", "DEPTHWISE_CONV_2D", "ADD", "MUL", "QUANTIZE:from_float"])
    printed = verify(graph, [y for _, y in results], tmp_path)
    assert printed.count("xui8 ") == len(results)
    assert "100% of the multiply-accumulates" in printed


def test_int8_weights_under_float_activations(tmp_path):
    graph = Graph(FLOAT)
    results = [conv(graph, hybrid=True), depthwise(graph, hybrid=True), dense(graph, axis=0, hybrid=True)]
    assert "tflite-micro (on the model with its int8 weights dequantised)" in verify(graph, results, tmp_path)


def test_the_batch_reaches_every_operator(tmp_path):
    graph = Graph(INT16, dynamic_batch=True)
    states = lstm(graph)
    y = dense(graph, graph.op("RESHAPE", [states, [-1, 50]], graph.like(states, (1, 50))))
    printed = verify(graph, y, tmp_path, "--batch=3")
    assert "3x24xi16" in printed
    assert "OK: the results agree with tflite-micro" in printed


def segment_sum(g):
    return g.op("SEGMENT_SUM", [g.x((3, 9)), [0, 0, 1]], g.y((2, 9)))


@pytest.mark.parametrize(
    ("kind", "make", "says"),
    [
        (INT16, CASES["LOG_SOFTMAX"], ["LOG_SOFTMAX (operator 1, ", "quantised int16", "Change the model"]),
        (
            INT8,
            lambda g: [CASES["L2_POOL_2D"](g), segment_sum(g)],
            ["L2_POOL_2D (operator 1, ", "quantised int8", "SEGMENT_SUM (operator 2, "],
        ),
        (FLOAT, lambda g: g.op("Flex\nErf", [g.x()], g.y((1,))), ["Flex\\nErf (operator 1, ", "custom"]),
        (
            INT8,
            lambda g: lstm(g, extra=(9, 16, 20)),
            ["LSTM (operator 1, ", "peepholes and a projection and layer"],
        ),
        (
            INT8,
            lambda g: lstm(g, without=(1, 5, 12)),
            ["UNIDIRECTIONAL_SEQUENCE_LSTM (operator 1, ", "CIFG"],
        ),
    ],
)
def test_a_refusal_names_the_operator_and_its_index(kind, make, says, tmp_path):
    graph = Graph(kind)
    before, results, after = conv(graph), make(graph), dense(graph)
    path = save(graph, [before, *(results if isinstance(results, list) else [results]), after], tmp_path)
    assert_one_line_failure(
        coralnpu("compile", path, "-o", tmp_path / "m.vmfb", ALL_ON_NPU, check=False), path, *says
    )
    assert not (tmp_path / "m.vmfb").exists()
