"""Compiles and runs models on one code path, many to a module, and finds those that fail."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

from coralnpu import ModelError, load
from dev.command import (
    GENERAL,
    RVV_ONLY,
    Array,
    CommandError,
    Json,
    Module,
    Run,
    compile_module,
    read_statistics,
)
from dev.fuzz_models.case import Case, Expected, Place
from dev.fuzz_models.isolate import CrashError, isolated

LAYER = re.compile(r"\blayer(\d+)")


@dataclass(frozen=True)
class CodePath:
    name: str
    flags: tuple[str, ...]
    #: What a kernel must be if its layer has tuned code. With none, any layer may be anywhere.
    codegens: frozenset[str] = frozenset()

    def allows(self, place: Place, dispatch: Json) -> bool:
        if not self.codegens or place == Place.ANYWHERE:
            return True
        return dispatch["codegen"] in self.codegens | ({"general"} if place == Place.NPU else set())


PATHS = {
    "zvt": CodePath("zvt", (), frozenset({"rvv", "zvt"})),
    "split": CodePath("split", ("--coralnpu-roofline-speedup-threshold=1",)),
    "rvv": CodePath("rvv", (RVV_ONLY,), frozenset({"rvv"})),
    "general": CodePath("general", (GENERAL,), frozenset({"general"})),
    "small": CodePath("small", ("--coralnpu-dtcm-size-kb=10",), frozenset({"rvv", "zvt"})),
    "dma": CodePath("dma", ("--coralnpu-dma=on",), frozenset({"rvv", "zvt"})),
}


@dataclass(frozen=True)
class Fault:
    #: compile, run, placement or values.
    kind: str
    #: Names the layer where that is known.
    message: str


def difference(got: Array, expected: Expected) -> str | None:
    low, high = expected.low, expected.high
    if low.dtype == bfloat16 and got.size == low.nbytes:
        got = got.view(low.dtype).reshape(low.shape)
    if (got.shape, got.dtype) != (low.shape, low.dtype):
        return f"is {got.dtype}{list(got.shape)}, not {low.dtype}{list(low.shape)}"
    if not len(wrong := np.argwhere(~((low <= got) & (got <= high)))):
        return None
    at = tuple(wrong[0].tolist())
    wanted = low[at] if low[at] == high[at] else f"{low[at]} to {high[at]}"
    return f"has {len(wrong)} of {got.size} elements wrong: {list(at)} is {got[at]}, not {wanted}"


def stream(module: Module, inputs: Sequence[Array]) -> Run:
    """Makes a call for each row of the inputs. It sets variables, so it needs a process of its own."""
    statistics = module.path.with_name("statistics.jsonl")
    statistics.touch()
    os.environ.update(CORALNPU_STATS_FORMAT="json", CORALNPU_STATS_FILE=str(statistics))
    model = load(module.path)
    calls = [model(*map(np.array, row)) for row in zip(*inputs, strict=True)]
    outputs = zip(*(it if isinstance(it, tuple) else [it] for it in calls), strict=True)
    return Run([np.stack(it) for it in outputs], read_statistics(statistics))


def layer_in(text: str | None) -> int | None:
    return int(found[1]) if (found := LAYER.search(text or "")) else None


@dataclass
class Checker:
    path: CodePath
    #: The kernels that ran in modules' first runs, by their code.
    kernels: Counter[str] = field(default_factory=Counter)

    def failures(self, cases: Sequence[Case], first: bool = True) -> Iterator[tuple[Case, Fault]]:
        """Each model that fails alone, in order. If they fail only together, that is a model too."""
        whole = cases[0].beside(cases[1:])
        faults, statistics = self.faults(whole)
        self.kernels.update(record["codegen"] for record in statistics if first)
        if len(cases) == 1 or not faults:
            yield from ((cases[0], fault) for fault in faults[:1])
            return
        owners = [number for number, case in enumerate(cases) for _ in case.describe()]
        named = [LAYER.findall(fault.message) for fault in faults]
        suspects = sorted({owners[int(layer)] for layers in named for layer in layers})
        groups = [[cases[number]] for number in suspects]
        if not all(named) or faults[0].kind not in {"placement", "values"}:
            rest = [case for number, case in enumerate(cases) if number not in suspects]
            groups += [rest] if suspects else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
        found = 0
        for group in filter(None, groups):
            for failure in self.failures(group, first and not statistics):
                found += 1
                yield failure
        if found < max(1, len(suspects)):
            yield whole, faults[0]

    def faults(self, case: Case) -> tuple[list[Fault], list[Json]]:
        """What is wrong with the model, in the order of its outputs, and the statistics of its run."""
        expected, layers = case.expected(), case.describe()
        with tempfile.TemporaryDirectory() as folder:
            source, inputs = case.write(Path(folder))
            stage = "compile"
            try:
                module = compile_module(source, Path(folder), self.path.flags)
                stage = "run"
                if expected[0].low.dtype == bfloat16:
                    run = module.run(inputs, results=len(expected), raw=True)
                else:
                    run = isolated(partial(stream, module, inputs), cpu_seconds=600)
            except (CommandError, CrashError, ModelError, RuntimeError, ValueError) as error:
                message = " ".join(str(error).replace(f"{folder}/", "").split("error: ", 1)[-1].split())
                return [Fault(stage, message)], []
        faults = [
            Fault("values", f"layer{it.layer} ({layers[it.layer][0]}) {wrong}")
            for got, it in zip(run.outputs, expected, strict=True)
            if (wrong := difference(got, it))
        ]
        for dispatch in module.placement:
            index = layer_in(dispatch["layer"])
            what, place = ("no operator", Place.NPU) if index is None else layers[index]
            if not self.path.allows(place, dispatch):
                where = f"{dispatch['codegen'] or 'on the host'}: {dispatch['reason']}"
                faults.append(
                    Fault("placement", f"{dispatch['layer']} ({what}; {dispatch['name']}) is {where}")
                )
        # A kernel that only copies is no layer's.
        of_layers = [it for it in run.statistics if "id" in it["dispatch"]]
        ran, placed = ({it["codegen"] for it in some} for some in (of_layers, module.placement))
        if not faults and not ran <= placed:
            faults.append(Fault("placement", f"the kernels that ran are {sorted(ran)}, against the report"))
        return faults, run.statistics
