"""Samples of ONNX's node tests and of random nodes. `scripts/onnx-nodes` runs them all."""

import csv
import re

import pytest

from dev.command import ROOT
from dev.onnx_nodes import drawn, official
from dev.onnx_nodes.case import Verdict
from dev.onnx_nodes.drawn.draw import DRAWINGS
from dev.onnx_nodes.judge import Judge

#: Each was wrong, or did not run, in a way of its own.
CORNERS = {
    "test_bitcast_uint32_to_int32",
    "test_constant_pad_negative_pads",
    "test_cumsum_2d_negative_axis",
    "test_det_2d",
    "test_geglu_tanh",
    "test_logsoftmax_small_log_probability_float32_axis_1",
    "test_triu_zero",
}


@pytest.fixture(scope="module")
def node_tests():
    return official.cases()


def assert_pass_on_the_npu(cases):
    outcomes = list(Judge().outcomes(cases))
    assert len(outcomes) == len(cases)
    assert [(it.case.name, it.cause) for it in outcomes if it.verdict is not Verdict.PASSED] == []
    assert not any(it.is_borrowed for it in outcomes)
    # The NPU does not sort, and has no arithmetic on 64-bit tensors.
    narrow = [it for it in outcomes if all(array.itemsize < 8 for array in it.case.inputs)]
    assert {it.case.operator for it in narrow if it.uses_host} <= {"TopK", "Cast"}


def test_a_sample_of_onnxs_node_tests(node_tests):
    of_pytorch = [
        it for it in node_tests if re.match("test_(attention|rms_norm|rotary|lstm|gru|gridsample)", it.name)
    ]
    assert_pass_on_the_npu([it for it in node_tests if it.name in CORNERS] + of_pytorch[::16])


def test_a_sample_of_random_nodes():
    cases = drawn.cases(range(0, len(DRAWINGS), 2))
    borrowed = ("com.microsoft::GroupQueryAttention", "com.microsoft::RotaryEmbedding")
    assert_pass_on_the_npu([it for it in cases if it.operator not in borrowed])


def test_a_case_tries_each_attribute_that_the_manual_lists(node_tests):
    rows = csv.DictReader((ROOT / "docs/onnx-operators.csv").read_text().splitlines())
    listed = {
        (row["operator"].split("::")[-1], it) for row in rows for it in ["", *row["attributes"].split()]
    }
    nodes = [node for case in node_tests + drawn.cases(range(3000)) for node in case.model.graph.node]
    tried = {(node.op_type, name) for node in nodes for name in ["", *(it.name for it in node.attribute)]}
    assert len(listed) > 400
    assert [it for it in sorted(listed - tried) if it[0] not in official.RANDOM] == []
