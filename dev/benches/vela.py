"""The CPU time of a compile beside that of Vela, Arm's compiler for the Ethos-U."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from dev.benches.figures import baselines, find, is_chosen
from dev.benches.measure import measure_command, measure_compile
from dev.benches.table import Cell, against, print_table
from dev.command import ROOT, execute

#: Its own, so that what Vela requires does not move the pins of the tests.
ENVIRONMENT = ROOT / ".venv" / "vela"
PINS = ROOT / "third_party" / "vela.txt"

MOST_RATIO, MOST_MIB = 3, 1024


def install() -> Path:
    if not (ENVIRONMENT / "bin" / "pip").exists():
        execute(sys.executable, "-m", "venv", ENVIRONMENT)
    execute(ENVIRONMENT / "bin" / "pip", "install", "--quiet", "-r", PINS)
    return ENVIRONMENT / "bin" / "vela"


def chosen_models(folder: Path, patterns: Sequence[str]) -> list[Path]:
    names = dict.fromkeys(model for model, _, _ in baselines(folder))
    return [find(folder, f"{name}.tflite") for name in names if is_chosen(f"{name} compile", patterns)]


def print_compiles(models: Sequence[Path]) -> None:
    """One process runs at a time, ours and then Vela's."""
    vela, ratios, peaks = install(), [], []
    rows: list[list[Cell]] = []
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            ours = measure_compile(model, [])
            theirs = measure_command(
                vela, model, "--accelerator-config=ethos-u55-128", "--output-dir", folder
            )
        ratios.append(ours.cpu_seconds / theirs.cpu_seconds)
        peaks.append(round(ours.peak_mib))
        rows.append([f"{model.stem} compile", f"{theirs.cpu_seconds:.2f}", f"{ours.cpu_seconds:.2f}"])
        rows[-1] += [f"{ratios[-1]:.1f}x", peaks[-1]]
    rows.append(["median; most MiB", "-", "-", f"{median(ratios):.1f}x", max(peaks)])
    rows.append(["target", "-", "-", against(median(ratios), MOST_RATIO), against(max(peaks), MOST_MIB)])
    print_table(
        "Import and compile, beside Vela:", ["work", "Vela CPU s", "our CPU s", "ratio", "our MiB"], rows
    )
