"""Random programs: as written against NumPy, then folded and fused, then on the NPU, byte for byte."""

import os

import numpy as np
import pytest

from dev.command import ALL_ON_NPU
from tests.pic import reference
from tests.pic.generator import Program
from tests.pic.support import distance, noise

SEEDS = range(*map(int, os.environ.get("PIC_SEEDS", "0:4").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_program(box, seed):
    size = [(29, 83), (1, 9), (50, 17), (7, 1), (24, 80)][seed % 5]
    images = {
        name: box.image(f"{name}.png", noise(*size, 2 * seed + index)) for index, name in enumerate("ab")
    }
    program = Program(seed, size, length=14)
    names = [step.name for step in program.steps]

    # Each op is judged on the inputs that it really had, so that allowed differences do not add up.
    assert box.run(box.write(program.source(names)), "-O0").stdout == program.stdout
    images |= zip(names, box.shown(), strict=True)
    for step in program.steps:
        expected, allowed = getattr(reference, step.builtin)(*map(images.get, step.images), *step.numbers)
        assert distance(images[step.name], expected) <= allowed, step.text

    results = program.results()
    for flags in [], [ALL_ON_NPU]:
        assert box.run(box.write(program.source(results)), *flags).stdout == program.stdout
        for name, image in zip(results, box.shown(), strict=True):
            assert np.array_equal(image, images[name]), (name, flags)
