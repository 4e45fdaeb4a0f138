"""A function for each family of operators, which draws its operands and options. Importing enters them."""

from dev.fuzz_models.tflite.operators import (
    control,
    elementwise,
    indexing,
    moves,
    reductions,
    state,
    weighted,
    windows,
)

__all__ = ["control", "elementwise", "indexing", "moves", "reductions", "state", "weighted", "windows"]
