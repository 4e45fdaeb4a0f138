"""Builds the project, and lists the files that the packages hold."""

import json
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
VERSION: str = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]

RUNTIME_LIBRARY = "libcoralnpu_runtime.so"

#: Symbolic links in a prefix, and their targets. A wheel holds none, so there the command makes its own.
LAUNCHERS = {f"bin/iree-{tool}": "coralnpu" for tool in ("compile", "opt", "run-module")}


class PackageError(Exception):
    """A package cannot be made."""


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644


#: Files by their paths in a package.
Files = dict[str, File]
_Entry = TypeVar("_Entry")


def cargo(*words: str) -> bytes:
    if not shutil.which("cargo"):
        raise PackageError("cargo is not on PATH: install Rust from https://rustup.rs")
    done = subprocess.run(["cargo", *words], cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise PackageError(f"`cargo {' '.join(words)}` failed")
    return done.stdout


def _workspace() -> Any:
    return json.loads(cargo("metadata", "--no-deps", "--format-version=1"))


def libraries() -> list[str]:
    """The file of each shared library of the workspace."""
    targets = (target for package in _workspace()["packages"] for target in package["targets"])
    return sorted(f"lib{target['name']}.so" for target in targets if "cdylib" in target["kind"])


def target_folder() -> Path:
    """Where cargo builds, which `CARGO_TARGET_DIR` or its configuration may say."""
    return Path(_workspace()["target_directory"])


def build() -> Path:
    """Gives the folder of the build. Any choice of crates but the usual one would build them all again."""
    cargo("build", "--release")
    return target_folder() / "release"


def prefix(built: Path) -> Files:
    """`bin/`, `lib/` and `crt/`, none of which names the folder that it lies in."""
    files = {"bin/coralnpu": File((built / "coralnpu").read_bytes(), executable=True)}
    files |= {f"lib/{name}": File((built / name).read_bytes(), executable=True) for name in libraries()}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([built / "coralnpu-crt", folder], check=True)
        return files | under("crt", read_folder(Path(folder)))


def python_sources() -> Files:
    return read_folder(ROOT / "python")


def notices() -> Files:
    return {
        "LICENSE": File((ROOT / "LICENSE").read_bytes()),
        "THIRD_PARTY.md": File((ROOT / "third_party/README.md").read_bytes()),
    }


def read_folder(folder: Path) -> Files:
    """Every file, but for hidden ones and Python's caches."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    wanted = (path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts))
    return {path.as_posix(): File((folder / path).read_bytes()) for path in wanted}


def under(folder: str, files: Mapping[str, _Entry]) -> dict[str, _Entry]:
    return {f"{folder}/{name}": file for name, file in files.items()}
