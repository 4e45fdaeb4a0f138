"""The general path, against NumPy and stock IREE."""

import re

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, GENERAL, HIGHMEM, STOCK_HOST
from tests.plugin_support import NPU, Compiled, as_signed, elementwise, iree_compile

RNG = np.random.default_rng(7)
LENGTH = 37


def integers(dtype, edges=()):
    """Values of every magnitude, none of them zero."""
    limits = np.iinfo(dtype)
    values = RNG.integers(limits.min, limits.max, LENGTH, dtype) >> RNG.integers(
        0, limits.bits - 1, LENGTH, dtype
    )
    values[values == 0] = 3
    values[: len(edges)] = edges
    return values


def floats(low, high, edges=()):
    values = RNG.uniform(low, high, LENGTH).astype(np.float32)
    values[: len(edges)] = edges
    return values


def truncated_quotient(a, b):
    return (a - np.fmod(a, b)) // b


I8, I16 = integers(np.int8, [-128, 127]), integers(np.int16, [-32768, 32767])
I64 = (
    integers(np.int64, [-(2**63), 2**63 - 1, 2**40 + 2**16, 2**40 + 2**16 + 1, 0]),
    integers(np.int64, [7, -1]),
)
U64 = integers(np.uint64, [2**64 - 1, 2**64 - 1, 2**63]), integers(np.uint64, [2**63 + 1, 1, 2**64 - 1])
REMF = (
    floats(-1e4, 1e4, [3e38, 1e-44, -0.0, np.inf, 5, 5, np.nan, -6, 1]),
    floats(-9, 9, [1e-44, 4e-45, 2, 2, 0, np.inf, 1, 3, np.nan]),
)
HALVES = floats(-9, 9, [0.5, 1.5, -2.5, 1e9])

# The body, its inputs, and what NumPy makes of them.
EXACT = {
    "divsi": ("%r = arith.divsi %a, %b : i64", I64, truncated_quotient),
    "remsi": ("%r = arith.remsi %a, %b : i64", I64, np.fmod),
    "divui": ("%r = arith.divui %a, %b : i64", U64, np.floor_divide),
    "remui": ("%r = arith.remui %a, %b : i64", U64, np.remainder),
    "muli": ("%r = arith.muli %a, %b : i64", I64, np.multiply),
    "i64 to f32": ("%r = arith.sitofp %a : i64 to f32", I64[:1], np.float32),
    "u64 to f32": ("%r = arith.uitofp %a : i64 to f32", U64[:1], np.float32),
    "f32 to i64": (
        "%r = arith.fptosi %a : f32 to i64",
        [floats(-9e18, 9e18, [-1.5, 0.5, 5e9, 3e9])],
        np.int64,
    ),
    "f32 to u64": ("%r = arith.fptoui %a : f32 to i64", [floats(0, 1.8e19, [1.5, 0, 5e9, 3e9])], np.uint64),
    "remf": ("%r = arith.remf %a, %b : f32", REMF, np.fmod),
    "roundeven": ("%r = math.roundeven %a : f32", [HALVES], np.rint),
    "floor": ("%r = math.floor %a : f32", [HALVES], np.floor),
    "trunc": ("%r = math.trunc %a : f32", [HALVES], np.trunc),
    "f16": ("%r = arith.addf %a, %a : f16", [floats(-9, 9).astype(np.float16)], lambda a: a + a),
    "i1 result": ("%r = arith.cmpi slt, %a, %b : i8", [I8, I8[::-1].copy()], np.less),
    "i1 operand": ("%r = arith.select %a, %b, %c : i8", [I8 > 0, I8, ~I8], np.where),
    # LLVM vectorises these with instructions that the core gets wrong.
    "i16 to f32": ("%r = arith.sitofp %a : i16 to f32", [I16], np.float32),
    "i8 to f32": ("%r = arith.sitofp %a : i8 to f32", [I8], np.float32),
    "f32 to i16": ("%r = arith.fptosi %a : f32 to i16", [floats(-3e4, 3e4)], np.int16),
    "i8 to i64": ("%r = arith.extsi %a : i8 to i64", [I8], np.int64),
    "i16 to i64": ("%r = arith.extsi %a : i16 to i64", [I16], np.int64),
}

POSITIVE, SMALL = floats(0.01, 30), floats(-0.9, 0.9)
APPROXIMATE = {
    "powf": ("%r = math.powf %a, %b : f32", [POSITIVE, floats(-4, 4)], np.power),
    "fpowi": (
        "%r = math.fpowi %a, %b : f32, i32",
        [floats(0.1, 3), RNG.integers(-5, 6, LENGTH, np.int32)],
        np.power,
    ),
    "atan2": ("%r = math.atan2 %a, %b : f32", [SMALL, POSITIVE], np.arctan2),
    **{
        name: (f"%r = math.{name} %a : f32", [POSITIVE], getattr(np, name))
        for name in ("log", "log2", "log10", "cbrt")
    },
    **{
        name: (f"%r = math.{name} %a : f32", [SMALL], getattr(np, name))
        for name in (
            "exp",
            "exp2",
            "expm1",
            "log1p",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
            "sinh",
            "tanh",
        )
    },
}


def run_elementwise(folder, body, inputs, reference):
    with np.errstate(all="ignore"):
        expected = reference(*inputs)
    expected = as_signed(expected.astype(np.float32) if expected.dtype == np.float64 else expected)
    module = Compiled(
        folder, elementwise(body, inputs, expected), NPU, GENERAL, f"--coralnpu-dump-kernels-to={folder}"
    )
    [actual] = module.run(*map(as_signed, inputs))
    assert module.printed == ""
    assert [record["codegen"] for record in module.statistics] == ["general"]
    return actual, expected


def faulty_instructions(listing):
    """Reads the code in address order, which is how the compiler lays out these simple loops."""
    found, width = [], None
    for line in listing.splitlines():
        if configured := re.search(r"vseti?vli .* e(\d+),", line):
            width = configured[1]
        if ("vmv.x.s" in line and width != "32") or re.search(r"vfwcvt\.f\.x|vfncvt\.(rtz\.)?x", line):
            found.append(line)
    return found


@pytest.mark.parametrize("case", EXACT.values(), ids=EXACT.keys())
def test_exact_operations(tmp_path, case):
    actual, expected = run_elementwise(tmp_path, *case)
    np.testing.assert_array_equal(actual, expected)
    [listing] = tmp_path.glob("*.s")
    assert faulty_instructions(listing.read_text()) == []


@pytest.mark.parametrize("case", APPROXIMATE.values(), ids=APPROXIMATE.keys())
def test_library_functions(tmp_path, case):
    np.testing.assert_allclose(*run_elementwise(tmp_path, *case), rtol=1e-5, atol=1e-6)


REQUANTISED_CONVOLUTION = """
func.func @main(%image: tensor<1x10x10x16xi8>, %filter: tensor<3x3x16x32xi8>) -> tensor<1x8x8x32xi8> {
  %zero = arith.constant dense<0> : tensor<1x8x8x32xi32>
  %multiplier = arith.constant dense<1653229999> : tensor<1x8x8x32xi64>
  %shift = arith.constant dense<42> : tensor<1x8x8x32xi64>
  %sum = linalg.conv_2d_nhwc_hwcf ins(%image, %filter : tensor<1x10x10x16xi8>, tensor<3x3x16x32xi8>)
      outs(%zero : tensor<1x8x8x32xi32>) -> tensor<1x8x8x32xi32>
  %wide = arith.extsi %sum : tensor<1x8x8x32xi32> to tensor<1x8x8x32xi64>
  %scaled = arith.muli %wide, %multiplier : tensor<1x8x8x32xi64>
  %shifted = arith.shrsi %scaled, %shift : tensor<1x8x8x32xi64>
  %result = arith.trunci %shifted : tensor<1x8x8x32xi64> to tensor<1x8x8x32xi8>
  return %result : tensor<1x8x8x32xi8>
}"""


def test_tiles_shrink_to_fit_itcm_and_are_irees_own_in_highmem(tmp_path):
    image, weights = (RNG.integers(-128, 128, shape, np.int8) for shape in ((1, 10, 10, 16), (3, 3, 16, 32)))
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(np.int64), (3, 3), (1, 2))
    expected = (np.einsum("nhwcij,ijcf->nhwf", windows, weights) * 1653229999 >> 42).astype(np.int8)
    code_bytes = {}
    for name, flags in ("default", []), ("highmem", HIGHMEM):
        module = Compiled(tmp_path / name, REQUANTISED_CONVOLUTION, NPU, GENERAL, *flags)
        np.testing.assert_array_equal(module.run(image, weights)[0], expected)
        code_bytes[name] = max(record["memory"]["itcm"]["used"] for record in module.statistics)
    assert code_bytes["default"] <= 8192 < code_bytes["highmem"]


def too_much_code():
    """A hash of so many rounds that one element's code overflows ITCM."""
    lines, value, expected = [], "%a", np.arange(LENGTH, dtype=np.uint32)
    inputs = [expected.astype(np.int32)]
    for index in range(600):
        factor = 0x10001 + 2 * index * 7919
        lines += [
            f"%k{index} = arith.constant {factor} : i32",
            f"%m{index} = arith.muli {value}, %k{index} : i32",
            f"%x{index} = arith.xori %m{index}, %a : i32",
        ]
        value, expected = f"%x{index}", expected * np.uint32(factor) ^ np.arange(LENGTH, dtype=np.uint32)
    body = "\n".join([*lines, f"%r = arith.addi {value}, %a : i32"])
    expected = as_signed(expected) + inputs[0]
    return (
        elementwise(body, inputs, expected).replace("} -> tensor<37xi32>", '} -> tensor<37xi32> loc("hash")'),
        inputs,
        expected,
    )


def test_what_cannot_fit_goes_to_the_host_with_a_remark(tmp_path):
    source, inputs, expected = too_much_code()
    remarks = ["--remarks-filter=coralnpu", f"--remarks-output-file={tmp_path / 'remarks.yaml'}"]
    module = Compiled(tmp_path, source, *STOCK_HOST, NPU, ALL_ON_NPU, GENERAL, *remarks)
    assert module.printed == ""
    assert re.search(
        r"layer ''hash'' .* runs on the host: its code takes \d+ bytes and ITCM holds 8192",
        (tmp_path / "remarks.yaml").read_text(),
    )
    assert [(dispatch["device"], dispatch["codegen"]) for dispatch in module.placement] == [("host", None)]
    np.testing.assert_array_equal(module.run(*inputs)[0], expected)
    assert module.statistics == []


def test_what_cannot_fit_is_an_error_without_a_host(tmp_path):
    (tmp_path / "source.mlir").write_text(too_much_code()[0])
    done = iree_compile(tmp_path / "source.mlir", tmp_path / "module.vmfb", NPU, GENERAL, check=False)
    assert done.returncode == 1
    assert re.search(r"error: .*layer 'hash' .* its code takes \d+ bytes and ITCM holds 8192", done.stderr)
    assert not (tmp_path / "module.vmfb").exists()


SORT = """
func.func @main(%a: tensor<3x11xi32>) -> tensor<3x11xi32> {
  %empty = tensor.empty() : tensor<3x11xi32>
  %sorted = iree_linalg_ext.sort dimension(1) ins(%a : tensor<3x11xi32>) outs(%empty : tensor<3x11xi32>) {
  ^bb0(%p: i32, %q: i32):
    %less = arith.cmpi slt, %p, %q : i32
    iree_linalg_ext.yield %less : i1
  } -> tensor<3x11xi32>
  return %sorted : tensor<3x11xi32>
}"""


@pytest.mark.parametrize(
    ("host", "codegen"), [((), "general"), (STOCK_HOST, None)], ids=["alone", "with a host"]
)
def test_an_unsupported_dispatch_runs_on_the_npu_only_without_a_host(tmp_path, host, codegen):
    values = RNG.integers(-99, 99, (3, 11), np.int32)
    module = Compiled(tmp_path, SORT, *host, NPU, ALL_ON_NPU)
    assert module.codegens == [codegen]
    np.testing.assert_array_equal(module.run(values)[0], np.sort(values))


LOOP = """
func.func @main(%a: tensor<5x6xf32>) -> tensor<5xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zero = arith.constant dense<0.0> : tensor<5xf32>
  %sum = scf.for %i = %c0 to %c6 step %c1 iter_args(%total = %zero) -> tensor<5xf32> {
    %column = tensor.extract_slice %a[0, %i] [5, 1] [1, 1] : tensor<5x6xf32> to tensor<5xf32>
    %doubled = arith.addf %total, %total : tensor<5xf32>
    %next = arith.addf %doubled, %column : tensor<5xf32>
    scf.yield %next : tensor<5xf32>
  }
  return %sum : tensor<5xf32>
}"""


def test_a_launch_in_a_loop_gets_the_loops_index(tmp_path):
    values = RNG.integers(-9, 9, (5, 6)).astype(np.float32)
    module = Compiled(tmp_path, LOOP, NPU)
    np.testing.assert_array_equal(module.run(values)[0], values @ 2.0 ** np.arange(5, -1, -1))
    assert [record["codegen"] for record in module.statistics].count("general") == 6


def test_temporaries_shrink_to_fit_the_stack(tmp_path):
    ty = "tensor<64x1000xf32>"
    source = f"""func.func @main(%a: {ty}) -> {ty} {{
      %empty = tensor.empty() : {ty}
      %b = linalg.softmax dimension(1) ins(%a : {ty}) outs(%empty : {ty}) -> {ty}
      return %b : {ty}
    }}"""
    values = RNG.uniform(-4, 4, (64, 1000)).astype(np.float32)
    module = Compiled(tmp_path, source, NPU, GENERAL, "--coralnpu-dtcm-size-kb=8")
    np.testing.assert_allclose(
        module.run(values)[0], np.exp(values) / np.exp(values).sum(1, keepdims=True), rtol=1e-5
    )
    assert module.codegens == ["general"]


def test_a_published_model_is_exact_on_the_general_path(tmp_path, shared):
    model = shared / "models/kws_int8"
    module = Compiled(tmp_path, model.with_suffix(".mlir"), *STOCK_HOST, NPU, ALL_ON_NPU, GENERAL)
    assert set(module.codegens) == {"general"}
    [actual] = module.run(np.load(f"{model}.input.npy"))
    np.testing.assert_array_equal(actual, np.load(f"{model}.expected.npy"))


def test_a_reduction_that_iree_cannot_distribute_runs_as_one_workgroup(tmp_path):
    source = """func.func @main(%x: tensor<4x259xi32>) -> tensor<4xi32> {
      %start = arith.constant dense<[-1, 1, 1000, 0]> : tensor<4xi32>
      %sums = linalg.reduce { arith.addi } ins(%x : tensor<4x259xi32>)
          outs(%start : tensor<4xi32>) dimensions = [1]
      return %sums : tensor<4xi32>
    }"""
    values = RNG.integers(-999, 999, (4, 259), np.int32)
    module = Compiled(tmp_path, source, NPU, GENERAL)
    np.testing.assert_array_equal(module.run(values)[0], values.sum(1) + np.array([-1, 1, 1000, 0]))
    assert module.codegens == ["general"]


def test_bf16_uses_no_scalar_half_instruction(tmp_path):
    body = """%x = arith.bitcast %a : i16 to bf16
      %square = arith.mulf %x, %x : bf16
      %r = arith.extf %square : bf16 to f32"""
    values = RNG.integers(-15, 16, LENGTH).astype(np.float32)
    upper_halves = (values.view(np.int32) >> 16).astype(np.int16)
    actual, expected = run_elementwise(tmp_path, body, [upper_halves], lambda _: values * values)
    np.testing.assert_array_equal(actual, expected)
    [listing] = tmp_path.glob("*.s")
    assert not re.search(r"flh|fsh|fmv\.h|fmv\.x\.h", listing.read_text())
