"""Runs random models on each code path, and compares their results with a reference and their placement."""

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dev.command import input_flags
from dev.fuzz_models.check import PATHS, Checker, Fault, bounds, write
from dev.fuzz_models.generate import generate
from dev.fuzz_models.network import KINDS, Network
from dev.fuzz_models.shrink import shrink

MODELS_IN_A_MODULE = 20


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
    parser.add_argument("--path", action="append", choices=PATHS, help="only this code path; may be repeated")
    parser.add_argument(
        "--kind", action="append", choices=KINDS, help="only the models of this type; likewise"
    )
    parser.add_argument("--shrink", type=int, default=5, metavar="N", help="shrink the first N failures (5)")
    parser.add_argument(
        "--out", type=Path, default=Path("target/fuzz-models"), help="the folder for failures"
    )
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run a failure's network.json instead")
    options, flags = parser.parse_known_args(words)
    if unknown := [flag for flag in flags if not flag.startswith("--coralnpu-")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if options.seed < 0 or options.count < 1:
        parser.error("the seed must be at least 0, and the count at least 1")
    try:
        options.replay = options.replay and Network.from_json(options.replay.read_text())
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{options.replay} cannot be read as a network: {error}")
    return options, flags


def batches(seeds: range, kinds: Sequence[str]) -> Iterator[dict[Network, str]]:
    """Networks of one kind, each with its name."""
    stride = len(KINDS)
    for start in range(0, len(seeds), stride * MODELS_IN_A_MODULE):
        for offset in range(stride):
            some = seeds[start + offset : start + stride * MODELS_IN_A_MODULE : stride]
            if some and KINDS[some[0] % stride] in kinds:
                yield {generate(seed): f"seed{seed}" for seed in some}


def save(network: Network, fault: Fault, checker: Checker, folder: Path) -> None:
    """Writes the case, and the command that runs it without the fuzzer."""
    folder.mkdir(parents=True, exist_ok=True)
    source, inputs = write(network, folder)
    words = ["coralnpu", "run", str(source), *input_flags(folder, inputs), *checker.path.flags, "--layers"]
    for index, (low, high) in enumerate(bounds(network)):
        if low is high:
            np.save(folder / f"expected{index}.npy", low)
            words.append(f"--expected_output=@{folder}/expected{index}.npy")
        else:
            np.savez(folder / f"expected{index}.npz", low=low.astype(float), high=high.astype(float))
    (folder / "network.json").write_text(network.to_json())
    (folder / "command.sh").write_text(f"# {fault.kind}: {fault.message}\n{shlex.join(words)}\n")


def main(words: Sequence[str]) -> int:
    options, flags = parse(words)
    paths = [PATHS[name] for name in dict.fromkeys(options.path or PATHS)]
    checkers = [Checker(replace(path, flags=(*path.flags, *flags))) for path in paths]
    counts: dict[str, Counter[str]] = {path.name: Counter() for path in paths}
    seeds, found = range(options.seed, options.seed + options.count), 0
    for batch in [{options.replay: "replay"}] if options.replay else batches(seeds, options.kind or KINDS):
        for checker in checkers:
            count = counts[checker.path.name]
            count["models"] += len(batch)
            for network, fault in checker.failures(list(batch)):
                count["refused" if fault.kind == "refusal" else "failed"] += 1
                name = f"{batch.get(network, f'module-of-{next(iter(batch.values()))}')}-{checker.path.name}"
                print(f"{name}, {network.kind}, {fault.kind}: {fault.message[:400]}", flush=True)
                if found < options.shrink and fault.kind != "refusal":
                    found += 1
                    network, fault = shrink(network, fault, checker)
                    print(f"  shrunk to {len(network.layers)} layers: {fault.message[:400]}")
                save(network, fault, checker, options.out / name)
                replay = [
                    f"--replay={options.out / name / 'network.json'}",
                    f"--path={checker.path.name}",
                    *flags,
                ]
                print(f"  scripts/fuzz-models {shlex.join(replay)}", flush=True)
    for checker in checkers:
        count = counts[checker.path.name]
        kernels = ", ".join(f"{number} {codegen}" for codegen, number in sorted(checker.kernels.items()))
        outcome = f"{count['models']} models, {count['failed']} failed, {count['refused']} refused"
        print(f"{checker.path.name}: {outcome}; kernels: {kernels or 'none'}")
    return int(any(count["failed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
