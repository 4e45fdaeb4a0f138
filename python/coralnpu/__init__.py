"""Compile models for the Coral NPU, and run them.

`load` is the short way. `coralnpu.compiler` and `coralnpu.runtime` are IREE's API, with the NPU added.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coralnpu._answers import Advice, Class, Evaluation, Export, Layer, Report
    from coralnpu._interface import TensorInfo
    from coralnpu._model import Model, load
    from coralnpu._tools import ModelError, compare
else:
    # The command and JAX import this package too, and should not wait for NumPy and IREE.
    def __getattr__(name: str) -> object:
        import importlib.util

        if name in __all__:
            modules = (
                importlib.import_module(f"coralnpu._{it}")
                for it in ("answers", "tools", "interface", "model")
            )
            return next(vars(module)[name] for module in modules if name in vars(module))
        if name in {"compiler", "runtime"} and importlib.util.find_spec(f"coralnpu.{name}"):
            return importlib.import_module(f"coralnpu.{name}")
        raise AttributeError(f"module 'coralnpu' has no attribute {name!r}")


__all__ = [
    "Advice",
    "Class",
    "Evaluation",
    "Export",
    "Layer",
    "Model",
    "ModelError",
    "Report",
    "TensorInfo",
    "compare",
    "load",
]
