"""A function for each family of operators, which draws its operands and options. Importing enters them."""

from dev.fuzz_models.tflite.operators import (
    control,
    custom,
    elementwise,
    indexing,
    moves,
    reductions,
    signal,
    stablehlo,
    state,
    weighted,
    windows,
)

__all__ = [
    "control",
    "custom",
    "elementwise",
    "indexing",
    "moves",
    "reductions",
    "signal",
    "stablehlo",
    "state",
    "weighted",
    "windows",
]
