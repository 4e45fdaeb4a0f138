"""Exports a model, builds what was exported, and runs it on the simulator."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dev.command import Array, Json, Module, Run, Word, coralnpu, environment, execute

STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@dataclass(frozen=True)
class Calls:
    #: For each result, its values in successive calls.
    outputs: list[Array]
    #: An estimate for each call.
    cycles: list[int]


@dataclass(frozen=True)
class Export:
    folder: Path
    name: str

    @property
    def manifest(self) -> Json:
        return dict(json.loads(self.file(".json").read_text()))

    def file(self, ending: str) -> Path:
        return self.folder / f"{self.name}{ending}"

    def build(self, *words: Word, main: Path | None = None) -> Path:
        """Links `main`, or else the example, with the model, the driver and the simulator."""
        main = main or self.file("_example.c")
        program, runtime = self.folder / main.stem, Path(environment()["CORALNPU_RUNTIME"])
        sources = [main, self.file(".c"), *sorted(self.folder.glob("coralnpu_*.c"))]
        linking: list[Word] = [runtime, f"-Wl,-rpath,{runtime.parent}", "-o", program]
        execute("cc", "-std=c99", *STRICT, f"-I{self.folder}", *words, *sources, *linking)
        return program

    def run(self, inputs: Sequence[Array], calls: int, program: Path | None = None) -> Calls:
        """Each input holds one call's value, or those of all calls. `program` is a build of the example."""
        ports = self.manifest["outputs"]
        sources = [self.folder / f"input{index}.bin" for index in range(len(inputs))]
        results = [self.folder / f"output{index}.bin" for index in range(len(ports))]
        for path, array in zip(sources, inputs, strict=True):
            path.write_bytes(array.tobytes())
        printed = execute(program or self.build(), str(calls), *sources, *results).stdout
        outputs = [
            np.fromfile(path, port["dtype"]).reshape(calls, *port["shape"])
            for path, port in zip(results, ports, strict=True)
        ]
        return Calls(outputs, [int(cycles) for cycles in re.findall(r"(\d+) cycles \(estimate\)", printed)])


def run_elf(path: Path, inputs: Sequence[Array], *flags: str, results: int = 1) -> Run:
    """Has a record of statistics for each call."""
    return Module(path, placement=[]).run(inputs, *flags, results=results)


def export(model: Path, folder: Path, *flags: Word, name: str = "net") -> Export:
    coralnpu("export", model, "-o", folder, f"--name={name}", *flags)
    return Export(folder, name)
