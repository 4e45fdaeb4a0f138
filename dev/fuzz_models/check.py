"""Compiles and runs networks on one code path, many to a module, and finds those that fail."""

import functools
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dev.command import ALL_ON_NPU, GENERAL, RVV_ONLY, Array, CommandError, Json, compile_module
from dev.fuzz_models import as_stablehlo, as_tflite
from dev.fuzz_models.network import BF16, Network, merge

#: How the command refuses a model that it understands.
REFUSAL = "has operators that cannot be imported"


@dataclass(frozen=True)
class CodePath:
    name: str
    flags: tuple[str, ...]
    #: What every kernel must be.
    codegens: frozenset[str]


PATHS = {
    "rvv": CodePath("rvv", (ALL_ON_NPU, RVV_ONLY), frozenset({"rvv"})),
    "zvt": CodePath("zvt", (ALL_ON_NPU,), frozenset({"rvv", "zvt"})),
    "general": CodePath("general", (ALL_ON_NPU, GENERAL), frozenset({"general"})),
}


@dataclass(frozen=True)
class Fault:
    #: refusal, compile, run, placement or values.
    kind: str
    #: Names the layer where that is known.
    message: str


def write(network: Network, folder: Path) -> tuple[Path, list[Array]]:
    return (as_stablehlo.write if network.kind == BF16 else as_tflite.write)(network, folder)


@functools.lru_cache(256)
def bounds(network: Network) -> list[tuple[Array, Array]]:
    return (as_stablehlo.bounds if network.kind == BF16 else as_tflite.bounds)(network)


def difference(got: Array, low: Array, high: Array) -> str | None:
    if low.dtype == BF16 and got.size == low.nbytes:
        got = got.view(low.dtype).reshape(low.shape)
    if (got.shape, got.dtype) != (low.shape, low.dtype):
        return f"is {got.dtype}{list(got.shape)}, not {low.dtype}{list(low.shape)}"
    wrong = np.argwhere(~((low <= got) & (got <= high)))
    if not len(wrong):
        return None
    at = tuple(wrong[0].tolist())
    right = low[at] if low[at] == high[at] else f"{low[at]} to {high[at]}"
    return f"has {len(wrong)} of {got.size} elements wrong: {list(at)} is {got[at]}, not {right}"


@dataclass
class Checker:
    path: CodePath
    #: The kernels that ran in modules' first runs, by their code.
    kernels: Counter[str] = field(default_factory=Counter)

    def failures(self, networks: Sequence[Network], first: bool = True) -> Iterator[tuple[Network, Fault]]:
        """Each network that fails alone, in order. If they fail only together, that is a network too."""
        faults, statistics = self.faults(networks)
        self.kernels.update(record["codegen"] for record in statistics if first)
        if len(networks) == 1 or not faults:
            yield from ((networks[0], fault) for fault in faults[:1])
            return
        owners = [number for number, network in enumerate(networks) for _ in network.layers]
        named = [re.search(r"\blayer(\d+)", fault.message) for fault in faults]
        suspects = sorted({owners[int(name[1])] for name in named if name})
        groups = [[networks[number]] for number in suspects]
        if not all(named) or faults[0].kind not in {"placement", "values"}:
            rest = [network for number, network in enumerate(networks) if number not in suspects]
            groups += [rest] if suspects else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
        found = 0
        for group in filter(None, groups):
            for failure in self.failures(group, first and not statistics):
                found += 1
                yield failure
        if found < max(1, len(suspects)):
            yield merge(networks), faults[0]

    def faults(self, networks: Sequence[Network]) -> tuple[list[Fault], list[Json]]:
        """What is wrong with the networks in one module, and the statistics of its run."""
        whole = merge(networks)
        with tempfile.TemporaryDirectory() as folder:
            source, inputs = write(whole, Path(folder))
            stage = "compile"
            try:
                module = compile_module(source, Path(folder), self.path.flags)
                stage = "run"
                run = module.run(inputs, results=len(whole.outputs), raw=whole.kind == BF16)
            except CommandError as error:
                message = " ".join(str(error).replace(f"{folder}/", "").split("error: ", 1)[-1].split())
                return [Fault("refusal" if REFUSAL in message else stage, message)], []
        expected = [pair for network in networks for pair in bounds(network)]
        faults = [
            Fault("values", f"layer{index} {wrong}")
            for index, got, pair in zip(whole.outputs, run.outputs, expected, strict=True)
            if (wrong := difference(got, *pair))
        ]
        faults += [
            Fault(
                "placement",
                f"{it['layer']} ({it['name']}) is {it['codegen'] or 'on the host'}: {it['reason']}",
            )
            for it in module.placement
            if it["device"] != "npu" or it["codegen"] not in self.path.codegens
        ]
        ran = {record["codegen"] for record in run.statistics}
        if not faults and (bool(ran) != bool(module.placement) or not ran <= self.path.codegens):
            faults.append(Fault("placement", f"the kernels that ran are {sorted(ran)}, against the report"))
        return faults, run.statistics
