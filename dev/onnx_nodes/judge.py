"""Compiles and runs cases through the command, many in a module, and splits a module that fails."""

import itertools
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from dev.command import CORALNPU, Array, Word, coralnpu, variables
from dev.onnx_nodes.case import Case, Outcome, Verdict, as_passed, difference
from dev.onnx_nodes.merge import merged, prefix

CASES_IN_A_MODULE = 32
NODES_IN_A_MODULE = 400
SECONDS = 180

_WARNING = "coralnpu: warning: "
_CRASHES = ("by signal", "panicked", "crashed", "PLEASE submit", "a bug in")


class _FailureError(Exception):
    def __init__(self, verdict: Verdict, cause: str) -> None:
        self.verdict, self.cause = verdict, cause


def _command(failure: Verdict, *words: Word) -> str:
    """Gives what it printed to stderr."""
    with subprocess.Popen(
        [CORALNPU, *words], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, env=variables()
    ) as process:
        try:
            printed = process.communicate(timeout=SECONDS)[1]
        except subprocess.TimeoutExpired:
            # The command ends its own children.
            os.kill(process.pid, signal.SIGTERM)
            raise _FailureError(Verdict.HUNG, f"{words[0]} takes over {SECONDS} s") from None
    if process.returncode:
        has_crashed = process.returncode != 1 or any(it in printed for it in _CRASHES)
        raise _FailureError(Verdict.CRASHED if has_crashed else failure, printed.strip().split(".onnx: ")[-1])
    return printed


def _input_flag(path: Path, array: Array) -> str:
    if array.dtype.name != "bfloat16":
        np.save(path.with_suffix(".npy"), as_passed(array))
        return f"--input=@{path}.npy"
    array.tofile(path.with_suffix(".bin"))
    return f"--input={'x'.join([*map(str, array.shape), 'bf16'])}=@{path}.bin"


def _run(module: Path, inputs: Sequence[Array], like: Sequence[Array]) -> Iterator[Array]:
    flags = [_input_flag(module.with_name(f"input{index}"), it) for index, it in enumerate(inputs)]
    # NumPy's files have no bfloat16.
    suffixes = ["bin" if it.dtype.name == "bfloat16" else "npy" for it in like]
    files = [module.with_name(f"output{index}.{suffix}") for index, suffix in enumerate(suffixes)]
    _command(Verdict.CRASHED, "run", module, *flags, *(f"--output=@{it}" for it in files))
    for file, it in zip(files, like, strict=True):
        yield np.load(file) if file.suffix == ".npy" else np.fromfile(file, it.dtype).reshape(it.shape)


@dataclass(frozen=True)
class Judge:
    #: Whether every case goes to IREE's importer, as a model with a dynamic dimension does.
    borrows: bool = False
    flags: Sequence[str] = ()

    def outcomes(self, cases: Sequence[Case]) -> Iterator[Outcome]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            refused, alone = _screen(cases, folder, self.borrows)
            yield from (Outcome(cases[index], Verdict.REFUSED, cause) for index, cause in refused.items())
            together = [it for index, it in enumerate(cases) if index not in refused and index not in alone]
            for group in (*_groups(together), *([cases[index]] for index in sorted(alone))):
                yield from self._split(group, folder)

    def _split(self, cases: Sequence[Case], folder: Path) -> Iterator[Outcome]:
        try:
            yield from self._together(cases, folder)
        except _FailureError as failure:
            if len(cases) == 1:
                yield Outcome(cases[0], failure.verdict, failure.cause)
                return
            named = [it for index, it in enumerate(cases) if prefix(index) in failure.cause][-1:]
            others = [it for it in cases if not any(it is culprit for culprit in named)]
            if named and failure.verdict is Verdict.REFUSED and self.borrows:
                yield Outcome(named[0], failure.verdict, failure.cause)
                yield from self._split(others, folder)
                return
            for part in (named, others) if named else (cases[: len(cases) // 2], cases[len(cases) // 2 :]):
                yield from self._split(part, folder)

    def _together(self, cases: Sequence[Case], folder: Path) -> list[Outcome]:
        source, module, placement = (folder / f"cases.{it}" for it in ("onnx", "vmfb", "json"))
        onnx.save(merged([it.model for it in cases], self.borrows), source)
        flags = [f"--coralnpu-dump-placement-to={placement}", *self.flags]
        printed = _command(Verdict.REFUSED, "compile", source, "-o", module, *flags)
        is_borrowed = _WARNING in printed
        if is_borrowed and not self.borrows and len(cases) > 1:
            # One case has taken the others with it.
            raise _FailureError(Verdict.PASSED, printed)
        inputs = [it for case in cases for it in case.inputs] + [np.zeros((1, 1), np.float32)] * self.borrows
        results = _run(module, inputs, [it for case in cases for it in case.references[0]])
        dispatches = json.loads(placement.read_text())["dispatches"]
        on_host = [it["layer"] or "" for it in dispatches if it["device"] != "npu"]
        outcomes = []
        for index, case in enumerate(cases):
            cause = difference(case, list(itertools.islice(results, len(case.references[0]))))
            uses_host = any(it.startswith(prefix(index)) or "__" not in it for it in on_host)
            verdict = Verdict.WRONG if cause else Verdict.PASSED
            outcomes.append(Outcome(case, verdict, cause or "", is_borrowed, uses_host))
        return outcomes


def _screen(cases: Sequence[Case], folder: Path, borrows: bool) -> tuple[dict[int, str], set[int]]:
    """By `coralnpu check`: the causes for which cases are refused, and those that go to IREE's importer."""
    paths = [folder / f"{index}.onnx" for index in range(len(cases))]
    for path, case in zip(paths, cases, strict=True):
        onnx.save(merged([case.model], borrows), path)
    refused, borrowed = {}, set()
    for line in coralnpu("check", *paths, check=False).stderr.splitlines():
        start, _, rest = line.partition(f"{folder}/")
        index, _, cause = rest.partition(".onnx: ")
        if start == _WARNING:
            borrowed.add(int(index))
        elif index and not any(it in cause for it in _CRASHES):
            refused[int(index)] = cause
    return refused, set() if borrows else borrowed


def _groups(cases: Iterable[Case]) -> Iterator[list[Case]]:
    def sets(case: Case) -> list[tuple[str, int]]:
        return sorted((it.domain, it.version) for it in case.model.opset_import)

    for _, alike in itertools.groupby(sorted(cases, key=lambda it: (sets(it), it.operator)), sets):
        group: list[Case] = []
        for case in alike:
            nodes = sum(len(it.model.graph.node) for it in group)
            if len(group) == CASES_IN_A_MODULE or nodes > NODES_IN_A_MODULE:
                yield group
                group = []
            group.append(case)
        yield group
