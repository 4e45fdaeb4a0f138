"""Measures tuned code beside its floor, the baseline and its goals. Every result is checked first."""

import argparse
import sys
from pathlib import Path

from dev.benches import regression, scaling
from dev.benches.measure import MeasurementError
from dev.benches.report import report
from dev.benches.workloads import MLPERF_TINY
from dev.command import CommandError


def main() -> None:
    files = [f"{name}.tflite" for name in MLPERF_TINY]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    about = f"a folder with {', '.join(files)}; without it, only the single kernels are measured"
    parser.add_argument("models", nargs="?", type=Path, help=about)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--check", action="store_true", help="fail if tuned code is over 2%% slower than on record"
    )
    mode.add_argument("--update", action="store_true", help=f"rewrite that record, {regression.RECORD.name}")
    mode.add_argument(
        "--scaling", action="store_true", help="fail if compile time or memory grows faster than a model does"
    )
    arguments = parser.parse_args()
    folder = arguments.models
    if folder and (missing := [file for file in files if not (folder / file).is_file()]):
        sys.exit(f"bench: {folder} lacks {', '.join(missing)}")

    try:
        if arguments.update:
            regression.update(folder)
        elif arguments.scaling:
            if steep := scaling.check():
                sys.exit(f"bench: worse than linear: {'; '.join(steep)}")
        elif not arguments.check:
            report(folder)
        elif slower := regression.check(folder):
            sys.exit(f"bench: over {regression.TOLERANCE:.0%} slower than on record: {', '.join(slower)}")
    except (CommandError, MeasurementError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
