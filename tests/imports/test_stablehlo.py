"""The StableHLO operators of a TFLite file against JAX and NumPy."""

import numpy as np

from tests.imports.graph import FLOAT, Graph
from tests.imports.on_npu import assert_refused, assert_same, run_on_npu
from tests.imports.stablehlo import CASES, body, op, reals


def test_operators_equal_jax_on_the_npu(tmp_path):
    graph = Graph(FLOAT)
    results, expected = zip(*(make(graph) for make in CASES.values()), strict=True)
    assert_same(run_on_npu(graph.file(list(results)), graph.inputs, tmp_path), expected, CASES)


def test_a_reduction_with_another_body_is_refused(tmp_path):
    graph, zero = Graph(FLOAT), np.float32(0)
    options = {"dimensions": [0], "bodySubgraphIndex": body(graph, "POWER")}
    y, _ = op(graph, "REDUCE", [reals(graph, 4), zero], zero, **options)
    assert_refused(graph.file(y), tmp_path, "STABLEHLO_REDUCE", "its body is not one sum")
