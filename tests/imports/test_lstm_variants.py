"""The variants of the LSTM of floats against LiteRT, over successive calls."""

import numpy as np

from dev.tflite import stream_litert
from tests.imports.graph import FLOAT, Graph
from tests.imports.lstm_variants import lstm
from tests.imports.on_npu import assert_same, run_on_npu

# With no activation at all, LiteRT leaves the candidate gate unwritten, so it is no reference for that.
CASES = [
    {"coupled": True, "activation": "RELU6"},
    {"peepholes": True, "width": 6, "projClip": 0.4, "cellClip": 0.8},
    {"norms": True, "activation": "RELU"},
    {"coupled": True, "peepholes": True, "width": 12, "norms": True},
]


def test_variants_equal_litert_on_the_npu(tmp_path):
    graph = Graph(FLOAT)
    model = graph.file([lstm(graph, **case) for case in CASES])
    calls = [graph.inputs, [-x for x in graph.inputs]]
    inputs, expected = (
        [*map(np.stack, zip(*it, strict=True))] for it in (calls, stream_litert(model, calls))
    )
    assert_same(run_on_npu(model, inputs, tmp_path), expected, CASES)
