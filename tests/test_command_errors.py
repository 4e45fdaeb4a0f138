"""Bad input gets one line and a non-zero exit, and leaves existing output files whole."""

import re

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, compile_module, coralnpu, input_flags
from dev.tflite import Model, Quantization
from tests.support import DATA, DIGITS, MATMUL, SEVEN, assert_one_line_failure, matmul_operands

A, B = matmul_operands()


@pytest.fixture
def fails(tmp_path):
    """Runs a command that would replace a file, and checks how it fails."""
    folder = tmp_path / "out"
    folder.mkdir()
    output = folder / "precious.npy"
    output.write_bytes(b"precious")

    def check(command, *words, says, env=None):
        destination = ["-o", output] if command == "compile" else [f"--output=@{output}"]
        assert_one_line_failure(coralnpu(command, *words, *destination, env=env, check=False), *says)
        assert list(folder.iterdir()) == [output]
        assert output.read_bytes() == b"precious"

    return check


@pytest.mark.parametrize("command", ["compile", "run"])
@pytest.mark.parametrize("name", ["m.mlir", "m.mlirbc", "m.tflite", "m.vmfb", "m.bin"])
def test_missing_empty_and_foreign_files(command, name, fails, tmp_path):
    path = tmp_path / name
    fails(command, path, says=[path, "No such file"])
    path.touch()
    fails(command, path, says=[path, "is empty"])
    path.write_bytes(bytes(range(256)))
    fails(command, path, says=[path, "unknown format" if name == "m.bin" else "is damaged"])


def test_a_folder_and_a_file_past_the_limit(fails, tmp_path):
    fails("compile", tmp_path, says=[tmp_path, "directory"])
    with (tmp_path / "huge.tflite").open("wb") as file:
        file.truncate(3 << 30)
    fails("compile", tmp_path / "huge.tflite", says=["huge.tflite", "limit of 2 GiB"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_syntax_error_names_its_place(encoding, fails, tmp_path):
    path = tmp_path / "m.mlir"
    path.write_text(MATMUL.read_text().replace("%start :", "%begin :"), encoding=encoding)
    fails("compile", path, says=[f"{path}:6:12: ", "undeclared"])


@pytest.mark.parametrize("kept", [8, 100, 5000, -100])
def test_a_model_cut_short(kept, fails, tmp_path):
    path = tmp_path / "m.tflite"
    path.write_bytes(DIGITS.read_bytes()[:kept])
    fails("compile", path, says=[path])


def test_too_few_outputs(fails):
    fails("run", DIGITS, "--input=1x8x8x1xi8=0", says=["has 2 results, and there are 1 --output flags"])


def test_a_damaged_module(matmul, fails, tmp_path):
    whole, path = matmul.path.read_bytes(), tmp_path / "m.vmfb"
    for offset in range(100, len(whole) - 600, len(whole) // 7):
        for damaged in (whole[:offset], whole[:offset] + b"\xa5" * 200 + whole[offset + 200 :]):
            path.write_bytes(damaged)
            fails("run", path, *input_flags(tmp_path, [A, B]), says=[path, "damaged"])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([A, B.T], "input1.npy: input1 shape dimension 0 mismatch; expected 48 but have 24"),
        ([A[0], B], "input0.npy: input0 shape rank mismatch"),
        ([A.astype(np.float64), B], "input0.npy: input0 element type mismatch; expected f32 but have f64"),
        ([A], 'give an --input for "input1" (48x24xf32)'),
        ([A, np.array(["text"])], "input1.npy: holds elements of type"),
    ],
)
def test_wrong_inputs(inputs, cause, matmul, fails, tmp_path):
    fails("run", matmul.path, *input_flags(tmp_path, inputs), says=[cause])


@pytest.mark.parametrize(
    ("command", "is_stored"), [("run", False), ("run", True), ("verify", False), ("report", False)]
)
def test_inputs_that_would_be_misread(command, is_stored, tmp_path):
    file = compile_module(DIGITS, tmp_path).path if is_stored else DIGITS
    image, ty = np.load(SEVEN), "1x8x8x1xi8"
    np.save(tmp_path / "unsigned.npy", image.view(np.uint8))
    np.save(tmp_path / "calls.npy", [image.view(np.uint8)] * 2)
    np.savez(tmp_path / "x.npz", image.view(np.uint8))
    for name, size in ("long", 65), ("short", 63):
        (tmp_path / name).write_bytes(bytes(size))
    (tmp_path / "numpy").write_bytes(SEVEN.read_bytes()[:64])
    for value, *says in [
        (f"@{tmp_path}/unsigned.npy", "unsigned.npy", "ui"),
        (f"@{tmp_path}/calls.npy", "calls.npy", "ui"),
        (f"@{tmp_path}/x.npz", "x.npz", "ui"),
        (f"{ty}=@{tmp_path}/long", "long: has 65 bytes", "needs 64"),
        (f"{ty}=@{tmp_path}/short", "short: has 63 bytes", "needs 64"),
        (f"{ty}=@/dev/zero", "has more bytes"),
        (f"{ty}=@{tmp_path}/numpy", "is a NumPy file", "--input=@"),
        (f"{ty}=200", f"--input={ty}=200", "-128 to 127"),
        (f"{ty}=0.5", "not a whole number"),
        (f"{ty}={'1 ' * 65}", "has 65 values", "needs 64"),
    ]:
        assert_one_line_failure(coralnpu(command, file, f"--input={value}", check=False), *says)


def test_an_unsigned_argument_refuses_signed_integers(fails):
    fails("run", DATA / "unsigned.mlir", "--input=256xi8=1", says=["is int8", "input0 takes unsigned"])


@pytest.mark.parametrize("name", ["y.npz", "y.CSV"])
def test_an_output_format_that_is_not_written(name, matmul, fails, tmp_path):
    fails("run", matmul.path, f"--output=@{tmp_path / name}", says=[name, "use .npy"])
    assert not (tmp_path / name).exists()


def test_missing_empty_and_damaged_inputs(matmul, fails, tmp_path):
    path = tmp_path / "x.npy"
    fails("run", matmul.path, f"--input=@{path}", says=[path, "No such file"])
    for contents, cause in [
        (b"", "is empty"),
        (b"1,2,3", "not a NumPy file"),
        (SEVEN.read_bytes()[:-1], "cut short"),
    ]:
        path.write_bytes(contents)
        fails("run", matmul.path, f"--input=@{path}", says=[path, cause])


@pytest.mark.parametrize(
    ("flag", "says"),
    [
        ("--simulator=abacus", ["--simulator", "abacus", "builtin"]),
        ("--simulator=fpga", ["fpga", "cannot load"]),
        ("--coralnpu_stats_format=xml", ["--coralnpu_stats_format", "xml", "none, pretty or json"]),
        ("--coralnpu_stats_collect=heap", ["--coralnpu_stats_collect", "heap"]),
        ("--coralnpu_memory_latency=fast", ["--coralnpu_memory_latency", "fast"]),
        ("--coralnpu_instruction_limit=0", ["--coralnpu_instruction_limit"]),
        ("--coralnpu-codegen=magic", ["codegen", "magic"]),
        ("--coralnpu-dtcm-size-kb=0", ["dtcm-size-kb"]),
        ("--coralnpu-target-cpu-features=+warp", ["+warp"]),
        ("--coralnpu-no-such-flag", ["--coralnpu-no-such-flag"]),
        ("--no_such_flag", ["no_such_flag"]),
        ("--device=abacus", ["abacus"]),
        ("--function=absent", ["absent"]),
        ("--batch=0", ["--batch", "1 to 65535"]),
        ("--batch=2", ["--batch", "no input with a dynamic batch"]),
        ("--plugin=/no/such/plugin.so", ["/no/such/plugin.so"]),
        ("--input=x.npy", ["--input=@x.npy"]),
        ("--output=y.npy", ["--output", "@FILE"]),
    ],
)
def test_unknown_flags_and_values(flag, says, fails, tmp_path):
    fails("run", MATMUL, flag, *input_flags(tmp_path, [A, B]), says=says)


def test_a_bad_variable_is_named(matmul, fails):
    fails("run", matmul.path, env={"CORALNPU_STATS_FORMAT": "xml"}, says=["CORALNPU_STATS_FORMAT", "xml"])


def test_compiler_flags_cannot_apply_to_a_module(matmul, fails):
    fails("run", matmul.path, ALL_ON_NPU, says=["already compiled", ALL_ON_NPU])
    fails("compile", matmul.path, says=["already compiled"])


def test_a_static_batch_cannot_be_changed(fails):
    fails("compile", DIGITS, "--batch=2", says=[DIGITS, "no input with a dynamic batch"])


def test_a_dynamic_dimension_other_than_the_batch(fails, tmp_path):
    model = Model(dynamic_batch=True)
    contents = model.serialize([model.softmax("y", model.input("audio", (1, 1, 77), Quantization(0.1, 0)))])
    signature, dynamic = (np.array([-1, size, 77], np.int32).tobytes() for size in (1, -1))
    (tmp_path / "m.tflite").write_bytes(contents.replace(signature, dynamic))
    fails("compile", tmp_path / "m.tflite", says=["audio", "dynamic dimension 1"])


def test_a_dynamic_batch_that_iree_cannot_compile_is_named(shared, fails):
    fails("compile", shared / "cases/dynamic_batch.mlir", says=["dimension 0 of argument %arg0", "--batch"])


def test_a_later_output_that_fails_leaves_the_earlier_ones_whole(matmul, fails, tmp_path):
    first = tmp_path / "first.npy"
    fails("run", matmul.path, *input_flags(tmp_path, [A, B]), f"--output=@{first}", says=["2 --output flags"])
    assert not first.exists()


def test_a_fault_leaves_the_output_whole(matmul, fails, tmp_path):
    fails(
        "run", matmul.path, *input_flags(tmp_path, [A, B]), "--coralnpu_instruction_limit=50", says=["pc 0x"]
    )


def test_outputs_that_cannot_be_written(tmp_path):
    for output, cause in [(tmp_path / "absent/m.vmfb", "folder does not exist"), (tmp_path, "is a folder")]:
        assert_one_line_failure(coralnpu("compile", MATMUL, "-o", output, check=False), output, cause)
    source = tmp_path / "m.mlir"
    source.write_text(MATMUL.read_text())
    assert_one_line_failure(coralnpu("compile", source, "-o", source, check=False), "is the input")
    assert source.read_text() == MATMUL.read_text()


def test_a_result_that_differs_from_the_expected_one(matmul, tmp_path):
    np.save(tmp_path / "wrong.npy", A @ B + 1)
    flags = [*input_flags(tmp_path, [A, B]), f"--expected_output=@{tmp_path / 'wrong.npy'}"]
    done = coralnpu("run", matmul.path, *flags, check=False)
    assert_one_line_failure(done, "differ from --expected_output")
    assert "[FAILED]" in done.stdout


@pytest.mark.parametrize(
    "words", [[], ["frobnicate"], ["run"], ["compile", MATMUL], ["compile", MATMUL, "-o"]]
)
def test_misuse_points_to_the_help(words):
    assert_one_line_failure(coralnpu(*words, check=False), "--help")
    assert "Usage:" in coralnpu("--help").stdout


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["rnu", MATMUL], "run"),
        (["verfiy", MATMUL], "verify"),
        (["verify", MATMUL, "--sead", "3"], "--seed"),
        (["check", MATMUL, "--exactly"], "--exact"),
        # These reach IREE, which alone knows that it lacks them.
        (["compile", MATMUL, "--compile-to=input", "--layer"], "--layers"),
        (["run", MATMUL, "--inptu=20x48xf32=1"], "--input"),
        (["run", MATMUL, "--coralnpu-stats-format=json"], "--coralnpu_stats_format"),
        (["report", MATMUL, "--coralnpu-dtcm-size=64"], None),
        (["report", MATMUL, "--coralnpu-dtcm-sizekb=64"], "--coralnpu-dtcm-size-kb"),
        (["frobnicate"], None),
        (["export", MATMUL, "--frobnicate"], None),
    ],
)
def test_a_mistyped_flag_or_command_gets_a_suggestion(words, meant):
    done = coralnpu(*words, check=False)
    assert_one_line_failure(done)
    assert re.findall(r"did you mean (\S+)\?", done.stderr) == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("command", "flag"), [("compile", "-O1"), ("compile", "--profile"), ("run", "--show-dir=shown")]
)
def test_the_flags_of_a_program_cannot_apply_to_a_model(command, flag, fails):
    fails(command, MATMUL, flag, says=[MATMUL, ".pic program", flag.split("=")[0]])
