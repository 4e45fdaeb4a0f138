"""Corners in which the compiled kernel must give what the interpreter and NumPy do."""

import numpy as np
import pytest

from coralnpu.ktir import HardwareConfig, KTIRError
from dev.command import ALL_ON_NPU, compile_module, coralnpu
from tests.ktir.test_npu import run_on_npu, saved
from tests.ktir.text import Kernel, interpret, loaded
from tests.support import assert_one_line_failure

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(folder, kernel, given, expected, rtol=0):
    """Compares `o` on both engines, and gives the devices that ran the kernel."""
    arguments = kernel.seeded() | given
    results, dispatches, _ = run_on_npu(folder, saved(folder, kernel), arguments)
    for result in (interpret(kernel, arguments), results):
        if rtol:
            np.testing.assert_allclose(result["o"], expected, rtol=rtol)
        else:
            np.testing.assert_array_equal(result["o"], expected)
    return {it["device"] for it in dispatches}


def special_values():
    k = (
        Kernel([1], a="8xf32", b="8xf32", o="24xf32")
        .load("l", "a_v[0]", "8xf32")
        .load("r", "b_v[0]", "8xf32")
    )
    for index, op in enumerate(["exp %l", "tanh %l", "powf %l, %r"]):
        k(f"%v{index} = math.{op} : tensor<8xf32>").store(f"v{index}", f"o_v[{8 * index}]", "8xf32")
    a, b = np.float32([[np.nan, 0, -3, -3, -2, 2, -1, 0], [0, 0, -3, 4, 0.5, 5, 7, 2]])
    return k, {"a": a, "b": b}, np.concatenate([np.exp(a), np.tanh(a), a**b])


def test_math_keeps_nan_and_the_corners_of_powf(tmp_path):
    assert check(tmp_path, *special_values(), rtol=1e-5) == {"npu"}


def test_compile_turns_fast_math_off_unless_it_is_asked_for(tmp_path):
    kernel, given, expected = special_values()
    file, arrays = saved(tmp_path, kernel), list((kernel.seeded() | given).values())
    exact = compile_module(file, tmp_path, (ALL_ON_NPU,)).run(arrays).outputs[0]
    np.testing.assert_allclose(exact, expected, rtol=1e-5)
    fast = compile_module(file, tmp_path, (ALL_ON_NPU, "--coralnpu-fast-math=true")).run(arrays).outputs[0]
    np.testing.assert_allclose(fast, expected, rtol=1e-5)
    assert not np.array_equal(fast, exact, equal_nan=True)


def test_powf_on_the_host_takes_a_negative_base(tmp_path):
    kernel, given, expected = special_values()
    module = compile_module(saved(tmp_path, kernel), tmp_path, ("--coralnpu-roofline-speedup-threshold=1e9",))
    assert "npu" not in {it["device"] for it in module.placement}
    result = module.run(list((kernel.seeded() | given).values())).outputs[0]
    np.testing.assert_allclose(result[16:], expected[16:], rtol=1e-5)


def squares(source, result):
    k = Kernel([1], a=f"4x{source}", o=f"4x{result}").load("l", "a_v[0]", f"4x{source}")
    k(f"%i = arith.index_cast %l : tensor<4x{source}> to tensor<4xindex>")
    return k("%s = arith.muli %i, %i : tensor<4xindex>")


def stored_as(k, name, result):
    k(f"%w = arith.index_cast %{name} : tensor<4xindex> to tensor<4x{result}>")
    return k.store("w", "o_v[0]", f"4x{result}")


LARGE = np.int64([1, 70000, -3, 100000])


def test_an_index_from_data_has_64_bits(tmp_path):
    check(tmp_path, stored_as(squares("i64", "i64"), "s", "i64"), {"a": LARGE * 999}, (LARGE * 999) ** 2)


def test_a_quotient_sees_the_high_half_of_an_index(tmp_path):
    k = squares("i32", "i32")("%q = arith.divsi %s, %i : tensor<4xindex>")
    check(tmp_path, stored_as(k, "q", "i32"), {"a": np.int32(LARGE)}, LARGE)


def test_the_low_half_of_an_index_is_computed_on_the_npu(tmp_path):
    k = stored_as(squares("i32", "i32"), "s", "i32")
    assert check(tmp_path, k, {"a": np.int32(LARGE)}, np.int32(LARGE**2)) == {"npu"}


def test_an_index_that_lost_its_high_half_is_refused(tmp_path):
    k = squares("i32", "i64")("%m = tensor.insert %c1 into %s[%c0] : tensor<4xindex>")
    line = len(k.lines) + 2
    file = saved(tmp_path, stored_as(k, "m", "i64"))
    done = coralnpu("compile", file, "-o", tmp_path / "k.vmfb", check=False)
    assert_one_line_failure(done, f"{file}:{line}:", "64 bits")


@pytest.mark.parametrize("rows", [48, 512])
def test_a_long_f16_sum_rounds_at_each_step(rows, tmp_path):
    k = Kernel([2], a=f"{rows}x16xf16", o="1x16xf16")(f"%n = arith.constant {rows} : index")
    k("%z = arith.constant dense<0.0> : tensor<1x8xf16>")
    k("%s = scf.for %i = %c0 to %n step %c1 iter_args(%t = %z) -> (tensor<1x8xf16>) {")
    k.load("l", "a_v[%i, %x * 8]", "1x8xf16")("%u = arith.addf %t, %l : tensor<1x8xf16>")
    k("scf.yield %u : tensor<1x8xf16>\n}").store("s", "o_v[0, %x * 8]", "1x8xf16")
    a = np.full((rows, 16), 0.1, np.float16)
    a[0] = 200
    devices = check(tmp_path, k, {"a": a}, np.cumsum(a, axis=0)[-1:], rtol=1e-3)
    # The shorter loop is written out, and placement leaves that one dispatch on the host.
    assert rows == 48 or devices == {"npu"}


def test_a_long_reduction_of_several_ops_keeps_its_order(tmp_path):
    k = Kernel([2], a="6x100xf32", o="6xi32").load("l", "a_v[%x * 3, 0]", "3x100xf32")
    k("""%m0 = arith.constant dense<-1.0e9> : tensor<3xf32>
    %i0 = arith.constant dense<0> : tensor<3xi32>
    %m, %w = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps =
        [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}
        ins(%l : tensor<3x100xf32>) outs(%m0, %i0 : tensor<3xf32>, tensor<3xi32>) {
    ^bb0(%e: f32, %most: f32, %at: i32):
      %j = linalg.index 1 : index
      %moved = arith.addi %j, %x : index
      %here = arith.index_cast %moved : index to i32
      %wins = arith.cmpf ogt, %e, %most : f32
      %new = arith.select %wins, %e, %most : f32
      %place = arith.select %wins, %here, %at : i32
      linalg.yield %new, %place : f32, i32
    } -> (tensor<3xf32>, tensor<3xi32>)""").store("w", "o_v[%x * 3]", "3xi32")
    assert check(tmp_path, k, {}, k.seeded()["a"].argmax(axis=1) + np.arange(6) // 3) == {"npu"}


def elementwise(head, inputs):
    k = Kernel([1], a="4x4xf32", b="4x4xf32", o="4x4xf32")
    k.load("l", "a_v[0, 0]", "4x4xf32").load("r", "b_v[0, 0]", "4x4xf32")
    ty = "tensor<4x4xf32>"
    operands = f"{', '.join(['%l', '%r'][:inputs])} : {', '.join([ty] * inputs)}"
    return k(f"%w = {head} ins({operands}) outs(%l : {ty}) -> {ty}").store("w", "o_v[0, 0]", "4x4xf32")


SAME, SWAPPED = "affine_map<(i, j) -> (i, j)>", "affine_map<(i, j) -> (j, i)>"


@pytest.mark.parametrize(
    ("kind", "inputs", "function"),
    [
        ("<add>", 2, np.add),
        ("kind=#linalg.elementwise_kind<max_signed>", 2, np.maximum),
        ("<square>", 1, np.square),
        ("<floor>", 1, np.floor),
        (f"<sub> indexing_maps = [{SAME}, {SWAPPED}, {SAME}]", 2, lambda a, b: a - b.T),
    ],
    ids=["add", "max", "square", "floor", "maps"],
)
def test_linalg_elementwise(kind, inputs, function, tmp_path):
    k = elementwise(f"linalg.elementwise {kind}", inputs)
    given = {name: it / 2 for name, it in k.seeded().items()}
    assert check(tmp_path, k, given, function(*[given["a"], given["b"]][:inputs])) == {"npu"}


def test_linalg_elementwise_costs_what_the_named_op_does():
    cycles = []
    for head in ("linalg.exp", "linalg.elementwise <exp>"):
        k = elementwise(head, 1)
        interpreter = loaded(k)
        interpreter.execute_function("k", **k.seeded())
        cycles.append(interpreter.get_latency_report().critical_core.compute_cycles)
    assert cycles == [4 * 16 / 64] * 2


@pytest.mark.parametrize(("kind", "cause"), [("plus", "<plus>"), ("exp", "takes 1 ins")])
def test_a_bad_linalg_elementwise_is_refused(kind, cause):
    with pytest.raises(KTIRError, match=cause):
        loaded(elementwise(f"linalg.elementwise <{kind}>", 2))


def test_lx_is_as_fast_as_the_ring():
    config = HardwareConfig(ring_bandwidth_tb_s=3.0, clock_ghz=2.0)
    assert config.lx_bytes_per_cycle() == config.lx_bytes_per_cycle_per_core() == 1500
