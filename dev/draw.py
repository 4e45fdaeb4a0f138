"""Seeded choices that favour the sizes and values at which kernels go wrong."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from dev.command import Array

Option = TypeVar("Option")


class Draw:
    """The random choices of one case. A large case has tensors that do not fit DTCM."""

    def __init__(self, seed: int | Sequence[int], large: bool = False) -> None:
        self.rng = np.random.default_rng(seed)
        self.large = large

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def choice(self, *options: Option) -> Option:
        return options[self.between(0, len(options) - 1)]

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def size(self, most: int, large: int | None = None) -> int:
        """Favours 1, and the sizes on both sides of a whole number of vectors."""
        if self.large and large:
            return self.between(3 * large // 4, large)
        edge = self.choice(4, 8, 16, 16, 32, 64) + self.choice(-1, 0, 0, 1)
        size = self.choice(1, edge, edge, edge, *(self.between(2, max(2, most)) for _ in range(5)))
        return size if size <= most else self.between(1, most)

    def pair(self, *options: int) -> tuple[int, int]:
        first = self.choice(*options)
        return (first, first if self.chance(0.6) else self.choice(*options))

    def shape(self, least_rank: int = 1) -> list[int]:
        """Up to 4 dimensions, with at most 3,000 elements unless the case is large."""
        while True:
            shape = [self.size(300 if self.large else 70) for _ in range(self.between(least_rank, 4))]
            if np.prod(shape) in (range(35_000, 80_000) if self.large else range(2, 3_000)):
                return shape

    def zero_point(self) -> int:
        return self.choice(-128, -128, 127, 0, self.between(-128, 127))

    def array(self, shape: Sequence[int], dtype: type[Any]) -> Array:
        """Floats near 0, or integers over their whole range with both ends of it frequent."""
        if not np.issubdtype(dtype, np.integer):
            return self.rng.normal(size=shape).astype(dtype)
        limits = np.iinfo(dtype)
        values = self.rng.integers(limits.min, limits.max + 1, shape)
        ends = self.rng.choice([limits.min, limits.max], shape)
        return np.where(self.rng.random(shape) < 0.1, ends, values).astype(dtype)
