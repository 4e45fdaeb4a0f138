"""One module runs on the NPU at many sizes."""

import re

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, STOCK_HOST, Module
from tests.plugin_support import NPU, Compiled, elementwise
from tests.support import DATA

SIZES = [(1, 1, 1), (3, 5, 2), (37, 70, 129), (8, 0, 4), (0, 3, 4)]


def operands(m, k, n):
    rng = np.random.default_rng(m)
    return [rng.integers(-9, 10, shape).astype(np.float32) for shape in ((m, k), (k, n))]


def dynamic(source):
    return re.sub(r"tensor<\d+x", "tensor<?x", source).replace(
        "%empty = tensor.empty()",
        "%c0 = arith.constant 0 : index %n = tensor.dim %in_a, %c0 : TYPE %empty = tensor.empty(%n)",
    )


@pytest.mark.parametrize("flags", [[NPU], [*STOCK_HOST, NPU, ALL_ON_NPU]])
def test_a_contraction(tmp_path, flags):
    module = Compiled(tmp_path, DATA / "dynamic.mlir", *flags)
    assert module.codegens == ["general"]
    for a, b in (operands(*sizes) for sizes in SIZES):
        np.testing.assert_array_equal(module.run(a, b)[0], np.maximum(a @ b + 1, 0))
        assert module.statistics or not len(a)


@pytest.mark.parametrize(
    ("dtype", "body", "reference"),
    [
        (np.int8, "%r = arith.muli %a, %b : i8", np.multiply),
        (np.int32, "%r = arith.cmpi slt, %a, %b : i32", np.less),
        (np.float16, "%r = arith.addf %a, %b : f16", np.add),
    ],
)
def test_a_map(tmp_path, dtype, body, reference):
    rng = np.random.default_rng(0)
    pairs = [rng.integers(-100, 100, (2, length)).astype(dtype) for length in (1, 2, 15, 40_001)]
    source = dynamic(elementwise(body, list(pairs[0]), reference(*pairs[0])))
    module = Compiled(tmp_path, source.replace("TYPE", re.search(r"%in_a: (\S+),", source)[1]), NPU)
    assert module.codegens == ["general"]
    for a, b in pairs:
        np.testing.assert_array_equal(module.run(a, b)[0], reference(a, b))


def test_an_f16_contraction_accumulates_in_f32(tmp_path):
    module = Compiled(tmp_path, (DATA / "dynamic.mlir").read_text().replace("f32", "f16"), NPU)
    a, b = np.ones((2, 2999), np.float16), np.ones((2999, 3), np.float16)
    np.testing.assert_array_equal(module.run(a, b)[0], np.full((2, 3), 3000))


WINDOW = """
func.func @main(%x: tensor<?x4x4x3xf32>, %w: tensor<3x3x3x200xf32>, %start: tensor<?x1x1x200xf32>)
    -> tensor<?x1x1x200xf32> {
  %y = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : tensor<?x4x4x3xf32>, tensor<3x3x3x200xf32>)
      outs(%start : tensor<?x1x1x200xf32>) -> tensor<?x1x1x200xf32>
  return %y : tensor<?x1x1x200xf32>
}"""


@pytest.mark.parametrize(("flags", "codegens"), [([], {"general"}), (["--coralnpu-batch=5"], {"rvv", "zvt"})])
def test_a_window_with_one_position_and_a_dynamic_batch(tmp_path, flags, codegens):
    rng = np.random.default_rng(0)
    shapes = [(5, 4, 4, 3), (3, 3, 3, 200), (5, 1, 1, 200)]
    x, w, start = (rng.integers(-9, 10, shape).astype(np.float32) for shape in shapes)
    module = Compiled(tmp_path, WINDOW, NPU, *flags)
    assert set(module.codegens) <= codegens
    expected = start + np.einsum("nijc,ijcf->nf", x[:, :3, :3], w)[:, None, None]
    np.testing.assert_array_equal(module.run(x, w, start)[0], expected)


def test_a_positive_threshold_keeps_it_on_the_host(tmp_path):
    [placed] = Compiled(tmp_path, DATA / "dynamic.mlir", *STOCK_HOST, NPU).placement
    assert (placed["device"], placed["reason"]) == ("host", "unsupported: a shape is dynamic")


def test_a_stored_module_of_container_version_2_still_runs(tmp_path):
    """The file is dynamic.mlir as version 0.1.0 compiled it for x86-64. Never make it again."""
    contents = (DATA / "dynamic_v2.vmfb").read_bytes()
    assert b"CORALNPU\2\0\0\0" in contents
    (tmp_path / "m.vmfb").write_bytes(contents)
    a, b = operands(5, 7, 11)
    run = Module(tmp_path / "m.vmfb", []).run([a, b])
    np.testing.assert_array_equal(run.outputs[0], np.maximum(a @ b + 1, 0))
    assert run.statistics


BY_ONES = """
func.func @main(%x: tensor<{x}xf32>) -> tensor<{y}xf32> {{
  %axis = arith.constant {axis} : index
  %zero = arith.constant 0.0 : f32
  %ones = arith.constant dense<1.0> : tensor<{ones}xf32>
  %n = tensor.dim %x, %axis : tensor<{x}xf32>
  %empty = tensor.empty(%n) : tensor<{y}xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<{y}xf32>) -> tensor<{y}xf32>
  %y = linalg.matmul ins({factors}) outs(%zeros : tensor<{y}xf32>) -> tensor<{y}xf32>
  return %y : tensor<{y}xf32>
}}"""


@pytest.mark.parametrize("axis", [0, 1])
def test_the_last_tile_of_a_product_stays_within_its_result(tmp_path, axis):
    """No weights lie after the result, so the simulator sees a load that goes past it."""
    x, ones, y = [("?x16", "16x8", "?x8"), ("16x?", "8x16", "8x?")][axis]
    names, types = ["%x", "%ones"], [f"tensor<{it}xf32>" for it in (x, ones)]
    factors = " : ".join(", ".join(reversed(it) if axis else it) for it in (names, types))
    module = Compiled(tmp_path, BY_ONES.format(x=x, y=y, ones=ones, axis=axis, factors=factors), NPU)
    assert module.codegens == ["general"]
    for length in (1, 3, 7, 9, 17):
        rows, _ = operands(length, 16, 1)
        expected = rows @ np.ones((16, 8))
        given, expected = (rows.T.copy(), expected.T) if axis else (rows, expected)
        np.testing.assert_array_equal(module.run(given)[0], expected)
