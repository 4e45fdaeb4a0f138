"""Builds the operators that choose among a detector's boxes. Each function gives a list of results."""

import numpy as np

from tests.imports.graph import FLOAT


def post_process(graph, boxes=40, classes=3, background=1, codes=4, levels=None, **options):
    """With `levels`, the scores take only that many values, so many are equal."""
    options = {
        "max_detections": 6, "max_classes_per_detection": 1, "num_classes": classes,
        "nms_score_threshold": 0.25, "nms_iou_threshold": 0.3,
        "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0,
    } | options  # fmt: skip
    anchors = np.hstack([graph.rng.uniform(0, 1, (boxes, 2)), graph.rng.uniform(0.3, 0.8, (boxes, 2))])
    inputs = [graph.x((1, boxes, codes), (-2, 2)), graph.x((1, boxes, classes + background), (0, 1))]
    if levels:
        graph.inputs[-1] = np.round(graph.inputs[-1] * levels) / levels
    slots = options["max_detections"] * options["max_classes_per_detection"]
    results = [graph.value(shape, dtype=FLOAT) for shape in [(1, slots, 4), (1, slots), (1, slots), (1,)]]
    return graph.op("TFLite_Detection_PostProcess", [*inputs, graph.reals(anchors)], results, **options)


def suppression(graph, boxes=30, most=8, overlap=0.3, score=0.2, sigma=None, fed=False, flat=False):
    """V5 if there is a `sigma`. With `fed` the thresholds are inputs. With `flat` a box has no area."""
    inputs = [graph.x((boxes, 4), (0, 1)), graph.x((boxes,), (0, 1)), most]
    if flat:
        corners, scores = graph.inputs[-2:]
        corners[np.argsort(scores)[-3], ::2] = 0.5
    for number in [overlap, score] + [sigma] * (sigma is not None):
        inputs.append(graph.feed(graph.value(()), number) if fed else graph.constant(number, FLOAT))
    indices, count = graph.value((most,), dtype="int32"), graph.value((), dtype="int32")
    if sigma is None:
        return graph.op("NON_MAX_SUPPRESSION_V4", inputs, [indices, count])
    return graph.op("NON_MAX_SUPPRESSION_V5", inputs, [indices, graph.value((most,)), count])
