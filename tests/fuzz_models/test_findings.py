"""Each kind of fault that the fuzzer has found, as a small model."""

import numpy as np
import pytest

from dev.draw import Draw
from dev.fuzz_models.case import Place
from dev.fuzz_models.check import PATHS, Checker
from dev.fuzz_models.stablehlo.network import Layer, Network
from dev.fuzz_models.stablehlo.program import Program
from dev.fuzz_models.tflite import graph
from dev.fuzz_models.tflite.grower import Grower
from dev.fuzz_models.tflite.operators.elementwise import unit
from dev.fuzz_models.tflite.parts import INT32, RESOURCE, Operator, Tensor, Type
from dev.tflite import Window, activation_option
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8

POINTWISE = Window().dilated_options()


@pytest.fixture
def g():
    return Grower(Draw(0), INT8)


def assert_right(case, path="zvt", tuned=False):
    if isinstance(case, Grower):
        for layer in case.layers if tuned else ():
            layer.place = Place.TUNED
        case = case.graph()
    assert Checker(PATHS[path]).faults(case)[0] == []


def test_a_quantised_softmax_with_a_beta(g):
    for kind, beta, span in [(INT8, 0.3, 9.0), (UINT8, 4.0, 20.0)]:
        x = g.source((300, 7), kind, (-span, span))
        g.op("SOFTMAX", [x], unit(kind, signed=False), "Softmax", exact=True, beta=beta)
    assert_right(g, tuned=True)


def test_a_concatenation_of_uint8_changes_the_scales_of_its_parts(g):
    parts = [
        g.source((2, size, 3), UINT8, span) for size, span in [(90, (-3, 3)), (50, (0, 7)), (1, (-20, 15))]
    ]
    g.op("CONCATENATION", parts, Type(UINT8, (0.07,), 101), "Concatenation", exact=True, axis=1)
    assert_right(g, tuned=True)


def test_an_average_of_uint8_rounds_halves_up(g):
    x = g.source((1, 6, 7, 5), UINT8, (-3, 3))
    for same in (False, True):
        window = Window((1, 2), same=same).options()
        g.move("AVERAGE_POOL_2D", x, table="Pool2D", filterHeight=4, filterWidth=2, **window)
    assert_right(g, tuned=True)


def test_sums_whose_weights_are_all_zero_or_all_minus_one_have_tuned_code(g):
    for kind, shape, zero_point, weight in [(INT8, (1, 2, 17, 4), 0, 0), (UINT8, (1, 1, 1, 2), 128, -0.5)]:
        x, w = (
            g.source(shape, kind, (-1, 1)),
            g.constant(np.full(shape, weight), Type(kind, (0.5,), zero_point)),
        )
        bias = g.constant([0.3], Type(INT32, (x.scale / 2,)))
        g.op("CONV_2D", [x, w, bias], kind, "Conv2D", exact=True, **POINTWISE)
    assert_right(g, tuned=True)


def test_the_general_path_rounds_bf16_between_fused_operations():
    x, dense = Layer("input", shape=(5, 12), span=(-3.0, 3.0)), Layer("dense", (0,), units=9, biased=True)
    assert_right(Program(Network((x, dense, Layer("softmax", (1,), beta=0.3)), (2,))), "general")


def test_the_bound_of_an_activation_half_way_between_two_steps(g):
    """With a scale of 12 / 255, 6 is 127.5 steps from zero in float32, and less in float64."""
    x, y = g.source((1, 5, 6, 7), INT8, (-9, 9)), Type(INT8, (float(np.float32(12 / 255)),), -100)
    relu6, bias = activation_option("RELU6"), g.constant(np.zeros(7), Type(INT32, (x.scale / 64,)))

    def weights(*shape):
        return g.source(shape, Type(INT8, (1 / 64,)), (-1, 1), constant=True)

    g.op("ADD", [x, x], y, "Add", **relu6)
    g.op("CONV_2D", [x, weights(7, 3, 2, 7), bias], y, "Conv2D", **POINTWISE, **relu6)
    depthwise = POINTWISE | relu6 | {"depthMultiplier": 1}
    g.op("DEPTHWISE_CONV_2D", [x, weights(1, 2, 2, 7), bias], y, "DepthwiseConv2D", **depthwise)
    g.op("FULLY_CONNECTED", [x, weights(7, 7), bias], y, "FullyConnected", **relu6)
    assert_right(g, tuned=True)


def test_the_root_of_int16_is_right_where_it_is_steep(g):
    x = g.tensor(np.linspace(0, 0.3, 900).reshape(3, 300), Type(INT16, (12 / 32767,)))
    g.op("SQRT", [x], Type(INT16, (3.5 / 32767,)))
    assert_right(g)


def test_the_general_path_multiplies_a_row_that_is_no_whole_vector(g):
    for dtype in (FLOAT, INT32):
        g.op("REDUCE_PROD", [g.source((1, 9), dtype, (1, 3)), [0, 1]], dtype, "Reducer")
    assert_right(g, "general")


def test_a_variable_that_is_only_assigned_one_constant_keeps_its_first_value(g):
    handle, first, later = Tensor(Type(RESOURCE)), g.constant([1, 2], FLOAT), g.constant([3, 4], FLOAT)
    opens = Operator("VAR_HANDLE", [], [handle], "VarHandle")
    steps = [opens, Operator("READ_VARIABLE", [handle], [Tensor(first.type, first.data)])]
    sets = [Operator("ASSIGN_VARIABLE", [handle, value], []) for value in (first, later)]
    [read] = g.add(graph.Layer(steps, initial=[opens, sets[0]], final=[sets[1]]))
    assert read.data.tolist() == [[1, 2], [3, 4], [3, 4]]
    assert_right(g)


def test_int16_comparisons_tell_neighbouring_steps_apart(g):
    of = Type(INT16, (2**-15,))
    values = np.arange(-30, 30).reshape(3, 20) * 2**-15
    a, b = g.tensor(values, of), g.tensor(values[:, ::-1], of)
    for kind in ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        g.op(kind, [a, b], "bool", references=["LiteRT"])
    assert_right(g)


def test_a_choice_between_single_numbers_has_its_declared_shape(g):
    operands = [g.source((), "bool"), g.source((1,), FLOAT), g.source((), FLOAT)]
    assert g.op("SELECT_V2", operands, FLOAT).shape == ()
    assert_right(g)
