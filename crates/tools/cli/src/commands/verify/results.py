"""How a reference hands its results to the command."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np


def save_results(folder: str, cases: Iterable[Sequence[Any]]) -> None:
    """Writes RESULT.npy for each result, with a stack for each run of cases in which it keeps its shape."""
    for index, column in enumerate(zip(*cases, strict=True)):
        with Path(folder, f"{index}.npy").open("wb") as file:
            for _, alike in groupby(column, np.shape):
                np.save(file, np.stack(list(alike)))
