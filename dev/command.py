"""Drives the built `coralnpu` command, and reads what it writes."""

import functools
import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
CORALNPU = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "release" / "coralnpu"

ALL_ON_NPU = "--coralnpu-roofline-speedup-threshold=0"
#: The default of the stock tools, which leaves most small layers on the host.
ROOFLINE = "--coralnpu-roofline-speedup-threshold=1"
RVV_ONLY = "--coralnpu-target-cpu-features=+m,+f,+zvl128b,+zve32f"
DMA = "--coralnpu-dma=on"
GENERAL = "--coralnpu-codegen=general"
HIGHMEM = ("--coralnpu-linker-script-path=coralnpu_tcm_highmem.ld", "--coralnpu-dtcm-size-kb=1024")
STOCK_HOST = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)

Array = NDArray[Any]
Json = dict[str, Any]
Word = str | Path


class CommandError(Exception):
    """A command that should have succeeded did not."""


def variables(added: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment for a program. The caller's own settings of the runtime library do not reach it."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "CORALNPU_IREE_BIN" or not name.startswith("CORALNPU_")
    }
    return inherited | dict(added or {})


def execute(
    *words: Word, env: Mapping[str, str] | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(words, capture_output=True, text=True, env=variables(env), check=False)
    if check and done.returncode != 0:
        raise CommandError(f"{Path(words[0]).name} ended with {done.returncode}: {done.stderr}{done.stdout}")
    return done


def coralnpu(
    *words: Word, env: Mapping[str, str] | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    return execute(CORALNPU, *words, env=env, check=check)


@functools.cache
def environment() -> dict[str, str]:
    """What `coralnpu env` prints."""
    return dict(line.split("=", 1) for line in coralnpu("env").stdout.splitlines())


def stock_tool(name: str) -> Path:
    return Path(environment()["IREE_BIN"]) / name


def read_statistics(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def input_flags(folder: Path, inputs: Iterable[Array]) -> list[str]:
    """Saves the arrays in `folder`, and returns the flags that pass them."""
    flags = []
    for index, array in enumerate(inputs):
        path = folder / f"input{index}.npy"
        np.save(path, array)
        flags.append(f"--input=@{path}")
    return flags


@dataclass(frozen=True)
class Run:
    outputs: list[Array]
    #: One `coralnpu.stats.v1` record for each kernel that ran.
    statistics: list[Json]


@dataclass(frozen=True)
class Module:
    """A compiled module, in a folder that also takes the files of its runs."""

    path: Path
    #: The dispatches of `coralnpu.placement.v1`.
    placement: list[Json]

    def run(self, inputs: Iterable[Array], *flags: str, results: int = 1, raw: bool = False) -> Run:
        """With `raw` the outputs are bytes, which is the only way to have bf16."""
        folder = self.path.parent
        statistics = folder / "statistics.jsonl"
        statistics.unlink(missing_ok=True)
        outputs = [folder / f"output{index}.{'bin' if raw else 'npy'}" for index in range(results)]
        coralnpu(
            "run",
            self.path,
            *input_flags(folder, inputs),
            *(f"--output=@{path}" for path in outputs),
            "--coralnpu_stats_format=json",
            f"--coralnpu_stats_file={statistics}",
            *flags,
        )
        arrays = [np.fromfile(path, np.uint8) if raw else np.load(path) for path in outputs]
        return Run(arrays, read_statistics(statistics))


def compile_module(source: Path, folder: Path, flags: Sequence[str] = (ALL_ON_NPU,)) -> Module:
    folder.mkdir(parents=True, exist_ok=True)
    module, placement = folder / "module.vmfb", folder / "placement.json"
    coralnpu("compile", source, "-o", module, f"--coralnpu-dump-placement-to={placement}", *flags)
    return Module(module, json.loads(placement.read_text())["dispatches"])
