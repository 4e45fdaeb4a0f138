"""Operators that rearrange tensors in a way that is known before they run."""

import math
from typing import Any

import numpy as np

from dev.fuzz_models.tflite.grower import Grower, Operand, need
from dev.fuzz_models.tflite.operators.elementwise import smaller_shape, type_option
from dev.fuzz_models.tflite.parts import ANY, INT32, NUMBERS, QUANTIZED, REALS, Tensor
from dev.fuzz_models.tflite.reference import LITERT, MICRO
from dev.fuzz_models.tflite.table import draws
from dev.tflite_graph import FLOAT, INT8, UINT8

RANKS = range(1, 6)


def divisor_of(g: Grower, number: int, most: int) -> int:
    return g.draw.choice(*(it for it in range(1, most + 1) if number % it == 0))


def known(tensor: Tensor) -> Tensor:
    """Marks a result that follows from shapes alone, and so may stand where a constant must."""
    tensor.role = "constant"
    return tensor


def shape_of(g: Grower, x: Tensor) -> Tensor:
    return known(g.op("SHAPE", [x], INT32, "Shape", **type_option("outType", INT32)))


@draws("RESHAPE", ANY, response="moves", weight=4)
def reshape(g: Grower, x: Tensor, kind: str) -> None:
    draw, shape = g.draw, list[int]()
    for _ in range(draw.choice(0, 1, 1, 2, 3, 3, 3, 4)):
        shape.append(divisor_of(g, x.size // math.prod(shape), 16))
    shape.append(x.size // math.prod(shape))
    if draw.chance():
        shape[g.axis(len(shape))] = -1
    if g.rarely():
        g.move(kind, x, table="Reshape", newShape=shape)
    else:
        g.move(kind, x, shape)


@draws("SHAPE", ANY, RANKS, "moves")
def by_shape(g: Grower, x: Tensor, kind: str) -> None:
    other = g.earlier(lambda it: it.size == x.size and it.dtype in ANY) or x
    g.move("RESHAPE", other, shape_of(g, x))


@draws("RANK", ANY, response="moves", weight=0.3)
def rank(g: Grower, x: Tensor, kind: str) -> None:
    g.op(kind, [x], INT32)


@draws("ZEROS_LIKE", [FLOAT, INT8, INT32], response="moves", weight=0.5)
def zeros_like(g: Grower, x: Tensor, kind: str) -> None:
    g.move(kind, x)


@draws("FILL", ANY, RANKS, "moves")
def fill(g: Grower, x: Tensor, kind: str) -> None:
    shape: Operand = shape_of(g, x) if g.draw.chance(0.3) else x.shape
    g.op(kind, [shape, g.partner(x, (), alike=True)], x.type, exact=True)


@draws("RANGE", [FLOAT, INT32], RANKS, "moves", weight=0.5)
def count(g: Grower, x: Tensor, kind: str) -> None:
    start, step = g.draw.between(-3, 3), g.draw.choice(1, 1, 2, -1, -3) * (0.25 if x.dtype == FLOAT else 1)
    bounds = [start, start + step * x.shape[-1], step]
    g.op(kind, [g.constant(it, x.dtype) for it in bounds], x.dtype, exact=True)


@draws("SQUEEZE", ANY, RANKS, "moves")
def squeeze(g: Grower, x: Tensor, kind: str) -> None:
    ones = [axis - g.draw.choice(0, x.rank) for axis, size in enumerate(x.shape) if size == 1]
    g.move(kind, x, table="Squeeze", squeezeDims=[axis for axis in ones if g.draw.chance()])


@draws("EXPAND_DIMS", ANY, range(5), "moves")
def expand_dims(g: Grower, x: Tensor, kind: str) -> None:
    g.move(kind, x, g.axis(x.rank + 1))


@draws("TRANSPOSE", ANY, RANKS, "moves", weight=3, plain=2)
def transpose(g: Grower, x: Tensor, kind: str) -> None:
    g.move(kind, x, g.draw.rng.permutation(x.rank))


@draws("REVERSE_V2", ANY, RANKS, "moves")
def reverse(g: Grower, x: Tensor, kind: str) -> None:
    first = g.draw.between(0, x.rank - 1)
    g.move(kind, x, [g.axis(x.rank)] if g.draw.chance(0.7) else range(first, min(first + 2, x.rank)))


@draws("TILE", ANY, RANKS, "moves")
def tile(g: Grower, x: Tensor, kind: str) -> None:
    g.move(kind, x, [g.draw.choice(1, 1, 2, 3) for _ in x.shape])


@draws("BROADCAST_TO", ANY, range(5), "moves")
def broadcast(g: Grower, x: Tensor, kind: str) -> None:
    sizes = [1] * g.draw.between(0 if x.rank else 1, 1) + list(x.shape)
    g.move(kind, x, [size if size > 1 else g.draw.between(1, 5) for size in sizes])


@draws("BROADCAST_ARGS", ANY, RANKS, "moves", weight=0.5)
def broadcast_like(g: Grower, x: Tensor, kind: str) -> None:
    other = g.partner(x, smaller_shape(g, x) or [1])
    g.move("BROADCAST_TO", other, known(g.op(kind, [shape_of(g, x), other.shape], INT32)))


@draws("PAD", NUMBERS, RANKS, "moves", weight=2, plain=2)
@draws("PADV2", NUMBERS, RANKS, "moves")
def pad(g: Grower, x: Tensor, kind: str) -> None:
    usual = [g.draw.chance(0.2) or x.rank < 4 or axis in {1, 2} for axis in range(x.rank)]
    amounts = [g.draw.pair(0, 1, 1, 2, 3, 5) if padded else (0, 0) for padded in usual]
    g.move(
        kind, x, amounts, *([g.partner(x, g.draw.choice((), (1,)), alike=True)] if kind == "PADV2" else [])
    )


@draws("MIRROR_PAD", NUMBERS, RANKS, "moves")
def mirror_pad(g: Grower, x: Tensor, kind: str) -> None:
    symmetric = g.draw.between(0, 1)
    amounts = [g.draw.pair(0, *range(min(4, size + symmetric))) for size in x.shape]
    g.move(kind, x, amounts, table="MirrorPad", mode=symmetric)


@draws("CONCATENATION", ANY, RANKS, "moves", weight=4, plain=2)
def concatenate(g: Grower, x: Tensor, kind: str) -> None:
    draw, parts = g.draw, [x]
    axis = draw.choice(x.rank - 1, g.axis(x.rank))
    # Only a concatenation of uint8 changes scales itself.
    rescales = x.dtype == UINT8 and x.exact and bool(x.type.scales) and draw.chance()
    for _ in range(draw.choice(1, 1, 1, 2, 4)):
        shape = list(x.shape)
        shape[axis] = draw.choice(shape[axis], draw.size(9))
        parts.insert(draw.between(0, len(parts)), g.partner(x, shape, alike=not rescales))
    g.op(kind, parts, x.dtype if rescales else x.type, "Concatenation", exact=True, axis=axis)


@draws("PACK", NUMBERS, range(5), "moves")
def pack(g: Grower, x: Tensor, kind: str) -> None:
    more = [g.partner(x, alike=True) for _ in range(g.draw.between(0, 3))]
    g.move(kind, x, *more, table="Pack", axis=g.axis(x.rank + 1), valuesCount=1 + len(more))


@draws("UNPACK", ANY, RANKS, "moves")
def unpack(g: Grower, x: Tensor, kind: str) -> None:
    need((number := x.shape[axis := g.axis(x.rank)]) <= 4)
    g.results(kind, [x], [x.type] * number, "Unpack", exact=True, axis=axis, num=number)


@draws("SPLIT", NUMBERS, RANKS, "moves", weight=1.5)
def split(g: Grower, x: Tensor, kind: str) -> None:
    axis = g.axis(x.rank)
    number = max(divisor_of(g, x.shape[axis], 4) for _ in range(3))
    g.results(kind, [axis, x], [x.type] * number, "Split", exact=True, numSplits=number)


@draws("SPLIT_V", NUMBERS, RANKS, "moves", weight=1.5)
def split_v(g: Grower, x: Tensor, kind: str) -> None:
    length = x.shape[axis := g.axis(x.rank)]
    sizes = np.diff(sorted({0, length, g.draw.between(0, length), g.draw.between(0, length)}))
    if g.draw.chance():
        sizes[g.axis(len(sizes))] = -1
    g.results(kind, [x, sizes, axis], [x.type] * len(sizes), "SplitV", exact=True, numSplits=len(sizes))


@draws("STRIDED_SLICE", ANY, RANKS, "moves", weight=5)
def strided_slice(g: Grower, x: Tensor, kind: str) -> None:
    draw, rows = g.draw, list[tuple[int, int, int]]()
    masks = dict.fromkeys(("beginMask", "endMask", "shrinkAxisMask", "ellipsisMask", "newAxisMask"), 0)
    skipped = (
        range(start := draw.between(0, x.rank - 1), start + draw.between(1, 2)) if g.rarely() else range(0)
    )
    for axis, size in enumerate(x.shape):
        if axis in skipped[1:]:
            continue
        if g.rarely(0.04):
            masks["newAxisMask"] |= 1 << len(rows)
            rows.append((0, 0, 1))
        bit, step = 1 << len(rows), draw.choice(1, 1, 1, 1, 2, 3, -1, -2)
        first, last = sorted([draw.between(0, size - 1), draw.between(0, size - 1)], reverse=step < 0)
        end = last + (1 if step > 0 else -1)
        end = (
            end + step * draw.choice(0, 50)
            if end == size
            else end - size
            if end < 0 or draw.chance()
            else end
        )
        if axis in skipped:
            masks["ellipsisMask"] |= bit
        elif draw.chance(0.12):
            masks["shrinkAxisMask"] |= bit
            step = 1
        else:
            masks["beginMask"] |= bit * draw.chance()
            masks["endMask"] |= bit * draw.chance()
        rows.append((first - draw.choice(0, 0, size), end, step))
    # tflite-micro ignores the last two masks.
    references = [LITERT] if masks["ellipsisMask"] or masks["newAxisMask"] else [MICRO, LITERT]
    options: dict[str, Any] = masks | {"references": references}
    g.move(kind, x, *np.transpose(rows), table="StridedSlice", **options)


@draws("DEPTH_TO_SPACE SPACE_TO_DEPTH", NUMBERS, [4], "moves")
def blocks(g: Grower, x: Tensor, kind: str) -> None:
    def fits(size: int) -> bool:
        return not (x.shape[3] % size**2 if kind == "DEPTH_TO_SPACE" else math.gcd(*x.shape[1:3]) % size)

    need(sizes := [size for size in (2, 3, 4) if fits(size)] or [1] * g.rarely())
    g.move(kind, x, table=kind.title().replace("_", ""), blockSize=g.draw.choice(*sizes))


@draws("SPACE_TO_BATCH_ND", REALS, [3, 4], "moves")
def space_to_batch(g: Grower, x: Tensor, kind: str) -> None:
    block, before = ([g.draw.between(least, 3) for _ in x.shape[2:]] for least in (1, 0))
    amounts = [(it, -(size + it) % step) for size, it, step in zip(x.shape[1:-1], before, block, strict=True)]
    # tflite-micro pads with whatever its memory holds, and not with the zero point.
    g.move(kind, x, block, amounts, references=[LITERT] if x.dtype in QUANTIZED else [MICRO, LITERT])


@draws("BATCH_TO_SPACE_ND", REALS, [3, 4], "moves")
def batch_to_space(g: Grower, x: Tensor, kind: str) -> None:
    block = list[int]()
    for _ in x.shape[2:]:
        block.append(max(divisor_of(g, x.shape[0] // math.prod(block), 3) for _ in range(2)))
    g.move(kind, x, block, [g.draw.pair(0, 0, 1, 2) for _ in block])
