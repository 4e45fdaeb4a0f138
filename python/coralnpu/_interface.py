"""What a compiled function records of its inputs and outputs."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from iree.runtime import VmFunction

#: Our importers record a model's inputs and outputs under this key, as JSON.
_INTERFACE = "coralnpu.interface"
#: IREE records the types under this one, but not for a function that came through Torch.
DECLARATION = "iree.abi.declaration"
#: For each argument and each result, NumPy's kind of integer, or `-`.
_SIGNS, _RESULT_SIGNS = "coralnpu.argument_signs", "coralnpu.result_signs"
#: A name and a type in a declaration. An encoding has the sign that the type has lost.
_VALUE = re.compile(
    r"%([^%:]*): (?:[^%]*iree\.abi\.encoding = )?(?:tensor<((?:[\d?]+x)*))?([\w!.]+(?:<f\d+>)?)"
)
_ELEMENT = re.compile(r"(s?i|ui|b?f)(\d+)")
_KINDS = {"i": "int", "si": "int", "ui": "uint", "f": "float", "bf": "bfloat"}
_OTHER_ELEMENTS = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. `None` stands for what the module does not record, and for a dynamic size.

    A stored value `q` of a quantised tensor means `scale * (q - zero_point)`.
    """

    name: str
    shape: tuple[int | None, ...] | None = None
    dtype: np.dtype[Any] | None = None
    scale: float | None = None
    zero_point: int | None = None

    def dequantize(self, stored: Any) -> Any:
        """The real values as float32, if the tensor is quantised. Otherwise `stored` itself."""
        if self.scale is None:
            return stored
        return (self.scale * (np.asarray(stored, np.float64) - (self.zero_point or 0))).astype(np.float32)


class Tensors(tuple[TensorInfo, ...]):
    """Inputs or outputs, by position or by name."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in (names := [it.name for it in self]):
            raise KeyError(f"there is no tensor {key!r}; there are {', '.join(map(repr, names))}")
        return super().__getitem__(names.index(key))


@dataclass(frozen=True)
class Interface:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    #: For each input, `i` or `u` if it takes only that kind of integer. MLIR's own integers can be either.
    signs: str
    #: Other names of the function.
    aliases: tuple[str, ...] = ()


def read(function: VmFunction) -> Interface:
    reflection = function.reflection
    if _INTERFACE in reflection:
        recorded = json.loads(reflection[_INTERFACE])
        inputs, outputs = (tuple(map(_recorded, recorded[side])) for side in ("inputs", "outputs"))
        signs = "".join("-" if it.dtype is None else it.dtype.kind for it in inputs)
        return Interface(inputs, outputs, signs, tuple(recorded.get("aliases", ())))
    arguments, _, results = reflection.get(DECLARATION, "").partition(") -> ")
    inputs, outputs = (
        tuple(_declared(*value) for value in _VALUE.findall(text))
        or tuple(TensorInfo(f"{stem}{index}") for index in range(len(reflection.get(signs, ""))))
        for text, stem, signs in [(arguments, "input", _SIGNS), (results, "output", _RESULT_SIGNS)]
    )
    declared = "".join(
        {"ui": "u", "si": "i"}.get(element[:2], "-") for *_, element in _VALUE.findall(arguments)
    )
    signs = reflection.get(_SIGNS, declared)
    unsigned = {index for index, sign in enumerate(signs) if sign == "u"}
    return Interface(
        tuple(_unsigned(it) if index in unsigned else it for index, it in enumerate(inputs)), outputs, signs
    )


def _unsigned(info: TensorInfo) -> TensorInfo:
    """A declaration can have lost the sign."""
    return info if info.dtype is None else replace(info, dtype=np.dtype(f"u{info.dtype.itemsize}"))


def _recorded(entry: Mapping[str, Any]) -> TensorInfo:
    info = TensorInfo(entry["name"], tuple(entry["shape"]), _dtype(entry["dtype"]))
    if entry.get("scale") is None:
        return info
    return replace(info, scale=entry["scale"], zero_point=entry["zero_point"])


def _declared(name: str, sizes: str, element: str) -> TensorInfo:
    if element.startswith("!"):
        return TensorInfo(name)
    shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
    parts = _ELEMENT.fullmatch(element)
    return TensorInfo(
        name, shape, _dtype(_OTHER_ELEMENTS.get(element) or (parts and _KINDS[parts[1]] + parts[2]))
    )


def _dtype(name: str | None) -> np.dtype[Any] | None:
    try:
        return np.dtype(name) if name else None
    except TypeError:  # NumPy has no such type, as for int4.
        return None
