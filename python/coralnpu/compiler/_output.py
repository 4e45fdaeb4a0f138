"""Writes an output file whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path


def write_whole(path: str | os.PathLike[str], contents: bytes) -> None:
    """A full disk or Ctrl-C leaves the file as it was. Raises an `OSError` that names it."""
    file = Path(path)
    try:
        # A device, a pipe or the caller's open temporary file has no bytes to lose, and must not be replaced.
        if file.exists() and file.stat().st_size == 0:
            _fill(file, contents)
        else:
            _replace(file.resolve(), contents)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _fill(file: Path, contents: bytes) -> None:
    try:
        file.write_bytes(contents)
    except BaseException:
        with contextlib.suppress(OSError):
            os.truncate(file, 0)
        raise


def _replace(file: Path, contents: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".coralnpu", dir=file.parent) as folder:
        staged = Path(folder, file.name)
        staged.write_bytes(contents)
        if file.exists():
            shutil.copymode(file, staged)
        staged.replace(file)
