"""The quick benchmark: tuned cycle counts, which are deterministic, against those on record."""

import json
from pathlib import Path

from dev.benches.table import Cell, print_table

RECORD = Path(__file__).with_name("cycles.json")
TOLERANCE = 0.02


def read_record() -> dict[str, int]:
    return dict(json.loads(RECORD.read_text())) if RECORD.exists() else {}


def regressions(cycles: dict[str, int], recorded: dict[str, int]) -> list[str]:
    """What is slower than its record allows, or has no record."""
    return [name for name, count in cycles.items() if count > (1 + TOLERANCE) * recorded.get(name, 0)]


def check(cycles: dict[str, int]) -> list[str]:
    """Prints the comparison, and returns the regressions."""
    recorded = read_record()
    rows: list[list[Cell]] = [
        [name, recorded[name], count, f"{count / recorded[name] - 1:+.1%}"]
        if name in recorded
        else [name, "-", count, "-"]
        for name, count in cycles.items()
    ]
    print_table("Estimated cycles, and bytes of arenas:", ["workload", "on record", "now", "change"], rows)
    return regressions(cycles, recorded)


def update(cycles: dict[str, int]) -> None:
    RECORD.write_text(json.dumps(read_record() | cycles, indent=2) + "\n")
