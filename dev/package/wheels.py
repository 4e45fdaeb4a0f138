"""The three distributions: `coralnpu_runtime`, `coralnpu_compiler`, and `coralnpu`, which is both in one.

`pyproject.toml` describes the last, and third_party/ holds the pins of all three.
"""

import platform
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dev.package import archives, contents
from dev.package.contents import ROOT, RUNTIME_LIBRARY, VERSION, File, Files, under

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

#: Where `coralnpu._native` looks.
PREFIX = "coralnpu/_prefix"

#: What the runtime wheel holds of python/. The compiler wheel holds the rest.
_RUNTIME_SOURCES = tuple(
    f"coralnpu/{name}"
    for name in (
        "__init__.py",
        "_answers.py",
        "_command.py",
        "_interface.py",
        "_model.py",
        "_native.py",
        "_tools.py",
        "py.typed",
        "runtime/",
    )
)

#: Each is a file of pins in third_party/.
_EXTRAS = ("jax", "onnx")


def _pins(name: str) -> list[str]:
    lines = (ROOT / "third_party" / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith(("#", "-r "))]


def _iree_pin(package: str) -> str:
    [pin] = [pin for pin in _pins("iree") if pin.startswith(f"{package}==")]
    return pin


@dataclass(frozen=True)
class Distribution:
    name: str
    summary: str
    requires: Sequence[str]
    has_compiler: bool

    @property
    def info_folder(self) -> str:
        return f"{self.name}-{VERSION}.dist-info"

    def metadata(self) -> File:
        fields = [
            ("Metadata-Version", "2.4"),
            ("Name", self.name),
            ("Version", VERSION),
            ("Summary", self.summary),
            ("License-Expression", _PROJECT["license"]),
            ("Requires-Python", _PROJECT["requires-python"]),
            ("Description-Content-Type", "text/markdown"),
            *(("Requires-Dist", requirement) for requirement in self.requires),
        ]
        for extra in _EXTRAS if self.has_compiler else ():
            fields.append(("Provides-Extra", extra))
            fields += [("Requires-Dist", f'{pin}; extra == "{extra}"') for pin in _pins(extra)]
        head = "".join(f"{key}: {value}\n" for key, value in fields)
        return File(f"{head}\n".encode() + (ROOT / _PROJECT["readme"]).read_bytes())

    def info(self) -> Files:
        """The files of `info_folder` that no build changes."""
        info = {"METADATA": self.metadata()} | under("licenses", contents.notices())
        return info | {"entry_points.txt": _entry_points()} if self.has_compiler else info

    def write(self, folder: Path, files: Files, machine: str = platform.machine()) -> Path:
        # No library is an extension of Python, so one wheel serves every version.
        tag = f"py3-none-linux_{machine}"
        wheel = f"Wheel-Version: 1.0\nGenerator: coralnpu\nRoot-Is-Purelib: false\nTag: {tag}\n"
        info = self.info() | {"WHEEL": File(wheel.encode())}
        path = folder / f"{self.name}-{VERSION}-{tag}.whl"
        return archives.write_wheel(path, files | under(self.info_folder, info), f"{self.info_folder}/RECORD")


def _entry_points() -> File:
    lines = []
    for group, entries in {"console_scripts": _PROJECT["scripts"], **_PROJECT["entry-points"]}.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), ""]
    return File("\n".join(lines).encode())


RUNTIME = Distribution(
    "coralnpu_runtime",
    "Runs modules that are compiled for the Coral NPU",
    ["ml_dtypes", "numpy", _iree_pin("iree-base-runtime")],
    has_compiler=False,
)
COMPILER = Distribution(
    "coralnpu_compiler",
    "The Coral NPU compiler, its command and its JAX plugin",
    [f"{RUNTIME.name}=={VERSION}", _iree_pin("iree-base-compiler")],
    has_compiler=True,
)
WHOLE = Distribution(
    _PROJECT["name"],
    _PROJECT["description"],
    [*RUNTIME.requires, _iree_pin("iree-base-compiler")],
    has_compiler=True,
)


def runtime_files(library: File) -> Files:
    sources = {
        name: file for name, file in contents.python_sources().items() if name.startswith(_RUNTIME_SOURCES)
    }
    return sources | {f"{PREFIX}/lib/{RUNTIME_LIBRARY}": library}


def all_files(prefix: Files) -> Files:
    return contents.python_sources() | under(PREFIX, prefix)


def write_both(folder: Path, prefix: Files) -> list[Path]:
    runtime = runtime_files(prefix[f"lib/{RUNTIME_LIBRARY}"])
    rest = {name: file for name, file in all_files(prefix).items() if name not in runtime}
    return [RUNTIME.write(folder, runtime), COMPILER.write(folder, rest)]
