"""What the drawing of an operator uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from dev.command import Array

T = TypeVar("T")

FLOATS = ("float32",)
SIGNED = ("float32", "int8", "int16", "int32", "int64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
NUMBERS = ("float32", "float32", *INTEGERS)
ANY = ("float32", "float32", "uint8", "int8", "int32", "int64", "bool")
BYTES = ("int8", "uint8")


@dataclass(frozen=True)
class Constant:
    array: Array


Input = Array | Constant | None


@dataclass(frozen=True)
class Node:
    inputs: Sequence[Input]
    #: One that is `None` is left out.
    attributes: dict[str, Any] = field(default_factory=dict)
    results: int = 1
    opset: int = 23
    #: Of floats, times the largest result if that is above 1.
    tolerance: float = 1e-4
    steps: int = 0
    #: In ONNX's text form, in the place of the one node. They take `x0` and so on, and give `y0` and so on.
    nodes: Sequence[str] = ()


def longs(values: Any) -> Constant:
    return Constant(np.array(values, np.int64))


@dataclass(frozen=True)
class Draw:
    rng: np.random.Generator
    operator: str

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def maybe(self, value: T) -> T | None:
        return self.pick(value, None)

    def flag(self) -> int | None:
        return self.pick(None, 0, 1, 1)

    def number(self, low: int, high: int) -> int:
        """Both ends can be drawn."""
        return int(self.rng.integers(low, high + 1))

    def numbers(self, low: int, high: int, count: int) -> list[int]:
        return [self.number(low, high) for _ in range(count)]

    def real(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def shape(self, least_rank: int = 1, most_rank: int = 4) -> list[int]:
        return self.numbers(1, 5, self.number(least_rank, most_rank))

    def axis(self, rank: int) -> int:
        return self.number(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        """Different ones, of which some count from the end."""
        return [int(it) - self.pick(0, rank) for it in self.rng.permutation(rank)[: self.number(1, rank)]]

    def narrower(self, shape: Sequence[int]) -> list[int]:
        """A shape that is broadcast to this one."""
        return [self.pick(1, size, size) for size in shape[self.number(0, len(shape)) :]]

    def floats(self, shape: Sequence[int], low: float = -2, high: float = 2) -> Array:
        return np.asarray(self.rng.uniform(low, high, shape), np.float32)

    def integers(self, shape: Sequence[int], low: int, high: int, dtype: str = "int64") -> Array:
        return np.asarray(self.rng.integers(low, high, shape, np.dtype(dtype), endpoint=True))

    def tensor(self, shape: Sequence[int], dtype: str) -> Array:
        """Integers cover their type, or else are so small that many are equal."""
        if dtype in {"float32", "bool"}:
            return self.floats(shape) if dtype == "float32" else np.asarray(self.floats(shape) > 0)
        limits = np.iinfo(dtype)
        low, high = self.pick((limits.min, limits.max), (limits.min, limits.max), (max(limits.min, -3), 3))
        return self.integers(shape, low, high, dtype)

    def either(self, array: Array) -> Input:
        """As an input of the model, or as a constant."""
        return Constant(array) if self.number(0, 1) else array


Drawing = Callable[[Draw], Node]

DRAWINGS: list[tuple[str, Drawing]] = []


def draws(operators: str, weight: int = 1) -> Callable[[Drawing], Drawing]:
    """`operators` have spaces between them. Those with many attributes get more `weight`."""

    def register(drawing: Drawing) -> Drawing:
        DRAWINGS.extend((operator, drawing) for operator in operators.split() * weight)
        return drawing

    return register
