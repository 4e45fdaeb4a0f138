"""Pools and resizes, and the options of any window."""

from typing import Any

from dev.fuzz_models.tflite.grower import Grower
from dev.fuzz_models.tflite.parts import REALS, Tensor
from dev.fuzz_models.tflite.reference import OPTIMIZED
from dev.fuzz_models.tflite.table import draws
from dev.tflite import Pair, Window
from dev.tflite_graph import FLOAT


def window(g: Grower, x: Tensor, dilates: bool = False) -> tuple[Pair, dict[str, Any]]:
    """A kernel that fits the image `x`, and the options that move it."""
    draw = g.draw
    kernel = (x.shape[1], x.shape[2]) if draw.chance(0.07) else draw.pair(1, 1, 2, 3, 3, 3, 4, 5, 7)
    stride, dilation = draw.pair(1, 1, 1, 2, 2, 3, 4), draw.pair(1, 1, 1, 1, 2, 3) if dilates else (1, 1)
    fits = min(Window(stride, dilation).output_size(x.shape[1:3], kernel)) > 0
    moves = Window(stride, dilation, same=not fits or draw.chance())
    return kernel, moves.dilated_options() if dilates else moves.options()


@draws("MAX_POOL_2D AVERAGE_POOL_2D", REALS, [4], weight=2, plain=1.5)
@draws("L2_POOL_2D", [FLOAT], [4])
def pool(g: Grower, x: Tensor, kind: str) -> None:
    (height, width), options = window(g, x)
    options |= {"filterHeight": height, "filterWidth": width} | (g.activation() if g.draw.chance(0.3) else {})
    g.op(kind, [x], x.type, "Pool2D", exact=x.dtype != FLOAT or kind == "MAX_POOL_2D", **options)


@draws("RESIZE_BILINEAR", REALS, [4], weight=2)
@draws("RESIZE_NEAREST_NEIGHBOR", REALS, [4], "moves", weight=2)
def resize(g: Grower, x: Tensor, kind: str) -> None:
    factor = g.draw.choice(2, 2, 3, 0, 0, 0)
    size = [factor * old or g.draw.between(1, 2 * old + 1) for old in x.shape[1:3]]
    options: dict[str, Any] = g.draw.choice({}, {"alignCorners": True}, {"halfPixelCenters": True})
    g.op(kind, [x, size], x.type, kind.title().replace("_", ""), exact=kind != "RESIZE_BILINEAR", **options)


@draws("LOCAL_RESPONSE_NORMALIZATION", [FLOAT], [4])
def local_response(g: Grower, x: Tensor, kind: str) -> None:
    draw = g.draw
    options: dict[str, Any] = {"radius": draw.between(0, 5), "bias": draw.choice(1.0, 2.0, 0.5)}
    options |= {"alpha": draw.choice(1e-4, 0.1, 1.0), "beta": draw.choice(0.5, 0.75, 1.0)}
    # The reference kernel leaves out the last channel of each window.
    g.op(kind, [x], FLOAT, "LocalResponseNormalization", references=[OPTIMIZED], **options)
