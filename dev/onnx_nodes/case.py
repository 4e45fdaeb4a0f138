"""A small model with its inputs and right results, and what became of it."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from dev.command import Array


class Verdict(enum.Enum):
    PASSED = "passed"
    REFUSED = "refused"
    WRONG = "wrong"
    CRASHED = "crashed"
    HUNG = "hung"


@dataclass(frozen=True)
class Case:
    name: str
    #: That of its node, or of the function that it spells out.
    operator: str
    model: onnx.ModelProto
    inputs: Sequence[Array]
    #: The results of each reference. It is enough to agree with one.
    references: Sequence[Sequence[Array]]
    rtol: float
    atol: float
    #: By how much an integer may differ, where it is rounded from a float that was computed.
    steps: int = 0


@dataclass(frozen=True)
class Outcome:
    case: Case
    verdict: Verdict
    cause: str = ""
    #: Whether IREE's importer took it.
    is_borrowed: bool = False
    #: Whether a dispatch of it is on the host.
    uses_host: bool = False


def as_passed(array: Array) -> Array:
    """A compiled model takes and gives float32 for float64."""
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _difference(case: Case, got: Array, expected: Array) -> str | None:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{list(got.shape)} for {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "iub":
        agrees = np.abs(got.astype(object) - expected.astype(object)) <= case.steps
    else:
        # ONNX's own runner allows bfloat16 as much.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        agrees = np.isclose(got.astype(float), expected.astype(float), rtol, case.atol, equal_nan=True)
    if np.all(agrees):
        return None
    first = tuple(np.argwhere(np.logical_not(agrees))[0].tolist())
    return f"{got[first]} for {expected[first]} at {list(first)}"


def difference(case: Case, results: Sequence[Array]) -> str | None:
    """How the results differ from the first reference, unless they agree with one."""
    causes = []
    for reference in case.references:
        found = (_difference(case, got, as_passed(it)) for got, it in zip(results, reference, strict=True))
        causes.append(next((f"result {index}: {it}" for index, it in enumerate(found) if it), None))
    return causes[0] if all(causes) else None
