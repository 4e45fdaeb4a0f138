"""Measures tuned code beside its baseline, its floor and its targets. Every result is checked first."""

import argparse
import sys
from pathlib import Path

from dev.benches import regression, scaling, sweep, targets, vela
from dev.benches.figures import chosen_figures, find, measure_figures
from dev.benches.measure import MeasurementError
from dev.benches.report import report
from dev.command import CommandError

MODES = {
    "--check": "fail if a figure is over 2%% above its record; without --only, the slowest are left out",
    "--update": f"rewrite that record, {regression.RECORD.name}",
    "--operators": "print each TFLite operator's cycles over its floor, worst first",
    "--details": "print instructions, bus traffic, single kernels, and the figures of stock IREE and Spike",
    "--scaling": "fail if compile time or memory grows faster than a model does",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    about = (
        "a folder with the models and baseline.csv at any depth; without it, only single kernels are measured"
    )
    parser.add_argument("models", nargs="?", type=Path, help=about)
    about = "only the rows whose names match, such as 'kws* zvt*', '* compile' or 'SOFTMAX*'; may be repeated"
    parser.add_argument("--only", action="append", default=[], metavar="PATTERN", help=about)
    parser.add_argument("--jobs", type=int, metavar="N", help="how many run at once (default: one a CPU)")
    modes = parser.add_mutually_exclusive_group()
    for flag, about in MODES.items():
        modes.add_argument(flag, action="store_true", help=about)
    arguments = parser.parse_args()
    if arguments.jobs is not None and arguments.jobs < 1:
        parser.error("--jobs takes a number above 0")
    return arguments


def track(arguments: argparse.Namespace) -> None:
    """Measures the tracked figures, and checks, records or prints them."""
    folder, patterns = arguments.models, arguments.only
    figures = chosen_figures(folder, patterns)
    if arguments.check and not patterns:
        figures = [figure for figure in figures if not figure.job.is_slow]
    compiles = (
        vela.chosen_models(folder, patterns) if folder and not (arguments.check or arguments.update) else []
    )
    if not figures and not compiles:
        raise MeasurementError(f"no row matches {' or '.join(patterns)}")
    values = measure_figures(figures, arguments.jobs)
    if arguments.update:
        regression.update(values)
    elif arguments.check:
        if worse := regression.check(values):
            raise MeasurementError(f"over {regression.TOLERANCE:.0%} above the record: {', '.join(worse)}")
    elif figures:
        targets.print_figures(figures, values)
        if folder:
            targets.print_speedups(folder, values)
    if compiles:
        vela.print_compiles(compiles)


def main() -> None:
    arguments = parse()
    try:
        if arguments.scaling:
            if steep := scaling.check():
                raise MeasurementError(f"worse than linear: {'; '.join(steep)}")
        elif arguments.operators:
            sweep.report(arguments.only, arguments.jobs)
        elif arguments.details:
            report(arguments.models and find(arguments.models, "kws_int8.tflite").parent)
        else:
            track(arguments)
    except (CommandError, MeasurementError, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
