"""Recurrent layers, attention and Fourier transforms."""

from typing import Any

import numpy as np

from dev.onnx_nodes.drawn.draw import Constant, Draw, Input, Node, draws, longs

#: How many gates, and how many activations.
CELLS = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}


@draws("RNN GRU LSTM", 4)
def recurrent(d: Draw) -> Node:
    (steps, batch, depth, units), (gates, functions) = d.numbers(1, 5, 4), CELLS[d.operator]
    direction = d.pick(None, "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    inputs: list[Input] = [
        d.floats([steps, batch, depth]),
        *(d.either(d.floats([ways, gates * units, it], -1, 1)) for it in (depth, units)),
        d.maybe(d.either(d.floats([ways, 2 * gates * units], -1, 1))),
        d.maybe(d.either(d.integers([batch], 1, steps, "int32"))),
        d.maybe(d.floats([ways, batch, units], -1, 1)),
    ]
    attributes: dict[str, Any] = {
        "hidden_size": units,
        "direction": direction,
        "clip": d.pick(None, None, 0.8),
    }
    if d.number(0, 2) == 0:
        attributes["activations"] = [d.pick("HardSigmoid", "ScaledTanh") for _ in range(ways * functions)]
        for name in ("activation_alpha", "activation_beta"):
            attributes[name] = d.floats([ways * functions], 0.2, 0.8).tolist()
    if d.operator == "LSTM":
        inputs += [d.maybe(d.floats([ways, batch, units])), d.maybe(Constant(d.floats([ways, 3 * units])))]
        attributes["input_forget"] = d.pick(None, None, 1)
    elif d.operator == "GRU":
        attributes["linear_before_reset"] = d.flag()
    return Node(inputs, attributes, d.number(1, 2 + (d.operator == "LSTM")), opset=21)


@draws("Attention", 5)
def attention(d: Draw) -> Node:
    batch, groups, shares = d.numbers(1, 2, 3)
    (queries, keys, depth, width), past = d.numbers(1, 6, 4), d.pick(0, 0, 3)
    shapes = [(groups * shares, queries, depth), (groups, keys, depth), (groups, keys, width)]
    attributes = {
        "is_causal": d.flag(),
        "scale": d.maybe(0.3),
        "softcap": d.maybe(1.5),
        "softmax_precision": d.maybe(1),
    }
    if d.number(0, 1):
        inputs: list[Input] = [d.floats([batch, *it]) for it in shapes]
    else:
        inputs = [d.floats([batch, steps, heads * size]) for heads, steps, size in shapes]
        attributes |= {"q_num_heads": groups * shares, "kv_num_heads": groups}
    shape = [*d.pick([], [1, 1], [batch, 1], [batch, groups * shares]), queries, past + keys]
    # The first key is always seen.
    inputs.append(d.pick(None, d.floats(shape), (d.floats(shape) > 0) | (np.arange(past + keys) == 0)))
    inputs += [d.floats([batch, groups, past, it]) for it in (depth, width) if past]
    return Node(inputs, attributes, 3 if past else 1)


@draws("RotaryEmbedding", 2)
def rotary(d: Draw) -> Node:
    (batch, heads, steps), half = d.numbers(1, 3, 3), d.number(1, 4)
    spare = d.pick(0, 0, 2)
    x = d.floats(d.pick([batch, heads, steps, 2 * half + spare], [batch, steps, heads * (2 * half + spare)]))
    positions = d.maybe(d.integers([batch, steps], 0, 6))
    tables = [d.either(d.floats([batch, steps, half] if positions is None else [7, half])) for _ in range(2)]
    attributes = {
        "interleaved": d.flag(),
        "num_heads": heads,
        "rotary_embedding_dim": 2 * half if spare else None,
    }
    return Node([x, *tables, positions], attributes)


@draws("DFT", 3)
def transform(d: Draw) -> Node:
    shape, is_inverse, is_half = [size + 3 for size in d.shape(2, 3)], d.flag(), d.flag()
    x = d.floats([*shape, 1 + bool(is_inverse) if is_half else d.number(1, 2)])
    axis, length = d.number(1, len(shape) - 1), d.pick(None, None, longs(d.pick(4, 6, 9, 64)))
    attributes = {"inverse": is_inverse, "onesided": is_half}
    return d.pick(
        Node([x, length, longs(axis)], attributes), Node([x, length], {**attributes, "axis": axis}, opset=17)
    )


@draws("STFT")
def frames(d: Draw) -> Node:
    length, parts = d.pick(5, 8, 12, 64), d.pick(1, 1, 2)
    x, window = (
        d.floats([d.number(1, 2), length + d.number(0, 20), parts]),
        d.maybe(d.either(d.floats([length]))),
    )
    return Node(
        [x, longs(d.number(1, 7)), window, longs(length)], {"onesided": d.flag() if parts == 1 else 0}
    )


@draws("com.microsoft::DynamicQuantizeLSTM")
def hybrid(d: Draw) -> Node:
    (steps, batch, depth, units), ways = d.numbers(1, 5, 4), d.number(1, 2)
    weights = [Constant(d.integers([ways, it, 4 * units], -63, 63, "int8")) for it in (depth, units)]
    scales = [d.floats(d.pick([ways], [ways, 4 * units]), 0.005, 0.01) for _ in weights]
    parameters = [Constant(it) for scale in scales for it in (scale, np.zeros_like(scale, np.int8))]
    attributes = {
        "hidden_size": units,
        "direction": "bidirectional" if ways == 2 else d.pick("forward", "reverse"),
        "clip": d.maybe(0.8),
        "input_forget": d.flag(),
        "activations": ["HardSigmoid", "Tanh", "Tanh"] * ways,
        "activation_alpha": [0.3] * ways,
        "activation_beta": [0.4] * ways,
    }
    inputs: list[Input] = [d.floats([steps, batch, depth], -1, 1), *weights, *[None] * 5, *parameters]
    # onnxruntime also rounds the inputs of each step to 8 bits.
    return Node(inputs, attributes, 3, tolerance=0.01)


@draws("com.microsoft::RotaryEmbedding")
def rotary_of_onnxruntime(d: Draw) -> Node:
    (batch, heads, steps), half = d.numbers(1, 3, 3), d.pick(2, 4)
    x = d.floats(d.pick([batch, heads, steps, 2 * half], [batch, steps, heads * 2 * half]))
    turned = d.pick(0, 2 * half)
    attributes = {
        "interleaved": d.flag(),
        "num_heads": heads if turned else d.pick(0, heads),
        "rotary_embedding_dim": turned,
        "scale": d.maybe(1.0),
        "is_packed_batching": d.maybe(0),
    }
    return Node(
        [x, d.integers([batch, steps], 0, 6), *(Constant(d.floats([7, half])) for _ in "cs")], attributes
    )


@draws("com.microsoft::GroupQueryAttention")
def grouped(d: Draw) -> Node:
    (groups, shares), depth = d.numbers(1, 2, 2), 16
    steps, past = d.pick((3, 0), (1, 4))
    inputs: list[Input] = [d.floats([1, steps, it * depth]) for it in (groups * shares, groups, groups)]
    inputs += [d.floats([1, groups, past, depth]) for _ in "kv"]
    inputs += [np.array([past + steps - 1], np.int32), Constant(np.array(past + steps, np.int32))]
    if rotates := d.number(0, 1):
        inputs += [Constant(d.floats([8, depth // 2], -1, 1)) for _ in "cs"]
    attributes = {
        "num_heads": groups * shares,
        "kv_num_heads": groups,
        "do_rotary": rotates,
        "rotary_interleaved": d.maybe(0),
        "scale": d.maybe(0.3),
        "local_window_size": d.maybe(-1),
        "softcap": d.maybe(0.0),
        "smooth_softmax": d.maybe(0),
    }
    return Node(inputs, attributes, 3)
