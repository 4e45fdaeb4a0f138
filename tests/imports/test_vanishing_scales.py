"""A product whose scale is next to nothing, as a converter gives one that training never saw leave zero."""

import numpy as np

from dev.tflite import Quantization
from tests.imports.graph import INT8, Graph
from tests.imports.on_npu import assert_same, run_on_npu


def test_a_product_saturates(tmp_path):
    graph = Graph(INT8)
    steps = np.int8([[0, 5, 1, -1, 127, -128], [9, 0, 1, 1, -128, -128]])
    factors = [graph.feed(graph.value((6,), Quantization(0.02, 0)), it) for it in steps]
    y = graph.op("MUL", factors, graph.value((6,), Quantization(3e-35, 3)), "Mul")
    expected = np.clip(steps.prod(0) * 0.02**2 / 3e-35 + 3, -128, 127).astype(INT8)
    assert_same(run_on_npu(graph.file(y), graph.inputs, tmp_path), [expected])
