"""What runs on our NPU although Google's compiler keeps it on the host, against NumPy."""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, STOCK_HOST
from tests.plugin_support import NPU, Compiled, tensor_type

BOTH = (*STOCK_HOST, NPU)
RNG = np.random.default_rng(0)
X, Y = (RNG.standard_normal((37, 50)).astype(np.float32) for _ in range(2))
HALF_X, HALF_Y = X.astype(np.float16), Y.astype(np.float16)
ROWS = RNG.integers(-9, 46, (20, 1), dtype=np.int32)
MAPS = "affine_map<(i, j) -> (i, j)>"

ARGMAX = f"""
  %lowest = arith.constant dense<0xFF800000> : tensor<37xf32>
  %zero = arith.constant dense<0> : $R0
  %best, %r0 = linalg.generic {{
      indexing_maps = [{MAPS}, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}} ins(%a : $A) outs(%lowest, %zero : tensor<37xf32>, $R0) {{
  ^bb0(%x: f32, %most: f32, %at: INDEX):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to INDEX
    %better = arith.cmpf ogt, %x, %most : f32
    %new_most = arith.select %better, %x, %most : f32
    %new_at = arith.select %better, %here, %at : INDEX
    linalg.yield %new_most, %new_at : f32, INDEX
  }} -> (tensor<37xf32>, $R0)"""


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


#: The code path, the body that makes %r0... of %a and %b, their values, and the results.
CASES = {
    "compare": ("rvv", "%r0 = stablehlo.compare LT, %a, %b : ($A, $B) -> $R0", [X, Y], [X < Y]),
    "logic": ("rvv", "%r0 = stablehlo.xor %a, %b : $R0", [X > 0, Y > 0], [(X > 0) ^ (Y > 0)]),
    "any": (
        "rvv",
        """%no = stablehlo.constant dense<false> : tensor<i1>
           %r0 = stablehlo.reduce(%a init: %no) applies stablehlo.or across dimensions = [1]
               : ($A, tensor<i1>) -> $R0""",
        [X > 2],
        [(X > 2).any(1)],
    ),
    "argmax": ("general", ARGMAX.replace("INDEX", "i32"), [X], [X.argmax(1).astype(np.int32)]),
    "argmax_i64": ("general", ARGMAX.replace("INDEX", "i64"), [X], [X.argmax(1)]),
    "softmax": (
        "rvv",
        "%e = tensor.empty() : $A %r0 = linalg.softmax dimension(1) ins(%a : $A) outs(%e : $A) -> $A",
        [X],
        [softmax(X)],
    ),
    "gather": (
        "rvv",
        """%r0 = "stablehlo.gather"(%a, %b) <{slice_sizes = array<i64: 1, 50>, dimension_numbers =
             #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0],
                               index_vector_dim = 1>}> : ($A, $B) -> $R0""",
        [X, ROWS],
        [X[ROWS[:, 0].clip(0, 36)]],
    ),
    "concatenate": (
        "rvv",
        "%r0 = stablehlo.concatenate %a, %b, dim = 1 : ($A, $B) -> $R0",
        [X, Y],
        [np.hstack([X, Y])],
    ),
    "slice": ("rvv", "%r0 = stablehlo.slice %a [1:30:2, 3:50:5] : ($A) -> $R0", [X], [X[1:30:2, 3:50:5]]),
    "reverse": ("rvv", "%r0 = stablehlo.reverse %a, dims = [0, 1] : $A", [X], [X[::-1, ::-1]]),
    "pad": (
        "rvv",
        """%seven = stablehlo.constant dense<7.0> : tensor<f32>
           %r0 = stablehlo.pad %a, %seven, low = [1, 2], high = [3, 0], interior = [0, 0]
               : ($A, tensor<f32>) -> $R0""",
        [X],
        [np.pad(X, [(1, 3), (2, 0)], constant_values=7)],
    ),
    "two_results": (
        "rvv",
        f"""%e = tensor.empty() : $A
            %r0, %r1 = linalg.generic {{indexing_maps = [{MAPS}, {MAPS}, {MAPS}, {MAPS}],
                iterator_types = ["parallel", "parallel"]}} ins(%a, %b : $A, $B) outs(%e, %e : $A, $A) {{
            ^bb0(%x: f32, %y: f32, %o0: f32, %o1: f32):
              %sum = arith.addf %x, %y : f32
              %signed = math.copysign %sum, %y : f32
              linalg.yield %sum, %signed : f32, f32
            }} -> ($A, $A)""",
        [X, Y],
        [X + Y, np.copysign(X + Y, Y)],
    ),
    "f16_map": (
        "rvv",
        "%p = stablehlo.multiply %a, %b : $A %r0 = stablehlo.subtract %p, %a : $A",
        [HALF_X, HALF_Y],
        [HALF_X * HALF_Y - HALF_X],
    ),
    "f16_matmul": (
        "rvv",
        "%r0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] : ($A, $B) -> $R0",
        [HALF_X, HALF_Y],
        [HALF_X.astype(np.float32) @ HALF_Y.astype(np.float32).T],
    ),
    "run_time_scalar": (
        "rvv",
        """%i = arith.constant 3 : index
           %row = tensor.extract %b[%i] : $B
           %next = arith.muli %row, %row : i32
           %scale = arith.sitofp %next : i32 to f32
           %e = tensor.empty() : $A
           %scales = linalg.fill ins(%scale : f32) outs(%e : $A) -> $A
           %r0 = arith.mulf %a, %scales : $A""",
        [X, ROWS[:, 0]],
        [X * np.float32(ROWS[3, 0] ** 2)],
    ),
}


def source(body, inputs, results):
    names = [f"%r{index}" for index in range(len(results))]
    types = [tensor_type(result) for result in results]
    parameters = [f"%{name}: ${name.upper()}" for name in "ab"[: len(inputs)]]
    text = f"""func.func @main({", ".join(parameters)}) -> ({", ".join(types)}) {{
      {body}
      return {", ".join(names)} : {", ".join(types)}
    }}"""
    for name, array in [*zip("AB", inputs, strict=False), ("R0", results[0])]:
        text = text.replace(f"${name}", tensor_type(array))
    return text


@pytest.mark.parametrize("name", CASES)
def test_it_runs_on_the_npu_at_threshold_zero(tmp_path, name):
    codegen, body, inputs, expected = CASES[name]
    module = Compiled(tmp_path, source(body, inputs, expected), *BOTH, ALL_ON_NPU)
    assert set(module.codegens) == {codegen}, module.placement
    results = module.run(*map(np.ascontiguousarray, inputs), results=len(expected))
    assert module.statistics
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5 if name in {"softmax", "f16_matmul"} else 0, rtol=0)


def test_argmax_stays_on_the_host_at_any_positive_threshold(tmp_path):
    text = source(*CASES["argmax"][1:])
    assert Compiled(tmp_path, text, *BOTH, "--coralnpu-roofline-speedup-threshold=1e-9").codegens == [None]


def long_sums(weights):
    """16-bit activations times 8-bit weights, summed in 64 bits and halved to fit the result."""
    shape = "x".join(map(str, weights.shape))
    return f"""
      %weights = arith.constant dense<"0x{weights.tobytes().hex()}"> : tensor<{shape}xi8>
      %zero = arith.constant 0 : i64
      %shift = arith.constant dense<8> : tensor<9x20xi64>
      %e = tensor.empty() : tensor<9x20xi64>
      %start = linalg.fill ins(%zero : i64) outs(%e : tensor<9x20xi64>) -> tensor<9x20xi64>
      %sums = linalg.matmul ins(%a, %weights : $A, tensor<{shape}xi8>)
          outs(%start : tensor<9x20xi64>) -> tensor<9x20xi64>
      %scaled = arith.shrsi %sums, %shift : tensor<9x20xi64>
      %r0 = arith.trunci %scaled : tensor<9x20xi64> to $R0"""


@pytest.mark.parametrize(("steps", "codegens"), [(511, {"rvv", "zvt"}), (513, {"general"})])
def test_a_64_bit_sum_has_tuned_code_if_32_bits_surely_hold_it(tmp_path, steps, codegens):
    x, weights = (
        RNG.integers(-32768, 32768, (9, steps), np.int16),
        RNG.integers(-128, 128, (steps, 20), np.int8),
    )
    x[0], weights[:, 0] = -32768, -128
    expected = (x.astype(np.int64) @ weights >> 8).astype(np.int32)
    module = Compiled(tmp_path, source(long_sums(weights), [x], [expected]), *BOTH, ALL_ON_NPU)
    assert set(module.codegens) <= codegens
    np.testing.assert_array_equal(module.run(x)[0], expected)


SCAN = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %none = arith.constant dense<0.0> : tensor<10x37xf32>
  %empty = tensor.empty() : $R0
  %r0 = scf.for %i = %c0 to %c5 step %c1 iter_args(%all = %empty) -> $R0 {
    %at = affine.apply affine_map<(i) -> (10 * i)>(%i)
    %columns = tensor.extract_slice %a[0, %at] [37, 10] [1, 1] : $A to tensor<37x10xf32>
    %product = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
                                              affine_map<(m, n, k) -> (k, n)>,
                                              affine_map<(m, n, k) -> (m, n)>]
        ins(%columns, %b : tensor<37x10xf32>, $B) outs(%none : tensor<10x37xf32>) -> tensor<10x37xf32>
    %next = tensor.insert_slice %product into %all[%at, 0] [10, 37] [1, 1] : tensor<10x37xf32> into $R0
    scf.yield %next : $R0
  }"""


def test_arithmetic_between_slices_at_run_time_offsets_is_tuned(tmp_path):
    x, y = np.round(8 * X), np.round(8 * Y[:, :37])
    module = Compiled(tmp_path, source(SCAN, [x, y], [x.T @ y]), *BOTH, ALL_ON_NPU)
    np.testing.assert_array_equal(module.run(x, y)[0], x.T @ y)
    products = [it["codegen"] for it in module.statistics if "matmul" in it["dispatch"]["name"]]
    assert len(products) == 5
    assert set(products) <= {"rvv", "zvt"}


def test_a_reduction_from_a_constant_compiles_for_the_host_too(tmp_path):
    x = RNG.integers(-99, 99, (4, 259), np.int32)
    body = """%start = arith.constant dense<[-1, 1, 1000, 0]> : $R0
              %r0 = linalg.reduce { arith.addi } ins(%a : $A) outs(%start : $R0) dimensions = [1]"""
    expected = (x.sum(1) + np.array([-1, 1, 1000, 0])).astype(np.int32)
    module = Compiled(tmp_path, source(body, [x], [expected]), *BOTH)
    assert module.codegens == [None]
    np.testing.assert_array_equal(module.run(x)[0], expected)


def test_code_for_longer_vectors_is_right_on_the_real_core(tmp_path):
    text = source("%r0 = arith.addf %a, %b : $A", [X, Y], [X])
    module = Compiled(tmp_path, text, NPU, "--coralnpu-target-cpu-features=+m,+f,+zvl256b,+zve32f")
    np.testing.assert_array_equal(module.run(X, Y)[0], X + Y)
    assert module.statistics


def test_a_sum_of_a_fill_keeps_its_loop(tmp_path):
    body = """%one = arith.constant 1.0 : f32
              %e = tensor.empty() : tensor<50x3xf32>
              %ones = linalg.fill ins(%one : f32) outs(%e : tensor<50x3xf32>) -> tensor<50x3xf32>
              %r0 = linalg.reduce { arith.addf } ins(%ones : tensor<50x3xf32>) outs(%a : $A)
                  dimensions = [1]"""
    x = np.round(8 * X[0])
    module = Compiled(tmp_path, source(body, [x], [x]), NPU)
    np.testing.assert_array_equal(module.run(x)[0], x + 3)
