"""Prints the rate of `coralnpu eval` on the digits, beside that of a bare loop of calls on one core.

Run `python -m dev.bench_eval` from the repository's root. Each figure is the best of five.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from dev.command import ROOT, Array, coralnpu

DIGITS = ROOT / "examples/digits/digits.tflite"
ROUNDS = 5


def bare_loop(inputs: Array) -> tuple[float, float]:
    """The seconds of the calls, and those with the compile."""
    from coralnpu import load

    start = time.perf_counter()
    model = load(DIGITS)
    loaded = time.perf_counter()
    for x in inputs:
        model(x)
    return time.perf_counter() - loaded, time.perf_counter() - start


def evaluation(data: Path) -> tuple[float, float, int]:
    """The seconds of the NPU's side, those with the compile and the reference, and the cores."""
    start = time.perf_counter()
    found = json.loads(coralnpu("eval", DIGITS, data, "--format=json").stdout)
    return found["npu_seconds"], time.perf_counter() - start, found["cores"]


def main() -> None:
    sys.path.insert(0, str(ROOT / "python"))
    held_out = np.load(DIGITS.with_name("held_out.npz"))
    print("Cases a second on each core, and their share of the bare loop's")
    for copies in (1, 20):
        inputs, labels = (np.concatenate([held_out[name]] * copies) for name in ("inputs", "labels"))
        with tempfile.TemporaryDirectory() as folder:
            np.savez(data := Path(folder, "set.npz"), inputs=inputs, labels=labels)
            rounds = [(*bare_loop(inputs), *evaluation(data)) for _ in range(ROUNDS)]
        calls, loaded, npu, whole, cores = np.min(rounds, axis=0)
        for name, bare, ours in (
            ("calls alone", calls, npu * cores),
            ("from start to end", loaded, whole * cores),
        ):
            rates = f"bare loop {len(inputs) / bare:5.0f}, eval {len(inputs) / ours:5.0f}"
            print(f"{len(inputs):5} cases, {name:<18} {rates} on {cores:.0f} cores: {bare / ours:.0%}")


if __name__ == "__main__":
    main()
