"""Runs ONNX's node tests, or random nodes, through the command. Fails if any is wrong, crashes or hangs."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from dev.onnx_nodes import drawn, official
from dev.onnx_nodes.case import Case, Verdict
from dev.onnx_nodes.judge import Judge

#: Of ONNX's node tests.
LEAST_PASSING = 0.9


def save(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / f"{case.name}.onnx")
    for kind, arrays in (("input", case.inputs), ("expected", case.references[0])):
        for index, array in enumerate(arrays):
            np.save(folder / f"{case.name}.{kind}{index}.npy", array)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/onnx-nodes", description=__doc__)
    parser.add_argument("--random", type=int, metavar="N", help="draw N nodes, in place of ONNX's tests")
    parser.add_argument("--seed", type=int, default=0, help="that of the first random node")
    parser.add_argument("--only", default="", metavar="REGEX", help="keep the cases whose names match")
    parser.add_argument("--iree", action="store_true", help="send every case to IREE's importer")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write the cases that do not pass")
    options, flags = parser.parse_known_args()
    cases = (
        drawn.cases(range(options.seed, options.seed + options.random))
        if options.random
        else official.cases()
    )
    cases = [case for case in cases if re.search(options.only, case.name)]
    outcomes = []
    for outcome in Judge(options.iree, flags).outcomes(cases):
        outcomes.append(outcome)
        if outcome.verdict is not Verdict.PASSED:
            print(f"{outcome.verdict.value} {outcome.case.name}: {outcome.cause}", flush=True)
            if options.save:
                save(outcome.case, options.save)
    counts = Counter(it.verdict for it in outcomes)
    passed = [it for it in outcomes if it.verdict is Verdict.PASSED]
    print(f"{len(cases)} cases:", ", ".join(f"{counts[it]} {it.value}" for it in Verdict))
    print(
        f"Of those that passed, {sum(it.is_borrowed for it in passed)} went through IREE's importer,", end=" "
    )
    print(f"and {sum(it.uses_host for it in passed)} have a dispatch on the host")
    least = 0 if options.iree or options.only else 1 if options.random else LEAST_PASSING
    return int(len(passed) + counts[Verdict.REFUSED] < len(cases) or len(passed) < least * len(cases))


if __name__ == "__main__":
    sys.exit(main())
