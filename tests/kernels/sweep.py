"""Runs many random cases of a family in one module, and on a failure finds those that fail alone.

A family is a function of a program and a random generator that adds one case and returns its result.
CORALNPU_TEST_ROUNDS=N runs N times as many cases.
"""

import os
import zlib
from dataclasses import dataclass

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, DMA, RVV_ONLY, CommandError, compile_module
from dev.draw import Draw
from tests.support import TUNED, assert_all_tuned

CASES_IN_A_MODULE = 8
FLOAT_TOLERANCE = 2e-5


@dataclass(frozen=True)
class Target:
    name: str
    flags: tuple[str, ...]
    codegens: frozenset[str]


TARGETS = [
    Target("default", (), frozenset(TUNED)),
    Target("rvv", (RVV_ONLY,), frozenset({"rvv"})),
    Target("small_dtcm", ("--coralnpu-dtcm-size-kb=12",), frozenset(TUNED)),
    Target("dma", (DMA, "--coralnpu-dtcm-size-kb=12"), frozenset(TUNED)),
]

each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
each_round = pytest.mark.parametrize("round_", range(int(os.environ.get("CORALNPU_TEST_ROUNDS", "1"))))


def sweep(new_program, family, label, target, folder):
    """Checks the cases that `label` and `target` seed."""
    seed = zlib.crc32(f"{label} {target.name}".encode())

    def check(cases, folder):
        program = new_program()
        results = [family(program, Draw([seed, case], large=case == 0)) for case in cases]
        folder.mkdir()
        source, inputs, expected = program.finish(results, folder)
        try:
            module = compile_module(source, folder, [ALL_ON_NPU, *target.flags])
            run = module.run(inputs, results=len(expected))
            for got, want in zip(run.outputs, expected, strict=True):
                assert_close(got, want)
            assert_all_tuned(module, run, target.codegens)
        except (AssertionError, CommandError) as failure:
            return f"{source}: {' '.join(str(failure).split())[:400]}"
        return None

    if together := check(range(CASES_IN_A_MODULE), folder / "all"):
        alone = [check([case], folder / f"case{case}") for case in range(CASES_IN_A_MODULE)]
        pytest.fail("\n".join([failure for failure in alone if failure] or [together]), pytrace=False)


def assert_close(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if np.issubdtype(want.dtype, np.integer):
        np.testing.assert_array_equal(got, want)
    else:
        # Sums may be taken in any order, so the error scales with the largest value.
        atol = FLOAT_TOLERANCE * max(1.0, np.abs(want).max())
        np.testing.assert_allclose(got, want, rtol=FLOAT_TOLERANCE, atol=atol, equal_nan=False)
