"""`coralnpu.load`: a model file as a function of NumPy arrays."""

import io
import json
import os
import re
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coralnpu import _answers, _interface, _tools, runtime
from coralnpu._interface import Tensors
from coralnpu._tools import File, ModelError
from coralnpu.runtime import _library
from coralnpu.runtime.system_api import BoundModule, Invoker

#: A module is a ZIP archive whose first entry has this name, or else a bare flatbuffer.
_ARCHIVE = re.compile(rb"PK\x03\x04.{26}module\.fb", re.DOTALL)
_BARE = re.compile(rb".{8}IREE", re.DOTALL)
#: The cause in one of IREE's errors, between its status code and its stack.
_CAUSE = re.compile(r": [A-Z_]+; (.*?)(?:; while |\n|$)")
#: IREE's number for an element type.
_TYPE_CODE = re.compile(r" \([0-9a-f]{8}\)")
#: All that IREE says of a number in the place of an array, and of the reverse.
_WRONG_KIND = re.compile("FAILED_PRECONDITION$|is not a value type")


@dataclass(frozen=True)
class _Origin:
    """What the command needs to work on a loaded model."""

    #: It is absolute, so that it outlasts a change of the working directory.
    path: str
    module: bytes
    function: str
    #: Those of the compile.
    flags: Sequence[str]


class Model:
    """One function of a loaded module, whose state lasts from call to call. `load` makes it."""

    def __init__(self, name: str, function: Invoker, device: runtime.HalDevice, origin: _Origin) -> None:
        self._origin = origin
        self._name, self._function, self._device = name, function, device
        self._interface = _interface.read(function.vm_function)
        self._cycles: int | None = None

    def reset(self) -> None:
        """Gives the model's state its initial values again. Resident arrays stay valid."""
        self._function = self._function.in_new_context()

    @property
    def inputs(self) -> Tensors:
        """The name, shape, dtype, scale and zero point of each argument, by position or by name."""
        return Tensors(self._interface.inputs)

    @property
    def outputs(self) -> Tensors:
        """The same of each result."""
        return Tensors(self._interface.outputs)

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
            elif "element type mismatch" in cause or "dtype" in cause:
                cause += " (`prepare` converts files and floats)"
            raise ValueError(f"{self._name}: {cause}; the function is {self.signature}") from None
        self._cycles = _library.cycles() - start
        return tuple(map(_to_result, results)) if isinstance(results, tuple) else _to_result(results)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """A call with its arguments and its results by name."""
        names = [it.name for it in self.inputs]
        if sorted(inputs) != sorted(names):
            raise ValueError(f"{self._name}: takes {names}, and was given {list(inputs)}")
        results = self(*(inputs[name] for name in names))
        results = results if isinstance(results, tuple) else (results,)[: len(self.outputs)]
        return {info.name: result for info, result in zip(self.outputs, results, strict=True)}

    def prepare(self, *inputs: Any, **options: Any) -> Any:
        """The stored values for each input: an array for one, and a tuple for several.

        An input is an array of floats or pixels, or the path of a picture, a sound or a NumPy file.
        `options` are the command's flags, such as `resize="crop"` and `range=(0, 1)`.
        """
        with _tools.scratch() as folder:
            files = [folder / f"stored{index}.npy" for index in range(len(self.inputs))]
            outputs = [f"--output=@{file}" for file in files]
            self._ask_module(folder, "prepare", *_tools.input_flags(folder, inputs), *outputs, **options)
            arrays = tuple(map(np.load, files))
        return arrays[0] if len(arrays) == 1 else arrays

    def classify(self, *inputs: Any, top: int = 5, **options: Any) -> list[_answers.Class]:
        """The best classes of one case, from the initial state. It is as `prepare`, with `labels`."""
        with _tools.scratch() as folder:
            words = [*_tools.input_flags(folder, inputs), "--format=json"]
            rankings = _answers.classes(
                json.loads(self._ask_module(folder, "run", *words, top=top, **options))
            )
        if len(rankings) != 1:
            raise ValueError(f"{self._name}: gave {len(rankings)} rows of scores, and classify needs one")
        return rankings[0]

    def evaluate(self, data: File, **options: Any) -> _answers.Evaluation:
        """Accuracy on a folder or an `.npz` file. `options` are the flags of `coralnpu eval`."""
        with _tools.scratch() as folder:
            return _answers.evaluation(json.loads(self._ask(folder, "eval", _tools.word(data), **options)))

    def report(
        self, *inputs: Any, page: File | None = None, advice: bool = True, **options: Any
    ) -> _answers.Report:
        """What each layer costs, and what to change. `page` is an HTML file. The rest is as in `prepare`."""
        with _tools.scratch() as folder:
            words = [*_tools.input_flags(folder, inputs), *(["-o", _tools.word(page)] if page else [])]
            return _answers.report(
                json.loads(self._ask(folder, "report", *words, no_advice=not advice, **options))
            )

    def export(self, folder: File, name: str | None = None, form: str | None = None) -> _answers.Export:
        """Writes the model as firmware, as `coralnpu export` does."""
        with _tools.scratch() as scratch:
            return _answers.export(
                folder, self._ask(scratch, "export", "-o", _tools.word(folder), name=name, form=form)
            )

    def _ask(self, folder: Path, command: str, *words: str, **options: Any) -> str:
        """Runs a command that compiles the model's file again, and gives its JSON."""
        origin = self._origin
        own = [origin.path, *words, f"--function={origin.function}", *origin.flags]
        return _tools.ask(folder, command, *own, *_tools.flags(folder, options), "--format=json")

    def _ask_module(self, folder: Path, command: str, *words: str, **options: Any) -> str:
        origin = self._origin
        (module := folder / f"{Path(origin.path).stem}.vmfb").write_bytes(origin.module)
        return _tools.ask(
            folder, command, module, *words, f"--function={origin.function}", *_tools.flags(folder, options)
        )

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
    flags = (
        [*extra_args, f"--system={os.path.abspath(chosen) if os.path.isfile(chosen) else chosen}"]
        if chosen
        else [*extra_args]
    )
    if compiled is None:
        compiled, chosen = _compile(name, flags), ""
    elif extra_args:
        raise ModelError(f"{name}: is already compiled, so {extra_args[0]} cannot apply")
    elif _is_damaged(compiled):
        raise ModelError(f"{name}: is damaged or cut short")

    config = _config_on(chosen) if chosen else runtime.Config("coralnpu")
    try:
        module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, compiled), config)
    except (ValueError, RuntimeError) as error:
        raise ModelError(f"{name}: cannot be loaded: {_cause(error)}") from None
    entry = _choose(name, module, function)
    return Model(name, module[entry], config.device, _Origin(os.path.abspath(name), compiled, entry, flags))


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
    with _tools.scratch() as folder:
        sys.stdout.write(
            _tools.ask(folder, "compile", _tools.word(name), "-o", folder / "module.vmfb", *flags)
        )
        return (folder / "module.vmfb").read_bytes()


def _is_damaged(module: bytes) -> bool:
    """IREE does not check the host code in a module before it runs it."""
    try:
        return bool(_ARCHIVE.match(module) and zipfile.ZipFile(io.BytesIO(module)).testzip())
    except Exception:  # zipfile raises many kinds for a broken directory.
        return True


def _cause(error: Exception) -> str:
    found = _CAUSE.search(str(error))
    return _TYPE_CODE.sub("", found[1] if found else str(error))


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
