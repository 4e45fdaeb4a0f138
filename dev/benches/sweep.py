"""Runs each TFLite operator alone, at a small and a large shape, and compares its cycles with its floor."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dev.benches.figures import is_chosen
from dev.benches.measure import ROW_BYTES, MeasurementError, Workload, measure, measure_verified
from dev.benches.operators import CASES, SIZES, Bench
from dev.benches.table import Cell, print_table
from dev.benches.workloads import SRAM
from dev.command import CommandError
from dev.tflite import footprint, stream_litert
from dev.tflite_graph import FLOAT

#: Multiply-accumulates a cycle of the vector unit, and of the matrix unit on bytes, whose block of 2 x 2
#: tiles waits 20 cycles for its two loads. A float takes the room of four bytes.
VECTOR_RATE, MATRIX_RATE = 8, 4 * 1024 / 20

#: An operator that takes more cycles than this is meant to be within so many times its floor.
LEAST_CYCLES, MOST_RATIO = 10_000, 4

#: LiteRT's reference kernel has a fault, so these are held to its optimised one.
WRONG_IN_REFERENCE = {"LOCAL_RESPONSE_NORMALIZATION"}


@dataclass(frozen=True)
class Timing:
    name: str
    cycles: int
    bytes: int
    floor: int

    @property
    def ratio(self) -> float:
        return self.cycles / self.floor

    @property
    def is_slow(self) -> bool:
        return self.cycles > LEAST_CYCLES and self.ratio > MOST_RATIO


def floor_cycles(graph: Bench, moved_bytes: int) -> int:
    """The larger of the bus's time and that of the products. Other arithmetic is taken to be free."""
    matrix_rate = MATRIX_RATE / (4 if graph.kind == FLOAT else 1)
    arithmetic = graph.matrix_macs / matrix_rate + graph.vector_macs / VECTOR_RATE
    return round(max((SRAM + 2) * moved_bytes / ROW_BYTES, arithmetic))


def time_case(case: tuple[str, str, str]) -> Timing | str:
    """The timing, or why there is none."""
    (operator, kind, size), name = case, " ".join(case)
    graph = Bench(kind, SIZES[size])
    model = graph.file(CASES[operator, kind](graph))
    moved = footprint(model).bytes - graph.unread_bytes
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "operator.tflite"
        source.write_bytes(model)
        try:
            if operator in WRONG_IN_REFERENCE:
                [expected] = stream_litert(model, [graph.inputs], optimized=True)
                cycles = measure(Workload(name, source, graph.inputs, expected), [], [SRAM])[0].cycles
            else:
                cycles = measure_verified(source, [], graph.inputs).cycles
        except (CommandError, MeasurementError) as error:
            return f"{name}: {error}"
    return Timing(name, cycles, moved, floor_cycles(graph, moved))


def report(patterns: Sequence[str], workers: int | None) -> None:
    cases = [
        (*case, size) for case in CASES for size in SIZES if is_chosen(" ".join((*case, size)), patterns)
    ]
    if not cases:
        raise MeasurementError(f"no operator matches {' or '.join(patterns)}")
    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        outcomes = list(pool.map(time_case, cases))
    timings = sorted((it for it in outcomes if isinstance(it, Timing)), key=lambda it: -it.ratio)
    rows: list[list[Cell]] = [
        [it.name, it.bytes, it.floor, it.cycles, f"{it.ratio:.1f}x", "SLOW" if it.is_slow else ""]
        for it in timings
    ]
    header = ["operator", "bytes", "floor", "cycles", "over floor", "verdict"]
    print_table(f"Estimated cycles at L = {SRAM}, with operands in external memory:", header, rows)
    slow = sum(it.is_slow for it in timings)
    print(
        f"{slow} of {len(timings)} take over {LEAST_CYCLES:,} cycles and over {MOST_RATIO} times their floor."
    )
    if failures := [it for it in outcomes if isinstance(it, str)]:
        raise MeasurementError("\n".join(["some were not timed:", *failures]))
