"""Comparisons with JAX's own CPU, and JAX programs in processes of their own."""

import os
import subprocess
import sys

import jax
import numpy as np

from dev.command import ROOT


def assert_as_jax(function, arguments, device, **tolerances):
    """`function` gives on `device` what JAX's own CPU does. Exactly, unless tolerances are given."""
    expected = jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))
    actual = jax.jit(function)(*jax.device_put(arguments, device))
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert got.devices() == {device}
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if tolerances:
            np.testing.assert_allclose(np.float64(got), np.float64(wanted), **tolerances)
        else:
            np.testing.assert_array_equal(got, wanted)


def start_python(*words, cache, **variables):
    """A variable that is None is unset."""
    ours = {"PYTHONPATH": f"{ROOT}:{ROOT / 'python'}", "CORALNPU_JAX_CACHE": cache, "JAX_PLATFORMS": None}
    environment = {name: str(value) for name, value in (os.environ | ours | variables).items() if value}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, *map(str, words)], env=environment, text=True, **pipes)


def finish(process, typed="", status=0):
    stdout, stderr = process.communicate(typed, timeout=600)
    assert process.returncode == status, stderr
    return stdout, stderr
