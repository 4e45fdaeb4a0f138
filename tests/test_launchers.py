"""The stand-ins for IREE's tools, used as a script for Google's compiler uses them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, CORALNPU, STOCK_HOST, environment, execute, input_flags, stock_tool
from tests.support import MATMUL, matmul_operands
from tests.test_old_linalg import COLUMN, FAULTY, FAULTY_LINE

A, B = matmul_operands()
NPU = "--iree-hal-target-device=coralnpu"
JSON = ("--coralnpu_stats_format=json", "--coralnpu_stats_file=-", "--output=")


def launch(tool, *words, stdin=b"", env=None, folder=None):
    """Runs a launcher that is first on PATH, with IREE after it and no variable to name that."""
    path = [folder or environment()["CORALNPU_LAUNCHERS"], environment()["IREE_BIN"], os.environ["PATH"]]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CORALNPU_")}
    variables |= {"PATH": os.pathsep.join(map(str, path))} | (env or {})
    return subprocess.run([tool, *words], input=stdin, capture_output=True, env=variables, timeout=300)


@pytest.fixture
def run(matmul, tmp_path):
    flags = [f"--module={matmul.path}", *input_flags(tmp_path, [A, B])]
    return lambda *more, **options: launch("iree-run-module", *flags, *more, **options)


@pytest.mark.parametrize(
    "plugin", [[], ["--plugin=libcoralnpu.so"], ["--iree-load-plugin={CORALNPU_PLUGIN}"]]
)
def test_a_script_compiles_and_runs_through_pipes(plugin, tmp_path):
    flags = [*(word.format(**environment()) for word in plugin), *STOCK_HOST, NPU, ALL_ON_NPU]
    compiled = launch("iree-compile", *flags, "-", stdin=MATMUL.read_bytes())
    assert (compiled.returncode, compiled.stderr) == (0, b"")
    flags = ["--plugin=libcoralnpu.so", "--device=local-sync", "--device=coralnpu", "--module=-", *JSON[:2]]
    flags += [*input_flags(tmp_path, [A, B]), f"--output=@{tmp_path}/y.npy"]
    done = launch("iree-run-module", *flags, stdin=compiled.stdout)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), A @ B)
    assert b'"codegen":"zvt"' in done.stdout


def test_no_device_is_added(tmp_path):
    ours = launch("iree-compile", MATMUL, "-o", tmp_path / "m.vmfb")
    stock = execute(stock_tool("iree-compile"), MATMUL, "-o", tmp_path / "m.vmfb", check=False)
    assert (ours.returncode, ours.stderr.decode()) == (stock.returncode, stock.stderr)
    assert b"coralnpu" not in launch("iree-compile", MATMUL, *STOCK_HOST, "--compile-to=stream").stdout


@pytest.mark.parametrize("tool", ["iree-compile", "iree-opt"])
def test_the_compilers_answer_questions_and_keep_places(tool, tmp_path):
    assert launch(tool, "--version").stdout.decode() == execute(stock_tool(tool), "--version").stdout
    assert b"--coralnpu-dtcm-size-kb" in launch(tool, "--help").stdout
    assert launch(tool, "--no-such-flag").returncode == launch(tool, "--plugin").returncode == 1
    (tmp_path / "m.mlir").write_text(FAULTY, encoding="utf-8-sig", newline="\r\n")
    for name, words in [
        ("<stdin>", ["-"]),
        (tmp_path / "m.mlir", ["-o", tmp_path / "out", tmp_path / "m.mlir"]),
    ]:
        done = launch(tool, *words, stdin=FAULTY.encode())
        assert done.returncode == 1
        assert done.stderr.decode().startswith(f"{name}:3:{COLUMN}: error")
        assert FAULTY_LINE in done.stderr.decode()


def test_the_runtime_lists_the_npu():
    for flag, line in [
        ("--list_drivers", "coralnpu: Coral NPU (RISC-V 32)"),
        ("--list_devices", "coralnpu://"),
        ("--help", '--simulator="builtin"'),
    ]:
        done, stock = launch("iree-run-module", flag), execute(stock_tool("iree-run-module"), flag)
        assert done.returncode == 0
        assert done.stdout.decode().startswith(stock.stdout)
        assert line in map(str.strip, done.stdout.decode().splitlines())


def test_the_help_is_a_flag_file_as_the_stock_tools_is(run, tmp_path):
    _, ours = launch("iree-run-module", "--help").stdout.decode().split("# Flags of the Coral NPU")
    (tmp_path / "flags").write_text("#" + ours)
    assert run(f"--flagfile={tmp_path}/flags").returncode == 0


def test_flag_files_nest_and_hold_long_values(matmul, tmp_path):
    inner, outer = tmp_path / "inner flags", tmp_path / "outer"
    inner.write_text('# ours\n--device=coralnpu\n--coralnpu_stats_format="pretty"\n', newline="\r\n")
    ones = (200 * " ").join(["1"] * A.size)
    outer.write_text(f"--flagfile={inner}\n\n--input=20x48xf32={ones}\n--input=48x24xf32=2\n")
    done = launch("iree-run-module", f"--module={matmul.path}", f"--flagfile={outer}")
    assert b"20x24xf32=[96 96" in done.stdout
    assert b"(backend: builtin)" in done.stderr
    inner.write_text(f"--flagfile={outer}")
    done = launch("iree-run-module", f"--flagfile={outer}")
    assert (done.returncode, b"nested" in done.stderr) == (1, True)


def test_a_variable_wins_over_a_flags_default_value(run):
    variables = {"CORALNPU_STATS_FORMAT": "json", "CORALNPU_SIMULATOR": "builtin"}
    done = run("--coralnpu_stats_format=none", "--simulator=mpact", "--output=", env=variables)
    assert json.loads(done.stderr)["backend"] == {"simulator": "builtin"}
    assert run("--coralnpu_stats_format=pretty", env=variables).stderr.startswith(b"CoralNPU dispatch stats")


@pytest.mark.parametrize(
    ("flag", "code"),
    [
        ("--simulator=abacus", b"INVALID_ARGUMENT"),
        ("--coralnpu_stats_format=xml", b"INVALID_ARGUMENT"),
        ("--simulator=hw", b"UNAVAILABLE"),
        ("--coralnpu_instruction_limit=9", b"INTERNAL"),
    ],
)
def test_a_failure_gives_its_status_code(flag, code, run):
    done = run("--device=coralnpu", flag)
    assert done.returncode == 1
    assert code in done.stderr


def test_an_installation_needs_no_launchers_of_its_own(run, tmp_path):
    prefix = tmp_path / "a prefix"
    for folder, files in [("bin", [CORALNPU]), ("lib", CORALNPU.parent.glob("libcoralnpu*.so"))]:
        (prefix / folder).mkdir(parents=True)
        for file in files:
            shutil.copy(file, prefix / folder)
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "CORALNPU_IREE_BIN": environment()["IREE_BIN"]}

    def named_folder():
        lines = execute(prefix / "bin/coralnpu", "env", env=variables).stdout.splitlines()
        return Path(dict(line.split("=", 1) for line in lines)["CORALNPU_LAUNCHERS"])

    folder = named_folder()
    assert folder.is_relative_to(tmp_path / "cache")
    assert os.listdir(prefix / "bin") == ["coralnpu"]
    # The build's launchers come next on PATH, and neither folder may be taken for IREE.
    assert b'"OK"' in run(*JSON, folder=f"{folder}:{environment()['CORALNPU_LAUNCHERS']}").stdout
    for name in os.listdir(folder):
        (prefix / "bin" / name).symlink_to("coralnpu")
    assert named_folder() == prefix / "bin"
