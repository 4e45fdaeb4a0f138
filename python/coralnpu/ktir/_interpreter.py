"""Loads a kernel and runs it."""

import codecs
import numbers
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coralnpu.ktir import _errors, _library
from coralnpu.ktir._latency import CoreLatencyCounters, HardwareConfig, LatencyReport, parameters
from coralnpu.ktir._library import Json


def _decode(data: bytes) -> str:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", errors="replace")


def _element(dtype: np.dtype[Any]) -> str:
    """KTIR's name for the type. NumPy loads a saved `ml_dtypes.bfloat16` as two plain bytes."""
    if dtype.kind == "V" and dtype.itemsize == 2 and dtype.names is None:
        return "bf16"
    return "i1" if dtype.kind == "b" else f"{dtype.kind.replace('u', 'i')}{8 * dtype.itemsize}"


class KTIRInterpreter:
    """Runs the functions of one file. With a `latency_config`, each run also makes a report.

    `threads` limits the threads of a run, and changes no result. Two cores that write different values to one
    address are an error, or with `allow_races` a `RaceWarning`.
    """

    def __init__(
        self,
        latency_config: HardwareConfig | None = None,
        trace_latency: bool = False,
        *,
        threads: int | None = None,
        allow_races: bool = False,
    ) -> None:
        self._config = latency_config
        self._options = {
            "trace": bool(trace_latency),
            "threads": threads or 0,
            "allow_races": bool(allow_races),
        }
        self._module: _library.Module | None = None
        self._counters: dict[int, CoreLatencyCounters] = {}

    def load(self, ktir_source: str | os.PathLike[str]) -> None:
        """Reads and verifies KTIR, given as text or as the path of a file."""
        self._module, self._counters = None, {}
        if isinstance(ktir_source, str) and (
            "\n" in ktir_source or ("{" in ktir_source and not os.path.exists(ktir_source))
        ):
            self._module = _library.Module(ktir_source, "<text>")
        else:
            self._module = _library.Module(_decode(Path(ktir_source).read_bytes()), os.fspath(ktir_source))

    def _function(self, name: str) -> tuple[_library.Module, Json]:
        if self._module is None:
            raise RuntimeError("no module is loaded: call load() first")
        if name not in self._module.functions:
            known = ", ".join(self._module.functions)
            raise ValueError(f"{self._module.file}: has no function {name!r}; it has {known}")
        return self._module, self._module.functions[name]

    def arg_names(self, func_name: str) -> list[str]:
        return list(self._function(func_name)[1]["arguments"])

    def tensor_input_output_sizes(self, func_name: str) -> dict[str, Json]:
        """The shape and type of the first view on each pointer. A dynamic size is its value's name."""
        sizes: dict[str, Json] = {}
        for view in self._function(func_name)[1]["views"]:
            sizes.setdefault(view["pointer"], {"shape": tuple(view["shape"]), "dtype": view["dtype"]})
        return sizes

    def execute_function(self, func_name: str, /, **kwargs: Any) -> dict[str, NDArray[Any]]:
        """Runs a function, and gives a copy of each array as the kernel left it.

        Arguments go by their names in the source; if none matches and there is one for each, by their order.
        """
        module, function = self._function(func_name)
        self._counters = {}
        declared = function["arguments"]
        if len(kwargs) == len(declared) and kwargs.keys().isdisjoint(declared):
            kwargs = dict(zip(declared, kwargs.values(), strict=True))
        arrays: dict[str, NDArray[Any]] = {}
        arguments: list[tuple[str, dict[str, str]]] = []
        for name, value in kwargs.items():
            if isinstance(value, np.ndarray):
                native = value.dtype if value.dtype.isnative else value.dtype.newbyteorder("=")
                arrays[name] = np.array(value, dtype=native, order="C")
                arguments.append((name, {"array": _element(native)}))
            elif isinstance(value, numbers.Integral | np.bool_):
                arguments.append((name, {"scalar": str(int(value))}))
            elif hasattr(value, "__float__"):
                arguments.append((name, {"scalar": repr(float(value))}))
            else:
                raise TypeError(f"{name} must be a NumPy array or a number, not {type(value).__name__}")
        hardware = {} if self._config is None else parameters(self._config)
        request = {"function": func_name, "arguments": arguments, "hardware": hardware, **self._options}
        outcome = module.run(request, list(arrays.values()))
        for warning in outcome["warnings"]:
            warnings.warn(_errors.located(warning, module.file), _errors.RaceWarning, stacklevel=2)
        self._counters = {core: CoreLatencyCounters(it) for core, it in enumerate(outcome["counters"])}
        return arrays

    def get_latency_report(self) -> LatencyReport | None:
        """The report of the last run, or `None` with no `latency_config`."""
        return None if self._config is None else LatencyReport(self._config, dict(self._counters))
