"""Operators that keep values from one call to the next."""

import numpy as np

from dev.fuzz_models.tflite import quantize
from dev.fuzz_models.tflite.graph import Layer
from dev.fuzz_models.tflite.grower import Grower, fit_for_arithmetic, need
from dev.fuzz_models.tflite.operators.control import CARRIED, another, inside, operators, successor
from dev.fuzz_models.tflite.operators.weighted import bias, real_weights
from dev.fuzz_models.tflite.parts import CALLS, INT32, RESOURCE, Operator, Tensor, Type
from dev.fuzz_models.tflite.reference import MICRO
from dev.fuzz_models.tflite.table import draws
from dev.tflite import activation_option
from dev.tflite_graph import FLOAT, INT8, INT16, Shape


def state(g: Grower, shape: Shape, of: Type) -> Tensor:
    need(not g.depth)
    return Tensor(of, np.zeros((CALLS, *shape), of.dtype), "state")


def matrix(g: Grower, x: Tensor, shape: Shape) -> Tensor:
    reals = real_weights(g, shape) / 2
    need(abs(reals).max() > 0.01)
    return g.constant(reals, FLOAT if x.dtype == FLOAT else quantize.symmetric(reals, None, "fitted"))


@draws("ASSIGN_VARIABLE", CARRIED, range(1, 5), weight=6)
def variable(g: Grower, x: Tensor, kind: str) -> None:
    """A delay, the sliding window of a streaming convolution, or a random function of itself and `x`."""
    need(not g.depth)
    draw, shape, way = (
        g.draw,
        list(x.shape),
        g.draw.choice("delay", "window", "window", "function", "function"),
    )
    axis = draw.between(0, x.rank - 1)
    shape[axis] = draw.between(1, 5) if way == "window" else shape[axis]
    first = g.source(shape, x.type, constant=True)
    old = another(first)
    body = inside(g, [x, old])
    if way == "window":
        joined = body.move("CONCATENATION", old, x, table="Concatenation", axis=axis)
        begin = np.subtract(joined.shape, shape)
        new = body.move("STRIDED_SLICE", joined, begin, joined.shape, [1] * x.rank, table="StridedSlice")
    else:
        new = x if way == "delay" else successor(body, old)

    handle = Tensor(Type(RESOURCE))
    opens, assigns = Operator("VAR_HANDLE", [], [handle], "VarHandle"), Operator(kind, [handle, new], [])
    steps = [opens, Operator("READ_VARIABLE", [handle], [old]), *operators(body)]
    layer = Layer(steps, initial=[opens, Operator(kind, [handle, first], [])])
    if draw.chance():
        layer.final = [assigns]
    else:
        steps += [assigns, Operator("READ_VARIABLE", [handle], [another(old)])][: draw.choice(1, 1, 2)]
    need(all(map(fit_for_arithmetic, g.add(layer))))


@draws("CIRCULAR_BUFFER", [INT8], [4], weight=3)
def circular_buffer(g: Grower, x: Tensor, kind: str) -> None:
    """It lets every call go on, since one that it cuts short has no results to compare."""
    need(not g.depth and x.shape[0] == 1 and x.role == "input")
    x, slots = g.move("RESHAPE", x, [1, 1, -1, x.shape[3]]), g.draw.between(1, 5)
    y = Tensor(x.type, np.repeat(x.data, slots, axis=2))
    g.add(Layer([Operator(kind, [x], [y], options={"cycles_max": 1})], priming=slots))


@draws("SVDF", [FLOAT, INT8], [2], weight=4)
def svdf(g: Grower, x: Tensor, kind: str) -> None:
    draw = g.draw
    rank, units, memory = draw.choice(1, 1, 2, 3), draw.size(17), draw.between(1, 9)
    features, times = matrix(g, x, [units * rank, x.shape[1]]), matrix(g, x, [units * rank, memory])
    offsets, kept = g.constant(draw.rng.uniform(-1, 1, units), FLOAT), Type(FLOAT)
    if x.dtype == INT8:
        dtype = draw.choice(INT16, INT16, INT8)
        # With few of the 16 bits in use, as converters leave them, the sums fit in 32.
        steps = 2000 if dtype == INT16 else 127
        kept = Type(dtype, (float(np.float32(max(x.largest, 0.1) / steps)),))
        times = g.constant(times.reals[0], Type(dtype, (float(np.float32(times.largest / steps)),)))
        offsets = g.constant(offsets.data[0], Type(INT32, (kept.scales[0] * times.scale,)))
    inputs = [x, features, times, offsets, state(g, [x.shape[0], units * rank * memory], kept)]
    activation = activation_option("RELU") if x.dtype == INT8 else g.activation()
    g.op(kind, inputs, x.dtype, "SVDF", references=[MICRO], rank=rank, **activation)


@draws("UNIDIRECTIONAL_SEQUENCE_LSTM", CARRIED, [3], weight=4)
def lstm(g: Grower, x: Tensor, kind: str) -> None:
    draw, units, time_major = g.draw, g.draw.size(17), g.draw.chance()
    hidden = cell = Type(FLOAT)
    if x.dtype != FLOAT:
        hidden = quantize.covering(np.array([-1, draw.rng.uniform(0.6, 1)]), x.dtype, "fitted")
        cell = Type(INT16, (2.0 ** -draw.between(10, 14),))
    gates = [matrix(g, x, [units, depth]) for depth in [x.shape[2]] * 4 + [units] * 4]
    biases = [bias(g, x, w, units, narrow=0) for w in gates[:4]]
    states = [state(g, [x.shape[time_major], units], of) for of in (hidden, cell)]
    inputs = [x, *gates, None, None, None, *biases, None, None, *states, None, None, None, None]
    options = {"cellClip": draw.choice(0.0, 10.0, 0.7), "timeMajor": time_major} | activation_option("TANH")
    reals = np.zeros((CALLS, *x.shape[:2], units))
    g.op(kind, inputs, hidden, "UnidirectionalSequenceLSTM", reals=reals, references=[MICRO], **options)
