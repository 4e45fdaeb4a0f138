"""`coralnpu.runtime`, alone and beside plain `iree.runtime`."""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import iree.runtime
import numpy as np
import pytest

from coralnpu import runtime
from dev.command import ROOT, STOCK_HOST, coralnpu, execute
from tests.support import MATMUL, matmul_operands

A, B = matmul_operands()


def python(program, *arguments, **variables):
    return execute(
        sys.executable, "-c", program, *arguments, env={"PYTHONPATH": str(ROOT / "python"), **variables}
    )


def test_every_name_of_irees_binding_is_here():
    for module in iree.runtime, iree.runtime._binding:
        assert [name for name in dir(module) if name[0] != "_" and not hasattr(runtime, name)] == []
    assert importlib.import_module("coralnpu.runtime.array_interop").asdevicearray is runtime.asdevicearray
    assert runtime.system_api.Config is runtime.Config is not iree.runtime.Config
    assert runtime.system_setup.get_driver is runtime.get_driver
    assert "coralnpu" in runtime.query_available_drivers()


@pytest.mark.parametrize(
    "choice",
    [{}, {"driver": "coralnpu"}, {"backend": "coralnpu"}, {"driver": "local-sync"}, {"backend": "llvm-cpu"}],
)
def test_every_local_driver_launches(matmul, kernels, choice):
    module = runtime.load_vm_flatbuffer_file(matmul.path, **choice)
    np.testing.assert_array_equal(module.multiply(A, B), A @ B)
    assert len(kernels()) == 1


def test_a_context_of_two_devices_launches(matmul, kernels):
    instance = runtime.VmInstance()
    devices = [runtime.get_driver(name).create_default_device() for name in ("local-sync", "coralnpu")]
    module = runtime.VmModule.mmap(instance, str(matmul.path))
    context = runtime.VmContext(instance, [runtime.create_hal_module(instance, devices=devices), module])
    multiply = runtime.FunctionInvoker(context, devices[0], module.lookup_function("multiply"))
    np.testing.assert_array_equal(multiply(A, B), A @ B)
    assert len(kernels()) == 1


def test_resident_weights_serve_many_calls_without_a_copy(matmul, kernels):
    config = runtime.Config("coralnpu")
    module = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, str(matmul.path)), config)
    immutable = runtime.BufferUsage.DEFAULT | runtime.BufferUsage.SHARING_IMMUTABLE
    source = B.copy()
    weights = runtime.asdevicearray(config.device, source, allowed_usage=immutable)
    source[:] = 0

    def allocated_by(b):
        before = config.device.allocator.statistics
        np.testing.assert_array_equal(module.multiply(A, b), A @ B)
        after = config.device.allocator.statistics
        return sum(after[key] - before[key] for key in ("host_bytes_allocated", "device_bytes_allocated"))

    allocated_by(B)
    assert allocated_by(weights) == allocated_by(weights) == allocated_by(B) - B.nbytes
    np.testing.assert_array_equal(weights.to_host(), B)
    assert len(kernels()) == 4


def test_each_config_takes_the_variables_as_they_are(matmul, kernels, monkeypatch):
    for latency in "10", "100":
        monkeypatch.setenv("CORALNPU_MEMORY_LATENCY", latency)
        runtime.load_vm_flatbuffer_file(matmul.path).multiply(A, B)
    near, far = kernels()
    assert near["cycles"]["total"] < far["cycles"]["total"]


def test_many_contexts_share_one_device(matmul):
    first = runtime.load_vm_flatbuffer_file(matmul.path)
    before = len(os.listdir("/proc/self/fd"))
    modules = [first, *(runtime.load_vm_flatbuffer(matmul.path.read_bytes()) for _ in range(20))]
    assert len(os.listdir("/proc/self/fd")) <= before
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda module: module.multiply(A, B), modules):
            np.testing.assert_array_equal(result, A @ B)


def test_a_wrong_variable_or_driver_is_named(monkeypatch):
    monkeypatch.setenv("CORALNPU_SIMULATOR", "abacus")
    with pytest.raises(ValueError, match=r'^CORALNPU_SIMULATOR: unknown value "abacus"'):
        runtime.Config("coralnpu")
    with pytest.raises(ValueError, match="no driver named 'npu'; expected one of coralnpu, "):
        runtime.Config("npu")


@pytest.mark.parametrize("driver", ["coralnpu", "local-task"])
def test_a_fault_raises_its_cause(matmul, monkeypatch, driver):
    monkeypatch.setenv("CORALNPU_INSTRUCTION_LIMIT", "5")
    with pytest.raises(RuntimeError, match=r"^kernel multiply_.* faulted: .*limit of 5 instructions"):
        runtime.load_vm_flatbuffer_file(matmul.path, driver=driver).multiply(A, B)
    monkeypatch.delenv("CORALNPU_INSTRUCTION_LIMIT")
    module = runtime.load_vm_flatbuffer_file(matmul.path, driver=driver)
    np.testing.assert_array_equal(module.multiply(A, B), A @ B)


BOTH = """
import os, sys
import numpy as np
npu_module, host_module, *order = sys.argv[1:]
a, b = np.ones((20, 48), "f4"), np.ones((48, 24), "f4")

def ours():
    import coralnpu.runtime
    return [coralnpu.runtime.load_vm_flatbuffer_file(npu_module, driver="coralnpu")]

def plain():
    import iree.runtime
    # Nothing may read this.
    os.environ["CORALNPU_SIMULATOR"] = "abacus"
    drivers = ["local-sync", "local-task"]
    modules = [iree.runtime.load_vm_flatbuffer_file(host_module, driver=it) for it in drivers]
    assert "coralnpu" not in iree.runtime.query_available_drivers()
    assert "coralnpu" not in iree.runtime.TARGET_BACKEND_TO_DRIVER
    assert type(modules[0]).__module__.startswith("iree.")
    del os.environ["CORALNPU_SIMULATOR"]
    return modules

for module in [module for step in order for module in globals()[step]()] * 2:
    assert (module.multiply(a, b).to_host() == 48).all()
"""


@pytest.mark.parametrize("order", [("ours", "plain"), ("plain", "ours")], ids="-".join)
def test_plain_iree_is_left_as_it_is(matmul, tmp_path, order):
    coralnpu("compile", MATMUL, "-o", tmp_path / "host.vmfb", *STOCK_HOST)
    done = python(BOTH, matmul.path, tmp_path / "host.vmfb", *order, CORALNPU_STATS_FORMAT="pretty")
    assert done.stderr.count("CoralNPU dispatch stats") == 1
    lines = done.stderr.splitlines()
    assert lines[0].startswith("CoralNPU dispatch stats") and lines[2].split()[:2] == ["2", "0"]
    assert "nanobind" not in done.stderr


def test_importing_the_package_is_light():
    done = python("import coralnpu.__main__, sys; print({'numpy', 'iree'} & set(sys.modules))")
    assert done.stdout == "set()\n"
