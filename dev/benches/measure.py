"""Compiles and runs one model or kernel, checks its result, and adds up what it cost."""

import csv
import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.command import (
    ALL_ON_NPU,
    CORALNPU,
    RVV_ONLY,
    Array,
    Json,
    Module,
    Word,
    compile_module,
    coralnpu,
    execute,
    input_flags,
    read_statistics,
)
from dev.tflite import input_specs, read_model, run_tflite_micro

ROW_BYTES = 16
USAGE = Path(__file__).with_name("usage.py")


class MeasurementError(Exception):
    """A run whose figures would mean nothing."""


@dataclass(frozen=True)
class Workload:
    name: str
    source: Path
    inputs: list[Array]
    expected: list[Array]
    #: If not empty, only the kernels with this in their name are counted.
    counted: str = ""
    tolerance: float = 1e-4


@dataclass(frozen=True)
class Cost:
    #: Estimated, with and without the host's copies of the code into ITCM.
    cycles: int
    kernel_cycles: int
    instructions: int
    #: External bytes other than code.
    data_bytes: int


@dataclass(frozen=True)
class Call:
    #: Estimated, with the loading of code.
    cycles: int
    #: With the inputs and the results.
    arena_bytes: int


@dataclass(frozen=True)
class CompileCost:
    cpu_seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Speeds:
    """Millions of instructions a second."""

    simulator: float
    spike: float


def model_workload(path: Path) -> Workload:
    """A TFLite model on a seeded input, with tflite-micro's answer."""
    rng, model = np.random.default_rng(0), path.read_bytes()
    inputs = [rng.integers(0, 256, shape).astype(dtype) for shape, dtype in input_specs(model)]
    return Workload(path.stem, path, inputs, run_tflite_micro(model, inputs))


def measure(workload: Workload, flags: Sequence[str], latencies: Sequence[int]) -> list[Cost]:
    """The cost at each memory latency, with every dispatch on the NPU."""
    with tempfile.TemporaryDirectory() as folder:
        module = compile_module(workload.source, Path(folder), [ALL_ON_NPU, *flags])
        _require_on_npu(workload.name, module.placement)
        return [_run(workload, module, latency) for latency in latencies]


def measure_verified(source: Path, flags: Sequence[str], inputs: Sequence[Array] = ()) -> Call:
    """One call of a model under `coralnpu verify`, which chooses the reference.

    The integers of a TFLite model must be equal.
    """
    is_exact = False
    if source.suffix == ".tflite":
        graph = read_model(source.read_bytes()).subgraphs[0]
        is_exact = all(graph.tensors[index].type != schema.TensorType.FLOAT32 for index in graph.outputs)
    with tempfile.TemporaryDirectory() as name:
        placement, plan, statistics = (Path(name) / file for file in ("placement", "plan", "statistics"))
        coralnpu(
            "verify",
            source,
            *(input_flags(Path(name), inputs) or ["--samples=1"]),
            *(["--tolerance=0"] if is_exact else []),
            f"--coralnpu-dump-placement-to={placement}",
            f"--coralnpu-dump-plan-to={plan}",
            "--coralnpu_stats_format=json",
            f"--coralnpu_stats_file={statistics}",
            *flags,
        )
        _require_on_npu(source.stem, json.loads(placement.read_text())["dispatches"])
        records = read_statistics(statistics) if statistics.exists() else []
        arenas = re.findall(r"arena (\d+) B", plan.read_text()) if plan.exists() else []
        return Call(sum(record["cycles"]["total"] for record in records), sum(map(int, arenas)))


def _require_on_npu(name: str, placement: Sequence[Json]) -> None:
    if on_host := [placed["name"] for placed in placement if placed["device"] != "npu"]:
        raise MeasurementError(f"{name}: the host's work is not counted: {', '.join(on_host)}")


def _run(workload: Workload, module: Module, latency: int) -> Cost:
    run = module.run(workload.inputs, f"--coralnpu_memory_latency={latency}", results=len(workload.expected))
    for got, want in zip(run.outputs, workload.expected, strict=True):
        if not np.allclose(got, want, rtol=0, atol=workload.tolerance):
            raise MeasurementError(f"{workload.name}: the result differs from the reference")
    records = [record for record in run.statistics if workload.counted in record["dispatch"]["name"]]
    if not records:
        raise MeasurementError(f"{workload.name}: no kernel ran that is to be counted")
    return Cost(
        cycles=sum(record["cycles"]["total"] for record in records),
        kernel_cycles=sum(record["cycles"]["kernel"] for record in records),
        instructions=sum(record["instret"]["kernel"] for record in records),
        data_bytes=sum(record["external_bytes"] - _code_bytes(record) for record in records),
    )


def _code_bytes(record: Json) -> int:
    return -(int(record["memory"]["itcm"]["used"]) // -ROW_BYTES) * ROW_BYTES


def measure_speeds(source: Path) -> Speeds:
    """The simulator, with its timing model, and Spike, on the same RVV kernels."""
    with tempfile.TemporaryDirectory() as folder:
        module = compile_module(source, Path(folder), [ALL_ON_NPU, RVV_ONLY])
        rows = list(
            csv.DictReader(execute(CORALNPU.with_name("coralnpu-oracle"), module.path).stdout.splitlines())
        )
    instructions, ours, theirs = (
        sum(int(row[key]) for row in rows) for key in ("instructions", "simulator_ns", "spike_ns")
    )
    return Speeds(1000 * instructions / ours, 1000 * instructions / theirs)


def measure_compile(source: Path, flags: Sequence[str]) -> CompileCost:
    """User and system time of the import and the compile, and the peak memory of the largest process."""
    return measure_command(CORALNPU, "compile", source, "-o", os.devnull, *flags)


def measure_command(*words: Word) -> CompileCost:
    done = execute(sys.executable, USAGE, *words)
    seconds, kib = map(float, done.stdout.split())
    return CompileCost(seconds, kib / 1024)
