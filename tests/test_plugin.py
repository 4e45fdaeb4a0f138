"""Stock IREE with the plugin: loading, naming the device, flags and errors."""

import json
import mmap
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from dev.command import (
    ALL_ON_NPU,
    GENERAL,
    HIGHMEM,
    RVV_ONLY,
    STOCK_HOST,
    environment,
    execute,
    stock_tool,
)
from tests.plugin_support import NPU, Compiled, iree_compile
from tests.support import MATMUL, TUNED, matmul_operands

GENERIC_CPU = "--iree-llvmcpu-target-cpu=generic"
NEVER_WORTH_IT = "--coralnpu-roofline-speedup-threshold=1e9"

WITH_HOST = {
    "host first": [*STOCK_HOST, NPU],
    "host last": [NPU, *STOCK_HOST],
    "one backend flag": ["--iree-hal-target-backends=llvm-cpu,coralnpu"],
    "two backend flags": [
        "--iree-hal-target-backends=llvm-cpu",
        "--iree-hal-target-backends=coralnpu",
        GENERIC_CPU,
    ],
}
ALONE = {"device": [NPU], "backend": ["--iree-hal-target-backends=coralnpu"]}


def assert_multiplies(module, kernels=1):
    a, b = matmul_operands()
    np.testing.assert_array_equal(module.run(a, b)[0], a @ b)
    assert len(module.statistics) == kernels


def assert_one_error(done, *parts):
    assert done.returncode == 1, done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for part in ("error: ", *parts):
        assert part in done.stderr


@pytest.mark.parametrize("flags", (WITH_HOST | ALONE).values(), ids=(WITH_HOST | ALONE).keys())
def test_each_way_of_naming_the_npu_ends_in_a_launch(tmp_path, flags):
    module = Compiled(tmp_path, MATMUL, *flags)
    assert module.printed == ""
    assert_multiplies(module)
    assert module.statistics[0]["codegen"] in TUNED
    assert module.statistics[0]["dispatch"]["name"] == module.placement[0]["name"]


@pytest.mark.parametrize("name", WITH_HOST | ALONE)
def test_the_threshold_applies_only_with_a_host(tmp_path, name):
    module = Compiled(tmp_path, MATMUL, *(WITH_HOST | ALONE)[name], NEVER_WORTH_IT)
    assert module.placement[0]["device"] == ("npu" if name in ALONE else "host")
    assert_multiplies(module, kernels=int(name in ALONE))


def test_a_compile_for_the_host_alone_is_unchanged(tmp_path):
    iree_compile(MATMUL, tmp_path / "loaded.vmfb", *STOCK_HOST)
    execute(stock_tool("iree-compile"), MATMUL, "-o", tmp_path / "stock.vmfb", *STOCK_HOST)
    assert (tmp_path / "loaded.vmfb").read_bytes() == (tmp_path / "stock.vmfb").read_bytes()


@pytest.mark.parametrize("codegen", ["tuned", "general"])
def test_compiles_are_reproducible(tmp_path, codegen):
    for name in "ab":
        iree_compile(MATMUL, tmp_path / name, NPU, f"--coralnpu-codegen={codegen}")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


IN_PROCESS = """
import sys
from iree.compiler.api import Output, Session, Source

source, *compiles = sys.argv[1:]
for output, *flags in map(str.split, compiles, "|" * len(compiles)):
    session = Session()
    session.set_flags("--iree-hal-target-device=coralnpu", *flags)
    invocation = session.invocation()
    invocation.enable_console_diagnostics()
    succeeded = invocation.parse_source(Source.open_file(session, source)) and invocation.execute()
    if succeeded:
        file = Output.open_file(output)
        invocation.output_vm_bytecode(file)
        file.keep()
        file.close()
    print(succeeded)
"""


def test_the_python_api_takes_flags_for_each_session(tmp_path):
    compiles = {
        "general": [GENERAL, "--iree-hal-executable-debug-level=0"],
        "bad": ["--coralnpu-codegen=fast"],
        "tuned": [],
    }
    arguments = ["|".join([str(tmp_path / name), *flags]) for name, flags in compiles.items()]
    plugins = {"IREE_LOAD_PLUGINS": environment()["CORALNPU_PLUGIN"]}
    done = execute(sys.executable, "-c", IN_PROCESS, MATMUL, *arguments, env=plugins)
    assert done.stdout.split() == ["True", "False", "True"]
    assert "invalid value 'fast' for --coralnpu-codegen" in done.stderr

    for name, expected in ("general", {"general"}), ("tuned", TUNED):
        module = Compiled(tmp_path / "runs", MATMUL, NPU)
        shutil.copy(tmp_path / name, module.path)
        assert_multiplies(module)
        assert module.statistics[0]["codegen"] in expected


def test_a_flag_of_the_python_api_shapes_the_dispatches(tmp_path):
    source, placement = tmp_path / "half.mlir", tmp_path / "placement.json"
    source.write_text(MATMUL.read_text().replace("f32", "f16"))
    flags = [
        tmp_path / "module",
        "--iree-input-promote-f16-to-f32",
        f"--coralnpu-dump-placement-to={placement}",
    ]
    plugins = {"IREE_LOAD_PLUGINS": environment()["CORALNPU_PLUGIN"]}
    execute(sys.executable, "-c", IN_PROCESS, source, "|".join(map(str, flags)), env=plugins)
    [dispatch] = json.loads(placement.read_text())["dispatches"]
    assert dispatch["name"].endswith("_f32")
    assert dispatch["codegen"] in TUNED


def test_the_users_tracing_happens_once(tmp_path):
    module = Compiled(tmp_path, MATMUL, NPU, "--iree-flow-trace-dispatch-tensors")
    assert_multiplies(module)
    assert module.last_run.stderr.count(" inputs ===") == module.last_run.stderr.count(" outputs ===") == 1


def test_the_users_flags_reach_the_stubs_and_the_phase_dumps(tmp_path):
    flags = ["--iree-llvmcpu-target-triple=aarch64-none-elf", f"--dump-compilation-phases-to={tmp_path}"]
    iree_compile(MATMUL, tmp_path / "module.vmfb", NPU, *flags)
    assert b"embedded-elf-arm_64" in (tmp_path / "module.vmfb").read_bytes()
    [flow] = tmp_path.glob("*.flow.mlir")
    assert "coralnpu_launch_v1" in flow.read_text()


@pytest.mark.parametrize(
    "flag", ["--iree-opt-level=O3", "--iree-opt-const-eval=false", "--mlir-disable-threading"]
)
def test_other_flags_leave_the_launch_working(tmp_path, flag):
    assert_multiplies(Compiled(tmp_path, MATMUL, NPU, flag))


@pytest.mark.parametrize("phase", ["preprocessing", "global-optimization", "flow", "stream"])
def test_starting_after_the_passes_is_an_error(tmp_path, phase):
    partial, output = tmp_path / "partial.mlir", tmp_path / "module.vmfb"
    iree_compile(MATMUL, partial, *STOCK_HOST, f"--compile-to={phase}")
    for flags in WITH_HOST["host first"], WITH_HOST["one backend flag"], [NPU]:
        assert_one_error(
            iree_compile(partial, output, *flags, f"--compile-from={phase}", check=False), "--compile-from"
        )
    assert not output.exists()


def test_resuming_a_module_that_still_names_the_npu_is_an_error(tmp_path):
    partial = tmp_path / "partial.mlir"
    iree_compile(MATMUL, partial, *STOCK_HOST, NPU, "--compile-to=preprocessing")
    done = iree_compile(partial, tmp_path / "module.vmfb", "--compile-from=preprocessing", check=False)
    assert done.returncode == 1
    assert "--compile-from" in done.stderr.splitlines()[0]


@pytest.mark.parametrize(("phase", "devices"), [("abi", [NPU]), ("flow", [])])
def test_a_compile_can_be_split_around_the_passes(tmp_path, phase, devices):
    iree_compile(MATMUL, tmp_path / "partial.mlir", NPU, f"--compile-to={phase}")
    module = Compiled(tmp_path, MATMUL, NPU)
    module.path.unlink()
    iree_compile(tmp_path / "partial.mlir", module.path, *devices, f"--compile-from={phase}")
    assert_multiplies(module)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--coralnpu-target-cpu-features=+m,+d", "no feature '+d'"),
        ("--coralnpu-target-cpu-features=+f", "must have +m"),
        ("--coralnpu-target-abi=lp64", "expected ilp32 or ilp32f"),
        ("--coralnpu-dtcm-size-kb=0", "must be 1 to 1024 KiB"),
        ("--coralnpu-dtcm-size-kb=-4", "positive whole number"),
        ("--coralnpu-dtcm-size-kb=1025", "must be 1 to 1024 KiB"),
        ("--coralnpu-system=refrence", "one of reference, rvv"),
        ("--coralnpu-memory-latency=0", "must be 1 to 100000 cycles"),
        ("--coralnpu-linker-script-path=missing.ld", "No such file"),
        ("--coralnpu-linker-script-path=/dev/zero", "ITCM : ORIGIN"),
        ("--coralnpu-roofline-speedup-threshold=nan", "0 or more"),
        ("--coralnpu-roofline-speedup-threshold=-1", "0 or more"),
        ("--coralnpu-codegen=two\nlines", "expected tuned or general"),
    ],
)
def test_a_bad_value_is_one_line_and_leaves_no_output(tmp_path, flag, cause):
    done = iree_compile(MATMUL, tmp_path / "module.vmfb", NPU, flag, check=False)
    assert_one_error(done, flag.split("=")[0], cause)
    assert not (tmp_path / "module.vmfb").exists()


@pytest.mark.parametrize("flag", ["--coralnpu-dump-placement-to", "--coralnpu-dump-kernels-to"])
def test_a_report_that_cannot_be_written_is_an_error(tmp_path, flag):
    done = iree_compile(MATMUL, tmp_path / "module.vmfb", NPU, f"{flag}={MATMUL}/inside", check=False)
    assert_one_error(done, "cannot write", f"{MATMUL}/inside")


@pytest.mark.parametrize("codegen", ["tuned", "general"])
@pytest.mark.parametrize(
    ("flags", "itcm", "dtcm"),
    [
        ([], 8 << 10, (0x10000, 32 << 10)),
        (["--coralnpu-dtcm-size-kb=4"], 8 << 10, (0x100000, 4 << 10)),
        (["--coralnpu-system=production"], 8 << 10, (0x100000, 128 << 10)),
        (["--coralnpu-system=production", "--coralnpu-dtcm-size-kb=32"], 8 << 10, (0x10000, 32 << 10)),
        (HIGHMEM, 1 << 20, (0x100000, 1 << 20)),
    ],
)
def test_the_memory_flags_set_the_map(tmp_path, codegen, flags, itcm, dtcm):
    module = Compiled(tmp_path, MATMUL, NPU, f"--coralnpu-codegen={codegen}", *flags)
    assert_multiplies(module)
    memory = module.statistics[0]["memory"]
    assert (memory["itcm"]["size"], (memory["dtcm"]["start"], memory["dtcm"]["size"])) == (itcm, dtcm)


def test_a_linker_script_is_read(tmp_path):
    script = tmp_path / "my board.LD"
    script.write_bytes(
        b"MEMORY {\r\n\tITCM(rx): ORIGIN = 0, LENGTH = 1M\r\n\tDTCM(rw): ORIGIN = 0x100000, LENGTH = 64K\r\n}"
    )
    module = Compiled(tmp_path, MATMUL, NPU, f"--coralnpu-linker-script-path={script}")
    assert_multiplies(module)
    assert module.statistics[0]["memory"]["dtcm"]["size"] == 64 << 10


@pytest.mark.parametrize(
    ("flags", "codegen", "has_vectors"),
    [
        ([RVV_ONLY], "rvv", True),
        ([GENERAL, "--coralnpu-target-abi=ilp32f"], "general", True),
        (["--coralnpu-target-cpu-features=+m,+f"], "general", False),
    ],
)
def test_features_decide_the_code_that_is_dumped(tmp_path, flags, codegen, has_vectors):
    module = Compiled(
        tmp_path, MATMUL, *STOCK_HOST, NPU, ALL_ON_NPU, f"--coralnpu-dump-kernels-to={tmp_path}/a b", *flags
    )
    assert module.codegens == [codegen]
    assert_multiplies(module)
    [listing], [elf] = ((tmp_path / "a b").glob(pattern) for pattern in ("*.s", "*.elf"))
    assert ("vle32.v" in listing.read_text()) == has_vectors
    assert "mpause" in listing.read_text()
    header = elf.read_bytes()
    assert (header[:5], int.from_bytes(header[18:20], "little")) == (b"\x7fELF\x01", 243)


def test_another_iree_version_gets_a_message(tmp_path):
    """IREE is a copy of the real one, with another revision written into it."""
    libraries = Path(pytest.importorskip("iree.compiler._mlir_libs").__file__).parent
    for name in "iree-compile", "libIREECompiler.so":
        shutil.copy(libraries / name, tmp_path)
    with (tmp_path / "libIREECompiler.so").open("r+b") as file, mmap.mmap(file.fileno(), 0) as library:
        revision = library.find(b"5332c68297a68fafd596277d7686f91009ebf1cb")
        library[revision : revision + 40] = b"f" * 40

    plugin = f"--iree-load-plugin={environment()['CORALNPU_PLUGIN']}"
    done = execute(
        tmp_path / "iree-compile", plugin, MATMUL, NPU, "-o", tmp_path / "module.vmfb", check=False
    )
    (tmp_path / "libIREECompiler.so").unlink()
    assert done.returncode == 1
    assert "pip install iree-base-compiler==3.14.0" in done.stderr.splitlines()[0]
    assert "f" * 40 in done.stderr
    assert "Stack dump" not in done.stderr


def test_folded_weights_equal_those_of_irees_evaluator(tmp_path, shared):
    def hoisted(*flags):
        iree_compile(
            shared / "models/kws_int8.mlir", tmp_path / "flow.mlir", *STOCK_HOST, "--compile-to=flow", *flags
        )
        lines = (tmp_path / "flow.mlir").read_text().splitlines()
        return [line for line in lines if "util.global private @__hoisted" in line]

    expected = hoisted()
    assert len(expected) > 10
    assert hoisted(NPU, NEVER_WORTH_IT) == expected
