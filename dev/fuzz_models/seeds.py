"""What a seed stands for: a model, and the code paths that it runs on."""

from collections.abc import Iterator, Sequence

from dev.fuzz_models.case import Case
from dev.fuzz_models.stablehlo import generate as stablehlo
from dev.fuzz_models.stablehlo.program import Program
from dev.fuzz_models.tflite import generate as tflite
from dev.fuzz_models.tflite.parts import INT32
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8

BF16 = "bfloat16"
#: The type that a model starts in, by its seed. int16 activations have int8 weights.
KINDS = (INT8, FLOAT, INT16, UINT8, INT8, FLOAT, INT16, INT8, INT32, BF16)
#: The slower paths are added in turn, for ten models in a row. Most turns add none.
TURNS = (("rvv",), ("general",), *[()] * 6)
MODELS_IN_A_MODULE = 18


def kind_of(seed: int) -> str:
    return KINDS[seed % len(KINDS)]


def paths_of(seed: int, chosen: Sequence[str] | None = None) -> list[str]:
    paths = chosen or ("zvt", "split", *TURNS[seed // len(KINDS) % len(TURNS)])
    # The host may skip a rounding of bf16, which the bounds do not allow for.
    return [path for path in paths if (path, kind_of(seed)) != ("split", BF16)]


def generate(seed: int) -> Case:
    return (
        Program(stablehlo.generate(seed)) if kind_of(seed) == BF16 else tflite.generate(seed, kind_of(seed))
    )


def batches(seeds: Sequence[int]) -> Iterator[dict[Case, int]]:
    """Models that can share a module, each with its seed."""
    waiting: dict[bool, dict[Case, int]] = {False: {}, True: {}}
    for seed in seeds:
        batch = waiting[kind_of(seed) == BF16]
        batch[generate(seed)] = seed
        if len(batch) == MODELS_IN_A_MODULE:
            yield dict(batch)
            batch.clear()
    yield from filter(None, waiting.values())
