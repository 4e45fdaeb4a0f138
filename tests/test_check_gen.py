"""`coralnpu check-gen` and `coralnpu list-ops`."""

import ast
import re
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest

from dev.command import ALL_ON_NPU, ROOT, STOCK_HOST, coralnpu, execute, stock_tool
from tests.support import assert_one_line_failure

TEMPLATES = ROOT / "tests/suite/templates"
TYPES = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "i32": np.int32}

GENERATORS = """\
func.func @other(%n: index) -> tensor<?xi32> {
  %0 = tensor.empty(%n) : tensor<?xi32>
  return %0 : tensor<?xi32>
}
func.func @splat(%value: i32, %m: index, %n: index) -> tensor<?x?xi32> {
  %empty = tensor.empty(%m, %n) : tensor<?x?xi32>
  %0 = linalg.fill ins(%value : i32) outs(%empty : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %0 : tensor<?x?xi32>
}
"""


def template(folder, name, element):
    text = (TEMPLATES / f"{name}.mlir").read_text().replace("${T}", element).replace("${ACC}", element)
    path = folder / f"{name}.mlir"
    path.write_text(text.replace("${ZERO}", "0" if "i" in element else "0.0"), "utf-8-sig", newline="\r\n")
    return path


def constants(path):
    """The inputs of a test, and then its expected values."""
    arrays = []
    for literal, ty in re.findall(r"_data = arith.constant dense<(.*)> : tensor<(.*)>", path.read_text()):
        *shape, element = ty.split("x")
        value = ast.literal_eval(literal)
        if isinstance(value, str):
            value = np.frombuffer(bytes.fromhex(value[2:]), TYPES[element])
        arrays.append(np.array(value, TYPES[element]).reshape([int(size) for size in shape]))
    return arrays


def test_googles_command_line_gives_static_tests_with_googles_names(tmp_path):
    source, out = template(tmp_path, "matmul", "f32"), tmp_path / "new folder"
    instances = ["--instance", "(4,8)(8,4)", "--instance=(20,30)(30,3)"]
    done = coralnpu(
        "check-gen",
        "-o",
        out,
        "--default-gen",
        "sequential",
        *instances,
        source,
        "default",
        "positive_sequential",
    )
    assert done.stdout == done.stderr == ""
    small, large = out / "matmul_4_8-8_4_check.mlir", out / "matmul_20_30-30_3_check.mlir"
    for test in (small, large):
        a, b, expected = constants(test)
        np.testing.assert_array_equal(a.ravel(), np.arange(a.size))
        np.testing.assert_array_equal(b.ravel(), np.arange(b.size) % 5 + 1)
        np.testing.assert_array_equal(expected, a @ b)
    text = small.read_text()
    assert "?" not in text
    assert '@"matmul_4_8-8_4"()' in text
    assert "{atol = 1.0e-4 : f32, rtol = 1.0e-6 : f32}" in text
    assert "1 check passed" in coralnpu("run", large, ALL_ON_NPU).stdout


def test_another_runner_reads_the_stored_suite(shared):
    tests = [next((TEMPLATES.parent / f"generated_{it}").glob("compare_select*")) for it in ("f32", "i8")]
    compile_, run = stock_tool("iree-compile"), stock_tool("iree-run-module")
    flags = [f"--compile={compile_} {' '.join(STOCK_HOST)} {{input}} -o {{output}}"]
    flags.append(f"--run={run} --module={{module}} --function={{function}} {{outputs}}")
    assert "passed 2 failed 0" in execute(sys.executable, shared / "tools/runcheck.py", *flags, *tests).stdout


def test_inputs_are_random_and_repeatable(tmp_path):
    source, test = template(tmp_path, "subtract", "i8"), tmp_path / "subtract_9_9-9_9_check.mlir"
    runs = []
    for seed in (0, 0, 1):
        coralnpu("check-gen", "-o", tmp_path, "--instance=(9,9)(9,9)", f"--seed={seed}", source)
        runs.append(test.read_text())
    a, b, expected = constants(test)
    assert runs[0] == runs[1] != runs[2]
    assert len(np.unique(a)) > 50
    assert (a != b).mean() > 0.9
    np.testing.assert_array_equal(expected, a - b)
    assert "check.expect_eq" in runs[0]


def test_unsigned_tensors_keep_their_meaning(tmp_path):
    coralnpu("check-gen", "-o", tmp_path, "--instance=(4,9)(4,9)", template(tmp_path, "maximum", "ui8"))
    test = tmp_path / "maximum_4_9-4_9_check.mlir"
    a, b, expected = (array.view(np.uint8) for array in constants(test))
    np.testing.assert_array_equal(expected, np.maximum(a, b))
    assert "1 check passed" in coralnpu("run", test, ALL_ON_NPU).stdout


def test_bf16_expectations_accumulate_in_f32_and_round_once():
    a, b, expected = constants(next((TEMPLATES.parent / "generated_bf16").glob("matmul_narrow*")))
    np.testing.assert_array_equal(expected, (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype))
    assert (
        "rtol = 8.000000e-03" in next((TEMPLATES.parent / "generated_bf16").glob("exponential*")).read_text()
    )


@pytest.mark.parametrize("name", ["generators.mlir", "generators.vmfb"])
def test_a_generator_may_be_a_function_in_a_file(name, tmp_path):
    (tmp_path / "generators.mlir").write_text(GENERATORS)
    if name.endswith(".vmfb"):
        flags = ["--iree-hal-target-backends=vmvx", "-o", tmp_path / name]
        execute(stock_tool("iree-compile"), tmp_path / "generators.mlir", *flags)
    source = template(tmp_path, "subtract", "i32")
    coralnpu("check-gen", "-o", tmp_path, "--instance=(7,2,3)(-2,2,3)", source, tmp_path / name, "fill")
    *_, expected = constants(tmp_path / "subtract_7_2_3--2_2_3_check.mlir")
    np.testing.assert_array_equal(expected, np.full((2, 3), 9))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--instance=4,8"], "bracketed groups"),
        (["--instance=(4,8)"], "2 arguments"),
        (["--instance=(4)(4,8)"], "argument 0: it is a tensor<?x?xf32>"),
        (["--instance=(4,8)(4,9)"], "(4,8)(4,9): 'stablehlo.subtract'"),
        (["--instance=(99999,99999)(1,1)"], "64 MiB"),
        (["--instance=(1,1)(1,1)", "ramp"], "ramp: is neither a file nor"),
    ],
)
def test_a_bad_instance_writes_nothing(words, cause, tmp_path):
    source = template(tmp_path, "subtract", "f32")
    done = coralnpu("check-gen", "-o", tmp_path / "out", source, *words, check=False)
    assert_one_line_failure(done, cause)
    assert not (tmp_path / "out").exists()


def test_a_suite_follows_its_manifest(tmp_path):
    shutil.copy(TEMPLATES / "transpose.mlir", tmp_path)
    manifest = tmp_path / "suite.toml"

    def suite(types, *words):
        manifest.write_text(
            f'[[test]]\ntemplate = "transpose.mlir"\ntypes = {types}\ninstances = ["(2,3)"]\n'
        )
        done = coralnpu("check-gen", f"--suite={manifest}", *words, check=False)
        return done.returncode, [line.replace(f"{tmp_path}/", "") for line in done.stdout.splitlines()]

    i8, f32 = (f"generated_{it}/transpose_{it}_2_3_check.mlir" for it in ("i8", "f32"))
    assert suite(["i8"], "verify") == (1, [f"missing {i8}"])
    assert suite(["i8"], "add") == (0, [f"added {i8}"])
    assert suite(["i8", "f32"], "list", "--tag=f32") == (0, [f"{f32}\tf32"])
    assert suite(["i8", "f32"], "add") == (0, [f"added {f32}"])
    (tmp_path / "generated_i8/mine_check.mlir").write_text("// Not generated.\n")
    (tmp_path / f32).write_text((tmp_path / f32).read_text().replace("1.0e-4", "1.0"))
    assert suite(["f32"], "verify") == (1, [f"outdated {f32}", f"stale {i8}"])
    assert suite(["f32"], "remove") == (0, [f"removed {i8}"])
    assert suite(["f32"], "add") == (0, [f"added {f32}"])
    assert suite(["f32"], "verify", "--regenerate") == (0, [])
    assert (tmp_path / "generated_i8/mine_check.mlir").exists()

    manifest.write_text('[[test]]\ntemplate = "transpose.mlir"\ntype = ["f32"]\n')
    done = coralnpu("check-gen", f"--suite={manifest}", "add", check=False)
    assert_one_line_failure(done, f"{manifest}:3: ", "`type`")


def test_list_ops():
    everything = coralnpu("list-ops").stdout.splitlines()
    assert everything == sorted(set(everything))
    assert {"arith.addi", "linalg.matmul", "stablehlo.add", "flow.dispatch", "coralnpu.launch"} <= set(
        everything
    )
    assert coralnpu("list-ops", "math").stdout.split() == [it for it in everything if it.startswith("math.")]
    done = coralnpu("list-ops", "mat", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "No operations found for dialect: mat\n")
