"""How the time and the memory of a compile grow, at ten times the layers and at ten times the weights."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dev.benches.measure import CompileCost, MeasurementError, measure_compile
from dev.benches.networks import ONNX, TFLITE, Format, Layer, deep, wide
from dev.benches.table import Cell, print_table
from dev.command import ALL_ON_NPU

FACTOR = 10
LAYERS = 50
MEGABYTES = 5

#: Growth beyond this is not linear. The margin is for noise, and for layers that take longer than others.
MOST_GROWTH = 1.25 * FACTOR


def measure_tuned(source: Path) -> CompileCost:
    """The cost of a compile in which every dispatch gets tuned code."""
    placement = source.with_suffix(".json")
    cost = measure_compile(source, [ALL_ON_NPU, f"--coralnpu-dump-placement-to={placement}"])
    for placed in json.loads(placement.read_text())["dispatches"]:
        if placed["codegen"] not in {"rvv", "zvt"}:
            raise MeasurementError(f"{placed['layer']} has no tuned code: {placed['reason']}")
    return cost


def measure_network(kind: Format, layers: Sequence[Layer]) -> CompileCost:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / f"network{kind.suffix}"
        source.write_bytes(kind.write(layers))
        return measure_tuned(source)


def check() -> list[str]:
    """Prints the growth, and returns the cases in which it is worse than linear."""
    rows: list[list[Cell]] = []
    failures = []
    for kind in (TFLITE, ONNX):
        weights = MEGABYTES * 10**6 // kind.weight_bytes
        pairs = {
            f"{kind.name}, {LAYERS} layers": (deep(LAYERS), deep(FACTOR * LAYERS)),
            f"{kind.name}, {MEGABYTES} MB of weights": (wide(weights), wide(FACTOR * weights)),
        }
        for name, networks in pairs.items():
            small, large = (measure_network(kind, layers) for layers in networks)
            time, memory = large.cpu_seconds / small.cpu_seconds, large.peak_mib / small.peak_mib
            rows.append([name, f"{small.cpu_seconds:.1f}", f"{large.cpu_seconds:.1f}", f"{time:.1f}x"])
            rows[-1] += [round(small.peak_mib), round(large.peak_mib), f"{memory:.1f}x"]
            if max(time, memory) > MOST_GROWTH:
                failures.append(name)
    header = ["network", "CPU s", f"at {FACTOR}x", "growth", "MiB", f"at {FACTOR}x", "growth"]
    print_table("Import and compile, with tuned code for every layer:", header, rows)
    return failures
