"""A model as plain data, from which its file, its inputs and its expected results all follow."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from dev.tflite import Pair, Window

SOURCES = ("input", "constant")
WEIGHTED = ("conv", "depthwise", "dense")
POOLS = ("max_pool", "average_pool")
ARITHMETIC = ("add", "sub", "mul")


@dataclass(frozen=True)
class Layer:
    """One operation. Each default is the plainest choice, towards which a failure is shrunk."""

    op: str
    #: The positions of earlier layers.
    inputs: tuple[int, ...] = ()
    #: Decides the values of a source, or the weights and the bias.
    seed: int = 0
    #: Of a source, and the range of its real values.
    shape: tuple[int, ...] = ()
    span: tuple[float, float] = (-1.0, 1.0)
    #: The results of a dense layer or of each group of a convolution, or the depthwise multiplier.
    units: int = 1
    groups: int = 1
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    same: bool = False
    #: A dense layer takes all but the first dimension, and not only the last.
    flatten: bool = False
    biased: bool = False
    #: The channels' weights differ widely in size, and some are all zero or have a single term.
    uneven: bool = False
    activation: str = "NONE"
    amounts: tuple[Pair, ...] = ()
    axis: int = 0
    order: tuple[int, ...] = ()
    beta: float = 1.0

    @property
    def window(self) -> Window:
        return Window(self.stride, self.dilation, self.same)

    def choices(self) -> dict[str, Any]:
        """The fields that do not have their default."""
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]

    def keeping(self, outputs: Iterable[int]) -> "Network":
        """Only the layers that `outputs` need. A source is no output."""
        kept = sorted({index for index in outputs if self.layers[index].op not in SOURCES})
        needed = set(kept)
        for index in reversed(range(len(self.layers))):
            needed |= set(self.layers[index].inputs if index in needed else ())
        moved = {old: new for new, old in enumerate(sorted(needed))}
        layers = [self.layers[index] for index in moved]
        layers = [replace(layer, inputs=tuple(moved[index] for index in layer.inputs)) for layer in layers]
        return Network(tuple(layers), tuple(moved[index] for index in kept))
