"""bf16 sums and products accumulate in f32 and round once, on every device."""

import ml_dtypes
import numpy as np
import pytest

from dev.command import GENERAL, RVV_ONLY, STOCK_HOST, execute, input_flags, stock_tool
from tests.plugin_support import NPU, Compiled, iree_compile

BF16 = ml_dtypes.bfloat16


def tensor(shape, element="bf16"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def function(name, operation, operands, result, start):
    """`operation` makes %r from %a, %b and %start. Values cross the boundary as their bits."""
    names = "ab"[: len(operands)]
    types = [tensor(operand.shape) for operand in operands]
    parameters = [f"%{it}_bits: {ty.replace('bf16', 'i16')}" for it, ty in zip(names, types, strict=True)]
    casts = [
        f"%{it} = tensor.bitcast %{it}_bits : {ty.replace('bf16', 'i16')} to {ty}"
        for it, ty in zip(names, types, strict=True)
    ]
    out, bits = tensor(result.shape), tensor(result.shape, "i16")
    head, _, tail = operation.partition("OPERANDS")
    return f"""
    func.func @{name}({", ".join(parameters)}) -> {bits} {{
      {" ".join(casts)}
      %first = arith.constant {start} : bf16
      %empty = tensor.empty() : {out}
      %start = linalg.fill ins(%first : bf16) outs(%empty : {out}) -> {out}
      %r = {head} ins({", ".join(f"%{it}" for it in names)} : {", ".join(types)}) outs(%start : {out})
           {tail or f"-> {out}"}
      %bits = tensor.bitcast %r : {out} to {bits}
      return %bits : {bits}
    }}"""


def reduction(op):
    return (
        f"linalg.reduce OPERANDS dimensions = [1] "
        f"(%x: bf16, %y: bf16) {{ %z = arith.{op} %x, %y : bf16 linalg.yield %z : bf16 }}"
    )


def cases():
    """Small whole numbers, whose f32 sums are exact in any order and far too long for bf16."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 16, (16, 300)), rng.integers(0, 16, (300, 32))
    image, kernel = rng.integers(0, 16, (1, 6, 6, 24)), rng.integers(0, 16, (3, 3, 24, 8))
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(1, 2))
    factors = rng.choice([1, 1, 1.5, 0.75, 1.25], (9, 9))
    return {
        "matmul": ("linalg.matmul", [a, b], 3 + a @ b, 3.0),
        "conv": (
            "linalg.conv_2d_nhwc_hwcf",
            [image, kernel],
            np.einsum("nhwcij,ijcf->nhwf", windows, kernel),
            0.0,
        ),
        "pool": ("linalg.pooling_nhwc_sum", [15 * image, np.zeros((3, 3))], 15 * windows.sum((4, 5)), 0.0),
        "sum": (reduction("addf"), [a], a.sum(1), 0.0),
        "product": (reduction("mulf"), [factors], factors.prod(1), 1.0),
    }


CASES = cases()
SOURCE = "".join(function(name, *case) for name, case in CASES.items())


def bits(array):
    return array.astype(np.float32).astype(BF16).view(np.int16)


@pytest.mark.parametrize(
    ("flags", "codegens"),
    [
        ([NPU], {"rvv", "zvt"}),
        ([NPU, RVV_ONLY], {"rvv"}),
        ([NPU, GENERAL], {"general"}),
        (
            [*STOCK_HOST, NPU, "--coralnpu-roofline-speedup-threshold=1e9", "--coralnpu-fast-math=false"],
            {None},
        ),
    ],
)
def test_sums_and_products_round_once(tmp_path, flags, codegens):
    module = Compiled(tmp_path, SOURCE, *flags)
    assert set(module.codegens) == codegens
    for name, (_, operands, exact, _) in CASES.items():
        np.testing.assert_array_equal(module.run(*map(bits, operands), function=name)[0], bits(exact), name)


def test_a_compile_for_the_host_alone_follows_the_rule(tmp_path):
    (tmp_path / "m.mlir").write_text(SOURCE)
    iree_compile(tmp_path / "m.mlir", tmp_path / "m.vmfb", *STOCK_HOST)
    _, operands, exact, _ = CASES["sum"]
    flags = [*input_flags(tmp_path, map(bits, operands)), f"--output=@{tmp_path}/y.npy", "--function=sum"]
    execute(stock_tool("iree-run-module"), f"--module={tmp_path}/m.vmfb", *flags)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), bits(exact))
