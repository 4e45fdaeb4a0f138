"""What needs a new process: finding the plugin, the cache on disk, and the examples."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

from dev.command import CORALNPU
from tests.pjrt.support import finish, start_python

LIBRARY = CORALNPU.with_name("libiree_pjrt_coralnpu_dylib.so")

SQUARE = """
import jax, numpy as np
npu = jax.devices("coralnpu_plugin")[1]
x = np.arange(16, dtype=np.float32).reshape(4, 4)
assert np.array_equal(jax.jit(lambda a: a @ a)(jax.device_put(x, npu)), x @ x)
"""


def test_a_plain_program_keeps_jaxs_own_cpu(tmp_path):
    program = """
import sys, jax, jax.numpy as jnp
print(jnp.ones(2).device.platform, len(jax.devices()), "iree.runtime" in sys.modules)
print(len(jax.devices("coralnpu_plugin")))
"""
    assert finish(start_python("-c", program, cache=tmp_path)) == ("cpu 1 False\n2\n", "")


@pytest.mark.parametrize("with_package", [False, True])
def test_googles_variables_are_enough(tmp_path, with_package):
    compiler = Path(importlib.util.find_spec("iree.compiler").origin).parent / "_mlir_libs/libIREECompiler.so"
    variables = {
        "PJRT_NAMES_AND_LIBRARY_PATHS": f"coralnpu_plugin:{LIBRARY}",
        "IREE_PJRT_COMPILER_LIB_PATH": compiler,
        "IREE_PJRT_IREE_COMPILER_OPTIONS": "--coralnpu-linker-script-path=coralnpu_tcm_highmem.ld",
        "IREE_PJRT_LOG_LEVEL": "ERROR",
        "ENABLE_PJRT_COMPATIBILITY": 1,
        "JAX_PLATFORMS": "coralnpu_plugin",
        "JAX_USE_SHARDY_PARTITIONER": "false",
        "CORALNPU_IREE_BIN": None,
        "CORALNPU_STATS_FORMAT": "json",
        "CORALNPU_STATS_FILE": "-",
    }
    if not with_package:
        variables["PYTHONPATH"] = None
    stdout, _ = finish(start_python("-c", SQUARE, cache=tmp_path, **variables))
    assert json.loads(stdout)["memory"]["itcm"]["size"] == 1 << 20


def test_processes_share_the_cache_on_disk(tmp_path):
    def start(program=SQUARE, cache=tmp_path / "a cache"):
        return start_python("-c", program, cache=cache, IREE_PJRT_LOG_LEVEL="INFO")

    racing = [start(), start()]
    assert any("compiled in" in stderr for _, stderr in [finish(process) for process in racing])
    (entry,) = (tmp_path / "a cache").iterdir()
    # The same program on other lines.
    assert "found on disk" in finish(start("\n\n" + SQUARE))[1]
    # A cache that cannot be written costs only time.
    assert "cannot cache in" in finish(start(cache=entry))[1]


def test_a_failed_launch_is_an_exception_and_statistics_are_printed_at_exit(tmp_path):
    program = f"""
import jax, numpy as np
npu = jax.devices("coralnpu_plugin")[1]
try:
    jax.device_put(np.ones(1 << 16, np.float32), npu) + 1
except jax.errors.JaxRuntimeError as error:
    print(error)
{SQUARE}
"""
    settings = {"CORALNPU_INSTRUCTION_LIMIT": 2000, "CORALNPU_STATS_FORMAT": "pretty"}
    stdout, stderr = finish(start_python("-c", program, cache=tmp_path, **settings))
    assert "jit_add failed: kernel" in stdout
    assert "2000" in stdout
    assert stderr.count("dispatch stats") == 1


@pytest.mark.parametrize("jax_first", [False, True])
def test_it_works_beside_the_runtime_package(tmp_path, matmul, jax_first):
    runtime = f"""
import numpy as np, coralnpu.runtime as runtime
module = runtime.load_vm_flatbuffer_file({str(matmul.path)!r}, driver="coralnpu")
(name,) = [name for name in module.vm_module.function_names if not name.startswith("_")]
assert (module[name](np.ones((20, 48), "f"), np.ones((48, 24), "f")).to_host() == 48).all()
"""
    program = SQUARE + runtime if jax_first else runtime + SQUARE
    _, stderr = finish(start_python("-c", program, cache=tmp_path, CORALNPU_STATS_FORMAT="json"))
    assert [json.loads(line)["status"]["code"] for line in stderr.splitlines()] == ["OK", "OK"]


@pytest.mark.parametrize("where", ["cpu", "npu", "both"])
def test_the_example(tmp_path, where):
    stdout, _ = finish(start_python("-m", "examples.jax", where, cache=tmp_path))
    busy = re.findall(r"On the (\w+): [1-9]", stdout)
    assert busy == {"cpu": [], "npu": ["NPU"], "both": ["NPU", "CPU"]}[where]
    assert "The result equals" in stdout
