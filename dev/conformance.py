"""Runs Google's check tests on the NPU alone, with and without Zvt, and counts the kernels by code path.

A file passes if its values are right, it launches a kernel, and none of its dispatches is on the host. One
that is right without a kernel is counted apart. Flags that start with --coralnpu- go to the compiler. A few
files record a wrong value; they are listed with the reason, and must differ from it.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# Not from dev.command, which needs NumPy: a sweep runs on Python's own library.
ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORALNPU = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "release" / "coralnpu"

TARGET = (
    "--iree-hal-target-device=coralnpu",
    # Files run side by side, and the verifier has nothing to add to a comparison of results.
    "--mlir-disable-threading",
    "--verify=false",
)

CORES = {"zvt": (), "rvv": ("--coralnpu-target-cpu-features=+m,+f,+zvl128b,+zve32f",)}

# The files that record wrong values of IREE's CPU code, by the start of their names.
WRONG_RECORDS = {
    "stablehlo/generated_f32/power_": "it records NaN for pow(0, 0), which is 1, and rough large powers",
    "stablehlo/generated_f32/atan2_": "it records NaN for atan2(0, 0), which is 0",
}


@dataclass
class Outcome:
    failure: str | None = None
    launches: Counter[str] = field(default_factory=Counter)
    on_host: list[str] = field(default_factory=list)


def run_file(path: Path, flags: Sequence[str], timeout: float) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="conformance-") as folder:
        placement, statistics = Path(folder, "placement.json"), Path(folder, "statistics.jsonl")
        build = [str(CORALNPU), "compile", "{input}", "-o", "{output}", *TARGET, *flags]
        build.append(f"--coralnpu-dump-placement-to={placement}")
        run = [str(CORALNPU), "run", "{module}", "--function={function}", "{outputs}", "--device=coralnpu"]
        run += ["--coralnpu_stats_format=json", f"--coralnpu_stats_file={statistics}"]
        runner = [sys.executable, "-S", str(SHARED / "tools/runcheck.py"), "--keep-syntax", str(path)]
        runner += [f"--timeout={timeout}", "--compile", shlex.join(build), "--run", shlex.join(run)]
        done = subprocess.run(runner, capture_output=True, text=True, check=False)

        outcome = Outcome()
        if statistics.exists():
            outcome.launches.update(
                json.loads(line)["codegen"] for line in statistics.read_text().splitlines()
            )
        if placement.exists():
            dispatches = json.loads(placement.read_text())["dispatches"]
            outcome.on_host = [f"{it['name']}: {it['reason']}" for it in dispatches if it["device"] != "npu"]
        if done.returncode != 0:
            outcome.failure = (done.stdout or done.stderr).partition("\n")[0].removeprefix(f"FAIL {path}: ")
        elif not placement.exists():
            outcome.failure = "placement: the compiler wrote none"
        elif outcome.on_host:
            outcome.failure = "host: " + "; ".join(outcome.on_host)
        return outcome


def judge(name: str, outcome: Outcome) -> tuple[str, str]:
    """The verdict on a file, and what to say of it."""
    reason = next((why for start, why in WRONG_RECORDS.items() if name.startswith(start)), None)
    if reason and outcome.failure is None:
        return "FAIL", f"it passes, though {reason}"
    if reason and outcome.failure and outcome.failure.startswith("mismatch:") and not outcome.on_host:
        return "WRONG-RECORD", f"{reason} ({outcome.failure})"
    if outcome.failure:
        return "FAIL", outcome.failure
    paths = " ".join(f"{path}={count}" for path, count in sorted(outcome.launches.items()))
    return ("PASS", paths) if paths else ("NO-LAUNCH", "it is right, but needs no kernel")


def select(names: Sequence[str], corpus: Path) -> list[Path]:
    """The files that `names` stand for: paths, or parts of the names of files in the corpus."""
    everything = sorted(corpus.rglob("*.mlir"))
    files: list[Path] = []
    for name in names:
        path = Path(name)
        if path.exists():
            found = sorted(path.rglob("*.mlir")) if path.is_dir() else [path]
        else:
            found = [file for file in everything if name in str(file.relative_to(corpus))]
        if not found:
            sys.exit(f"conformance: no test matches {name}")
        files += found
    return list(dict.fromkeys(files)) if names else everything


def sweep(
    core: str, files: Sequence[Path], corpus: Path, arguments: argparse.Namespace, flags: Sequence[str]
) -> bool:
    flags = [*CORES[core], *flags]
    launches: Counter[str] = Counter()
    verdicts: Counter[str] = Counter()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = pool.map(lambda file: run_file(file, flags, arguments.timeout), files)
        for file, outcome in zip(files, outcomes, strict=True):
            name = file.relative_to(corpus) if file.is_relative_to(corpus) else file
            launches += outcome.launches
            verdict, remark = judge(str(name), outcome)
            verdicts[verdict] += 1
            print(f"{verdict} {core} {name}: {remark}", flush=True)
    paths = " ".join(f"{path} {launches[path]}" for path in ("rvv", "zvt", "general"))
    print(
        f"TOTAL {core}: {len(files)} files, {verdicts['PASS']} passed, {verdicts['FAIL']} failed,",
        f"{verdicts['NO-LAUNCH']} launch nothing, {verdicts['WRONG-RECORD']} record a wrong value;",
        f"kernels {paths}",
    )
    return verdicts["FAIL"] == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/conformance", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "tests", nargs="*", help="files, folders, or parts of the corpus's names (default: all)"
    )
    parser.add_argument("--list", type=Path, metavar="FILE", help="take more tests from FILE, one a line")
    parser.add_argument("--core", choices=CORES, help="only with Zvt, or only without (default: both)")
    parser.add_argument("--sample", type=int, metavar="N", help="run N of the tests, chosen at random")
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default 0)")
    parser.add_argument("--timeout", type=float, default=300, help="seconds a command (default 300)")
    parser.add_argument("-j", "--jobs", type=int, default=os.cpu_count(), help="files to run at once")
    flags = [word for word in sys.argv[1:] if word.startswith("--coralnpu-")]
    arguments = parser.parse_intermixed_args([word for word in sys.argv[1:] if word not in flags])
    archive = SHARED / "conformance/upstream-checks.tar.xz"
    for needed in (archive, CORALNPU, arguments.list):
        if needed and not needed.exists():
            parser.error(f"{needed} is missing")
    if arguments.jobs < 1 or (arguments.sample is not None and arguments.sample < 1):
        parser.error("--jobs and --sample must be positive")
    names = arguments.tests + (arguments.list.read_text().split("\n") if arguments.list else [])

    with tempfile.TemporaryDirectory(prefix="conformance-") as folder:
        with tarfile.open(archive) as tar:
            tar.extractall(folder)
        corpus = Path(folder, "upstream-checks")
        files = select([name.strip() for name in names if name.strip()], corpus)
        if arguments.sample:
            files = sorted(random.Random(arguments.seed).sample(files, min(arguments.sample, len(files))))
        cores = [arguments.core] if arguments.core else CORES
        failed = [core for core in cores if not sweep(core, files, corpus, arguments, flags)]
        return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
