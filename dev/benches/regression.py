"""The quick benchmark: tuned cycle counts, which are deterministic, against those on record."""

import json
from pathlib import Path

from dev.benches.measure import measure, model_workload
from dev.benches.table import Cell, print_table
from dev.benches.workloads import CORES, DDR, KERNELS, MLPERF_TINY, SRAM

RECORD = Path(__file__).with_name("cycles.json")
TOLERANCE = 0.02


def measure_cycles(folder: Path | None) -> dict[str, int]:
    cycles = {}
    for kernel in KERNELS:
        [cost] = measure(kernel.workload(), CORES[kernel.core], [kernel.latency])
        cycles[f"{kernel.name} {kernel.core} L={kernel.latency}"] = cost.cycles
    for workload in [model_workload(folder / f"{name}.tflite") for name in MLPERF_TINY] if folder else []:
        for core, flags in CORES.items():
            for latency, cost in zip((SRAM, DDR), measure(workload, flags, (SRAM, DDR)), strict=True):
                cycles[f"{workload.name} {core} L={latency}"] = cost.cycles
    return cycles


def read_record() -> dict[str, int]:
    return dict(json.loads(RECORD.read_text())) if RECORD.exists() else {}


def regressions(cycles: dict[str, int], recorded: dict[str, int]) -> list[str]:
    """What is slower than its record allows, or has no record."""
    return [name for name, count in cycles.items() if count > (1 + TOLERANCE) * recorded.get(name, 0)]


def check(folder: Path | None) -> list[str]:
    """Prints the comparison, and returns the regressions."""
    cycles, recorded = measure_cycles(folder), read_record()
    rows: list[list[Cell]] = [
        [name, recorded[name], count, f"{count / recorded[name] - 1:+.1%}"]
        if name in recorded
        else [name, "-", count, "-"]
        for name, count in cycles.items()
    ]
    print_table("Estimated cycles:", ["workload", "on record", "now", "change"], rows)
    return regressions(cycles, recorded)


def update(folder: Path | None) -> None:
    RECORD.write_text(json.dumps(read_record() | measure_cycles(folder), indent=2) + "\n")
