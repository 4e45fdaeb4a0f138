"""The other custom operators of tflite-micro: a detector's last step, and compressed constants."""

import numpy as np

from dev.fuzz_models.tflite.graph import Layer
from dev.fuzz_models.tflite.grower import Grower, need
from dev.fuzz_models.tflite.parts import CALLS, Operator, Tensor, Type
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8


@draws("TFLite_Detection_PostProcess", [FLOAT], weight=0.5)
def post_process(g: Grower, _: Tensor, kind: str) -> None:
    """Its boxes are new inputs, since a rounding in one can change which are kept."""
    need(not g.depth)
    draw, rng = g.draw, g.draw.rng
    boxes, classes, most, regular = draw.size(60), draw.between(1, 4), draw.between(1, 6), bool(draw.chance())
    codes = g.tensor(rng.uniform(-2, 2, (CALLS, 1, boxes, 4)), FLOAT)
    scores = g.source((1, boxes, classes + draw.between(0, 1)), FLOAT, (0, 1))
    anchors = g.constant(np.hstack([rng.uniform(0, 1, (boxes, 2)), rng.uniform(0.3, 0.8, (boxes, 2))]), FLOAT)
    options = {
        "max_detections": most,
        "max_classes_per_detection": 1,
        "detections_per_class": draw.between(1, 5),
        "use_regular_nms": regular,
        "num_classes": classes,
        "nms_score_threshold": rng.uniform(0, 0.8),
        "nms_iou_threshold": rng.uniform(0.1, 0.9),
    } | {f"{it}_scale": rng.uniform(4, 10) for it in "yxhw"}
    shapes = [(1, most, 4), (1, most), (1, most), (1,)]
    ys = [Tensor(Type(FLOAT), np.zeros((CALLS, *shape), FLOAT)) for shape in shapes]
    g.add(Layer([Operator(kind, [codes, scores, anchors], ys, options=options)]))
    # The quick method leaves the slots that it does not fill as its memory was.
    need(regular or (ys[3].data == most).all())


@draws("TFLM_DECODE", [INT8, INT16, FLOAT], range(1, 5), weight=0.3)
def decode(g: Grower, x: Tensor, kind: str) -> None:
    """A constant like `x`, as indices of a few bits into a table."""
    need(not g.depth and x.size > 1)
    rng, width = g.draw.rng, g.draw.between(1, 7)
    table = rng.choice(x.data.ravel(), g.draw.between(1, 2**width))
    bits = rng.integers(0, len(table), (x.size, 1)) >> np.arange(width)[::-1] & 1
    header = bytes([0, 1, 0, 0, 1, width, len(table)]).ljust(16, b"\0")
    inputs = [g.constant(it, UINT8) for it in (np.packbits(bits), list(header + table.tobytes()))]
    g.add(Layer([Operator(kind, inputs, [Tensor(x.type, x.data)])]), exact=True)
