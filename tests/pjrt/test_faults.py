"""A full disk, Ctrl-C and a missing IREE. test_processes.py has the cache that is shared or unwritable."""

import importlib.util
from pathlib import Path

import pytest

from tests.pjrt.support import finish, start_python

COMPILER = Path(importlib.util.find_spec("iree.compiler").origin).parent / "_mlir_libs/iree-compile"

#: `attempt` prints how a new compile ends, and then what it left in the cache and the temporary folder.
PRELUDE = """
import os, resource, signal, time
import jax, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
x = jax.device_put(np.ones(8, np.float32), jax.devices("coralnpu_plugin")[1])

def attempt(**variables):
    os.environ.update(variables)
    try:
        try:
            print(jax.jit(lambda x: x + 1)(x).item(0), end="")
        except jax.errors.JaxRuntimeError as error:
            # Python may notice a signal only now.
            time.sleep(0.01)
            print(str(error).splitlines()[0], end="")
    except KeyboardInterrupt:
        print("interrupted", end="")
    print(";", sum(len(os.listdir(os.environ[name])) for name in ("CORALNPU_JAX_CACHE", "TMPDIR")), "files")
"""


@pytest.fixture
def python(tmp_path):
    """Runs a program whose compiler first does what the variable `BEFORE` says."""
    for name in ("cache", "temporary"):
        (tmp_path / name).mkdir()
    (tmp_path / "libIREECompiler.so").touch()
    (tmp_path / "iree-compile").write_text(f'#!/bin/sh\neval "$BEFORE"\nexec "{COMPILER}" "$@"\n')
    (tmp_path / "iree-compile").chmod(0o755)
    variables = {
        # Under a limit on the size of files, Python would keep bytecode that is cut short.
        "PYTHONDONTWRITEBYTECODE": 1,
        "TMPDIR": tmp_path / "temporary",
        "IREE_PJRT_COMPILER_LIB_PATH": tmp_path / "libIREECompiler.so",
    }
    return lambda program: finish(
        start_python("-c", PRELUDE + program, cache=tmp_path / "cache", **variables)
    )


def test_each_fault_is_explained_and_leaves_nothing(python, tmp_path):
    stdout, stderr = python(f"""
attempt(BEFORE='touch "$TMPDIR/half"; kill -INT $PPID $$')
attempt(BEFORE="ulimit -f 1")
attempt(IREE_PJRT_COMPILER_LIB_PATH="", CORALNPU_IREE_BIN="{tmp_path}/cache")

# The program fits, and its module does not.
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
attempt(BEFORE="ulimit -S -f unlimited", IREE_PJRT_COMPILER_LIB_PATH="{tmp_path}/libIREECompiler.so",
        CORALNPU_IREE_BIN="")
""")
    outcomes = [line.rsplit("; ", 1) for line in stdout.splitlines()]
    assert [left for _, left in outcomes] == ["0 files"] * 4
    interrupted, full_disk, no_iree, full_cache = (ending for ending, _ in outcomes)
    assert interrupted == "interrupted"
    assert "cannot compile" in full_disk and full_disk.endswith("File too large")
    assert "CORALNPU_IREE_BIN must hold IREE" in no_iree
    assert full_cache == "2.0" and f"cannot cache in {tmp_path}/cache: File too large" in stderr
