"""The manual's commands that need more than the build: a tool, a download, or files of the reader's."""

import csv
import re
import shutil
import sys
from importlib.metadata import distribution

import pytest

from dev.command import ALL_ON_NPU, CORALNPU, ROOT, RVV_ONLY, compile_module, execute
from dev.package import archives, contents
from tests.docs.support import PAGES, bash, lines, starts_with
from tests.firmware.test_wake_word import FRONT_END, sweep, write_wav
from tests.support import MATMUL

#: How the commands of each test here start. test_pages.py leaves them out.
LINK, CMAKE = ("llvm-mc", "ld.lld"), ("cmake -B build", "cmake --build build", "cmake --install", "ctest")
WAKE_WORD = ("cmake -S examples/wake_word", "cmake --build wake", "wake/wake_word")
RTL, PLOT, TRAIN = "coralnpu-oracle --rtl", "python -m dev.plot_rtl", "python -m examples.digits.train"
KTIR_NPU, KTIR_SPEED = "scripts/ktir npu", "scripts/ktir speed"
MODELS, PARSERS = "scripts/fuzz-models", "scripts/fuzz "
CHAT, CHAT_BENCHMARK = "examples/chat/run.sh", "examples/chat/check.sh"
RUN_HERE = (*LINK, *CMAKE, RTL, PLOT, TRAIN, KTIR_NPU, KTIR_SPEED, MODELS, PARSERS, CHAT, CHAT_BENCHMARK)
NODES = "scripts/onnx-nodes"
RUN_HERE += (*WAKE_WORD, NODES)

#: Spike's driver speaks a test bench's commands, but gives a time where that gives cycles.
MOCK_BENCH = """#!{python}
import os, subprocess
driver = subprocess.Popen([{driver!r}], stdout=subprocess.PIPE)
while answer := os.read(driver.stdout.fileno(), 1 << 16):
    os.write(1, answer.replace(b"nanoseconds", b"cycles"))
"""


def run(prefixes, env, replaced=None, more="", status=0):
    """Runs the manual's commands that start so, with some words replaced and `more` after each."""
    commands = [
        line.split("  #")[0] + more for page in PAGES for line in lines(page) if starts_with(line, prefixes)
    ]
    for old, new in (replaced or {}).items():
        assert any(old in command for command in commands)
        commands = [command.replace(old, str(new)) for command in commands]
    assert commands
    done = bash(commands, env)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


@pytest.fixture
def checkout(shell, tmp_path):
    """The same, in a folder of links to the repository's files."""
    for path in ROOT.iterdir():
        if path.name not in ("build", "compile_commands.json"):
            (tmp_path / path.name).symlink_to(path)
    return shell


@needs("llvm-mc")
def test_the_start_up_code_links_with_a_kernel_that_fits(shell, tmp_path):
    archives.write_folder(tmp_path, contents.prefix(CORALNPU.parent))
    linker = distribution("iree-base-compiler").locate_file("iree/compiler/_mlir_libs/iree-lld")

    def link(padding, status):
        (tmp_path / "kernel.s").write_text(f".globl kernel\nkernel: li a0, 0\nret\n.zero {padding}\n")
        execute("llvm-mc", "-triple=riscv32", "-filetype=obj", "kernel.s", "-o", "kernel.o")
        return run(LINK, shell, {"ld.lld": f"'{linker}' -flavor gnu"}, " 2>&1", status)

    link(0, status=0)
    listing = execute("llvm-objdump", "--disassemble", "--file-headers", "kernel.elf").stdout
    assert "start address: 0x00000008" in listing and "jal\t0x0 <kernel>" in listing
    assert "the code does not fit ITCM" in link(8192, status=1)


@needs("cmake")
def test_cmake_builds_tests_and_installs(checkout, tmp_path):
    printed = run(CMAKE, checkout, {"-L ci": "-L ci -R tests/faults/test_limits.py", "~/opt": "opt"})
    assert "100% tests passed" in printed
    assert str(tmp_path / "opt/coralnpu/lib") in execute(tmp_path / "opt/coralnpu/bin/coralnpu", "env").stdout


@needs("cmake")
def test_the_wake_word_detector_is_built_and_hears_no_word_in_a_sweep(checkout, shared, tmp_path):
    (tmp_path / "audio_preprocessor_int8.tflite").symlink_to(shared / FRONT_END)
    (tmp_path / "micro_speech_quantized.tflite").symlink_to(shared / "models/micro_speech.tflite")
    write_wav(tmp_path / "speech.wav", sweep())
    printed = run(WAKE_WORD, checkout)
    assert "cycles a second of sound" in printed
    assert "  wake word" not in printed


def test_kernels_are_compared_with_a_test_bench(shell, tmp_path):
    module = compile_module(MATMUL, tmp_path, [ALL_ON_NPU, RVV_ONLY]).path
    execute(CORALNPU.with_name("coralnpu-oracle"), module, env={"XDG_CACHE_HOME": str(tmp_path)})
    (driver,) = (path for path in tmp_path.glob("coralnpu/spike-driver-*") if not path.suffix)
    (tmp_path / "bench").write_text(MOCK_BENCH.format(python=sys.executable, driver=str(driver)))
    (tmp_path / "bench").chmod(0o755)
    (tmp_path / "docs").mkdir()
    run(RTL, shell, {"TEST_BENCH": "./bench", "MODULE.vmfb...": module.name})
    ours, recorded = (
        list(csv.DictReader((root / "docs/rtl_kernels.csv").read_text().splitlines()))
        for root in (tmp_path, ROOT)
    )
    assert [(row.keys(), row["codegen"]) for row in ours] == [(recorded[0].keys(), "rvv")]


def test_the_plot_is_that_of_the_recorded_figures(shell, tmp_path):
    for file in ("dev/plot_rtl.py", "docs/rtl_kernels.csv"):
        (tmp_path / file).parent.mkdir()
        shutil.copy(ROOT / file, tmp_path / file)
    run(PLOT, shell)
    assert (tmp_path / "docs/rtl_kernels.svg").read_text() == (ROOT / "docs/rtl_kernels.svg").read_text()


def test_the_digits_are_learned_again(checkout, tmp_path):
    (tmp_path / "examples").unlink()
    shutil.copytree(ROOT / "examples/digits", tmp_path / "examples/digits")
    printed = run(("source scripts/environment.sh && install_pins train", TRAIN), checkout)
    right, total = map(int, re.search(r"(\d+) of (\d+) held-out", printed).groups())
    assert right > 0.95 * total


def test_ktir_cases_run_on_the_npu(checkout, shared):
    printed = run(KTIR_NPU, checkout, {"CASES": shared / "inputs/ktir"}, " vector_add_ktir")
    assert printed.startswith("vector_add_ktir: ")


def test_the_speed_of_ktir_fails_beside_an_interpreter_that_is_as_fast(checkout, shared, tmp_path):
    (tmp_path / "mock").mkdir()
    (tmp_path / "mock/ktir_cpu.py").write_text("from coralnpu.ktir import *\n")
    replaced = {"CASES": shared / "inputs/ktir", "KTIR_CPU": "mock"}
    assert "\nsoftmax_fwd_ktir " in run(KTIR_SPEED, checkout, replaced, " softmax_fwd_ktir", status=1)


def test_random_models(checkout):
    assert run(MODELS, checkout, more=" --count 1").count("1 models, 0 failed") == 3


def test_the_parsers_are_fuzzed(checkout):
    assert run(PARSERS, checkout, {"600": "1"}, " 2>&1").count("stat::number_of_executed_units") == 1


def test_the_chat_answers(checkout):
    assert "Paris" in run(CHAT, checkout, more=" --max_new_tokens=8 <<<'What is the capital of France?'")


def test_the_chat_benchmark(checkout):
    assert "ok     16 tokens equal the CPU's" in run(CHAT_BENCHMARK, checkout)


def test_the_onnx_nodes_run(checkout):
    printed = run(NODES, checkout, {"3000": 300}, " --only '^(test_hardmax_example|Hardmax_.*)$'")
    assert len(re.findall(r"^(\d+) cases: \1 passed", printed, re.MULTILINE)) == 2
