"""Runs random models on each code path, and compares their results with a reference and their placement."""

import argparse
import pickle
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dev.command import input_flags
from dev.fuzz_models.case import Case
from dev.fuzz_models.check import PATHS, Checker, Fault
from dev.fuzz_models.seeds import KINDS, batches, is_deep, kind_of, paths_of
from dev.fuzz_models.shrink import first_difference, shrink


def parse(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "scripts/fuzz-models",
        description=__doc__,
        epilog="--coralnpu-* flags go to the compiler.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="that of the first model; the others count up (0)"
    )
    parser.add_argument("--count", type=int, default=2000, help="the number of models (2000)")
    parser.add_argument(
        "--path",
        action="append",
        choices=PATHS,
        help="run every model on this code path alone; may be repeated",
    )
    parser.add_argument(
        "--kind",
        action="append",
        choices=sorted(set(KINDS)),
        help="only the models that start in this type; likewise",
    )
    parser.add_argument("--deep", action="store_true", help="only the deep networks")
    parser.add_argument("--shrink", type=int, default=5, metavar="N", help="shrink the first N failures (5)")
    parser.add_argument(
        "--out", type=Path, default=Path("target/fuzz-models"), help="the folder for failures"
    )
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run a failure's case.pickle instead")
    options, flags = parser.parse_known_args(words)
    if unknown := [flag for flag in flags if not flag.startswith("--coralnpu-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if options.seed < 0 or options.count < 1:
        parser.error("the seed must be at least 0, and the count at least 1")
    try:
        options.replay = options.replay and pickle.loads(options.replay.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        parser.error(f"{options.replay} cannot be read as a model: {error}")
    return options, flags


def save(case: Case, fault: Fault, checker: Checker, folder: Path) -> None:
    """Writes the case, and the command that runs it without the fuzzer."""
    folder.mkdir(parents=True, exist_ok=True)
    source, inputs = case.write(folder)
    words = ["coralnpu", "run", str(source), *input_flags(folder, inputs), *checker.path.flags, "--layers"]
    for index, it in enumerate(case.expected()):
        # 1.0 times a bf16 is a float that NumPy can save.
        np.savez(folder / f"expected{index}.npz", low=it.low * np.float64(1), high=it.high * np.float64(1))
    (folder / "case.pickle").write_bytes(pickle.dumps(case))
    (folder / "command.sh").write_text(f"# {fault.kind}: {fault.message}\n{shlex.join(words)}\n")


def main(words: Sequence[str]) -> int:
    options, flags = parse(words)
    paths = [PATHS[name] for name in dict.fromkeys(options.path or PATHS)]
    checkers = [Checker(replace(path, flags=(*path.flags, *flags))) for path in paths]
    models, failed = Counter[str](), Counter[str]()
    seeds = range(options.seed, options.seed + options.count)
    chosen = [seed for seed in seeds if kind_of(seed) in (options.kind or KINDS)]
    chosen = list(filter(is_deep, chosen)) if options.deep else chosen
    for batch in [{options.replay: options.seed}] if options.replay else batches(chosen):
        for checker in checkers:
            path = checker.path.name
            cases = [
                it for it, seed in batch.items() if options.replay or path in paths_of(seed, options.path)
            ]
            models[path] += len(cases)
            for case, fault in checker.failures(cases) if cases else ():
                seed = batch.get(case, "-".join(str(batch[it]) for it in (cases[0], cases[-1])))
                name = f"{'replay' if options.replay else f'seed{seed}'}-{path}"
                print(
                    f"{name}, {fault.kind}: {first_difference(case, fault, checker).message[:400]}",
                    flush=True,
                )
                if failed.total() < options.shrink:
                    case, fault = shrink(case, fault, checker)
                    print(f"  shrunk to {len(case.describe())} layers: {fault.message[:400]}")
                failed[path] += 1
                save(case, fault, checker, options.out / name)
                replay = [f"--replay={options.out / name / 'case.pickle'}", f"--path={path}", *flags]
                print(f"  scripts/fuzz-models {shlex.join(replay)}", flush=True)
    for checker in filter(lambda it: models[it.path.name], checkers):
        path = checker.path.name
        kernels = ", ".join(f"{number} {codegen}" for codegen, number in sorted(checker.kernels.items()))
        print(f"{path}: {models[path]} models, {failed[path]} failed; kernels: {kernels or 'none'}")
    return int(failed.total() > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
