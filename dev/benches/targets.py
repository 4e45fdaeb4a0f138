"""Prints the tracked figures beside their baselines and targets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from dev.benches.figures import Figure, baselines, name_of
from dev.benches.table import Cell, against, print_table, verdict

#: For each core, the gain over `baseline.csv` that is wanted: in geometric mean, and the least.
SPEEDUPS = {"zvt": (2.0, 1.4), "rvv": (1.35, 1.0)}


def print_figures(figures: Sequence[Figure], values: Mapping[str, int]) -> None:
    rows: list[list[Cell]] = []
    for figure in figures:
        now = values[figure.name]
        gain = f"{figure.baseline / now:.2f}x" if figure.baseline else "-"
        target = against(now, figure.target) if figure.target else "-"
        rows.append([figure.name, figure.baseline or "-", now, gain, target])
    print_table("Estimated cycles, and bytes of arenas:", ["work", "baseline", "now", "gain", "target"], rows)


def print_speedups(folder: Path, values: Mapping[str, int]) -> None:
    """Leaves out a core for which some model was not measured."""
    rows: list[list[Cell]] = []
    for core, (mean_target, least_target) in SPEEDUPS.items():
        before = {name_of(setting): it for setting, it in baselines(folder).items() if setting[1] == core}
        if before and before.keys() <= values.keys():
            gains = [cycles / values[name] for name, cycles in before.items()]
            mean, least = geometric_mean(gains), min(gains)
            rows.append([core, len(gains), f"{mean:.2f}x", verdict(mean_target, mean >= mean_target)])
            rows[-1] += [f"{least:.2f}x", verdict(least_target, least >= least_target)]
    if rows:
        header = ["core", "models", "geometric mean", "target", "least", "target"]
        print_table("Gains over baseline.csv:", header, rows)
