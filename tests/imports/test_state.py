"""State, loops and branches, over successive calls, against tflite-micro."""

import numpy as np
import pytest

from coralnpu import load
from dev.command import ROOFLINE, compile_module, coralnpu
from dev.tflite import Quantization, stream_litert, stream_tflite_micro
from tests.imports.graph import FLOAT, INT8, INT16, RELU, Graph
from tests.imports.operators import dense, lstm

CALLS = 6


def shuffled(graph):
    return [[graph.rng.permuted(x.ravel()).reshape(x.shape) for x in graph.inputs] for _ in range(CALLS)]


def assert_same(model, calls, expected):
    for inputs, wanted in zip(calls, expected, strict=True):
        results = model(*inputs)
        for got, value in zip(results if isinstance(results, tuple) else [results], wanted, strict=True):
            assert got.dtype == value.dtype
            np.testing.assert_allclose(got.ravel(), value.ravel(), rtol=0, atol=1e-4)


def compare(graph, results, folder, calls=None, reference=stream_tflite_micro, flags=()):
    """Runs the calls, and again after a reset. Returns the module."""
    (path := folder / "m.tflite").write_bytes(graph.file(results))
    calls = calls or shuffled(graph)
    module, expected = compile_module(path, folder, flags), reference(path.read_bytes(), calls)
    model = load(module.path)
    for _ in range(2):
        assert_same(model, calls, expected)
        model.reset()
    assert flags or {placed["device"] for placed in module.placement} == {"npu"}
    return module


def svdf(g, rank, kept=INT16):
    x, units, memory = g.x((2, 8)), 4, 3
    weights, ages = g.weights((units * rank, 8), 8), g.weights((units * rank, memory), memory)
    if g.kind == FLOAT:
        bias, state = g.reals(np.ones(units)), g.state((2, units * rank * memory), None)
    else:
        steps = 2000 if kept == INT16 else 127
        ages = g.constant(g.rng.integers(-steps, steps, ages.shape), kept, np.float32([0.5 / steps]))
        state = g.state((2, units * rank * memory), Quantization(6 / steps, 0), kept)
        bias = g.bias(state, ages, units)
    return g.op("SVDF", [x, weights, ages, bias, state], g.y((2, units)), "SVDF", rank=rank, **RELU)


def window(g, x, name, first=None):
    """The last three inputs, as a streaming convolution keeps them."""
    shape = (3, *x.shape[1:])
    if first is not None:
        start = g.subgraph([], lambda: g.op("ASSIGN_VARIABLE", [g.variable(name), g.reals(first, x)], []))
        g.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start)
    handle = g.variable(name)
    old = g.op("READ_VARIABLE", [handle], g.like(x, shape))
    joined = g.op("CONCATENATION", [old, x], g.like(x, (4, *shape[1:])), "Concatenation", axis=0)
    new = g.op("SLICE", [joined, [1, 0], shape], g.like(old))
    g.op("ASSIGN_VARIABLE", [handle, new], [])
    return [old, new]


@pytest.mark.parametrize("flags", [(), (ROOFLINE,)], ids=["npu", "roofline"])
@pytest.mark.parametrize("kind", [FLOAT, INT8])
def test_state_lasts_until_a_reset(kind, flags, tmp_path):
    g = Graph(kind)
    results = window(g, g.x((1, 5)), "begun", g.rng.uniform(-2, 2, (3, 5))) + window(g, g.x((1, 5)), "zero")
    results += [lstm(g), lstm(g, batch=2, steps=1), svdf(g, 1), svdf(g, 2, INT8)]
    compare(g, results, tmp_path, flags=flags)


def test_a_circular_buffer_holds_the_results_between_the_calls_that_it_lets_through(tmp_path):
    g = Graph(INT8)
    x = g.x((1, 1, 1, 4))
    ring = g.op("CIRCULAR_BUFFER", [x], g.state((1, 3, 1, 4), x.quantization), cycles_max=2)
    y = g.op("RESHAPE", [ring, [12]], g.like(x, (12,)))
    (tmp_path / "m.tflite").write_bytes(g.file(y))
    model, calls = load(tmp_path / "m.tflite"), shuffled(g)
    seen = np.concatenate([np.full(12, x.affine.zero_point), *(inputs[0].ravel() for inputs in calls)])
    for number, inputs in enumerate(calls, 1):
        np.testing.assert_array_equal(model(*inputs), seen[number // 2 * 8 :][:12])


def read(g, name, like):
    return g.op("READ_VARIABLE", [g.variable(name)], g.like(like))


def assign(g, name, x):
    g.op("ASSIGN_VARIABLE", [g.variable(name), x], [])
    return x


@pytest.mark.parametrize("flags", [(), (ROOFLINE,)], ids=["npu", "roofline"])
def test_variables_that_take_each_others_values(flags, tmp_path):
    g = Graph(FLOAT)
    x = g.x((4,))
    first, second, left, right = old = [read(g, name, x) for name in "abcd"]
    for name, value in zip(
        "abcd", [x, first, g.op("ADD", [right, second], g.like(x), "Add"), left], strict=True
    ):
        assign(g, name, value)
    compare(g, [g.op("NEG", [it], g.like(x)) for it in old], tmp_path, flags=flags)


def test_variables_that_are_assigned_in_loops_and_branches(tmp_path):
    g = Graph(FLOAT)
    limit, x = g.feed(g.value((), dtype="int32"), 0), g.x((4,))

    def start():
        for name in ("sum", "early"):
            assign(g, name, g.reals(np.ones(4)))
        return []

    g.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=g.subgraph([], start))

    def test(turn, limit, _):
        return [integer(g, "LESS", turn, limit, dtype="bool")]

    def body(turn, limit, x):
        total = assign(g, "sum", g.op("ADD", [read(g, "sum", x), x], g.like(x), "Add"))
        then = g.subgraph([x], lambda x: [assign(g, "early", g.op("NEG", [x], g.like(x)))])
        options = {
            "thenSubgraphIndex": then,
            "elseSubgraphIndex": g.subgraph([x], lambda x: [read(g, "early", x)]),
        }
        chosen = g.op("IF", [integer(g, "LESS", turn, 2, dtype="bool"), total], g.like(x), "If", **options)
        return [integer(g, "ADD", turn, 1), limit, g.op("TANH", [chosen], g.like(x))]

    first = [g.constant(0), limit, x]
    options = {"condSubgraphIndex": g.subgraph(first, test), "bodySubgraphIndex": g.subgraph(first, body)}
    y = g.op("WHILE", first, [g.like(it) for it in first], "While", **options)[2]
    calls = [[np.array(count, np.int32), g.inputs[1]] for count in (3, 0, 5, 1)]
    compare(g, [y, read(g, "sum", x), read(g, "early", x)], tmp_path, calls, stream_litert)


def integer(g, kind, *operands, dtype="int32"):
    return g.op(kind, operands, g.value((), dtype=dtype))


def loop(g, limit, x):
    """Feeds a dense layer one row of `x` in each turn, and its own last result."""

    def test(turn, limit, *_):
        return [integer(g, "LESS", turn, limit, dtype="bool")]

    def body(turn, limit, x, kept):
        row = g.op("GATHER", [x, turn], g.like(kept), "Gather")
        mixed = dense(g, g.op("ADD", [row, kept], g.like(kept), "Add"))
        return [integer(g, "ADD", turn, 1), limit, x, g.op("TANH", [mixed], g.like(kept))]

    first = [g.constant(0), limit, x, g.reals(np.zeros(x.shape[1:]))]
    options = {"condSubgraphIndex": g.subgraph(first, test), "bodySubgraphIndex": g.subgraph(first, body)}
    return g.op("WHILE", first, [g.like(it) for it in first], "While", **options)[::3]


def test_a_loop_whose_count_is_known_is_one_chain_of_tuned_code(tmp_path):
    g = Graph(FLOAT)
    module = compare(g, loop(g, g.constant(5), g.x((5, 1, 24))), tmp_path, reference=stream_litert)
    assert {placed["codegen"] for placed in module.placement} <= {"rvv", "zvt"}


def test_loops_and_branches_that_depend_on_the_input(tmp_path):
    g = Graph(FLOAT)
    limit, x = g.feed(g.value((), dtype="int32"), 0), g.x((5, 1, 24))
    then, otherwise = (
        g.subgraph([x], lambda x, k=kind: [g.op(k, [x], g.like(x))]) for kind in ("NEG", "ABS")
    )
    options = {"thenSubgraphIndex": then, "elseSubgraphIndex": otherwise}
    chosen = g.op("IF", [integer(g, "LESS", limit, 3, dtype="bool"), x], g.like(x), "If", **options)
    calls = [[np.array(count, np.int32), g.inputs[1]] for count in (3, 0, 5, 1)]
    compare(g, [chosen, *loop(g, limit, x)], tmp_path, calls, stream_litert)


def test_shapes_that_change_from_turn_to_turn(tmp_path):
    """Keras collects the results of a recurrent layer by slices at the loop's counter."""
    g = Graph(FLOAT)

    def test(turn, *_):
        return [integer(g, "LESS", turn, 4, dtype="bool")]

    def body(turn, x, all):
        def cut(starts, sizes):
            vectors = [
                g.op("PACK", it, g.value((2,), dtype="int32"), "Pack", valuesCount=2)
                for it in (starts, sizes)
            ]
            part = g.op("SLICE", [all, *vectors], g.like(all, (1, 3)))
            g.raw(part).shapeSignature = [-1, -1]
            return part

        after, row = integer(g, "ADD", turn, 1), g.op("MUL", [x, g.reals(1.5)], g.like(x), "Mul")
        parts = [cut([0, 0], [turn, -1]), row, cut([after, 0], [-1, -1])]
        return [after, row, g.op("CONCATENATION", parts, g.like(all), "Concatenation", axis=0)]

    first = [g.constant(0), g.x((1, 3)), g.reals(np.zeros((4, 3)))]
    options = {"condSubgraphIndex": g.subgraph(first, test), "bodySubgraphIndex": g.subgraph(first, body)}
    results = g.op("WHILE", first, [g.like(it) for it in first], "While", **options)
    compare(g, results[2:], tmp_path, reference=stream_litert)
    assert "OK: the results agree with LiteRT" in coralnpu("verify", tmp_path / "m.tflite").stdout
