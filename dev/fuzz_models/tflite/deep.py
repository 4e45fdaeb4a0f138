"""Draws deep chains of layers on pictures that outgrow DTCM, which the compiler runs as cascades."""

from functools import partial

from dev.draw import Draw
from dev.fuzz_models.tflite.graph import Graph
from dev.fuzz_models.tflite.grower import Grower, need
from dev.fuzz_models.tflite.parts import Tensor
from dev.fuzz_models.tflite.table import TABLE, attempt

LAYERS = (
    *["CONV_2D"] * 7,
    *["DEPTHWISE_CONV_2D"] * 5,
    *["ADD"] * 3,
    *["MAX_POOL_2D", "AVERAGE_POOL_2D", "MUL", "PAD", "CONCATENATION", "HARD_SWISH", "LOGISTIC"],
    *["RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"],
)
ATTEMPTS = 60


def add_layer(g: Grower, x: Tensor) -> None:
    entry = TABLE[g.draw.choice(*LAYERS)]
    need(entry.takes(x))
    entry.add(g, x)
    need(g.layers[-1].results[0].size > x.size // 16)


def draw_chain(draw: Draw, kind: str) -> Graph:
    draw.large = True
    g, channels = Grower(draw, kind, plain=True, deep=True), draw.choice(1, 3, 3, 4, 8, 16, 24, 32)
    x = g.source([draw.choice(1, 1, 1, 1, 2), draw.between(7, 48), draw.between(4, 32), channels], kind)
    for _ in range(draw.between(2, 8)):
        if attempt(g, partial(add_layer, g, x), ATTEMPTS):
            x = g.layers[-1].results[0]
    return g.graph()
