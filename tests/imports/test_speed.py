"""The rewrites that bring single operators near their floor. Each result must still equal the reference's."""

import numpy as np
import pytest

from dev.benches.measure import measure_verified
from dev.benches.operators import CASES, Bench
from dev.benches.sweep import floor_cycles
from dev.command import RVV_ONLY, compile_module
from dev.tflite import footprint, run_litert, schema
from tests.imports.graph import FLOAT, INT8, INT16, SAME, UINT8, Graph
from tests.imports.test_operators import compare, save
from tests.support import assert_all_tuned


def cycles(run):
    return sum(record["cycles"]["total"] for record in run.statistics)


@pytest.mark.parametrize(
    ("operator", "kind", "size", "times"),
    [
        ("CONV_2D", INT16, (30, 34, 40), 16),
        ("SOFTMAX", INT8, (21, 30, 64), 4),
        ("SOFTMAX", INT16, (21, 30, 64), 4),
        ("LOG_SOFTMAX", INT8, (21, 30, 64), 6),
        ("L2_NORMALIZATION", INT8, (21, 30, 64), 5),
        ("ARG_MAX", INT8, (21, 30, 19), 4),
        ("RESIZE_BILINEAR", INT8, (21, 30, 32), 4),
        ("RESIZE_BILINEAR:uneven", FLOAT, (21, 30, 20), 4),
        ("GATHER:rows", INT8, (21, 30, 96), 2),
        ("REVERSE_V2", INT8, (21, 30, 48), 2),
        ("DYNAMIC_UPDATE_SLICE", INT8, (21, 30, 19), 4),
        ("CUMSUM", INT8, (21, 30, 32), 4),
    ],
)
def test_an_operator_is_within_a_few_times_its_floor(operator, kind, size, times, tmp_path):
    graph = Bench(kind, size)
    path = save(graph, CASES[operator, kind](graph), tmp_path)
    floor = floor_cycles(graph, footprint(path.read_bytes()).bytes - graph.unread_bytes)
    assert floor < measure_verified(path, [], graph.inputs).cycles < times * floor


def resized(graph, shape, sides, **options):
    x = graph.x(shape)
    y = graph.like(x, (shape[0], *sides, shape[3]))
    return graph.op("RESIZE_BILINEAR", [x, sides], y, "ResizeBilinear", **options)


RESIZES = [
    ((1, 9, 7, 10), (36, 28), {"halfPixelCenters": True}),
    ((2, 9, 7, 5), (33, 49), {"alignCorners": True}),
    ((1, 11, 13, 3), (33, 52), {}),
    ((1, 60, 50, 9), (30, 25), {"halfPixelCenters": True}),
    ((2, 50, 60, 9), (61, 37), {"alignCorners": True}),
    ((1, 5, 6, 4), (5, 6), {}),
]


@pytest.mark.parametrize("kind", [INT8, UINT8])
def test_resizes_and_their_largest_channels_are_exact(kind, tmp_path):
    graph, results = Graph(kind), []
    for index, (shape, sides, options) in enumerate(RESIZES):
        y = resized(graph, shape, sides, **options)
        indices = graph.value(y.shape[:3], dtype="int32")
        operator, table = [("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")][index % 2]
        results += [y, graph.op(operator, [y, 3], indices, table, outputType=schema.TensorType.INT32)]
    if kind == INT8:
        assert_all_tuned(*compare(graph, list(enumerate(results)), tmp_path))
        return
    path = save(graph, results, tmp_path)
    module = compile_module(path, tmp_path)
    run = module.run(graph.inputs, results=len(results))
    for got, wanted in zip(run.outputs, run_litert(path.read_bytes(), graph.inputs), strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert_all_tuned(module, run)


def test_the_largest_channel_of_an_enlarged_image_is_found_without_storing_it(tmp_path):
    graph = Graph(INT8)
    y = resized(graph, (1, 17, 17, 14), (129, 129), alignCorners=True)
    indices = graph.value(y.shape[:3], dtype="int32")
    graph.op("ARG_MAX", [y, 3], indices, "ArgMax", outputType=schema.TensorType.INT32)
    module, run = compare(graph, [("indices", indices)], tmp_path)
    assert_all_tuned(module, run)
    assert sum(record["external_bytes"] for record in run.statistics) < 2 * np.prod(y.shape)


def test_a_chain_of_functions_of_a_byte_is_one_table(tmp_path):
    graph = Graph(INT8)
    x = graph.feed(graph.y((16, 256)), np.tile(np.arange(-128, 128), (16, 1)))
    reals = graph.op("DEQUANTIZE", [x], graph.value(x.shape, dtype=FLOAT))
    for operator in ("TANH", "EXP", "SQRT"):
        reals = graph.op(operator, [reals], graph.like(reals))
    module, run = compare(graph, [("y", graph.op("QUANTIZE", [reals], graph.y(x.shape, (0, 2))))], tmp_path)
    assert_all_tuned(module, run)
    assert cycles(run) < 4 * 16 * 256


SHAPE = (48, 200)
NARROW = {
    "int8": (FLOAT, 8, lambda g: g.constant(np.float32(g.rng.integers(-127, 128, SHAPE)) * scales(g), FLOAT)),
    "int4": (FLOAT, 4, lambda g: g.constant(np.float32(g.rng.integers(-8, 8, SHAPE)) * scales(g), FLOAT)),
    "float16": (FLOAT, 16, lambda g: g.constant(np.float16(g.rng.normal(0, 0.3, SHAPE) ** 3), FLOAT)),
    "bfloat16": (FLOAT, 16, lambda g: g.constant(upper_halves(g.rng.normal(0, 0.3, SHAPE) ** 5), FLOAT)),
    "nibbles": (INT8, 4, lambda g: g.nibbles(SHAPE)),
}


def scales(graph):
    return np.float32(graph.rng.uniform(0.001, 0.002, (SHAPE[0], 1)))


def upper_halves(reals):
    return (np.float32(reals).view(np.uint32) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_weights_cross_the_bus_narrow(name, tmp_path):
    kind, bits, make = NARROW[name]
    graph = Graph(kind)
    x, weights = graph.x((1, SHAPE[1])), make(graph)
    inputs = [x, weights, graph.bias(x, weights, SHAPE[0])]
    y = graph.op("FULLY_CONNECTED", inputs, graph.y((1, SHAPE[0]), (-20, 20)), "FullyConnected")
    module, run = compare(graph, [("y", y)], tmp_path)
    assert_all_tuned(module, run)
    assert sum(record["external_bytes"] for record in run.statistics) < 1.8 * np.prod(SHAPE) * bits / 8


@pytest.mark.parametrize(("groups", "depth", "units"), [(12, 4, 4), (3, 5, 2), (6, 2, 8)])
def test_small_groups_share_the_matrix_unit(groups, depth, units, tmp_path):
    graph = Graph(INT8)
    x, weights = (
        graph.x((1, 12, 12, groups * depth)),
        graph.weights((groups * units, 3, 3, depth), 9 * depth, 0),
    )
    inputs, y = [x, weights, graph.bias(x, weights, groups * units)], graph.y((1, 12, 12, groups * units))
    graph.op("CONV_2D", inputs, y, "Conv2D", padding=SAME, strideH=1, strideW=1)
    module, run = compare(graph, [("y", y)], tmp_path)
    assert_all_tuned(module, run)
    assert cycles(run) < measure_verified(tmp_path / "m.tflite", [RVV_ONLY], graph.inputs).cycles


@pytest.mark.parametrize(("kind", "units"), [(INT8, 88), (FLOAT, 48)])
def test_most_recurrent_weights_stay_in_dtcm_when_all_do_not_fit(kind, units, tmp_path):
    steps = 50
    graph = Bench(kind, (steps, 6, units))
    module, run = compare(graph, [("y", CASES["UNIDIRECTIONAL_SEQUENCE_LSTM", kind](graph))], tmp_path)
    assert_all_tuned(module, run)
    weights = 4 * units * units * np.dtype(kind).itemsize
    assert sum(record["external_bytes"] for record in run.statistics) < 0.6 * steps * weights
