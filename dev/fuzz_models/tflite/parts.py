"""Tensors, operators and subgraphs as plain data. A tensor holds its values in each successive call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from dev.command import Array
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8

CALLS = 3
INT32, INT64, BOOL, COMPLEX, RESOURCE = "int32", "int64", "bool", "complex64", "resource"
QUANTIZED = (INT8, UINT8, INT16)
REALS = (FLOAT, *QUANTIZED)
NUMBERS = (*REALS, INT32)
ANY = (*NUMBERS, BOOL)


@dataclass(frozen=True)
class Type:
    dtype: str
    #: None if the values stand for themselves, or one, or one for each index of `axis`.
    scales: tuple[float, ...] = ()
    zero_point: int = 0
    axis: int = 0

    def _scales(self, rank: int) -> Array:
        """For values of that rank, with the calls on their first axis."""
        return np.reshape(self.scales, [-1, *[1] * (rank - 2 - self.axis)])

    def reals(self, stored: Array) -> Array:
        if not self.scales:
            return stored
        return np.asarray((stored.astype(float) - self.zero_point) * self._scales(stored.ndim), FLOAT)

    def stored(self, reals: Array) -> Array:
        if not self.scales:
            return reals.astype(self.dtype)
        # Converters keep a bias well within 32 bits.
        limits = np.iinfo(self.dtype)
        steps: Array = np.round(reals / self._scales(reals.ndim)) + self.zero_point
        return steps.clip(max(limits.min, -(2**30)), min(limits.max, 2**30)).astype(self.dtype)


@dataclass(eq=False)
class Tensor:
    type: Type
    data: Array = field(default_factory=lambda: np.zeros(CALLS), repr=False)
    #: What it is in a model in which no operator writes it.
    role: Literal["input", "constant", "state"] = "input"
    #: Every right implementation gives these very bits.
    exact: bool = True
    #: How the file holds a constant.
    packing: Literal["dense", "int4", "sparse"] = "dense"

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[1:]

    @property
    def rank(self) -> int:
        return self.data.ndim - 1

    @property
    def size(self) -> int:
        return self.data.size // CALLS

    @property
    def scale(self) -> float:
        return self.type.scales[0]

    @property
    def reals(self) -> Array:
        return self.type.reals(self.data)

    @property
    def largest(self) -> float:
        return float(np.abs(self.reals * 1.0).max())


@dataclass(eq=False)
class Operator:
    #: A builtin name or a custom code.
    kind: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    #: Names the type of the options. An option that is a `Subgraph` is written as its index.
    table: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def walk(self) -> Iterator["Operator"]:
        """This operator and those of its subgraphs."""
        yield self
        for option in self.options.values():
            for operator in option.operators if isinstance(option, Subgraph) else ():
                yield from operator.walk()


@dataclass(eq=False)
class Subgraph:
    inputs: Sequence[Tensor]
    operators: Sequence[Operator]
    outputs: Sequence[Tensor]


def operands(operators: Sequence[Operator]) -> list[Tensor]:
    """What the operators read and do not write, each once."""
    written = {y for operator in operators for y in operator.outputs}
    return list(dict.fromkeys(x for it in operators for x in it.inputs if x and x not in written))


def closed(operators: Sequence[Operator], outputs: Sequence[Tensor]) -> Subgraph:
    """The operators, with all that they need as inputs."""
    return Subgraph([x for x in operands(operators) if x.role == "input"], operators, outputs)
