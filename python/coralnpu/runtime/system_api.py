"""Contexts and modules, as in `iree.runtime.system_api`, on the devices of `system_setup`."""

import os
import re
from collections.abc import Callable, Sequence

from iree.runtime import FunctionInvoker, HalDevice, VmFunction, VmModule, VmVariantList
from iree.runtime import system_api as stock
from iree.runtime.system_api import normalize_value as normalize_value

from coralnpu.runtime import _checks, _library
from coralnpu.runtime.system_setup import NPU, get_first_device

TARGET_BACKEND_TO_DRIVER: dict[str, str] = {**stock.TARGET_BACKEND_TO_DRIVER, NPU: NPU}

#: What `local-sync` and `local-task` say when a launch fails.
_LAUNCH_FAILED = re.compile("catastrophic error|dispatch kernel returned non-zero")
_CHECK_FAILED = re.compile(r"check\.expect_\w+ failed: [^;\n]*")


class Config(stock.Config):
    """A device, by default `coralnpu`, which takes the `CORALNPU_*` variables as they are now."""

    def __init__(self, driver_name: str | None = None, *, device: HalDevice | None = None) -> None:
        if device is None:
            device = get_first_device(None if driver_name is None else driver_name.split(","))
        elif driver_name is not None:
            raise ValueError("give either a driver or a device, not both")
        super().__init__(device=device)
        self.default_vm_modules += (_checks.create_module(device),)


class Invoker(FunctionInvoker):
    """A function whose failed launch or check raises that message alone."""

    def __init__(self, context: stock.SystemContext, function: VmFunction) -> None:
        super().__init__(context.vm_context, context.config.device, function)
        self._config = context.config
        modules = [bound.vm_module for bound in context.modules.values()]
        self._modules = modules[len(context.config.default_vm_modules) :]

    def in_new_context(self) -> "Invoker":
        """The same function, with the initial state of every module."""
        return Invoker(SystemContext(self._modules, self._config), self.vm_function)

    def _invoke(self, arg_list: VmVariantList, ret_list: VmVariantList) -> None:
        try:
            self._vm_context.invoke(self.vm_function, arg_list, ret_list)
        except RuntimeError as error:
            if _LAUNCH_FAILED.search(str(error)) and (cause := _library.take_error()):
                raise RuntimeError(cause) from None
            if failure := _CHECK_FAILED.search(str(error)):
                raise RuntimeError(failure[0]) from None
            raise


class BoundModule(stock.BoundModule):
    """A module in a context. Its functions are its attributes and its items."""

    def __getitem__(self, name: str) -> Invoker:
        function = self.vm_module.lookup_function(name)
        if function is None:
            raise KeyError(f"Function '{name}' not found in module '{self.name}'")
        return Invoker(self._context, function)


class SystemContext(stock.SystemContext):
    """Loaded modules and their state. Without a `config` it runs on `coralnpu`."""

    def __init__(
        self, vm_modules: Sequence[VmModule] | None = None, config: stock.Config | None = None
    ) -> None:
        super().__init__(vm_modules, config or Config())
        self._bind(vm_modules or ())

    def add_vm_modules(self, vm_modules: Sequence[VmModule]) -> None:
        super().add_vm_modules(vm_modules)  # type: ignore[no-untyped-call]
        self._bind(vm_modules)

    def add_vm_module(self, vm_module: VmModule) -> None:
        self.add_vm_modules([vm_module])

    def _bind(self, vm_modules: Sequence[VmModule]) -> None:
        self.modules.update({module.name: BoundModule(self, module) for module in vm_modules})


def load_vm_modules(*vm_modules: VmModule, config: stock.Config | None = None) -> list[BoundModule]:
    """Loads the modules into one new context."""
    context = SystemContext(vm_modules, config)
    return [context.modules[module.name] for module in vm_modules]


def load_vm_module(vm_module: VmModule, config: stock.Config | None = None) -> BoundModule:
    return load_vm_modules(vm_module, config=config)[0]


def load_vm_flatbuffer(
    vm_flatbuffer: bytes, *, driver: str | None = None, backend: str | None = None
) -> BoundModule:
    """Loads a copy of a compiled module, on `driver`, on the driver of `backend`, or on `coralnpu`."""
    config = _choose(driver, backend)
    return load_vm_module(VmModule.copy_buffer(config.vm_instance, vm_flatbuffer), config)


def load_vm_flatbuffer_file(
    path: str | os.PathLike[str],
    *,
    driver: str | None = None,
    backend: str | None = None,
    destroy_callback: Callable[[], object] | None = None,
) -> BoundModule:
    """The same for a file, which is mapped and must not change while it is in use."""
    config = _choose(driver, backend)
    return load_vm_module(VmModule.mmap(config.vm_instance, os.fspath(path), destroy_callback), config)


def _choose(driver: str | None, backend: str | None) -> Config:
    if backend is None:
        return Config(driver)
    if driver is not None:
        raise ValueError("give either a driver or a backend, not both")
    if backend not in TARGET_BACKEND_TO_DRIVER:
        raise ValueError(
            f"unknown backend {backend!r}; expected one of {', '.join(TARGET_BACKEND_TO_DRIVER)}"
        )
    return Config(TARGET_BACKEND_TO_DRIVER[backend])
