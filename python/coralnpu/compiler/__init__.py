"""IREE's compiler API, with the Coral NPU plugin loaded."""

import os
import sys
from collections.abc import Sequence
from typing import Any, Unpack, overload

from iree.compiler.tools import CompilerOptions, CompilerToolError, InputType, OutputFormat, TempFileSaver
from iree.compiler.tools import core as _core

from coralnpu import _command
from coralnpu.compiler._options import Options, with_defaults
from coralnpu.compiler._output import write_whole

__all__ = [
    "CompilerOptions",
    "CompilerToolError",
    "InputType",
    "OutputFormat",
    "TempFileSaver",
    "compile_file",
    "compile_str",
    "query_available_targets",
]

_LINKER_FLAG = "--iree-llvmcpu-embedded-linker-path="

_Path = str | os.PathLike[str]


@overload
def compile_str(input_str: str | bytes, *, output_file: None = None, **options: Unpack[Options]) -> bytes: ...
@overload
def compile_str(input_str: str | bytes, *, output_file: _Path, **options: Unpack[Options]) -> None: ...
def compile_str(input_str: str | bytes, *, output_file: _Path | None = None, **options: Any) -> bytes | None:
    """Compiles MLIR text or bytecode. Gives the module, unless it goes to `output_file`.

    The options are those of `CompilerOptions`. With no target named, the targets are the host and the NPU.
    Raises `CompilerToolError`, whose message has the diagnostics.
    """
    if not isinstance(input_str, str | bytes):
        raise TypeError(f"compile_str takes str or bytes, not {type(input_str).__name__}")
    return _compile(
        "-", input_str.encode() if isinstance(input_str, str) else input_str, output_file, options
    )


@overload
def compile_file(input_file: _Path, *, output_file: None = None, **options: Unpack[Options]) -> bytes: ...
@overload
def compile_file(input_file: _Path, *, output_file: _Path, **options: Unpack[Options]) -> None: ...
def compile_file(input_file: _Path, *, output_file: _Path | None = None, **options: Any) -> bytes | None:
    """As `compile_str`, for a file of MLIR. `coralnpu.load` takes the other formats."""
    name = os.fspath(input_file)
    return _compile(f"./{name}" if name.startswith("-") else name, b"", output_file, options)


def query_available_targets() -> list[str]:
    """The names that `target_backends` takes."""
    _heading, *names = _run(["--iree-hal-list-target-backends"], b"").decode().splitlines()
    # The plugin also registers the pairs of itself and the host.
    return [name.strip() for name in names if name.strip() and "," not in name]


def _compile(name: str, stdin: bytes, output_file: _Path | None, options: dict[str, Any]) -> bytes | None:
    with TempFileSaver.implicit() as saver:
        chosen = with_defaults(options)
        _tool, *words = _core.build_compile_command_line(name, saver, chosen)
        # IREE names its linker in a way that fails if the path has a space. The launcher needs no name.
        words = [it for it in words if not it.startswith(_LINKER_FLAG) or it in chosen.extra_args]
        _save(saver, "core-input.mlir", stdin)
        _save(saver, "core-command-line.txt", os.fsencode(" ".join(["iree-compile", *words])))
        module = _run(words, stdin)
        _save(saver, "core-output.bin", module)
    if not output_file:
        return module
    # Written here, so that a failed compile leaves an older file as it was.
    write_whole(output_file, module)
    return None


def _save(saver: TempFileSaver, name: str, contents: bytes) -> None:
    """Keeps a file where `IREE_SAVE_TEMPS` or the caller's `TempFileSaver` says, if anywhere."""
    if contents and (path := saver.alloc_optional(name)):
        with open(path, "wb") as file:
            file.write(contents)


def _run(words: Sequence[str], stdin: bytes) -> bytes:
    # Under this name the command is the launcher: IREE's tool, with the plugin and the older spellings.
    done = _command.run(*words, name="iree-compile", stdin=stdin)
    if done.returncode != 0:
        raise CompilerToolError(done)
    sys.stderr.write(done.stderr.decode(errors="replace"))
    return done.stdout
