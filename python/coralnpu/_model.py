"""`coralnpu.load`: a model file as a function of NumPy arrays."""

import io
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from coralnpu import _command, _interface, runtime
from coralnpu._interface import TensorInfo
from coralnpu.runtime import _library
from coralnpu.runtime.system_api import BoundModule, Invoker

#: A module is a ZIP archive whose first entry has this name, or else a bare flatbuffer.
_ARCHIVE = re.compile(rb"PK\x03\x04.{26}module\.fb", re.DOTALL)
_BARE = re.compile(rb".{8}IREE", re.DOTALL)
#: The cause in one of IREE's errors, between its status code and its stack.
_CAUSE = re.compile(r": [A-Z_]+; (.*?)(?:; while |\n|$)")
#: All that IREE says of a number in the place of an array, and of the reverse.
_WRONG_KIND = re.compile("FAILED_PRECONDITION$|is not a value type")


class ModelError(Exception):
    """A model cannot be compiled or loaded. The message names the file and the cause."""


class Model:
    """One function of a loaded module, whose state lasts from call to call. `load` makes it."""

    def __init__(self, name: str, function: Invoker, device: runtime.HalDevice) -> None:
        self._name, self._function, self._device = name, function, device
        self._interface = _interface.read(function.vm_function)
        self._cycles: int | None = None

    def reset(self) -> None:
        """Gives the model's state its initial values again. Resident arrays stay valid."""
        self._function = self._function.in_new_context()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The name, shape, dtype, scale and zero point of each argument."""
        return self._interface.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The same of each result."""
        return self._interface.outputs

    @property
    def cycles(self) -> int | None:
        """The NPU's cycles in the last call that returned, or `None` before it.

        It is the sum of the statistics' `cycles.total`, and so an estimate on the built-in simulator.
        """
        return self._cycles

    @property
    def signature(self) -> str:
        """The types of the arguments and results, as MLIR writes them."""
        declaration: str = self._function.vm_function.reflection.get(_interface.DECLARATION, "")
        return declaration.removeprefix("sync func @") or self._function.vm_function.name

    def resident(self, array: Any) -> runtime.DeviceArray:
        """An immutable copy on the device, which later calls take without copying it again."""
        usage = runtime.BufferUsage.DEFAULT | runtime.BufferUsage.SHARING_IMMUTABLE
        return runtime.asdevicearray(self._device, _in_native_order(array), allowed_usage=usage)

    def __call__(self, *arguments: Any) -> Any:
        """Gives an array for one result, and a tuple for several.

        Raises `ValueError` for arguments that do not fit, and `RuntimeError` for a fault or a failed check.
        """
        start = _library.cycles()
        try:
            values = list(map(_to_argument, arguments))
            _check_integers(values, self._interface)
            results = self._function(*values)
        except (ValueError, RuntimeError, IndexError) as error:
            cause = _cause(error)
            if _WRONG_KIND.search(cause):
                cause = "a tensor needs an array, and a scalar a Python number"
            elif not isinstance(error, ValueError):
                raise RuntimeError(f"{self._name}: {cause}") from None
            raise ValueError(f"{self._name}: {cause}; the function is {self.signature}") from None
        self._cycles = _library.cycles() - start
        return tuple(map(_to_result, results)) if isinstance(results, tuple) else _to_result(results)

    def __repr__(self) -> str:
        return f"<coralnpu.Model {self._name}: {self.signature}>"


def load(
    path: str | os.PathLike[str],
    *,
    function: str | None = None,
    system: str | os.PathLike[str] | None = None,
    extra_args: Sequence[str] = (),
) -> Model:
    """Loads a `.vmfb` module, or compiles any file that `coralnpu compile` takes.

    `extra_args` are that command's flags. `function` names one of several functions, or a signature of a
    TFLite model. `system` is the name or the TOML file of the chip and board: a model is compiled for it, and
    a module is run on it. Raises `OSError` or `ModelError`.
    """
    if isinstance(extra_args, str):
        raise TypeError("extra_args is a list of flags, not one string")
    name = os.fsdecode(path)
    with open(path, "rb") as file:
        head = file.read(64)
        compiled = head + file.read() if _ARCHIVE.match(head) or _BARE.match(head) else None
    chosen = os.fsdecode(system or "")
    if compiled is None:
        compiled, chosen = _compile(name, [*extra_args, f"--system={chosen}"] if chosen else extra_args), ""
    elif extra_args:
        raise ModelError(f"{name}: is already compiled, so {extra_args[0]} cannot apply")
    elif _is_damaged(compiled):
        raise ModelError(f"{name}: is damaged or cut short")

    config = _config_on(chosen) if chosen else runtime.Config("coralnpu")
    try:
        module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, compiled), config)
    except (ValueError, RuntimeError) as error:
        raise ModelError(f"{name}: cannot be loaded: {_cause(error)}") from None
    return Model(name, module[_choose(name, module, function)], config.device)


def _config_on(system: str) -> runtime.Config:
    try:
        driver = _library.create_driver("local-sync", open_now=True, system=system)
    except (ValueError, RuntimeError) as error:
        raise ModelError(str(error)) from None
    return runtime.Config(device=driver.create_default_device())


def _choose(name: str, module: BoundModule, wanted: str | None) -> str:
    """The function with that name or alias. Without one, the only function or a model's first signature."""
    public = [it for it in module.vm_module.function_names if not it.startswith("__") and "$" not in it]
    aliases = {alias: it for it in public for alias in _interface.read(module[it].vm_function).aliases}
    names: dict[str, str] = {it: it for it in public} | {
        alias: it for alias, it in aliases.items() if alias not in public
    }
    default: str | None = public[0] if len(public) == 1 else aliases.get("main")
    if chosen := default if wanted is None else names.get(wanted):
        return chosen
    problem = "needs function=NAME" if wanted is None else f"has no function {wanted!r}"
    raise ModelError(f"{name}: {problem}; it has {', '.join(names) or 'none'}")


def _compile(name: str, flags: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="coralnpu-") as folder:
        source, output = f"./{name}" if name.startswith("-") else name, Path(folder, "module.vmfb")
        try:
            done = _command.run("compile", source, "-o", output, *flags, scratch=folder)
        except FileNotFoundError as error:
            raise ModelError(f"{name}: cannot be compiled: {error}") from None
        if done.returncode != 0:
            raise ModelError(_command.cause(done))
        sys.stderr.write(done.stderr.decode(errors="replace"))
        sys.stdout.write(done.stdout.decode(errors="replace"))
        return output.read_bytes()


def _is_damaged(module: bytes) -> bool:
    """IREE does not check the host code in a module before it runs it."""
    try:
        return bool(_ARCHIVE.match(module) and zipfile.ZipFile(io.BytesIO(module)).testzip())
    except Exception:  # zipfile raises many kinds for a broken directory.
        return True


def _cause(error: Exception) -> str:
    found = _CAUSE.search(str(error))
    return found[1] if found else str(error)


def _check_integers(values: Sequence[Any], interface: _interface.Interface) -> None:
    """To IREE all integers are signless, so it would take the bits of uint8 for int8, and wrap a scalar."""
    for index, (value, info, sign) in enumerate(zip(values, interface.inputs, interface.signs, strict=False)):
        if hasattr(value, "dtype") and np.dtype(value.dtype).kind + sign in ("iu", "ui", "bi", "bu"):
            wanted = "signed" if sign == "i" else "unsigned"
            raise ValueError(f"input{index} takes {wanted} integers, and not {np.dtype(value.dtype)}")
        if type(value) is int and info.dtype is not None and info.dtype.kind in "iu":
            limits = np.iinfo(info.dtype)
            if not limits.min <= value <= limits.max:
                raise ValueError(f"input{index} takes {limits.min} to {limits.max}, and not {value}")


def _in_native_order(value: Any) -> Any:
    array = np.asarray(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _to_argument(value: Any) -> Any:
    is_number = type(value) in (int, float)
    return value if is_number or isinstance(value, runtime.DeviceArray) else _in_native_order(value)


def _to_result(value: Any) -> Any:
    # A copy, so that the result keeps neither the device nor the module's state.
    return np.array(value.to_host()) if isinstance(value, runtime.DeviceArray) else value
