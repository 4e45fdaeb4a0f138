"""What the command's JSON says, as objects."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

_T = TypeVar("_T")


def _read(kind: type[_T], document: Mapping[str, Any], **given: Any) -> _T:
    """Each field that is not `given` is the document's of that name."""
    names = [it.name for it in fields(kind) if it.name not in given]  # type: ignore[arg-type]
    return kind(**{name: document[name] for name in names}, **given)


@dataclass(frozen=True)
class Class:
    """One of the best classes. Its score is a real value."""

    index: int
    label: str | None
    score: float


@dataclass(frozen=True)
class Evaluation:
    """Accuracy on a labelled set. `json` is all of `coralnpu.eval.v1`."""

    count: int
    correct: int
    reference_correct: int
    #: The number of cases for each pair of a label and the NPU's class.
    confusion: dict[tuple[int, int], int] = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    @property
    def accuracy(self) -> float:
        return self.correct / self.count


@dataclass(frozen=True)
class Layer:
    """A row of a report."""

    layer: str
    kind: str
    device: str
    macs: int | None
    cycles: int | None
    share: float | None
    bound: str | None
    floor_cycles: int | None


@dataclass(frozen=True)
class Advice:
    """A change, with the estimated cycles that it saved when it was compiled and simulated."""

    kind: str
    change: str
    how: str
    saved_cycles: int
    saved_share: float


@dataclass(frozen=True)
class Report:
    """What a model takes on a system. Cycles are the simulator's estimates. `json` is all of the report."""

    model: str
    system: str | None
    cycles: int | None
    milliseconds: float | None
    flash_bytes: int | None
    ram_bytes: int | None
    layers: tuple[Layer, ...] = field(repr=False)
    advice: tuple[Advice, ...] = field(repr=False)
    json: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Export:
    """Firmware that has been written. `json` is all of its manifest."""

    name: str
    flash_bytes: int
    ram_bytes: int
    files: tuple[Path, ...] = field(repr=False)
    json: dict[str, Any] = field(repr=False)


def classes(document: Mapping[str, Any]) -> list[list[Class]]:
    return [[_read(Class, it) for it in ranking["classes"]] for ranking in document["rankings"]]


def evaluation(document: dict[str, Any]) -> Evaluation:
    confusion = {(it["label"], it["npu"]): it["count"] for it in document["confusion"]}
    return _read(Evaluation, document, confusion=confusion, json=document)


def report(document: dict[str, Any]) -> Report:
    return _read(
        Report,
        document["totals"],
        model=document["model"],
        system=document["system"] and document["system"]["name"],
        layers=tuple(_read(Layer, it) for it in document["layers"]),
        advice=tuple(_read(Advice, it) for it in document["advice"]),
        json=document,
    )


def reports(document: dict[str, Any]) -> Sequence[Report | None]:
    """Those of a comparison, or the one of a single report."""
    documents = [it["report"] for it in document["entries"]] if "entries" in document else [document]
    return [report(it) if it else None for it in documents]


def export(folder: str | os.PathLike[str], printed: str) -> Export:
    """`printed` is the manifest."""
    document = json.loads(printed)
    files = tuple(Path(folder, name) for name in document["files"])
    ram_bytes = document["arena_bytes"] + document["state_bytes"]
    return _read(Export, document, ram_bytes=ram_bytes, files=files, json=document)
