"""Powers and other functions at NaN, the infinities, the zeros and large arguments, against NumPy in f64."""

import math
from pathlib import Path

import numpy as np
import pytest

from tests.numerics.devices import FLAGS, compile_for
from tests.plugin_support import elementwise

pytestmark = [pytest.mark.parametrize("device", FLAGS), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def with_negatives(*values: float) -> np.ndarray:
    return np.array([*values, *(-it for it in values)], np.float32)


def pairs(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    return [axis.ravel() for axis in np.meshgrid(first, second)]


def assert_right(got: np.ndarray, exact: np.ndarray, name: str, rtol: float = 2e-6, atol: float = 0) -> None:
    """Zeros must have the right sign, too."""
    want = exact.astype(got.dtype)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=name)
    zeros = (want == 0) & (atol == 0)
    np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]), err_msg=name)


def c_pow(x: np.ndarray, y: np.ndarray | float) -> np.ndarray:
    """With a scalar exponent of 0.5, NumPy would take a square root, whose edges differ."""
    return np.power(x.astype(np.float64), np.full(x.shape, y, np.float64))


def functions(bodies: dict[str, str], inputs: list[np.ndarray]) -> str:
    return "".join(
        elementwise(body, inputs, inputs[0]).replace("@main", f"@{name}") for name, body in bodies.items()
    )


EDGES = with_negatives(0, 0.5, 1, 2, 2.5, 3, 7.25, 2.0**24, np.inf, np.nan)
BASES = with_negatives(0, 0.5, 1, 2, 2.5, 3, 7.25, np.inf, np.nan)


@pytest.mark.parametrize(("dtype", "fast"), [("float32", "true"), ("float32", "false"), ("float16", "true")])
def test_pow_has_the_special_cases_of_c(tmp_path: Path, device: str, dtype: str, fast: str) -> None:
    x, y = (it.astype(dtype) for it in pairs(BASES, EDGES if dtype == "float32" else BASES[BASES != -7.25]))
    source = elementwise(f"%r = math.powf %a, %b : f{8 * x.itemsize}", [x, y], x)
    module = compile_for(device, tmp_path, source, f"--coralnpu-fast-math={fast}")
    assert_right(module.run(x, y)[0], c_pow(x, y), "pow", rtol=2e-6 if dtype == "float32" else 1e-3)


def test_pow_with_a_constant_exponent(tmp_path: Path, device: str) -> None:
    exponents = [-3.0, -1.0, -0.5, 0.0, 0.5, 2.0, 2.5, 5.0, -2, 3, 2**24 + 1]
    bodies = {
        f"power{index}": f"%y = arith.constant {y} : f32\n%r = math.powf %a, %y : f32"
        if isinstance(y, float)
        else f"%y = arith.constant {y} : i32\n%r = math.fpowi %a, %y : f32, i32"
        for index, y in enumerate(exponents)
    }
    module = compile_for(device, tmp_path, functions(bodies, [BASES]))
    for name, y in zip(bodies, exponents, strict=True):
        assert_right(module.run(BASES, function=name)[0], c_pow(BASES, y), f"x^{y}")


@pytest.mark.parametrize("bits", [32, 64])
def test_a_whole_exponent_keeps_its_parity(tmp_path: Path, device: str, bits: int) -> None:
    x, n = pairs(BASES, np.array([0, 1, -1, 2, 5, -6, 2**24 + 1, -(2**31), 2**31 - 1], f"int{bits}"))
    source = elementwise(f"%r = math.fpowi %a, %b : f32, i{bits}", [x, n], x)
    module = compile_for(device, tmp_path, source, may_be_general=bits == 64)
    assert_right(module.run(x, n)[0], c_pow(x, n), "fpowi")


POWER_OF_CONSTANTS = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %base = stablehlo.constant dense<[-2.0, 0.0, -3.0, 4.0]> : tensor<4xf32>
  %exponent = stablehlo.constant dense<[3.0, 0.0, 2.0, 0.5]> : tensor<4xf32>
  %power = stablehlo.power %base, %exponent : tensor<4xf32>
  %y = stablehlo.power %power, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def test_a_power_that_the_compiler_evaluates(tmp_path: Path, device: str) -> None:
    x = np.float32([3, 2, 1, -1])
    exact = c_pow(c_pow(np.float32([-2, 0, -3, 4]), np.float32([3, 0, 2, 0.5])), x)
    assert_right(compile_for(device, tmp_path, POWER_OF_CONSTANTS).run(x)[0], exact, "pow")


UNARY = {
    **{name: getattr(np, name) for name in ("exp", "tanh", "sin", "cos", "tan", "sinh", "cosh")},
    **{name: getattr(np, name) for name in ("cbrt", "log", "log10", "trunc")},
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "erf": np.vectorize(math.erf),
}


def test_functions_at_their_edges(tmp_path: Path, device: str) -> None:
    x = with_negatives(0, 1e-6, 0.3, 1, 2.5, 20, 89, 1e4, 1e5, 1e7, 3e9, 1e20, 3e38, np.inf, np.nan)
    source = functions({name: f"%r = math.{name} %a : f32" for name in UNARY}, [x])
    module = compile_for(device, tmp_path, source, may_be_general=True)
    for name, function in UNARY.items():
        assert_right(module.run(x, function=name)[0], function(x.astype(np.float64)), name, 2e-5, 1e-5)


def test_atan2_on_the_axes_and_at_infinity(tmp_path: Path, device: str) -> None:
    y, x = pairs(EDGES, EDGES)
    source = elementwise("%r = math.atan2 %a, %b : f32", [y, x], x)
    module = compile_for(device, tmp_path, source, may_be_general=True)
    assert_right(module.run(y, x)[0], np.arctan2(y.astype(np.float64), x), "atan2")


SOFTMAX = """
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %empty = tensor.empty() : tensor<4x8xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<4x8xf32>) outs(%empty : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}"""


def test_a_softmax_keeps_a_nan_of_either_sign(tmp_path: Path, device: str) -> None:
    x = np.linspace(-3, 3, 32, dtype=np.float32).reshape(4, 8)
    x[:3, 5] = [np.nan, -np.nan, -np.inf]
    powers = np.exp(x.astype(np.float64))
    got = compile_for(device, tmp_path, SOFTMAX).run(x)[0]
    assert_right(got, powers / powers.sum(1, keepdims=True), "softmax", atol=1e-6)
