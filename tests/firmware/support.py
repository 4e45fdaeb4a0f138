"""What the tests of both forms of firmware use."""

import shutil

import numpy as np
import pytest

CALLS = 20


def llvm(tool):
    return shutil.which(f"{tool}-22") or pytest.skip(f"{tool}-22 is absent")


def random_calls(ports):
    rng = np.random.default_rng(0)

    def draw(shape, dtype):
        if dtype.kind in "iu":
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        return rng.uniform(-1, 1, shape).astype(dtype)

    return [draw((CALLS, *port["shape"]), np.dtype(port["dtype"])) for port in ports]


def cycles(run, part="total"):
    return sum(record["cycles"][part] for record in run.statistics)
