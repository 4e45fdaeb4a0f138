"""Reading dispatches for tuned code, and grouping them into launches. Values come from NumPy."""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, STOCK_HOST
from tests.plugin_support import NPU, Compiled, elementwise, iree_compile
from tests.support import TUNED

RNG = np.random.default_rng(11)
X, Y = (RNG.integers(-9, 10, 24).astype(np.float32) for _ in range(2))
VECTOR = "tensor<24xf32>"


def count_launches(folder, *flags):
    iree_compile(folder / "source.mlir", folder / "flow.mlir", "--compile-to=flow", *flags)
    return (folder / "flow.mlir").read_text().count("flow.dispatch @__coralnpu_stub")


def dispatch(result, op, left, right):
    """One elementwise op that IREE may not fuse with any other."""
    return f"""
      {result} = flow.dispatch.region -> ({VECTOR}) {{
        %empty = tensor.empty() : {VECTOR}
        %mapped = linalg.map {{ {op} }} ins({left}, {right} : {VECTOR}, {VECTOR}) outs(%empty : {VECTOR})
        flow.return %mapped : {VECTOR}
      }}"""


def test_tuned_results_outlast_a_general_kernel_in_their_launch(tmp_path):
    source = f"""func.func @main(%x: {VECTOR}, %y: {VECTOR}) -> ({VECTOR}, {VECTOR}) {{
      {dispatch("%a", "arith.mulf", "%x", "%y")}
      {dispatch("%b", "arith.addf", "%a", "%x")}
      {dispatch("%c", "arith.remf", "%b", "%y")}
      {dispatch("%d", "arith.subf", "%c", "%a")}
      {dispatch("%e", "arith.mulf", "%d", "%b")}
      return %e, %a : {VECTOR}, {VECTOR}
    }}"""
    module = Compiled(tmp_path, source, NPU)
    assert module.codegens == ["rvv", "rvv", "general", "rvv", "rvv"]
    assert count_launches(tmp_path, NPU) == 1
    e, a = module.run(X, Y, results=2)
    np.testing.assert_array_equal(a, X * Y)
    np.testing.assert_array_equal(e, (np.fmod(a + X, Y) - a) * (a + X))


def test_a_chain_with_too_many_bindings_is_split(tmp_path):
    count = 45
    inputs = [X + index for index in range(count)]
    steps = [dispatch(f"%s{i}", "arith.addf", f"%s{i - 1}", f"%x{i}") for i in range(1, count)]
    parameters = ", ".join(f"%x{i}: {VECTOR}" for i in range(1, count))
    source = f"""func.func @main(%s0: {VECTOR}, {parameters}) -> {VECTOR} {{
      {"".join(steps)}
      return %s{count - 1} : {VECTOR}
    }}"""
    module = Compiled(tmp_path, source, NPU)
    assert set(module.codegens) == {"rvv"}
    assert count_launches(tmp_path, NPU) == 2
    np.testing.assert_array_equal(module.run(*inputs)[0], sum(inputs))


HEX = Y.tobytes().hex()
CONSTANTS = {
    "dense": ("", f'%w = arith.constant dense<"0x{HEX}"> : {VECTOR}', ""),
    "global": (
        f'util.global private @w = dense<"0x{HEX}"> : {VECTOR}',
        f"%w = util.global.load @w : {VECTOR}",
        "",
    ),
    "resource": (
        "",
        f"%w = arith.constant dense_resource<weights> : {VECTOR}",
        f'{{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{HEX}" }} }} #-}}',
    ),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_constants_move_into_the_image(tmp_path, name):
    before, constant, after = CONSTANTS[name]
    source = f"""{before}
    func.func @main(%x: {VECTOR}) -> {VECTOR} {{
      {constant}
      %product = arith.mulf %x, %w : {VECTOR}
      return %product : {VECTOR}
    }}
    {after}"""
    module = Compiled(tmp_path, source, *STOCK_HOST, NPU, ALL_ON_NPU)
    assert module.codegens == ["rvv"]
    np.testing.assert_array_equal(module.run(X)[0], X * Y)
    assert count_launches(tmp_path, NPU) == 1
    assert f": {VECTOR}" not in "".join(line for line in (tmp_path / "flow.mlir").open() if "dense" in line)


WITH_NAN = (
    np.where(np.arange(24) % 5 == 0, np.nan, X).astype(np.float32),
    np.where(np.arange(24) % 3 == 0, X, Y),
)
ORDERED = {
    "eq": np.equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "ne": np.not_equal,
}


def test_every_float_predicate_is_read(tmp_path):
    a, b = WITH_NAN
    unordered = np.isnan(a)
    predicates = {"ord": ~unordered, "uno": unordered}
    for name, compare in ORDERED.items():
        predicates |= {f"o{name}": compare(a, b) & ~unordered, f"u{name}": compare(a, b) | unordered}
    lines = ["%v0 = arith.constant 0 : i32", "%none = arith.constant 0 : i32"]
    for bit, name in enumerate(predicates):
        lines += [
            f"%p{bit} = arith.cmpf {name}, %a, %b : f32",
            f"%k{bit} = arith.constant {1 << bit} : i32",
            f"%s{bit} = arith.select %p{bit}, %k{bit}, %none : i32",
            f"%v{bit + 1} = arith.addi %v{bit}, %s{bit} : i32",
        ]
    expected = sum(holds.astype(np.int32) << bit for bit, holds in enumerate(predicates.values()))
    body = "\n".join(lines).replace(f"%v{len(predicates)} =", "%r =")
    module = Compiled(tmp_path, elementwise(body, [a, b], expected), NPU)
    assert set(module.codegens) <= TUNED, module.placement
    np.testing.assert_array_equal(module.run(a, b)[0], expected)


INDEX = """%i = linalg.index 0 : index
    %j = affine.apply affine_map<(i) -> (i * 3 - 40)>(%i)
    %k = arith.index_cast %j : index to i32
    %f = arith.sitofp %k : i32 to f32
    %r = arith.addf %a, %f : f32"""


@pytest.mark.parametrize(
    ("body", "expected", "codegen"),
    [
        (INDEX, X + np.arange(24) * 3 - 40, "rvv"),
        ("%n = arith.constant 2.0 : f32\n%r = math.powf %a, %n : f32", X * X, "rvv"),
        ("%n = arith.constant 2 : i32\n%r = math.fpowi %a, %n : f32, i32", X * X, "rvv"),
        ("%r = math.fma %a, %a, %a : f32", X * X + X, "rvv"),
    ],
    ids=["affine.apply", "powf", "fpowi", "fma"],
)
def test_compound_ops_are_tuned(tmp_path, body, expected, codegen):
    module = Compiled(tmp_path, elementwise(body, [X], X), NPU)
    assert module.codegens == [codegen], module.placement
    np.testing.assert_array_equal(module.run(X)[0], expected)


def test_affinities_in_the_program_choose_the_device(tmp_path):
    def pinned(device, result, op, left, right):
        read, write = (f"!iree_tensor_ext.dispatch.tensor<{it}:{VECTOR}>" for it in ("readonly", "writeonly"))
        whole = "offsets = [0], sizes = [24], strides = [1]"
        return f"""
        {result} = flow.dispatch.workgroups({left}, {right}) : ({VECTOR}, {VECTOR}) -> {VECTOR}
            attributes {{stream.affinity = #hal.device.promise<@{device}>}}
            = (%left: {read}, %right: {read}, %out: {write}) {{
          %p = iree_tensor_ext.dispatch.tensor.load %left, {whole} : {read} -> {VECTOR}
          %q = iree_tensor_ext.dispatch.tensor.load %right, {whole} : {read} -> {VECTOR}
          %empty = tensor.empty() : {VECTOR}
          %r = linalg.map {{ {op} }} ins(%p, %q : {VECTOR}, {VECTOR}) outs(%empty : {VECTOR})
          iree_tensor_ext.dispatch.tensor.store %r, %out, {whole} : {VECTOR} -> {write}
          flow.return
        }} count() -> (index, index, index) {{
          %count:3 = iree_tensor_ext.dispatch.workgroup_count_from_slice()
          flow.return %count#0, %count#1, %count#2 : index, index, index
        }}"""

    source = f"""func.func @main(%x: {VECTOR}, %y: {VECTOR}) -> {VECTOR} {{
      {pinned("npu", "%a", "arith.mulf", "%x", "%y")}
      {pinned("cpu", "%b", "arith.addf", "%a", "%x")}
      {pinned("npu", "%c", "arith.subf", "%b", "%y")}
      return %c : {VECTOR}
    }}"""
    devices = ["--iree-hal-target-device=npu=coralnpu", "--iree-hal-target-device=cpu=local"]
    module = Compiled(tmp_path, source, *devices, *STOCK_HOST[1:])
    assert [dispatch["device"] for dispatch in module.placement] == ["npu", "host", "npu"]
    np.testing.assert_array_equal(module.run(X, Y)[0], X * Y + X - Y)
    assert len(module.statistics) == 2


def test_an_update_whose_source_and_target_come_from_one_chain(tmp_path):
    source = """func.func @main(%x: tensor<6x4xf32>, %y: tensor<2x4xf32>) -> tensor<6x4xf32> {
      %a = stablehlo.multiply %x, %x : tensor<6x4xf32>
      %s = stablehlo.slice %a [3:5, 0:4] : (tensor<6x4xf32>) -> tensor<2x4xf32>
      %b = stablehlo.add %s, %y : tensor<2x4xf32>
      %r = tensor.insert_slice %b into %a[3, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<6x4xf32>
      return %r : tensor<6x4xf32>
    }"""
    module = Compiled(tmp_path, source, NPU)
    assert set(module.codegens) == {"rvv"}
    x, y = X.reshape(6, 4), Y[:8].reshape(2, 4)
    expected = x * x
    expected[3:5] += y
    np.testing.assert_array_equal(module.run(x, y)[0], expected)


def test_a_pad_of_a_pad_is_tuned(tmp_path):
    source = """func.func @main(%x: tensor<6x4xf32>) -> tensor<12x8xf32> {
      %a = stablehlo.multiply %x, %x : tensor<6x4xf32>
      %one = stablehlo.constant dense<1.0> : tensor<f32>
      %two = stablehlo.constant dense<2.0> : tensor<f32>
      %p = stablehlo.pad %a, %one, low = [1, 0], high = [1, 2], interior = [0, 0]
        : (tensor<6x4xf32>, tensor<f32>) -> tensor<8x6xf32>
      %q = stablehlo.pad %p, %two, low = [3, 1], high = [1, 1], interior = [0, 0]
        : (tensor<8x6xf32>, tensor<f32>) -> tensor<12x8xf32>
      return %q : tensor<12x8xf32>
    }"""
    module = Compiled(tmp_path, source, NPU)
    assert set(module.codegens) == {"rvv"}
    x = X.reshape(6, 4)
    inner = np.pad(x * x, [(1, 1), (0, 2)], constant_values=1)
    np.testing.assert_array_equal(module.run(x)[0], np.pad(inner, [(3, 1), (1, 1)], constant_values=2))
