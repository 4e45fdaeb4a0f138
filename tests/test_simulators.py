"""The external back ends: the Spike from PyPI for real, and the loader with a mock of Google's libraries."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dev.command import (
    ALL_ON_NPU,
    DMA,
    GENERAL,
    HIGHMEM,
    RVV_ONLY,
    compile_module,
    coralnpu,
    execute,
    input_flags,
    read_statistics,
)
from dev.linalg import Function
from dev.tflite import run_tflite_micro
from tests.support import DATA, DIGITS, MATMUL, SEVEN, assert_one_line_failure, matmul_operands

A, B = matmul_operands()
LIBRARIES = {"mpact": "mpact", "spike": "spike", "verilator": "vme", "fpga": "fpga"}


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """A chain of kernels that pass their activations in DTCM, its results, and its built-in run."""
    module = compile_module(DIGITS, tmp_path_factory.mktemp("digits"), [ALL_ON_NPU, RVV_ONLY])
    expected = run_tflite_micro(DIGITS.read_bytes(), [np.load(SEVEN)])
    return module, expected, module.run([np.load(SEVEN)], results=2)


@pytest.fixture(scope="module")
def core(digits, tmp_path_factory):
    """The driver of Spike, which its first use builds."""
    digits[0].run([np.load(SEVEN)], "--simulator=spike", results=2)
    # Each installation has a driver of its own in the user's cache. A failed build leaves the name of ours.
    empty = tmp_path_factory.mktemp("cache")
    words = ["run", digits[0].path, f"--input=@{SEVEN}", "--simulator=spike"]
    coralnpu(*words, env={"XDG_CACHE_HOME": str(empty), "CXX": "false"}, check=False)
    [lock] = empty.glob("coralnpu/*.lock")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coralnpu" / lock.stem


def build_mock(folder, *flags):
    execute("c++", "-shared", "-fPIC", *flags, DATA / "mock_simulator.cc", "-o", folder / "mock.so")
    for name in LIBRARIES.values():
        (folder / f"libcoralnpu_simulator_{name}.so").symlink_to("mock.so")
    return folder


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return build_mock(tmp_path_factory.mktemp("libraries"))


@pytest.fixture
def mock(libraries, tmp_path, monkeypatch):
    """Puts the mock on the library path, and gives the numbers that it logged for a call."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "log"))

    def calls(name):
        lines = map(str.split, (tmp_path / "log").read_text().splitlines())
        return [int(number) for call, number in lines if call == name]

    return calls


def instructions(run):
    return [record["instret"]["kernel"] for record in run.statistics]


def run_matmul(module, folder, *flags, env=None):
    return coralnpu("run", module, *input_flags(folder, [A, B]), *flags, env=env, check=False)


def test_spike_from_pypi_runs_a_model_and_counts_as_the_built_in_simulator_does(digits):
    module, expected, builtin = digits
    run = module.run([np.load(SEVEN)], "--simulator=spike", "--device=local-task", results=2)
    np.testing.assert_equal(run.outputs, expected)
    assert instructions(run) == instructions(builtin)
    for record in run.statistics:
        assert (record["backend"], record["cycles"]["basis"]) == ({"simulator": "spike"}, "instructions")
        assert record["cycles"]["total"] >= record["cycles"]["kernel"] == record["instret"]["kernel"]
        assert "external_bytes" not in record


@pytest.fixture
def first_use(digits, core, tmp_path, monkeypatch):
    """Runs on Spike with a cache of its own. The C++ compiler is `script`, and its output is `$2`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    compiler = tmp_path / "c++"
    compiler.write_text('#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\neval "$SCRIPT"\n')
    compiler.chmod(0o755)

    def run(script=f'cp "{core}" "$2"'):
        words = ["run", digits[0].path, f"--input=@{SEVEN}", "--simulator=spike"]
        return coralnpu(*words, env={"CXX": str(compiler), "SCRIPT": script}, check=False)

    return run


def cached(folder):
    return sorted(path.suffix for path in (folder / "coralnpu").iterdir())


def test_spikes_driver_is_built_once_and_then_only_read(first_use, core, tmp_path):
    script = f'echo built >> "{tmp_path}/log"; sleep 0.3; cp "{core}" "$2"'
    with ThreadPoolExecutor(2) as pool:
        assert [done.stderr for done in pool.map(first_use, [script, script])] == ["", ""]
    assert ((tmp_path / "log").read_text(), cached(tmp_path)) == ("built\n", ["", ".lock"])
    # Not even root can open a folder for writing.
    lock = tmp_path / "coralnpu" / f"{core.name}.lock"
    lock.unlink()
    lock.mkdir()
    assert first_use("false").returncode == 0


@pytest.mark.parametrize("length", [0, 30, 5000])
def test_a_driver_that_is_cut_short_is_built_again(length, first_use, core, tmp_path):
    driver = tmp_path / "coralnpu" / core.name
    driver.parent.mkdir()
    driver.write_bytes(core.read_bytes()[:length])
    driver.chmod(0o755)
    assert first_use().returncode == 0
    assert driver.read_bytes() == core.read_bytes()


@pytest.mark.parametrize(
    ("ending", "cause"), [('cat "$2" > /dev/full', "No space left"), ("kill -KILL $$", "SIGKILL")]
)
def test_a_failed_build_leaves_no_driver(ending, cause, first_use, tmp_path):
    assert_one_line_failure(first_use(f'echo half > "$2"; {ending}'), cause)
    assert cached(tmp_path) == [".lock"]


def test_a_cache_that_cannot_be_made_is_named(first_use, tmp_path):
    (tmp_path / "coralnpu").touch()
    assert_one_line_failure(first_use(), f"cannot build Spike's driver in {tmp_path}/coralnpu")


def test_a_driver_that_dies_is_an_error(first_use):
    driver = r"#!/bin/sh\nread command; exec <&-; echo hung\n"
    assert_one_line_failure(first_use(f"printf '{driver}' > $2; chmod +x $2"), "Spike's process has gone")


def test_spike_runs_general_code_and_its_stack_is_measured(tmp_path):
    module = compile_module(MATMUL, tmp_path, [ALL_ON_NPU, GENERAL, RVV_ONLY, *HIGHMEM])
    runs = [
        module.run([A, B], f"--simulator={it}", "--coralnpu_stats_collect=stack")
        for it in ("spike", "builtin")
    ]
    np.testing.assert_array_equal(runs[0].outputs[0], A @ B)
    ours, builtin = (run.statistics[0]["memory"]["stack"] for run in runs)
    assert 0 < ours["peak"] <= builtin["peak"]
    assert not ours["overflow"]


def test_a_source_is_compiled_to_suit_spike(tmp_path):
    done = run_matmul(
        MATMUL, tmp_path, ALL_ON_NPU, "--simulator=spike", "--layers", f"--output=@{tmp_path}/y.npy"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), A @ B)
    assert " rvv " in done.stdout
    assert "counts of instructions" in done.stdout
    assert "est" not in done.stdout.splitlines()[0]


def test_code_that_a_back_end_cannot_run_is_refused_with_the_flags_to_use(matmul, tmp_path):
    assert matmul.placement[0]["codegen"] == "zvt"
    done = run_matmul(matmul.path, tmp_path, "--simulator=spike")
    assert_one_line_failure(done, "Zvt", "--coralnpu-target-cpu-features=+m,")
    flag = next(word for word in done.stderr.split() if word.startswith("--coralnpu-"))
    run = compile_module(MATMUL, tmp_path, [ALL_ON_NPU, flag]).run([A, B], "--simulator=spike")
    np.testing.assert_array_equal(run.outputs[0], A @ B)


def test_dma_is_refused_where_there_is_no_engine(mock, tmp_path):
    f = Function()
    x = f.argument(np.ones((16, 128), np.float32))
    w = f.constant(np.random.default_rng(0).random((128, 512), np.float32))
    body = ["%p = arith.mulf %a, %b : f32", "%r = arith.addf %p, %out : f32"]
    product = f.generic("mk,kn->mn", [x, w], f.fill([16, 512], 0, np.float32), body, x.data @ w.data)
    source, inputs, _ = f.finish([product], tmp_path)
    module = compile_module(source, tmp_path, [ALL_ON_NPU, RVV_ONLY, DMA])
    words = ["run", module.path, *input_flags(tmp_path, inputs)]
    for name in ("spike", "verilator"):
        assert_one_line_failure(
            coralnpu(*words, f"--simulator={name}", check=False), "DMA", "--coralnpu-dma=off"
        )
    assert not mock("wait")
    coralnpu(*words, "--simulator=mpact", check=False)
    assert mock("wait")


@pytest.mark.parametrize(
    ("name", "basis"), [("mpact", "instructions"), ("spike", "instructions"), ("verilator", "measured")]
)
def test_each_library_runs_each_kernel_on_a_new_core(name, basis, digits, core, mock, monkeypatch):
    module, expected, builtin = digits
    monkeypatch.setenv("MOCK_CORE", str(core))
    run = module.run([np.load(SEVEN)], f"--simulator={name}", results=2)
    np.testing.assert_equal(run.outputs, expected)
    assert instructions(run) == instructions(builtin)
    assert len(mock("create")) == len(mock("delete")) == len(run.statistics) > 1
    assert mock("write")[0] == 0x10000
    for record in run.statistics:
        assert record["backend"] == {"simulator": name}
        assert record["cycles"]["basis"] == basis
        assert 0 < record["cycles"]["total"] - record["cycles"]["kernel"] < 30


def test_a_board_is_one_highmem_core_that_counts_no_cycles_itself(digits, core, mock, tmp_path):
    module, expected, _ = digits
    env = {"MOCK_CORE": str(core), "MOCK_MODE": "highmem"}
    flags = [f"--input=@{SEVEN}", "--simulator=hw", f"--output=@{tmp_path}/y.npy", "--output="]
    flags += ["--coralnpu_stats_format=json", f"--coralnpu_stats_file={tmp_path}/statistics"]
    coralnpu("run", DIGITS, *flags, env=env)
    np.testing.assert_equal(np.load(tmp_path / "y.npy"), expected[0])
    assert (len(mock("create")), mock("write")[0], set(mock("wait"))) == (1, 0x100000, {30_000})
    assert not mock("cycles")
    for record in read_statistics(tmp_path / "statistics"):
        assert (record["backend"], record["cycles"]["basis"]) == ({"simulator": "fpga"}, "measured")
        assert record["cycles"]["total"] == record["cycles"]["kernel"] > 0
    refused = coralnpu("run", module.path, *flags[:2], env=env, check=False)
    assert_one_line_failure(refused, "DTCM at 0x10000", "--coralnpu-system=highmem")


def test_an_old_build_is_not_asked_for_its_cycles(digits, core, mock, tmp_path, monkeypatch):
    module, expected, _ = digits
    monkeypatch.setenv("MOCK_CORE", str(core))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_mock(tmp_path, "-DOLD_BUILD")))
    np.testing.assert_equal(module.run([np.load(SEVEN)], "--simulator=mpact", results=2).outputs, expected)
    assert mock("wait")
    assert not mock("cycles")


@pytest.mark.parametrize(
    ("mode", "cause"), [("hang", "within 5000 cycles"), ("trap", "before the kernel's end")]
)
def test_a_kernel_that_does_not_complete_is_an_error(mode, cause, matmul, mock, tmp_path):
    flags = ["--coralnpu_stats_format=json", f"--coralnpu_stats_file={tmp_path}/statistics"]
    flags += ["--simulator=verilator", "--coralnpu_instruction_limit=5000", f"--output=@{tmp_path}/y.npy"]
    assert_one_line_failure(
        run_matmul(matmul.path, tmp_path, *flags, env={"MOCK_MODE": mode}), cause, "INTERNAL"
    )
    [record] = read_statistics(tmp_path / "statistics")
    assert (record["status"]["code"], record["instret"]) == ("INTERNAL", {})
    assert not (tmp_path / "y.npy").exists()


def test_a_missing_board_is_unavailable(matmul, mock, tmp_path):
    done = run_matmul(matmul.path, tmp_path, "--simulator=fpga", env={"MOCK_MODE": "absent"})
    assert_one_line_failure(done, "no board", "CORALNPU_FPGA_SERIAL", "UNAVAILABLE")


def test_a_missing_or_broken_library_is_named(matmul, tmp_path):
    (tmp_path / "libcoralnpu_simulator_mpact.so").write_text("not a library")
    for name in ("verilator", "mpact"):
        done = run_matmul(
            matmul.path, tmp_path, f"--simulator={name}", env={"LD_LIBRARY_PATH": str(tmp_path)}
        )
        assert_one_line_failure(done, f"libcoralnpu_simulator_{LIBRARIES[name]}.so", "UNAVAILABLE")


def test_mpact_without_its_library_is_the_built_in_simulator_and_says_so(matmul, tmp_path):
    [record] = matmul.run([A, B], "--simulator=mpact").statistics
    assert record["backend"] == {"simulator": "builtin", "requested": "mpact"}
    assert record["cycles"] == matmul.run([A, B]).statistics[0]["cycles"]
    table = run_matmul(matmul.path, tmp_path, "--simulator=mpact", "--coralnpu_stats_format=pretty").stderr
    assert "(backend: builtin)" in table
    assert "stood in for mpact" in table
