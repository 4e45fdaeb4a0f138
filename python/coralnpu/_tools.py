"""Asks the `coralnpu` command, which alone knows how to read data, count accuracy, report and export."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from coralnpu import _answers, _command

File = str | os.PathLike[str]


class ModelError(Exception):
    """A model cannot be compiled or loaded, or its data is refused. It names the file and the cause."""


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="coralnpu-") as folder:
        yield Path(folder)


def word(file: File) -> str:
    """A path that the command cannot take for a flag."""
    name = os.fsdecode(file)
    return f"./{name}" if name.startswith("-") else name


def ask(folder: Path, *words: File) -> str:
    """What the command prints. Its warnings are passed on, and its temporary files go into `folder`."""
    try:
        done = _command.run(*words, scratch=str(folder))
    except FileNotFoundError as error:
        raise ModelError(
            f"{words[1]}: cannot be {'compiled' if words[0] == 'compile' else 'used'}: {error}"
        ) from None
    if done.returncode != 0:
        raise ModelError(_command.cause(done))
    sys.stderr.write(done.stderr.decode(errors="replace"))
    return done.stdout.decode(errors="replace")


def flags(folder: Path, options: Mapping[str, Any]) -> list[str]:
    """`sample_rate=8000`, `range=(0, 1)` and `bgr=True` give `--sample-rate=8000 --range=0,1 --bgr`."""

    def flag(name: str, value: Any) -> str:
        if name == "labels" and isinstance(value, tuple | list):
            (file := folder / "labels.txt").write_text("".join(f"{it}\n" for it in value), encoding="utf-8")
            value = file
        if isinstance(value, os.PathLike):
            value = os.fsdecode(value)
        text = ",".join(map(str, value)) if isinstance(value, tuple | list | np.ndarray) else value
        return f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}")

    return [flag(name, value) for name, value in options.items() if value is not None and value is not False]


def input_flags(folder: Path, inputs: Sequence[Any]) -> list[str]:
    """Each is the path of a file, or an array."""

    def file(index: int, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        np.save(path := folder / f"input{index}.npy", value, allow_pickle=False)
        return str(path)

    return [f"--input=@{file(index, value)}" for index, value in enumerate(inputs)]


def compare(
    *models: File, systems: Sequence[File] = (), page: File | None = None, extra_args: Sequence[str] = ()
) -> list[_answers.Report | None]:
    """Each model's report on each system, or `None` where it does not fit. `page` is an HTML file."""
    if isinstance(systems, str) or isinstance(extra_args, str):
        raise TypeError("systems and extra_args are lists, not one string")
    words = [*map(word, models), *(f"--system={os.fsdecode(it)}" for it in systems), *extra_args]
    words += ["--no-advice", *(["-o", word(page)] if page else [])]
    with scratch() as folder:
        return list(_answers.reports(json.loads(ask(folder, "report", *words, "--format=json"))))
