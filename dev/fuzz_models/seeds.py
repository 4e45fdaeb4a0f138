"""What a seed stands for: a model, and the code paths that it runs on."""

from collections.abc import Iterator, Sequence

from dev.fuzz_models.case import Case
from dev.fuzz_models.stablehlo import generate as stablehlo
from dev.fuzz_models.stablehlo.program import Program
from dev.fuzz_models.tflite import generate as tflite
from dev.fuzz_models.tflite.parts import INT32, REALS
from dev.tflite_graph import FLOAT, INT8, INT16, UINT8

BF16 = "bfloat16"
#: The type that a model starts in, by its seed. int16 activations have int8 weights.
KINDS = (INT8, FLOAT, INT16, UINT8, INT8, FLOAT, INT16, INT8, INT32, BF16)
#: The slower paths are added in turn, for ten models in a row. Most turns add none.
TURNS = (("rvv",), ("general",), (), (), (), ("small",), (), ())
#: Every fourth turn has deep networks, which take these paths in turn instead.
DEEP_TURNS = (("zvt", "small"), ("rvv",), ("dma",), ("small",))
MODELS_IN_A_MODULE = 18


def kind_of(seed: int) -> str:
    return KINDS[seed % len(KINDS)]


def is_deep(seed: int) -> bool:
    return seed // len(KINDS) % 4 == 2 and kind_of(seed) in REALS


def paths_of(seed: int, chosen: Sequence[str] | None = None) -> list[str]:
    turn = seed // len(KINDS)
    if is_deep(seed):
        return list(chosen or DEEP_TURNS[turn // 4 % len(DEEP_TURNS)])
    paths = chosen or ("zvt", "split", *TURNS[turn % len(TURNS)])
    # The host may skip a rounding of bf16, which the bounds do not allow for.
    return [path for path in paths if (path, kind_of(seed)) != ("split", BF16)]


def generate(seed: int) -> Case:
    if kind_of(seed) == BF16:
        return Program(stablehlo.generate(seed))
    return tflite.generate(seed, kind_of(seed), is_deep(seed))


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
