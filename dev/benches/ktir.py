"""Runs KTIR cases on the NPU, or times the interpreter beside ktir-cpu."""

import argparse
import importlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from coralnpu import ktir
from dev.ktir_cases import Case, find_cases, run_on_npu

FULL_SIZE = ["matmul_fwd_ktir", "layernorm_fwd_ktir", "softmax_fwd_ktir"]
LEAST_SPEEDUP = 20
#: ktir-cpu runs once, as it takes far longer than any noise.
OUR_RUNS = 5


def cpu_seconds(package: Any, case: Case) -> float:
    """Of all threads, to load the kernel, run it and price it. The results are checked afterwards."""
    facts, arguments, start = case.facts, case.arguments(), time.process_time()
    interpreter = package.KTIRInterpreter(latency_config=package.HardwareConfig())
    interpreter.load(str(case.kernel))
    results = interpreter.execute_function(facts["function"], **arguments)
    cycles = interpreter.get_latency_report().kernel_cycles
    seconds = time.process_time() - start
    case.assert_results(arguments, results)
    np.testing.assert_allclose(cycles, facts["latency"]["kernel_cycles"], rtol=1e-9)
    return seconds


def compare_speed(cases: list[Case], ktir_cpu: Path) -> bool:
    sys.path.insert(0, str(ktir_cpu))
    other = importlib.import_module("ktir_cpu")
    print(f"{'CPU seconds':<28}{'ktir-cpu':>10}{'coralnpu':>10}{'ratio':>8}")
    ratios = []
    for case in cases:
        theirs, ours = cpu_seconds(other, case), np.median([cpu_seconds(ktir, case) for _ in range(OUR_RUNS)])
        ratios.append(theirs / ours)
        print(f"{case.folder.name:<28}{theirs:>10.4f}{ours:>10.4f}{ratios[-1]:>8.0f}", flush=True)
    return all(ratio >= LEAST_SPEEDUP for ratio in ratios)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/ktir", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in ("npu", "speed"):
        command = commands.add_parser(name)
        command.add_argument("cases", type=Path, help="a folder with a folder for each case")
        if name == "speed":
            command.add_argument("ktir_cpu", type=Path, help="the folder that holds the package ktir_cpu")
        command.add_argument("names", nargs="*", help="only these cases")
    options = parser.parse_args()
    names = options.names or (FULL_SIZE if options.command == "speed" else None)
    cases = [it for it in find_cases(options.cases) if "expected" in it.facts]
    cases = [it for it in cases if names is None or it.folder.name in names]
    if not cases or (names is not None and len(cases) < len(set(names))):
        parser.error(f"{options.cases} lacks a case with expected values")
    if options.command == "speed":
        return 0 if compare_speed(cases, options.ktir_cpu) else 1
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{case.folder.name}: {run_on_npu(case, Path(folder))}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
