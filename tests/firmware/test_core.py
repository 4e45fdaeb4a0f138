"""The form for the core alone: NAME.elf, NAME.o under a user's `main`, and `coralnpu run` on them."""

import re
import struct
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

from dev.command import CORALNPU, GENERAL, RVV_ONLY, coralnpu, execute
from dev.firmware import STRICT, export, run_elf
from dev.tflite import stream_tflite_micro
from tests.firmware.support import cycles, llvm, random_calls
from tests.support import DIGITS, RUNNING_SUM, SEVEN, assert_one_line_failure, running_sums

ON_CORE = Path(__file__).with_name("on_core")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """Its folder also has an export called `sum`."""
    folder = tmp_path_factory.mktemp("core")
    export(RUNNING_SUM, folder, "--form=core", name="sum")
    return export(DIGITS, folder, "--form=core", name="digits")


def images_and_results(firmware):
    [images] = random_calls(firmware.manifest["inputs"])
    results = stream_tflite_micro(DIGITS.read_bytes(), [[image] for image in images])
    return images, [np.array(it) for it in zip(*results, strict=True)]


def assert_classifies(firmware, *flags):
    images, expected = images_and_results(firmware)
    run = run_elf(firmware.file(".elf"), [images], *flags, results=2)
    for got, wanted in zip(run.outputs, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    return run


def link(digits, folder, *flags, ending=".o"):
    objects = [folder / "start.o", folder / "main.o"]
    clang = [llvm("clang"), "--target=riscv32-unknown-elf", "-march=rv32imf", "-mabi=ilp32", *flags, "-c"]
    execute(*clang, ON_CORE / "start.s", "-o", objects[0])
    c = ["-std=c99", *STRICT, "-Os", "-ffreestanding", "-nostdlibinc", f"-I{digits.folder}"]
    execute(*clang, *c, ON_CORE / "main.c", "-o", objects[1])
    objects += [digits.folder / f"{name}{ending}" for name in ("digits", "sum")]
    linker = distribution("iree-base-compiler").locate_file("iree/compiler/_mlir_libs/iree-lld")
    program = folder / "main.elf"
    execute(linker, "-flavor", "gnu", "--gc-sections", "-T", ON_CORE / "board.ld", *objects, "-o", program)
    return program


@pytest.mark.parametrize("flags", [[], [GENERAL]], ids=["tuned", "general"])
def test_a_highmem_program_equals_tflite_micro_on_spike(flags, tmp_path):
    firmware = export(DIGITS, tmp_path, "--system=highmem", RVV_ONLY, *flags)
    assert firmware.manifest["core"]["executable"]["is_resident"]
    run = assert_classifies(firmware, "--simulator=spike")
    assert {record["backend"]["simulator"] for record in run.statistics} == {"spike"}


def test_code_that_outgrows_itcm_is_overlaid_or_without_a_dma_engine_refused(tmp_path):
    system = tmp_path / "small.toml"
    system.write_text('base = "rvv"\nitcm_kib = 3\n')
    firmware = export(DIGITS, tmp_path / "overlaid", f"--system={system}")
    code = firmware.manifest["core"]["executable"]
    assert (code["is_resident"], code["itcm_bytes"] <= 3072) == (False, True)
    assert all(call["dma"] for call in assert_classifies(firmware, "--coralnpu_stats_collect=dma").statistics)

    system.write_text(system.read_text() + "dma_engine = false\n")
    done = coralnpu("run", firmware.file(".elf"), f"--input=@{SEVEN}", f"--system={system}", check=False)
    assert_one_line_failure(done, "needs the DMA engine")
    words = ["export", DIGITS, "-o", tmp_path / "out", f"--system={system}"]
    done = coralnpu(*words, "--form=core", check=False)
    assert_one_line_failure(done, "ITCM holds 3072", "no DMA engine", "--form=host")
    assert not (tmp_path / "out").exists()
    assert "there is no digits.elf" in coralnpu(*words).stderr
    assert [(tmp_path / "out" / it).exists() for it in ("digits.c", "digits.elf")] == [True, False]


def test_llvm_finds_googles_symbols(digits):
    listing = execute(llvm("llvm-nm"), "--print-size", digits.file(".elf")).stdout
    sizes = {name: int(size, 16) for size, name in re.findall(r"^\w+ (\w+) \w (\w+)$", listing, re.MULTILINE)}
    wanted = {"inference_input": 64, "inference_output": 4, "inference_output_1": 10, "inference_status": 4}
    assert wanted.items() <= sizes.items()


def test_gnu_binutils_read_the_object(digits):
    assert " T digits_core_resident\n" in execute("nm", digits.file(".o")).stdout


def test_results_are_printed(digits):
    assert "result[0]: 1xi32=7\n" in coralnpu("run", digits.file(".elf"), f"--input=@{SEVEN}").stdout


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        (["-DDIGITS_OVERLAID=1"], ".o"),
        (["-DDIGITS_OVERLAID=1", "-DSUM_OVERLAID=1", "-DSPARE", "-mabi=ilp32f"], "_ilp32f.o"),
    ],
    ids=["one-resident", "both-overlaid"],
)
def test_a_users_main_calls_two_models(flags, ending, digits, tmp_path):
    program = link(digits, tmp_path, "-DARENA=arena", *flags, ending=ending)
    images, (_, scores) = images_and_results(digits)
    frames = np.random.default_rng(0).uniform(-1, 1, (len(images), 7)).astype(np.float32)
    got_scores, totals = run_elf(program, [images, frames], results=2).outputs
    assert got_scores.tobytes() == scores.tobytes()
    np.testing.assert_allclose(totals.view(np.float32), running_sums(frames, np.float32(1))[0], atol=1e-5)


def test_a_call_is_quicker_by_the_dtcm_that_it_need_not_save(digits, tmp_path):
    inputs = [np.load(SEVEN), np.ones(7, np.float32)]
    flags = ["-DARENA=arena", "-DDIGITS_OVERLAID=1"]
    saving, sparing = (
        run_elf(link(digits, tmp_path, *flags, *it), inputs, results=2) for it in ([], ["-DSPARE"])
    )
    # Each of two calls would move each row out and in again, at a latency of 10.
    assert cycles(saving) - cycles(sparing) > 2 * 2 * (0x7000 // 16) * 10


def test_an_arena_in_dtcm_is_refused_and_the_result_of_main_is_told(digits, tmp_path):
    program = link(digits, tmp_path, "-DARENA=(void*)0x10000")
    done = coralnpu("run", program, check=False)
    assert_one_line_failure(done, program, "_ret is 7")


def with_a_changed_instruction(data):
    (headers,) = struct.unpack_from("<I", data, 28)
    (code,) = struct.unpack_from("<I", data, headers + 4)
    return data[:code] + bytes([data[code] ^ 1]) + data[code + 1 :]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda _: b"hello", "is not an ELF file"),
        (lambda data: data[:30], "is damaged"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (with_a_changed_instruction, "checksum"),
        (lambda _: CORALNPU.read_bytes()[:4096], "is not for the Coral NPU"),
    ],
    ids=["text", "header", "half", "changed", "desktop"],
)
def test_a_bad_file_is_refused(change, says, digits, tmp_path):
    path, result = tmp_path / "bad.elf", tmp_path / "y.npy"
    path.write_bytes(change(digits.file(".elf").read_bytes()))
    done = coralnpu("run", path, f"--input=@{SEVEN}", f"--output=@{result}", "--output=", check=False)
    assert_one_line_failure(done, path, says)
    assert not result.exists()


@pytest.mark.parametrize(
    ("ending", "words", "says"),
    [
        (".o", [], "link it first"),
        (".elf", [], "has 1 inference_input symbols"),
        (".elf", ["--input=3xf32=0"], "inference_input takes 1x8x8x1"),
        (".elf", [f"--input=@{SEVEN}", "--output=-"], "has 2 results"),
        (".elf", [f"--input=@{SEVEN}", "--layers"], "--layers cannot apply"),
        (".elf", [f"--input=@{SEVEN}", "--system=highmem"], "was exported for the system 'reference'"),
        (".elf", [f"--input=@{SEVEN}", "--system=rvv"], "needs the matrix unit"),
        (".elf", [f"--input=@{SEVEN}", "--coralnpu_instruction_limit=100"], "100"),
    ],
    ids=["object", "no-input", "type", "outputs", "flag", "system", "unit", "limit"],
)
def test_a_bad_run_is_refused(ending, words, says, digits):
    assert_one_line_failure(coralnpu("run", digits.file(ending), *words, check=False), says)
