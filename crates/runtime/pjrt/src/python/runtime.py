"""Runs modules on the stock IREE runtime. The plugin calls the public functions, with bytes."""

import atexit
import ctypes
import importlib.metadata
import json
import os
import sys
import threading
from typing import Any, NamedTuple

import numpy as np

_MESSAGE_BYTES = 4096


class _Array(NamedTuple):
    """Memory that the plugin keeps alive until the call returns."""

    address: int
    size: int
    dimensions: list[int]
    element: str

    def memory(self) -> memoryview:
        return memoryview((ctypes.c_char * self.size).from_address(self.address)).cast("B")


class _Runtime:
    def __init__(self, iree: Any, library: str) -> None:
        self.iree = iree
        self.library = ctypes.CDLL(library)
        # The flag reaches every later driver of the process. So each stays idle until its first launch.
        self.library.coralnpu_private_defer(ctypes.c_bool(True))
        iree.flags.parse_flags(f"--executable_plugin={library}")
        # Only a driver that is made after the flag has the library, and `get_driver` keeps old ones.
        self.driver = iree._binding.create_hal_driver("local-sync")
        self.device = self.driver.create_default_device()
        self.instance = iree.VmInstance()
        self.hal = iree.create_hal_module(self.instance, self.device)
        self.modules: dict[int, _Module] = {}

    def take_error(self) -> str:
        """Why the runtime library last failed. Its ABI gives IREE only a number."""
        message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        self.library.coralnpu_private_take_error(message, ctypes.c_size_t(_MESSAGE_BYTES - 1))
        return message.value.decode(errors="replace")

    def view(self, array: _Array) -> Any:
        iree = self.iree
        visible = iree.MemoryType.HOST_LOCAL | iree.MemoryType.DEVICE_LOCAL
        buffer = self.device.allocator.import_host_allocation(
            array.memory(), visible, iree.BufferUsage.DEFAULT | iree.BufferUsage.MAPPING
        )
        return iree.HalBufferView(buffer, array.dimensions, getattr(iree.HalElementType, array.element))


class _Module:
    def __init__(self, runtime: _Runtime, flatbuffer: bytes) -> None:
        module = runtime.iree.VmModule.copy_buffer(runtime.instance, flatbuffer)
        self.context = runtime.iree.VmContext(runtime.instance, [runtime.hal, module])
        self.main = module.lookup_function("main")
        # A context runs one call at a time.
        self.lock = threading.Lock()


_runtime: list[_Runtime] = []
_starting = threading.Lock()


def site_of(distribution: bytes, version: bytes) -> tuple[bytes]:
    try:
        found = importlib.metadata.distribution(distribution.decode())
    except importlib.metadata.PackageNotFoundError:
        return (b"",)
    return (os.fsencode(str(found.locate_file(""))) if found.version == version.decode() else b"",)


def start(version: bytes, library: bytes, *sites: bytes) -> tuple[()]:
    with _starting:
        if not _runtime:
            iree = _import_runtime(version.decode(), [os.fsdecode(site) for site in sites])
            _runtime.append(_Runtime(iree, os.fsdecode(library)))
            # The runtime library prints its statistics when it is unloaded.
            atexit.register(_runtime.clear)
    return ()


def load(request: bytes, flatbuffer: bytes) -> tuple[()]:
    runtime, fields = _running(), json.loads(request)
    for handle in fields["unused"]:
        runtime.modules.pop(handle, None)
    runtime.modules[fields["handle"]] = _Module(runtime, flatbuffer)
    return ()


def run(request: bytes) -> tuple[()]:
    runtime, fields = _running(), json.loads(request)
    iree, module = runtime.iree, runtime.modules[fields["handle"]]
    inputs, outputs = iree.VmVariantList(len(fields["arguments"])), iree.VmVariantList(len(fields["results"]))
    for argument in fields["arguments"]:
        inputs.push_ref(runtime.view(_Array(*argument)))
    with module.lock:
        try:
            module.context.invoke(module.main, inputs, outputs)
        except Exception as error:
            raise RuntimeError(runtime.take_error() or str(error)) from None
    for index, result in enumerate(fields["results"]):
        array, view = _Array(*result), outputs.get_as_object(index, iree.HalBufferView)
        if view.byte_length != array.size:
            raise RuntimeError(f"result {index} has {view.byte_length} bytes, not {array.size}")
        array.memory()[:] = view.map().asarray([array.size], np.dtype(np.uint8))
    return ()


def _running() -> _Runtime:
    if not _runtime:
        raise RuntimeError("Python is shutting down")
    return _runtime[0]


def _import_runtime(version: str, sites: list[str]) -> Any:
    """From this Python's packages or else from `sites`, whose other packages the program should not see."""
    remedy = f"pip install iree-base-runtime=={version}"
    sys.path.extend(sites)
    try:
        if (found := importlib.metadata.version("iree-base-runtime")) != version:
            raise RuntimeError(f"this Python has version {found} of IREE's runtime; {remedy}")
        return importlib.import_module("iree.runtime")
    except ImportError as error:
        raise RuntimeError(f"cannot import IREE's runtime ({error}); {remedy}") from None
    finally:
        for site in sites:
            sys.path.remove(site)
