"""Runs each .mlir file here with the stock tools on PATH and the built plugin."""

import os
import shlex
from pathlib import Path
from typing import Any

import lit.formats  # type: ignore[import-untyped]

config: Any = globals()["config"]

build = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parent.parent / "target")).resolve()
plugin = shlex.quote(
    f"--iree-load-plugin={os.environ.get('CORALNPU_PLUGIN', build / 'release/libcoralnpu.so')}"
)

config.name = "coralnpu"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = str(build / "lit")
config.substitutions += [
    ("%opt", f"iree-opt {plugin} --mlir-print-local-scope --mlir-elide-elementsattrs-if-larger=16"),
    ("%compile", f"iree-compile {plugin}"),
    # IREE alone forms the dispatches that a pass is then given.
    ("%dispatches", "iree-compile --compile-to=flow --mlir-print-debuginfo"),
    ("FileCheck", "filecheck"),
]
