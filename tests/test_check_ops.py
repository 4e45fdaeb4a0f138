"""`coralnpu run`, the launcher and Python judge `check.*` operations, which the stock runtime skips."""

import subprocess
from pathlib import Path

import pytest

from coralnpu import load
from dev.command import coralnpu, environment, execute
from tests.support import assert_one_line_failure

PASSING = """\
  %true = util.unfoldable_constant 1 : i32
  %false = util.unfoldable_constant 0 : i32
  %odd = util.unfoldable_constant dense<[0x7FC00000, 0x7F800000, 100.0]> : tensor<3xf32>
  %flags = util.unfoldable_constant dense<[true, false]> : tensor<2xi1>
  %x = util.unfoldable_constant dense<[[1, 2, 3], [4, 5, -6]]> : tensor<2x3xi16>
  %half = util.unfoldable_constant dense<1.5> : tensor<bf16>
  %sum = linalg.add ins(%x, %x : tensor<2x3xi16>, tensor<2x3xi16>)
      outs(%x : tensor<2x3xi16>) -> tensor<2x3xi16>
  check.expect_true(%true) : i32
  check.expect_false(%false) : i32
  check.expect_all_true(%x) : tensor<2x3xi16>
  check.expect_eq_const(%sum, dense<[[2, 4, 6], [8, 10, -12]]> : tensor<2x3xi16>) : tensor<2x3xi16>
  check.expect_almost_eq_const(%odd, dense<[0x7FC00000, 0x7F800000, 101.0]> : tensor<3xf32>,
      atol 0.0, rtol 0.01) : tensor<3xf32>
"""
LINE = PASSING.count("\n") + 2


def program(folder, last=""):
    path = folder / "my checks.mlir"
    path.write_text(f"func.func @test() {{\n{PASSING}  {last}\n  return\n}}\n")
    return path


def test_checks_that_hold_are_counted(tmp_path):
    done = coralnpu("run", program(tmp_path), "--layers")
    assert "5 checks passed" in done.stdout
    assert " npu " in done.stdout
    assert done.stderr == ""
    assert load(program(tmp_path))() is None


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("expect_true(%false) : i32", "got 0"),
        ("expect_false(%true) : i32", "got 1"),
        ("expect_all_true(%flags) : tensor<2xi1>", "[1] is zero"),
        (
            "expect_eq_const(%sum, dense<[[2, 4, 6], [8, 11, 12]]> : tensor<2x3xi16>) : tensor<2x3xi16>",
            "2 of 6 elements differ, first at [1, 1]: got 10, expected 11",
        ),
        (
            "expect_almost_eq_const(%half, dense<1.75> : tensor<bf16>) : tensor<bf16>",
            "got 1.5, expected 1.75",
        ),
        (
            "expect_almost_eq_const(%odd, dense<0x7F800000> : tensor<3xf32>, atol 0.0, rtol 0.5)"
            " : tensor<3xf32>",
            "2 of 3 elements differ, first at [0]: got NaN, expected inf",
        ),
    ],
)
def test_a_failure_gives_its_place_and_first_element(check, cause, tmp_path):
    source = program(tmp_path, f"check.{check}")
    done = coralnpu("run", source, check=False)
    assert_one_line_failure(done, f"{source}:{LINE}:3: check.expect_", cause, "1 of 6 checks failed")
    assert "passed" not in done.stdout
    with pytest.raises(RuntimeError) as raised:
        load(source)()
    assert str(raised.value).startswith(
        f"{source}: check.{check.split('(')[0].removesuffix('_const')} failed: "
    )
    assert cause.lower() in str(raised.value)


def test_a_compiled_module_is_judged_too(tmp_path):
    source, module = program(tmp_path, "check.expect_eq(%x, %sum) : tensor<2x3xi16>"), tmp_path / "m.vmfb"
    coralnpu("compile", source, "-o", module)
    done = coralnpu("run", module, check=False)
    assert_one_line_failure(done, module, "1 of 6 checks failed", "got 1, expected 2")


@pytest.mark.parametrize("last", ["", "check.expect_true(%false) : i32"], ids=["holds", "fails"])
def test_the_launcher_judges_a_file_and_a_pipe(last, tmp_path):
    module, launcher = tmp_path / "m.vmfb", Path(environment()["CORALNPU_LAUNCHERS"], "iree-run-module")
    coralnpu("compile", program(tmp_path, last), "-o", module)
    from_file = execute(launcher, "--device=coralnpu", f"--module={module}", check=False)
    with module.open("rb") as file:
        piped = subprocess.run(
            [launcher, "--module=-"], stdin=file, capture_output=True, text=True, check=False
        )
    for done, name in (from_file, module), (piped, "standard input"):
        if last:
            assert_one_line_failure(done, f"error: {name}: check.expect_true failed", "1 of 6 checks failed")
        else:
            assert (done.returncode, done.stdout, done.stderr) == (0, "EXEC @test\n", "")


def test_the_place_is_found_through_calls_and_loops(tmp_path):
    source = tmp_path / "loop.mlir"
    source.write_text("""\
func.func private @is_small(%i: i32) {
  %two = arith.constant 2 : i32
  %half = arith.divui %i, %two : i32
  "check.expect_false"(%half) : (i32) -> ()
  return
}
func.func @test() {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %end = util.unfoldable_constant 4 : i32
  check.expect_true(%end) : i32
  scf.for %i = %zero to %end step %one : i32 {
    func.call @is_small(%i) : (i32) -> ()
  }
  return
}
""")
    assert_one_line_failure(coralnpu("run", source, check=False), f"{source}:4:3: ", "2 of 5 checks failed")
