"""Unusual indexing maps, bodies and data flow that the random sweeps do not reach, against NumPy.

Each case adds its operations to a function and returns their results. A group of cases shares a module.
"""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, compile_module
from dev.draw import Draw
from dev.linalg import Function, typed
from tests.support import assert_all_tuned

SUM = ["%r = arith.addi %out, %a : i32"]
SQUARE = ["%r = arith.muli %a, %a : i32"]


def words(f, draw, *shape):
    return f.argument(draw.array(shape, np.int32))


def squared(f, x):
    return f.map("ij->ij", [x], SQUARE, x.data * x.data)


def box(offsets, sizes, strides):
    """A slice as MLIR and as NumPy spell it."""
    parts = zip(offsets, sizes, strides, strict=True)
    return f"{offsets}{sizes}{strides}", tuple(slice(at, at + size * step, step) for at, size, step in parts)


def extract(f, x, offsets, sizes, strides):
    text, index = box(offsets, sizes, strides)
    return f.emit(f"tensor.extract_slice {x.name}{text} : {x.type} to TYPE", x.data[index])


def insert(f, part, whole, offsets, strides):
    text, index = box(offsets, list(part.shape), strides)
    data = whole.data.copy()
    data[index] = part.data
    return f.emit(f"tensor.insert_slice {part.name} into {whole.name}{text} : {part.type} into TYPE", data)


def product(f, spec, x, y, extensions=("extsi", "extsi")):
    """The sum of products of two i8 tensors, each read as signed or unsigned."""
    factors = [
        value.exact & 0xFF if extension == "extui" else value.exact
        for value, extension in zip((x, y), extensions, strict=True)
    ]
    body = [
        f"%x = arith.{extensions[0]} %a : i8 to i32",
        f"%y = arith.{extensions[1]} %b : i8 to i32",
        "%p = arith.muli %x, %y : i32",
        "%r = arith.addi %out, %p : i32",
    ]
    sums = np.einsum(spec, *factors)
    return f.generic(spec, [x, y], f.fill(sums.shape, 0, np.int32), body, sums)


def weights_that_ignore_a_reduction_loop(f, draw):
    return [
        product(f, spec, f.argument(draw.array(shape, np.int8)), f.constant(draw.array((2, 32), np.int8)))
        for spec, shape in (("mik,kn->mn", (32, 2, 2)), ("mki,kn->mn", (32, 2, 64)))
    ]


def one_tensor_as_both_factors(f, draw):
    x = f.argument(draw.array((19, 37), np.int8))
    return [product(f, "mk,nk->mn", x, x), product(f, "km,kn->mn", x, x, ("extui", "extsi"))]


def reductions_of_odd_loops(f, draw):
    x, diagonal = words(f, draw, 3, 17, 1, 13), words(f, draw, 9, 9)
    return [
        f.generic(spec, [value], f.fill(sums.shape, 5, np.int32), SUM, sums + 5)
        for spec, value in (("ijkl->j", x), ("ijkl->lj", x), ("ijkl->", x), ("ii->", diagonal))
        for sums in [np.einsum(spec, value.exact)]
    ]


def long_prime_extents(f, draw):
    x = words(f, draw, 10_007, 3)
    return [
        f.generic("ij->j", [x], f.fill([3], 0, np.int32), SUM, x.exact.sum(axis=0)),
        f.map("ij->ji", [x], SQUARE, (x.data * x.data).T),
    ]


def gathers(f, draw):
    """Of one, two and several lanes, and inside a reduction."""
    table = words(f, draw, 8)
    lookup = [
        "%last = arith.constant 7 : i32",
        "%low = arith.andi %a, %last : i32",
        "%at = arith.index_cast %low : i32 to index",
        f"%found = tensor.extract {table.name}[%at] : {table.type}",
    ]
    results = []
    for length in (1, 2, 37):
        x = words(f, draw, length)
        found = table.data[x.data & 7]
        results.append(f.map("i->i", [x], [*lookup, "%r = arith.subi %found, %a : i32"], found - x.data))
        largest = [*lookup, "%r = arith.maxsi %found, %out : i32"]
        results.append(f.generic("i->", [x], f.fill([], -9, np.int32), largest, found.max(initial=-9)))
    return results


def sum_under_a_mask_of_indices(f, draw):
    x = words(f, draw, 9, 37)
    body = [
        "%row = linalg.index 0 : index",
        "%column = linalg.index 1 : index",
        "%keeps = arith.cmpi ule, %column, %row : index",
        "%zero = arith.constant 0 : i32",
        "%kept = arith.select %keeps, %a, %zero : i32",
        "%r = arith.addi %out, %kept : i32",
    ]
    return [f.generic("ij->i", [x], f.fill([9], 0, np.int32), body, np.tril(x.exact).sum(axis=1))]


def map_that_reads_its_output(f, draw):
    x, row = words(f, draw, 9, 37), words(f, draw, 9)
    return [f.generic("i->ij", [row], x, ["%r = arith.subi %a, %out : i32"], row.data[:, None] - x.data)]


def wide_arithmetic(f, draw):
    x, y = words(f, draw, 131), words(f, draw, 131)
    body = [
        "%x = arith.extsi %a : i32 to i64",
        "%y = arith.extui %b : i32 to i64",
        "%p = arith.muli %x, %y : i64",
        "%bits = arith.constant 63 : i64",
        "%amount = arith.andi %y, %bits : i64",
        "%shifted = arith.shrsi %p, %amount : i64",
        "%most = arith.maxsi %shifted, %x : i64",
        "%r = arith.trunci %most : i64 to i32",
    ]
    shifted = (x.exact * (y.exact & 0xFFFF_FFFF)) >> (y.exact & 63)
    return [f.map("i,i->i", [x, y], body, np.maximum(shifted, x.exact).astype(np.int32))]


def select_in_crowded_registers(f, draw):
    """Four groups of eight registers are wanted at once, so the mask's is tempting."""
    x, y = words(f, draw, 37), f.constant(draw.array([37], np.int32))
    body = [
        "%bits = arith.constant 31 : i32",
        "%amount = arith.andi %a, %bits : i32",
        "%shifted = arith.shrsi %b, %amount : i32",
        "%above = arith.cmpi ugt, %shifted, %a : i32",
        "%ones = arith.extsi %above : i1 to i32",
        "%again = arith.andi %shifted, %bits : i32",
        "%kept = arith.shrui %ones, %again : i32",
        "%r = arith.addi %kept, %a : i32",
    ]
    shifted = y.data >> (x.data & 31)
    ones = np.where(shifted.view(np.uint32) > x.data.view(np.uint32), 0xFFFF_FFFF, 0)
    return [f.map("i,i->i", [x, y], body, ((ones >> (shifted & 31)) + x.exact).astype(np.int32))]


def long_body(f, draw):
    x = words(f, draw, 50)
    body, last, data = [], "%a", x.data
    for step in range(200):
        body += [f"%m{step} = arith.muli {last}, %a : i32", f"%x{step} = arith.xori %m{step}, %a : i32"]
        last, data = f"%x{step}", (data * x.data) ^ x.data
    return [f.map("i->i", [x], [*body, f"%r = arith.addi {last}, %a : i32"], data + x.data)]


def slice_with_two_users_in_one_dispatch(f, draw):
    x = words(f, draw, 8, 8)
    start = len(f.lines)
    part = extract(f, squared(f, x), [1, 2], [4, 4], [1, 1])
    both = f.map("ij,ji->ij", [part, part], ["%r = arith.subi %a, %b : i32"], part.data - part.data.T)
    inside = "\n".join([*f.lines[start:], f"flow.return {typed([both])}"])
    f.lines[start:] = [""] * (len(f.lines) - start)
    return [f.emit(f"flow.dispatch.region -> (TYPE) {{\n{inside}\n}}", both.data)]


def padded_tensor_with_other_users(f, draw):
    x = squared(f, words(f, draw, 6, 9))
    first, second = f.pad(x, [(1, 2), (0, 3)], 7), f.pad(x, [(0, 0), (2, 1)], -1)
    return [squared(f, first), squared(f, second), squared(f, x)]


def strided_update_of_a_live_tensor(f, draw):
    x = squared(f, words(f, draw, 9, 20))
    part = squared(f, extract(f, x, [0, 1], [4, 6], [2, 3]))
    return [squared(f, insert(f, part, x, [1, 0], [2, 2])), squared(f, x)]


def overlapping_updates(f, draw):
    whole = squared(f, words(f, draw, 9, 20))
    for offsets in ([0, 1], [2, 5], [1, 3]):
        whole = insert(f, squared(f, words(f, draw, 4, 7)), whole, offsets, [1, 1])
    return [squared(f, whole)]


def update_by_rows_of_its_own_target(f, draw):
    x = squared(f, words(f, draw, 8, 16))
    return [insert(f, squared(f, extract(f, x, [3, 0], [2, 16], [1, 1])), x, [3, 0], [1, 1])]


def padding_of_padding(f, draw):
    x = squared(f, words(f, draw, 6, 4))
    return [f.pad(f.pad(x, [(1, 1), (1, 1)], 1), [(2, 2), (1, 1)], 2)]


GROUPS = {
    "maps": [
        weights_that_ignore_a_reduction_loop,
        one_tensor_as_both_factors,
        reductions_of_odd_loops,
        long_prime_extents,
    ],
    "bodies": [
        gathers,
        sum_under_a_mask_of_indices,
        map_that_reads_its_output,
        wide_arithmetic,
        select_in_crowded_registers,
        long_body,
    ],
    "data_flow": [
        slice_with_two_users_in_one_dispatch,
        padded_tensor_with_other_users,
        strided_update_of_a_live_tensor,
        overlapping_updates,
        update_by_rows_of_its_own_target,
        padding_of_padding,
    ],
}

FLAGS = {"default": [], "tiny_dtcm": ["--coralnpu-dtcm-size-kb=1"]}


@pytest.mark.parametrize("target", FLAGS)
@pytest.mark.parametrize("group", GROUPS)
def test_tuned_code_equals_numpy(group, target, tmp_path):
    f = Function()
    results = [(case.__name__, value) for case in GROUPS[group] for value in case(f, Draw(0, large=False))]
    source, inputs, expected = f.finish([value for _, value in results], tmp_path)
    module = compile_module(source, tmp_path, [ALL_ON_NPU, *FLAGS[target]])
    run = module.run(inputs, results=len(expected))
    for (name, _), got, want in zip(results, run.outputs, expected, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
    assert_all_tuned(module, run)
