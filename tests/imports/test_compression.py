"""Compressed constants against tflite-micro."""

import numpy as np
import pytest

from dev.tflite import run_tflite_micro
from tests.imports.compression import decode, huffman, look_up, pruned
from tests.imports.graph import FLOAT, INT8, INT16, UINT8, Graph
from tests.imports.on_npu import assert_refused, assert_same, run_on_npu


def test_each_method_and_type_equals_tflite_micro(tmp_path):
    graph = Graph(INT8)
    constants = [
        *(look_up(graph, width=width, axis=axis) for width in range(1, 8) for axis in (None, 0, 2)),
        *(make(graph, dtype=it) for make in (look_up, pruned) for it in (INT16, "int32", "int64", FLOAT)),
        *(pruned(graph, axis=axis, zero_point=-7) for axis in (None, 0, 2)),
        huffman(graph),
        huffman(graph, entry_bits=32),
        huffman(graph, dtype=INT16, entry_bits=32),
    ]
    [weights] = decode(graph, [look_up(graph, (6, 40), width=4, axis=0)])
    y = graph.op("FULLY_CONNECTED", [graph.x((1, 40)), weights, None], graph.y((1, 6)), "FullyConnected")
    model = graph.file([y, *decode(graph, constants)])
    assert_same(run_on_npu(model, graph.inputs, tmp_path), run_tflite_micro(model, graph.inputs))


@pytest.mark.parametrize("make", [look_up, pruned, huffman])
@pytest.mark.parametrize("short", [0, 1])
def test_a_stream_or_a_table_that_ends_early_is_refused(make, short, tmp_path):
    graph = Graph(INT8)
    constant = list(make(graph))
    constant[short] = graph.constant(np.frombuffer(graph.data(constant[short].index), UINT8)[:-9], UINT8)
    assert_refused(graph.file(decode(graph, [constant])), tmp_path, "TFLM_DECODE", "cut short")
