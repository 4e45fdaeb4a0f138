"""What the checker needs of a random model, whichever format it is written in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Protocol, Self

from dev.command import Array


class MisfitError(ValueError):
    """What was drawn does not fit together, so it is drawn again. NumPy raises `ValueError` for the same."""


class Place(Enum):
    """Where a layer must run when all that can goes to the NPU."""

    TUNED = "tuned code"
    NPU = "the NPU"
    ANYWHERE = "either device"


@dataclass(frozen=True)
class Expected:
    """The least and the greatest right value of each element of an output."""

    layer: int
    low: Array
    high: Array


class Case(Protocol):
    def describe(self) -> list[tuple[str, Place]]:
        """What each layer is, and where it belongs."""

    def write(self, folder: Path) -> tuple[Path, list[Array]]:
        """The model's file, and its inputs. Those of a TFLite model have successive calls on a first axis."""

    def expected(self) -> list[Expected]: ...

    def beside(self, others: Sequence[Self]) -> Self:
        """The models side by side, so that one compilation serves them all."""

    def exposed(self) -> Self:
        """The same with the result of every layer as an output."""

    def simpler(self) -> Iterator[Self]:
        """Smaller models that may keep a fault of this one, the boldest first."""


def layer_name(index: int) -> str:
    """What the model's file calls a layer, and so what the compiler's messages do."""
    return f"layer{index}"
