"""Draws the network that a seed stands for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from dev.command import Array
from dev.draw import Draw
from dev.fuzz_models.case import MisfitError
from dev.fuzz_models.stablehlo import reals
from dev.fuzz_models.stablehlo.network import POOLS, SOURCES, WEIGHTED, Layer, Network

#: The share of networks whose tensors or weights do not fit DTCM.
LARGE = 0.06
#: The most elements of a tensor and multiply-accumulates of a layer, by whether the network is large.
ELEMENTS = {False: 8_000, True: 120_000}
MACS = {False: 300_000, True: 2_500_000}


class Grower:
    """Adds layers to a network. Each method takes the position of its input, and gives that of its result."""

    def __init__(self, draw: Draw) -> None:
        self.draw = draw
        self.layers: list[Layer] = []
        self.values: list[Array] = []

    def add(self, layer: Layer) -> int:
        draw, xs = self.draw, [self.values[index] for index in layer.inputs]
        layer = replace(layer, seed=draw.between(0, 2**31))
        depth = 1
        if layer.op in WEIGHTED:
            depth = reals.parameters(layer, xs[0].shape)[0][0].size
        value = reals.apply(layer, xs)
        if value.size > ELEMENTS[draw.large] or value.size * depth > MACS[draw.large]:
            raise MisfitError
        self.layers.append(layer)
        self.values.append(value)
        return len(self.layers) - 1

    def source(self, shape: Sequence[int], op: str = "input") -> int:
        size = 2 ** self.draw.rng.uniform(-3, 3)
        low, high = self.draw.choice((-1, 1), (-1, 1), (0, 1), (-0.2, 1), (-1, 0.3), (-1, 0))
        return self.add(Layer(op, shape=tuple(shape), span=(round(low * size, 3), round(high * size, 3))))

    def start(self) -> int:
        draw = self.draw
        if draw.chance(0.2):
            return self.source(draw.shape(draw.choice(1, 2, 2, 2)))
        if draw.large and draw.chance(0.3):
            return self.source([1, draw.size(5), draw.size(5), draw.size(0, 600)])
        return self.source(
            [draw.choice(1, 1, 1, 2, 3), draw.size(14, 60), draw.size(18, 60), draw.size(35, 20)]
        )

    def activation(self) -> str:
        return self.draw.choice("NONE", "NONE", "RELU", *reals.LIMITS)

    def windowed(self, op: str, x: int, keeps_size: bool) -> Layer:
        draw = self.draw
        kernel = draw.pair(1, 1, 2, 3, 3, 3, 4, 5, 7)
        if not keeps_size and self.values[x].ndim == 4 and draw.chance(0.15 if op in POOLS else 0.04):
            return Layer(op, (x,), kernel=self.values[x].shape[1:3], stride=draw.pair(1, 2, 7))
        return Layer(
            op,
            (x,),
            kernel=kernel,
            stride=(1, 1) if keeps_size else draw.pair(1, 1, 1, 2, 2, 3, 4),
            dilation=(1, 1) if op in POOLS else draw.pair(1, 1, 1, 1, 2, 3),
            same=keeps_size or draw.chance(),
        )

    def weighted(self, layer: Layer, units: int) -> int:
        draw = self.draw
        return self.add(
            replace(
                layer,
                units=units,
                biased=draw.chance(0.85),
                uneven=draw.chance(0.4),
                activation=self.activation(),
            )
        )

    def conv(self, x: int, keeps_shape: bool = False) -> int:
        channels = self.values[x].shape[-1]
        groups = math.gcd(channels, 12) if self.draw.chance(0.08) else 1
        units = channels // groups if keeps_shape else self.draw.size(40 // groups, self.draw.choice(12, 90))
        return self.weighted(replace(self.windowed("conv", x, keeps_shape), groups=groups), units)

    def depthwise(self, x: int, keeps_shape: bool = False) -> int:
        multiplier = 1 if keeps_shape else self.draw.choice(1, 1, 1, 1, 2, 3, 8)
        return self.weighted(self.windowed("depthwise", x, keeps_shape), multiplier)

    def dense(self, x: int, keeps_shape: bool = False) -> int:
        shape = self.values[x].shape
        layer = Layer("dense", (x,), flatten=len(shape) > 2 and not keeps_shape and self.draw.chance(0.6))
        return self.weighted(
            layer, shape[-1] if keeps_shape else self.draw.size(70, self.draw.choice(9, 130))
        )

    def pool(self, x: int, keeps_shape: bool = False) -> int:
        layer = self.windowed(self.draw.choice(*POOLS), x, keeps_shape)
        return self.add(replace(layer, activation=self.activation() if self.draw.chance(0.2) else "NONE"))

    def partner(self, x: int, shape: Sequence[int]) -> int:
        """A second operand: a branch from `x`, an earlier result, or a new source of `shape`."""
        draw, way = self.draw, self.draw.choice("branch", "branch", "earlier", "input", "input", "constant")
        if way == "branch":
            return draw.choice(self.conv, self.depthwise, self.dense, self.pool)(x, True)
        if way == "earlier":
            return draw.choice(*(at for at, it in enumerate(self.values) if it.shape == self.values[x].shape))
        return self.source(shape, way)

    def arithmetic(self, x: int) -> int:
        draw, shape = self.draw, self.values[x].shape
        if draw.chance(0.4):
            shape = tuple(size if draw.chance(0.6) else 1 for size in shape)[
                draw.between(0, len(shape) - 1) :
            ]
        inputs = (x, self.partner(x, shape))[:: draw.choice(1, -1)]
        return self.add(
            Layer(draw.choice("add", "add", "add", "sub", "mul"), inputs, activation=self.activation())
        )

    def concatenate(self, x: int) -> int:
        draw, shape = self.draw, self.values[x].shape
        axis = draw.choice(len(shape) - 1, draw.between(0, len(shape) - 1))
        inputs = [x]
        for _ in range(draw.choice(1, 1, 1, 2)):
            other = self.partner(x, [*shape[:axis], draw.size(9), *shape[axis + 1 :]])
            inputs.insert(draw.between(0, len(inputs)), other)
        return self.add(Layer("concatenate", tuple(inputs), axis=axis))

    def pad(self, x: int) -> int:
        rank = self.values[x].ndim
        usual = [self.draw.chance(0.2) or rank < 4 or axis in {1, 2} for axis in range(rank)]
        amounts = tuple(self.draw.pair(0, 1, 1, 2, 3, 5) if padded else (0, 0) for padded in usual)
        return self.add(Layer("pad", (x,), amounts=amounts))

    def transpose(self, x: int) -> int:
        order = tuple(self.draw.rng.permutation(self.values[x].ndim).tolist())
        return self.add(Layer("transpose", (x,), order=order))

    def softmax(self, x: int) -> int:
        return self.add(Layer("softmax", (x,), beta=self.draw.choice(1.0, 1.0, 0.3, 4.0)))

    def step(self, x: int) -> int:
        ways: dict[Callable[[int], int], int] = {
            self.conv: 7,
            self.depthwise: 4,
            self.dense: 3,
            self.pool: 3,
            self.arithmetic: 3,
            self.concatenate: 2,
            self.pad: 2,
            self.transpose: 2,
            self.softmax: 1,
        }
        return self.attempt(lambda: self.draw.choice(*(it for it in ways for _ in range(ways[it])))(x))

    def attempt(self, grow: Callable[[], int]) -> int:
        """Tries until what is drawn fits."""
        count = len(self.layers)
        while True:
            try:
                return grow()
            except MisfitError:
                del self.layers[count:], self.values[count:]


def generate(seed: int) -> Network:
    draw = Draw(seed)
    draw.large = draw.chance(LARGE)
    grower = Grower(draw)
    x = grower.attempt(grower.start)
    for _ in range(draw.choice(1, 1, 1, 1, 1, 2, 2, 2, 3, 4)):
        x = grower.step(x if draw.chance(0.9) else draw.between(0, x))
    used = {index for layer in grower.layers for index in layer.inputs}
    results = [index for index, layer in enumerate(grower.layers) if layer.op not in SOURCES]
    outputs = [index for index in results if index not in used or draw.chance(0.08)]
    return Network(tuple(grower.layers), ()).keeping(outputs)
