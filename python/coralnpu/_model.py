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

from coralnpu import _command, runtime

_THRESHOLD = "--coralnpu-roofline-speedup-threshold"
#: A module is a ZIP archive whose first entry has this name, or else a bare flatbuffer.
_ARCHIVE = re.compile(rb"PK\x03\x04.{26}module\.fb", re.DOTALL)
_BARE = re.compile(rb".{8}IREE", re.DOTALL)
#: The cause in one of IREE's errors, between its status code and its stack.
_CAUSE = re.compile(r": [A-Z_]+; (.*?)(?:; while |\n|$)")
#: All that IREE says of a number in the place of an array, and of the reverse.
_WRONG_KIND = re.compile("FAILED_PRECONDITION$|is not a value type")
#: For each argument of a TFLite or ONNX model, NumPy's kind of integer, or `-`.
_SIGNS = "coralnpu.argument_signs"


class ModelError(Exception):
    """A model cannot be compiled or loaded. The message names the file and the cause."""


class Model:
    """One function of a loaded module. `load` makes it."""

    def __init__(self, name: str, function: runtime.FunctionInvoker, device: runtime.HalDevice) -> None:
        self._name, self._function, self._device = name, function, device

    @property
    def signature(self) -> str:
        """The types of the arguments and results, as MLIR writes them."""
        declaration: str = self._function.vm_function.reflection.get("iree.abi.declaration", "")
        return declaration.removeprefix("sync func @") or self._function.vm_function.name

    def resident(self, array: Any) -> runtime.DeviceArray:
        """An immutable copy on the device, which later calls take without copying it again."""
        usage = runtime.BufferUsage.DEFAULT | runtime.BufferUsage.SHARING_IMMUTABLE
        return runtime.asdevicearray(self._device, _in_native_order(array), allowed_usage=usage)

    def __call__(self, *arguments: Any) -> Any:
        """Gives an array for one result, and a tuple for several.

        Raises `ValueError` for arguments that do not fit, and `RuntimeError` if a kernel faults.
        """
        try:
            values = list(map(_to_argument, arguments))
            _check_signs(values, self._function.vm_function.reflection.get(_SIGNS, ""))
            results = self._function(*values)
        except (ValueError, RuntimeError) as error:
            cause = _cause(error)
            if _WRONG_KIND.search(cause):
                cause = "a tensor needs an array, and a scalar a Python number"
            elif isinstance(error, RuntimeError):
                raise RuntimeError(f"{self._name}: {cause}") from None
            raise ValueError(f"{self._name}: {cause}; the function is {self.signature}") from None
        return tuple(map(_to_result, results)) if isinstance(results, tuple) else _to_result(results)

    def __repr__(self) -> str:
        return f"<coralnpu.Model {self._name}: {self.signature}>"


def load(
    path: str | os.PathLike[str], *, function: str | None = None, extra_args: Sequence[str] = ()
) -> Model:
    """Loads a `.vmfb` module, or compiles any file that `coralnpu compile` takes.

    Every layer that the NPU supports goes to it, unless `extra_args`, the command's flags, set a threshold.
    `function` is needed only if there are several. Raises `OSError` or `ModelError`.
    """
    if isinstance(extra_args, str):
        raise TypeError("extra_args is a list of flags, not one string")
    name = os.fsdecode(path)
    with open(path, "rb") as file:
        head = file.read(64)
        compiled = head + file.read() if _ARCHIVE.match(head) or _BARE.match(head) else None
    if compiled is None:
        compiled = _compile(name, extra_args)
    elif extra_args:
        raise ModelError(f"{name}: is already compiled, so {extra_args[0]} cannot apply")
    elif _is_damaged(compiled):
        raise ModelError(f"{name}: is damaged or cut short")

    config = runtime.Config("coralnpu")
    try:
        module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, compiled), config)
    except (ValueError, RuntimeError) as error:
        raise ModelError(f"{name}: cannot be loaded: {_cause(error)}") from None
    public = [it for it in module.vm_module.function_names if not it.startswith("__") and "$" not in it]
    if function is None and len(public) == 1:
        function = public[0]
    if function is None or function not in public:
        problem = "needs function=NAME" if function is None else f"has no function {function!r}"
        raise ModelError(f"{name}: {problem}; it has {', '.join(public) or 'none'}")
    return Model(name, module[function], config.device)


def _compile(name: str, flags: Sequence[str]) -> bytes:
    if not any(flag.startswith(_THRESHOLD) for flag in flags):
        flags = [f"{_THRESHOLD}=0", *flags]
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


def _check_signs(values: Sequence[Any], signs: str) -> None:
    """To IREE all integers are signless, so it would take the bits of uint8 for int8."""
    for index, (value, sign) in enumerate(zip(values, signs, strict=False)):
        if hasattr(value, "dtype") and {np.dtype(value.dtype).kind, sign} == {"i", "u"}:
            wanted = "signed" if sign == "i" else "unsigned"
            raise ValueError(f"input{index} takes {wanted} integers, and not {np.dtype(value.dtype)}")


def _in_native_order(value: Any) -> Any:
    array = np.asarray(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _to_argument(value: Any) -> Any:
    is_number = type(value) in (int, float)
    return value if is_number or isinstance(value, runtime.DeviceArray) else _in_native_order(value)


def _to_result(value: Any) -> Any:
    # A copy, so that the result keeps neither the device nor the module's state.
    return np.array(value.to_host()) if isinstance(value, runtime.DeviceArray) else value
