"""The uses of TFLite's operators that are easy to get wrong in silence."""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, compile_module, coralnpu
from dev.tflite import Quantization, activation_option, run_litert, run_tflite_micro
from dev.tflite_graph import FLOAT, INT8, INT16, SAME, UINT8, VALID, Graph
from tests.support import assert_one_line_failure

RELUS = ["RELU", "RELU6", "RELU_N1_TO_1"]
SPAN = (-9, 14)


def compare(graph, results, folder, reference=run_litert):
    """Compares each of the named results, and returns the devices that had a part."""
    (path := folder / "m.tflite").write_bytes(graph.file(list(results.values())))
    module = compile_module(path, folder)
    outputs = module.run(graph.inputs, results=len(results)).outputs
    for name, got, wanted in zip(results, outputs, reference(path.read_bytes(), graph.inputs), strict=True):
        if wanted.dtype == FLOAT:
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-5, err_msg=str(name), strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=str(name), strict=True)
    return {placed["device"] for placed in module.placement}


def given(graph, values, dtype):
    return graph.feed(graph.value(np.shape(values), dtype=dtype), values)


def pools(graph, x):
    window = {"padding": VALID, "strideH": 1, "strideW": 2, "filterHeight": 1, "filterWidth": 2}
    return {
        (kind, relu): graph.op(
            kind, [x], graph.like(x, (1, 4, 3, 4)), "Pool2D", **window, **activation_option(relu)
        )
        for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D")
        for relu in RELUS
    }


@pytest.mark.parametrize("kind", [INT8, INT16, FLOAT, UINT8])
def test_a_pool_keeps_its_fused_activation(kind, tmp_path):
    graph = Graph(kind)
    results = pools(graph, graph.x((1, 4, 6, 4), SPAN))
    assert compare(graph, results, tmp_path, run_litert if kind == UINT8 else run_tflite_micro) == {"npu"}


@pytest.mark.parametrize("kind", [INT8, INT16, FLOAT])
def test_other_operators_keep_theirs(kind, tmp_path):
    graph, results = Graph(kind), {}
    x, other = graph.x((1, 3, 3, 4), SPAN), graph.x((1, 3, 3, 4), (1, 2))
    window = {"padding": SAME, "strideH": 1, "strideW": 1}
    square, row, matrix = (graph.weights(shape, 1) for shape in [(4, 2, 2, 4), (1, 2, 2, 4), (4, 4)])
    operators = [
        ("CONV_2D", [x, square, graph.bias(x, square, 4)], "Conv2D", window),
        (
            "DEPTHWISE_CONV_2D",
            [x, row, graph.bias(x, row, 4)],
            "DepthwiseConv2D",
            window | {"depthMultiplier": 1},
        ),
        ("TRANSPOSE_CONV", [x.shape, square, x, graph.bias(x, square, 4)], "TransposeConv", window),
        ("FULLY_CONNECTED", [x, matrix, graph.bias(x, matrix, 4)], "FullyConnected", {"keepNumDims": True}),
        *(
            (name, [x, other], name.title(), {})
            for name in ["ADD", "SUB", "MUL", "DIV"][: 4 if kind == FLOAT else 3]
        ),
    ]
    for name, inputs, table, options in operators:
        for relu in RELUS:
            y = graph.y(x.shape, SPAN)
            results[name, relu] = graph.op(name, inputs, y, table, **options, **activation_option(relu))
    assert compare(graph, results, tmp_path, run_tflite_micro) == {"npu"}


def test_a_relu_whose_bound_is_half_way_between_two_steps(tmp_path):
    graph = Graph(INT8)
    x = graph.feed(graph.value((256,), Quantization(0.0613, 0)), np.arange(-128, 128))
    results = {
        name: graph.op(name, [x], graph.value(x.shape, Quantization(bound * 2 / 255, zero)))
        for name, bound, zero in [("RELU6", 6, -20), ("RELU_N1_TO_1", 1, 0)]
    }
    assert compare(graph, results, tmp_path) == {"npu"}


@pytest.mark.parametrize(
    ("kind", "names", "reference"),
    [
        (INT8, ["RELU"], run_tflite_micro),
        (INT16, ["RELU"], run_tflite_micro),
        (INT8, ["RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"], run_litert),
    ],
    ids=["int8", "int16", "bounded"],
)
def test_a_relu_that_requantises_rounds_twice(kind, names, reference, tmp_path):
    graph, zero = Graph(kind), 3 if kind == INT8 else 0
    x = graph.feed(graph.value((256,), Quantization(0.024, zero)), np.arange(-128, 128))
    results = {
        (name, scale): graph.op(name, [x], graph.value(x.shape, Quantization(scale, -zero)))
        for name in names
        # The last ratio is 1.5 in float32, and a little less in the float64 that TFLite divides in.
        for scale in (0.096, 0.17, 0.016)
    }
    assert compare(graph, results, tmp_path, reference) == {"npu"}


@pytest.mark.parametrize(
    ("name", "table"), [("CONCATENATION", "Concatenation"), ("L2_NORMALIZATION", "L2Norm")]
)
def test_a_fused_activation_that_tflite_refuses_is_refused(name, table, tmp_path):
    graph, path = Graph(FLOAT), tmp_path / "m.tflite"
    x = graph.x((2, 4))
    path.write_bytes(graph.file(graph.op(name, [x], graph.like(x), table, **activation_option("RELU"))))
    with pytest.raises(RuntimeError, match="kTfLiteActNone"):
        run_litert(path.read_bytes(), graph.inputs)
    assert_one_line_failure(coralnpu("run", path, check=False), f"{name} (operator 0, ", "fused activation")


def test_casts_of_uint8_rounding_and_a_steep_log_softmax(tmp_path):
    graph, results = Graph(FLOAT), {}
    samples = {
        FLOAT: [0, 2.5, 3.9, 200],
        "int32": [0, -1, 130, 300],
        INT8: [0, -1, 127, -128],
        "bool": [0, 1, 1, 0],
    }
    unsigned = given(graph, [0, 2, 128, 255], UINT8)
    for dtype, values in samples.items():
        results["from", dtype] = graph.op("CAST", [given(graph, values, dtype)], graph.like(unsigned))
        results["to", dtype] = graph.op("CAST", [unsigned], graph.value((4,), dtype=dtype))
    x = given(graph, [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.49999997, 8388609, -3.7], FLOAT)
    results["round"] = graph.op("ROUND", [x], graph.like(x))
    x = given(graph, [[-56.5, 60, 0], [1000, 999, -1000], [-200, -201, -202]], FLOAT)
    results["log"] = graph.op("LOG_SOFTMAX", [x], graph.like(x), "LogSoftmax")
    assert compare(graph, results, tmp_path) == {"npu"}


@pytest.mark.parametrize("kind", [FLOAT, UINT8])
def test_strided_slices_that_go_backwards_or_past_an_end(kind, tmp_path):
    graph, results = Graph(kind), {}
    x = graph.x((4, 6))
    for number, (bounds, shape, masks) in enumerate([
        ([[1, 0], [100, 6], [1, 1]], (3, 6), {}),
        ([[-9, 1], [3, 2**31 - 1], [2, 3]], (2, 2), {}),
        ([[3, 5], [0, 0], [-1, -2]], (3, 3), {}),
        ([[50, 0], [-50, 0], [-3, -1]], (2, 6), {"beginMask": 2, "endMask": 2}),
        ([[-2, 4], [0, 1], [1, -1]], (3,), {"shrinkAxisMask": 1}),
        ([[0, 0, 4], [0, 0, 0], [1, 1, -2]], (4, 1, 2), {"ellipsisMask": 1, "newAxisMask": 2}),
        ([[1, 2], [2, 3], [1, 1]], (2, 3), {"offset": True}),
    ]):  # fmt: skip
        results[number] = graph.op(
            "STRIDED_SLICE", [x, *bounds], graph.like(x, shape), "StridedSlice", **masks
        )
    assert compare(graph, results, tmp_path) == {"npu"}


def test_top_k_stays_on_the_host_and_puts_the_first_of_equals_first(tmp_path):
    graph, results = Graph(INT8), {}
    rows = [[3, -128, 7, 3, 7, 3], [-128, -128, 5, -128, -128, -128]]
    for x in graph.feed(graph.value((2, 6), Quantization(0.5, 3)), rows), given(graph, rows, FLOAT):
        pair = graph.op(
            "TOPK_V2", [x, 4], [graph.like(x, (2, 4)), graph.value((2, 4), dtype="int32")], "TopKV2"
        )
        results[x.dtype, "values"], results[x.dtype, "indices"] = pair
    assert compare(graph, results, tmp_path) == {"host"}


def test_a_uint8_concatenation_requantises_its_parts(tmp_path):
    graph = Graph(UINT8)
    parts = [graph.x((3, 40)), graph.x((3, 9), (-1, 8))]
    y = graph.op("CONCATENATION", parts, graph.y((3, 49)), "Concatenation", axis=1)
    assert compare(graph, {"y": y}, tmp_path) == {"npu"}


def test_a_slice_past_the_end_names_the_operator(tmp_path):
    graph, path = Graph(FLOAT), tmp_path / "m.tflite"
    x = graph.op("ABS", [graph.x((3, 4))], graph.y((3, 4)))
    y = graph.op("SLICE", [x, [2, 0], [5, 4]], graph.y((5, 4), name="cut"))
    path.write_bytes(graph.file(graph.op("NEG", [y], graph.like(y))))
    done = coralnpu("run", path, check=False)
    assert_one_line_failure(done, 'SLICE (operator 1, layer "cut"')
    assert ":0:0" not in done.stderr


@pytest.mark.parametrize(
    ("kind", "depth", "device"),
    [
        (INT8, 600, "npu"),
        (UINT8, 1100, "npu"),
        (INT8, 9000, "npu"),
        (INT8, 5000, "host"),
        (INT16, 140_000, "npu"),
    ],
)
def test_a_softmax_of_many_classes_that_are_nearly_equal(kind, depth, device, tmp_path):
    """The reference kernels abort on these rows, or their sums wrap around."""
    graph, steps = Graph(kind), np.zeros((3, depth), kind)
    steps[1, 0], steps[2] = 100, np.random.default_rng(0).integers(0, 5, depth)
    x = graph.feed(graph.value(steps.shape, Quantization(0.05, 0)), steps)
    y = graph.op("SOFTMAX", [x], graph.value(x.shape, graph.unit(signed=False)), "Softmax", beta=1.0)
    (tmp_path / "m.tflite").write_bytes(graph.file([y]))
    flag = ALL_ON_NPU if device == "npu" else "--coralnpu-roofline-speedup-threshold=1e9"
    module = compile_module(tmp_path / "m.tflite", tmp_path, [flag])
    powers = np.exp(0.05 * steps)
    wanted = powers / powers.sum(axis=1, keepdims=True) / y.affine.scale + y.affine.zero_point
    np.testing.assert_allclose(module.run([steps]).outputs[0], wanted, rtol=0, atol=1)
    assert {placed["device"] for placed in module.placement} == {device}


def test_uint8_operators_that_change_nothing(tmp_path):
    graph, results = Graph(UINT8), {}
    for name, operands in [
        ("PAD", [[[0, 0], [0, 0]]]),
        ("RESHAPE", [[4, 4]]),
        ("SLICE", [[0, 0], [4, 4]]),
        ("TILE", [[1, 1]]),
        ("TRANSPOSE", [[0, 1]]),
        ("TRANSPOSE", [[1, 0]]),
    ]:
        x = graph.x((4, 4))
        results[name, str(operands)] = graph.op(name, [x, *operands], graph.like(x))
    results["squeeze"] = graph.op("SQUEEZE", [x], graph.like(x), "Squeeze")
    for step, begin in ((1, 0), (-1, 3)):
        bounds = [[begin, 0], [0, 4], [step, 1]]
        results["strided", step] = graph.op(
            "STRIDED_SLICE", [x, *bounds], graph.like(x), "StridedSlice", endMask=1
        )
    assert compare(graph, results, tmp_path) == {"npu"}
