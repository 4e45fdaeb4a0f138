"""What the command does with good input."""

import json
import os
import pty
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dev.command import (
    ALL_ON_NPU,
    CORALNPU,
    compile_module,
    coralnpu,
    environment,
    execute,
    input_flags,
    stock_tool,
)
from dev.tflite import Model, Quantization, Weights, run_tflite_micro
from tests.support import DATA, DIGITS, MATMUL, SEVEN, assert_all_tuned, matmul_operands

A, B = matmul_operands()


def product_of(source, folder, *flags):
    result = folder / "result.npy"
    coralnpu("run", source, *input_flags(folder, [A, B]), f"--output=@{result}", *flags)
    return np.load(result)


def test_a_good_compile_prints_nothing_and_leaves_only_the_module(tmp_path):
    done = coralnpu("compile", DIGITS, "-o", tmp_path / "digits.vmfb", env={"TMPDIR": str(tmp_path)})
    assert (done.stdout, done.stderr) == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["digits.vmfb"]


def test_compiles_are_reproducible(tmp_path):
    first, second = (compile_module(DIGITS, tmp_path / name).path.read_bytes() for name in "ab")
    assert first == second


@pytest.mark.parametrize("source", [MATMUL, DATA / "stablehlo.mlir"], ids=lambda path: path.stem)
def test_mlir_runs_on_the_npu_without_naming_its_function(source, tmp_path):
    module = compile_module(source, tmp_path, flags=())
    run = module.run([A, B], "--device=coralnpu", "--simulator=builtin")
    np.testing.assert_array_equal(run.outputs[0], A @ B)
    assert_all_tuned(module, run)


def test_bytecode_is_accepted(tmp_path):
    execute(stock_tool("iree-opt"), MATMUL, "--emit-bytecode", "-o", tmp_path / "matmul.mlirbc")
    np.testing.assert_array_equal(product_of(tmp_path / "matmul.mlirbc", tmp_path), A @ B)


@pytest.mark.parametrize(
    ("name", "encoding", "newline"),
    [
        ("my model.MLIR", "utf-8-sig", "\r\n"),
        ("modèle.mlir.txt", "utf-16", "\r\n"),
        ("m.mlir", "cp1252", "\r"),
    ],
)
def test_text_is_read_as_people_save_it(name, encoding, newline, tmp_path):
    text = "// café\n" + MATMUL.read_text().replace("  ", "\t")
    (tmp_path / name).write_text(text, encoding=encoding, newline=newline)
    np.testing.assert_array_equal(product_of(tmp_path / name, tmp_path), A @ B)


def test_arrays_are_read_as_people_save_them(matmul, tmp_path):
    paths = [tmp_path / "a transposed.NPY", tmp_path / "b.npy"]
    for path, array in zip(paths, [np.asfortranarray(A), B.astype(">f4")], strict=True):
        with path.open("wb") as file:
            np.save(file, array)
    result = tmp_path / "the result.NPY"
    inputs = [word for path in paths for word in ("--input", f"@{path}")]
    coralnpu("run", f"--module={matmul.path}", "--function=multiply", *inputs, f"--output=@{result}")
    np.testing.assert_array_equal(np.load(result), A @ B)


def test_one_file_can_hold_several_inputs_and_take_appended_outputs(matmul, tmp_path):
    both, results = tmp_path / "both.npy", tmp_path / "results.npy"
    with both.open("wb") as file:
        np.save(file, A)
        np.save(file, B)
    coralnpu("run", matmul.path, f"--input=*{both}", f"--output=+{results}")
    coralnpu("run", matmul.path, f"--input=@{both}", f"--input=+{both}", f"--output=+{results}")
    with results.open("rb") as file:
        np.testing.assert_array_equal([np.load(file), np.load(file)], [A @ B, A @ B])


def test_an_output_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "real.vmfb").write_bytes(b"old")
    (tmp_path / "link.vmfb").symlink_to("real.vmfb")
    coralnpu("compile", MATMUL, "-o", tmp_path / "link.vmfb")
    assert (tmp_path / "link.vmfb").is_symlink()
    np.testing.assert_array_equal(product_of(tmp_path / "real.vmfb", tmp_path), A @ B)


def test_unsigned_tensors_keep_their_type(tmp_path):
    values = np.arange(256, dtype=np.uint8)
    [result] = compile_module(DATA / "unsigned.mlir", tmp_path).run([values]).outputs
    np.testing.assert_array_equal(result, np.maximum(values, 3) - 3, strict=True)


@pytest.mark.parametrize("batch", [None, 3])
def test_a_dynamic_batch_is_fixed(batch, tmp_path):
    def network(dynamic_batch, size):
        model = Model(dynamic_batch)
        weights = Weights(
            np.arange(-30, 30, dtype=np.int8).reshape(5, 12), np.array([0.01]), np.zeros(5, np.int32)
        )
        x = model.input("x", (size, 12), Quantization(0.02, 3))
        return model.serialize(
            [model.softmax("y", model.dense("d", x, weights, Quantization(0.05, 0), "NONE"))]
        )

    (tmp_path / "Dynamic Batch.TFLITE").write_bytes(network(True, 1))
    flags = [ALL_ON_NPU, *([f"--batch={batch}"] if batch else [])]
    x = np.random.default_rng(0).integers(-60, 60, (batch or 1, 12), np.int8)
    [result] = compile_module(tmp_path / "Dynamic Batch.TFLITE", tmp_path, flags).run([x]).outputs
    np.testing.assert_array_equal(result, run_tflite_micro(network(False, len(x)), [x])[0], strict=True)


def test_the_example_equals_tflite_micro(tmp_path):
    digit, scores = run_tflite_micro(DIGITS.read_bytes(), [np.load(SEVEN)])
    assert digit == 7
    expected = [
        flag.replace("--input", "--expected_output") for flag in input_flags(tmp_path, [digit, scores])
    ]
    done = coralnpu("run", DIGITS, f"--input=@{SEVEN}", "--layers", *expected)
    assert "[SUCCESS]" in done.stdout
    rows = [line.split() for line in done.stdout.splitlines()]
    for layer in ("conv", "depthwise", "pointwise", "pool", "dense"):
        places = [row[2:5] for row in rows if row[0] == layer]
        assert any(
            device == "npu" and code in {"rvv", "zvt"} and cycles != "-" for device, code, cycles in places
        )
    assert {tuple(row[2:4]) for row in rows if row[0] == "digit"} == {("npu", "rvv")}
    assert "estimates" in done.stdout


def test_the_layers_table_agrees_with_the_statistics(matmul, tmp_path):
    [record] = matmul.run([A, B]).statistics
    table = coralnpu("run", matmul.path, *input_flags(tmp_path, [A, B]), "--output=", "--layers").stdout
    [total] = [line.split() for line in table.splitlines() if line.startswith("total")]
    counts = (record["cycles"]["total"], record["instret"]["kernel"], record["external_bytes"])
    assert total[1:] == [f"{count:,}" for count in counts]


def test_compile_shows_the_reason_for_each_placement(matmul, tmp_path):
    [placed] = matmul.placement
    table = coralnpu("compile", MATMUL, "-o", tmp_path / "m.vmfb", ALL_ON_NPU, "--layers").stdout
    assert table.splitlines()[1].endswith(placed["reason"])


def test_every_command_puts_all_layers_on_the_npu_and_compiles_alike(tmp_path):
    placements = []
    for command, *flags in [
        ("compile", "-o", tmp_path / "m.vmfb"),
        ("run", f"--input=@{SEVEN}"),
        ("verify",),
        ("report",),
    ]:
        coralnpu(command, DIGITS, *flags, f"--coralnpu-dump-placement-to={tmp_path / command}")
        placements.append(json.loads((tmp_path / command).read_text()))
    assert all(placement == placements[0] for placement in placements)
    assert {it["device"] for it in placements[0]["dispatches"]} == {"npu"}
    assert "fits" in coralnpu("check", DIGITS, "--exact").stdout.splitlines()[0]


def test_the_users_own_flags_reach_iree():
    done = coralnpu("compile", MATMUL, "--iree-hal-target-device=local", "--compile-to=flow")
    assert "linalg.matmul" in done.stdout
    assert "coralnpu" not in done.stdout


def test_another_plugin_can_be_named(tmp_path):
    plugin = shutil.copy(environment()["CORALNPU_PLUGIN"], tmp_path / "copy.so")
    done = coralnpu("compile", MATMUL, "-o", tmp_path / "m.vmfb", f"--plugin={plugin}", "--verbose")
    assert f"--iree-load-plugin={plugin}" in done.stderr


def test_opt_runs_irees_passes_and_knows_ours():
    assert "linalg.generic" in coralnpu("opt", MATMUL, "--linalg-generalize-named-ops").stdout
    assert "--coralnpu-" in coralnpu("opt", "--help").stdout


def test_env_names_files_that_exist():
    for key in ("IREE_BIN", "CORALNPU_PLUGIN", "CORALNPU_RUNTIME"):
        assert Path(environment()[key]).exists()
    assert environment()["IREE_VERSION"] in execute(stock_tool("iree-compile"), "--version").stdout


def test_each_command_has_help_however_it_is_asked_for():
    printed = coralnpu("verify", "--help").stdout
    assert "Usage: coralnpu verify" in printed
    assert printed == coralnpu("help", "verify").stdout == coralnpu("verify", "--what", MATMUL, "-h").stdout


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("ver", ["verify"]),
        ("run --dequ", ["--dequantize"]),
        ("compile --coralnpu-dtcm-s", ["--coralnpu-dtcm-size-kb"]),
        ("export --form h", ["host"]),
        ("systems --coralnpu-", []),
    ],
)
def test_bash_completes_commands_flags_and_values(words, offered):
    script = f"""source <("{CORALNPU}" completions bash)
        COMP_WORDS=(coralnpu {words}) COMP_CWORD={len(words.split())}
        _coralnpu coralnpu "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert execute("bash", "-c", script).stdout.split() == offered


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script_too(shell, tmp_path):
    script = coralnpu("completions", shell).stdout
    assert "no-advice" in script and "coralnpu-dtcm-size-kb" in script
    if shutil.which(shell):
        (tmp_path / "script").write_text(script)
        execute(shell, "-n", tmp_path / "script")


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    for tool in ("iree-opt", "iree-run-module"):
        (tmp_path / tool).symlink_to(stock_tool(tool))
    slow = tmp_path / "iree-compile"
    slow.write_text(f'#!/bin/sh\n[ "$1" = --version ] || sleep 1\nexec "{stock_tool("iree-compile")}" "$@"\n')
    slow.chmod(0o755)
    screen, terminal = pty.openpty()
    command = [CORALNPU, "compile", MATMUL, "-o", tmp_path / "m.vmfb"]
    subprocess.run(
        command, stderr=terminal, env=os.environ | {"CORALNPU_IREE_BIN": str(tmp_path)}, check=True
    )
    os.close(terminal)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert b"Compiling... " in shown
    assert shown.endswith(b"\r\x1b[K")


def test_flags_may_come_over_a_socket(matmul):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"--input=20x48xf32=1\n--input=48x24xf32=2\n")
        ours.shutdown(socket.SHUT_WR)
        assert b"20x24xf32=[96 96" in subprocess.check_output(
            [CORALNPU, "run", matmul.path, "--flagfile=-"], stdin=theirs
        )
