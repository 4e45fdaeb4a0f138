"""tanh, exp, erf and erfc as kernels compute them, against Python's own in f64.

The bounds are those of Google's compiler. crates/compiler/math proves tighter ones, for every f32.
"""

import math

import ml_dtypes
import numpy as np
import pytest

from dev.command import GENERAL
from tests.plugin_support import NPU, Compiled, elementwise

PATHS = {"rvv": [NPU], "general": [NPU, GENERAL]}
ACCURATE = "--coralnpu-fast-math=false"
FUNCTIONS = {"tanh": np.tanh, "exp": np.exp, "erf": np.vectorize(math.erf)}
ERRORS = {"tanh": (6.1e-6, 0), "exp": (0, 3e-7), "erf": (1.4e-6, 0)}
TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}

pytestmark = [pytest.mark.parametrize("path", PATHS), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def arguments(element):
    """Every value of a 16-bit type; for f32, its edges and a sample of the rest."""
    if element != "f32":
        return np.arange(1 << 16, dtype=np.uint16).view(TYPES[element])
    rng = np.random.default_rng(0)
    edges = np.array([0, 1e-42, 4, 6.3473315, 86.98, 87, 88.7228, 88.7229, np.inf, np.nan], np.float32)
    anything = rng.integers(0, 1 << 32, 4000, dtype=np.uint32).view(np.float32)
    parts = [edges, -edges, anything, rng.uniform(-8, 8, 8000), rng.uniform(-90, 90, 4000)]
    return np.concatenate([part.astype(np.float32) for part in parts])


def on_the_npu(folder, path, element, flags):
    """Gives the arguments and each function's results, in f64. The values cross the boundary as integers."""
    x = arguments(element)
    bits = x.view(f"int{8 * x.itemsize}")
    integer = f"i{8 * x.itemsize}"
    source = "".join(
        elementwise(
            f"""%x = arith.bitcast %a : {integer} to {element}
                %y = math.{name} %x : {element}
                %r = arith.bitcast %y : {element} to {integer}""",
            [bits],
            bits,
        ).replace("@main", f"@{name}")
        for name in FUNCTIONS
    )
    module = Compiled(folder, source, *PATHS[path], *flags)
    assert module.codegens == [path] * len(FUNCTIONS)
    results = {name: module.run(bits, function=name)[0].view(x.dtype) for name in FUNCTIONS}
    return x.astype(np.float64), {name: y.astype(np.float64) for name, y in results.items()}


def assert_rounded_once(x, got, exact, error, dtype):
    """Each result is a value within `error` of the exact one, rounded to its type."""
    low, high = (
        (exact + sign * np.nan_to_num(error, posinf=0)).astype(np.float32).astype(dtype).astype(np.float64)
        for sign in (-1, 1)
    )
    wrong = ~((low <= got) & (got <= high) | np.isnan(got) & np.isnan(exact))
    assert not wrong.any(), f"at {x[wrong][:4]}: {got[wrong][:4]}, not {exact[wrong][:4]}"


@pytest.mark.parametrize("element", TYPES)
def test_fast_math_has_its_bounds_and_edges(tmp_path, path, element):
    x, results = on_the_npu(tmp_path, path, element, [])
    for name, got in results.items():
        exact, (absolute, relative) = FUNCTIONS[name](x), ERRORS[name]
        if name == "exp":
            exact = np.where(x < -86.99, 0, exact)
        assert_rounded_once(x, got, exact, absolute + relative * abs(exact), TYPES[element])


@pytest.mark.parametrize("element", TYPES)
def test_without_fast_math_results_are_accurate_and_keep_nan(tmp_path, path, element):
    x, results = on_the_npu(tmp_path, path, element, [ACCURATE])
    for name, got in results.items():
        exact = FUNCTIONS[name](x)
        assert_rounded_once(x, got, exact, 3e-7 * abs(exact) + 2e-45, TYPES[element])


ERFC = """
func.func @main(%x: tensor<4001xf32>) -> tensor<4001xf32> {
  %y = chlo.erfc %x : tensor<4001xf32> -> tensor<4001xf32>
  return %y : tensor<4001xf32>
}"""


def test_erfc_becomes_one_minus_erf_under_fast_math_alone(tmp_path, path):
    x = np.linspace(-9, 9, 4001, dtype=np.float32)
    exact = np.vectorize(math.erfc)(x.astype(np.float64))
    fast = Compiled(tmp_path / "fast", ERFC, *PATHS[path])
    accurate = Compiled(tmp_path / "accurate", ERFC, *PATHS[path], ACCURATE)
    assert fast.codegens == accurate.codegens == [path]
    np.testing.assert_allclose(fast.run(x)[0], exact, atol=1.4e-6, rtol=0)
    np.testing.assert_allclose(accurate.run(x)[0], exact, rtol=1e-5)
    assert 2 * fast.statistics[0]["cycles"]["kernel"] < accurate.statistics[0]["cycles"]["kernel"]
