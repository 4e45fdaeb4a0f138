"""Non-maximum suppression against tflite-micro and LiteRT. All of it runs on the NPU."""

import pytest

from dev.tflite import run_litert, run_tflite_micro
from tests.imports.detection import post_process, suppression
from tests.imports.graph import FLOAT, UINT8, Graph
from tests.imports.on_npu import assert_refused, assert_same, run_on_npu

REGULAR = {"use_regular_nms": True}


def assert_same_detections(graph, cases, reference, folder):
    """The references leave the slots that the quick method does not fill as they were. Ours are zero."""
    model = graph.file([y for case in cases for y in post_process(graph, **case)])
    expected = reference(model, graph.inputs)
    for index, case in enumerate(cases):
        *lists, [count] = expected[4 * index : 4 * index + 4]
        width = 1 if case.get("use_regular_nms") else case.get("max_classes_per_detection", 1)
        for values in lists:
            values[0, int(count) * width :] = 0
            for spare in range(case.get("classes", 3), width):
                values[0, spare::width] = 0
    assert_same(run_on_npu(model, graph.inputs, folder), expected)
    return [count for [count] in expected[3::4]]


def test_post_processing_equals_tflite_micro_with_ties_and_empty_slots(tmp_path):
    cases = [
        {"levels": 4},
        {"background": 0, "codes": 6, "nms_score_threshold": 0.9, "max_detections": 20},
        {"levels": 3, "detections_per_class": 2, "max_detections": 8} | REGULAR,
        {"nms_score_threshold": 2.0} | REGULAR,
    ]
    full, some, limited, none = assert_same_detections(Graph(FLOAT), cases, run_tflite_micro, tmp_path)
    assert (full, limited, none) == (6, 6, 0)
    assert 0 < some < 20


def test_post_processing_of_uint8_and_of_several_classes_equals_litert(tmp_path):
    cases = [
        {"boxes": 500, "classes": 5, "max_classes_per_detection": 2},
        {"boxes": 4, "classes": 2, "max_classes_per_detection": 3},
        {"boxes": 300, "max_classes_per_detection": 2} | REGULAR,
    ]
    assert_same_detections(Graph(UINT8), cases, run_litert, tmp_path)


def test_hard_and_soft_suppression_equal_litert(tmp_path):
    graph = Graph(FLOAT)
    cases = [
        {},
        {"boxes": 5, "most": 9, "sigma": 0.0},
        {"sigma": 0.5, "overlap": 1.0, "most": 25},
        {"sigma": 0.2, "overlap": 0.5, "fed": True},
        {"flat": True, "score": 0.8, "most": 12},
    ]
    model = graph.file([y for case in cases for y in suppression(graph, **case)])
    assert_same(run_on_npu(model, graph.inputs, tmp_path), run_litert(model, graph.inputs))


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda g: post_process(g, num_classes=9), "num_classes is 9"),
        (lambda g: post_process(g, nms_iou_threshold=0.0), "nms_iou_threshold is 0"),
        (lambda g: post_process(g, max_classes_per_detection=0), "max_classes_per_detection is 0"),
        (lambda g: suppression(g, sigma=-1.0), "soft_nms_sigma is -1"),
    ],
)
def test_a_refusal_names_the_option(make, says, tmp_path):
    graph = Graph(FLOAT)
    assert_refused(graph.file(make(graph)), tmp_path, says)
