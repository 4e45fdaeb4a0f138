"""Google's flags: their table, their spellings, and what each does to the kernels."""

import json
import re
import shutil
import sys
from pathlib import Path

import iree.compiler
import numpy as np
import pytest

from dev.command import (
    ALL_ON_NPU,
    CORALNPU,
    GENERAL,
    ROOT,
    RVV_ONLY,
    STOCK_HOST,
    compile_module,
    coralnpu,
    environment,
    execute,
    stock_tool,
)
from tests.plugin_support import NPU, Compiled, iree_compile
from tests.support import DATA, DIGITS, MATMUL, SEVEN, TUNED, matmul_operands

MIXED = DATA / "mixed.mlir"
SPEC = ROOT.parent / "shared/spec/interface.md"
CODEGENS = pytest.mark.parametrize("codegen", ["--coralnpu-codegen=tuned", GENERAL])

LARGE = """
func.func @main(%a: tensor<96x160xi32>, %b: tensor<160x80xi32>, %c: tensor<96x80xi32>) -> tensor<96x80xi32> {
  %0 = linalg.matmul ins(%a, %b : tensor<96x160xi32>, tensor<160x80xi32>)
                     outs(%c : tensor<96x80xi32>) -> tensor<96x80xi32>
  return %0 : tensor<96x80xi32>
}"""


def table_rows(text):
    rows = (line for line in text.splitlines() if line.startswith("| `"))
    return [[cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in rows]


def documented_flags():
    """The type and the default of each flag in the manual's table."""
    section = (ROOT / "docs/flags.md").read_text().split("## The plugin's flags")[1].split("\n## ")[0]
    return {name.strip("`"): (kind, default.strip("`")) for name, kind, default, _ in table_rows(section)}


def multiply_large(folder, *flags):
    """Checks the product, and gives the kernel's statistics and its entry in the register report."""
    report = [
        "--coralnpu-dump-register-allocation-report-format=json",
        f"--coralnpu-dump-register-allocation-report-dir={folder / 'registers'}",
    ]
    module = Compiled(folder, LARGE, NPU, RVV_ONLY, *report, *flags)
    rng = np.random.default_rng(1)
    a, b, c = (rng.integers(-99, 99, shape, np.int32) for shape in ((96, 160), (160, 80), (96, 80)))
    np.testing.assert_array_equal(module.run(a, b, c)[0], a @ b + c)
    # A general kernel adds to %c where it lies, so a kernel of copies goes before it.
    [statistics] = [it for it in module.statistics if "id" in it["dispatch"]]
    assert statistics["codegen"] == ("general" if GENERAL in flags else "rvv")
    reports = [json.loads(path.read_text()) for path in (folder / "registers").iterdir()]
    [entry] = [it for report in reports for it in report["dispatches"] if "matmul" in it["name"]]
    return statistics, entry


def assert_mixed_is_right(module):
    rng = np.random.default_rng(2)
    a, b = (rng.integers(-4, 5, (8, 8)).astype(np.float32) for _ in range(2))
    ascending, descending = module.run(a, b, results=2)
    np.testing.assert_array_equal(ascending, np.sort(a @ b))
    np.testing.assert_array_equal(descending, -np.sort(-(a @ b @ b)))
    assert sorted(record["codegen"] == "general" for record in module.statistics) == [
        False,
        False,
        True,
        True,
    ]


def test_the_manual_and_help_agree_on_names_types_and_defaults(tmp_path):
    printed = iree_compile(MATMUL, tmp_path / "unused", "--help").stdout
    lines = [line.strip() for line in printed.splitlines() if line.strip().startswith("--coralnpu-")]
    described = [re.fullmatch(r"(--[\w-]+)(=<\w+>)? .*\((\w+), default: (.*)\)", line) for line in lines]
    assert {match[1]: (match[3], match[4]) for match in described} == documented_flags()
    assert all((match[2] is None) == (match[3] == "bool") for match in described)


def test_each_pass_has_a_folder_of_lit_tests():
    plugin = f"--iree-load-plugin={environment()['CORALNPU_PLUGIN']}"
    listed = execute(stock_tool("iree-opt"), plugin, "--help").stdout
    passes = set(re.findall(r"^ +(--(?:coralnpu|pic)-[\w-]+)", listed, re.MULTILINE)) - set(
        documented_flags()
    )
    assert "--coralnpu-compile" in passes
    folders = {path.parent.name for path in ROOT.glob("lit/*/*.mlir")}
    assert {it.removeprefix("--").removeprefix("coralnpu-") for it in passes} <= folders


@pytest.mark.skipif(not SPEC.exists(), reason="needs ../shared")
def test_every_flag_of_googles_has_its_type_and_default():
    rows = table_rows(SPEC.read_text().split("## 1. Compiler flags")[1].split("\n## ")[0])[1:]
    features = re.search(r"Default features: `(.*?)`", SPEC.read_text())[1]
    # Google's compiler multiplies i16 on Zvt without naming the feature.
    features = features.replace("+zvti8i32mm", "+zvti8i32mm,+zvti16i32mm")
    assert len(rows) == 23
    for name, kind, default, _ in rows:
        kind = kind if kind in {"bool", "int", "double"} else "string"
        default = {"below": features, "off": "none"}.get(default, default.strip("`"))
        assert documented_flags()["--coralnpu-" + name.split("`")[1]] == (kind, default)


@CODEGENS
def test_spelling_out_every_default_changes_nothing(tmp_path, codegen):
    defaults = [
        f"{name}={'' if value == 'empty' else value}" for name, (_, value) in documented_flags().items()
    ]
    for name, flags in ("plain", []), ("spelled", defaults):
        done = iree_compile(MATMUL, tmp_path / name, NPU, *flags, codegen)
        assert done.stdout + done.stderr == ""
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "spelled").read_bytes()


@pytest.mark.parametrize(
    ("suffix", "is_on"), [("", True), ("=true", True), ("=1", True), ("=false", False), ("=0", False)]
)
def test_a_bool_is_spelled_as_in_llvm(tmp_path, suffix, is_on):
    iree_compile(
        MATMUL,
        tmp_path / "out",
        NPU,
        f"--coralnpu-link-executables{suffix}",
        "--coralnpu-dump-kernels-to",
        tmp_path,
    )
    assert (tmp_path / "linked.elf").exists() == is_on


def test_the_flags_of_googles_scripts_compile_in_silence(tmp_path):
    flags = [
        "--iree-hal-target-device=cpu=local",
        *STOCK_HOST[1:],
        "--iree-hal-default-device=cpu",
        "--iree-hal-target-device=npu=coralnpu",
        "--iree-global-opt-experimental-disable-conv-generalization",
        "--coralnpu-link-embedded=false",
    ]
    module = Compiled(tmp_path, MATMUL, *flags, RVV_ONLY)
    assert (module.printed, module.codegens) == ("", ["rvv"])


def test_the_command_takes_a_value_after_a_space(tmp_path):
    flags = [
        "--coralnpu-dtcm-size-kb",
        "0x10",
        "--coralnpu-dump-metrics-dir",
        "-",
        "--coralnpu-dump-metrics-format",
        "json",
    ]
    done = coralnpu("compile", *flags, ALL_ON_NPU, "--coralnpu-debug-symbols", MATMUL, "-o", tmp_path / "out")
    assert json.loads(done.stdout)["target"]["dtcm_kb"] == 16


IN_PROCESS = """
import sys
from iree.compiler.api import Session, Source

for flags in [sys.argv[2:], []]:
    session = Session()
    session.set_flags("--iree-hal-target-device=coralnpu", *flags)
    print(*(flag for flag in session.get_flags() if "coralnpu-" in flag), flush=True)
    invocation = session.invocation()
    assert invocation.parse_source(Source.open_file(session, sys.argv[1])) and invocation.execute()
"""


def test_a_session_of_the_c_api_has_flags_of_its_own(tmp_path):
    flags = [
        "link-executables",
        "stack-size-kb=8",
        "dump-metrics-format=json",
        f"dump-metrics-dir={tmp_path}",
    ]
    plugins = {"IREE_LOAD_PLUGINS": environment()["CORALNPU_PLUGIN"]}
    done = execute(
        sys.executable, "-c", IN_PROCESS, MATMUL, *(f"--coralnpu-{it}" for it in flags), env=plugins
    )
    first, second = (dict(flag.split("=", 1) for flag in line.split()) for line in done.stdout.splitlines())
    assert first["--coralnpu-link-executables"] == "true"
    assert {name: value or "empty" for name, value in second.items()} == {
        name: default for name, (_, default) in documented_flags().items()
    }
    [metrics] = tmp_path.iterdir()
    assert metrics.name == "linked.metrics.json"
    assert json.loads(metrics.read_text())["elf"]["regions"]["dtcm"]["stack"] == 8 << 10


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("stack-size-kb=0", "positive"),
        ("stack-size-kb=25", "leave less than 4 KiB"),
        ("stack-size-kb=2147483647", "leave less than 4 KiB"),
        ("dtcm-reserve-kb=-1", "0 or more"),
        ("dtcm-reserve-kb=28", "leave less than 4 KiB"),
        ("dtcm-buffers-per-operand=0", "positive"),
        ("num-vector-registers=-8", "positive"),
        ("max-loop-unrolling=1.5", "positive"),
        ("fast-math=maybe", "boolean"),
        ("embedded-linker-path=/no/such/lld", "no such program"),
        ("dump-affinity-profile-format=xml", "csv or json"),
        ("dump-register-allocation-report-format=csv", "none, pretty or json"),
        ("dump-metrics-format=JSON", "none, pretty or json"),
    ],
)
def test_a_bad_value_is_an_error(tmp_path, flag, cause):
    done = iree_compile(MATMUL, tmp_path / "out", NPU, f"--coralnpu-{flag}", check=False)
    assert done.returncode == 1
    assert f"--coralnpu-{flag.split('=')[0]}" in done.stderr
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "budget_kib", "stack_kib"),
    [
        ([], 32, 0),
        (["--coralnpu-stack-size-kb=16"], 12, 16),
        (["--coralnpu-dtcm-reserve-kb=21"], 4, 4),
        (["--coralnpu-dtcm-buffers-per-operand=4"], 8, 0),
    ],
)
def test_tiles_keep_to_their_budget(tmp_path, flags, budget_kib, stack_kib):
    memory = multiply_large(tmp_path, *flags)[0]["memory"]
    assert budget_kib << 9 < memory["dtcm"]["used"] <= budget_kib << 10
    assert memory["stack"]["size"] == stack_kib << 10


def test_a_general_kernel_keeps_to_its_stack(tmp_path):
    source = DATA / "stack_buffer.mlir"
    values = np.random.default_rng(3).permutation(1200).astype(np.int32)
    for flags, sizes in ([], range(4097, 32768)), (["--coralnpu-stack-size-kb=20"], [20 << 10]):
        module = Compiled(tmp_path, source, NPU, *flags)
        np.testing.assert_array_equal(module.run(values)[0], np.argsort(values))
        assert module.statistics[-1]["memory"]["stack"]["size"] in sizes

    done = iree_compile(source, tmp_path / "out", NPU, "--coralnpu-stack-size-kb=5", check=False)
    assert re.match(r".*stack_buffer.mlir:4:\d+: error: .* --coralnpu-stack-size-kb allows", done.stderr)


@CODEGENS
def test_a_kernel_keeps_to_its_vector_registers(tmp_path, codegen):
    assert multiply_large(tmp_path, codegen)[1]["vector_registers_count"] > 12
    limited = multiply_large(tmp_path, codegen, "--coralnpu-num-vector-registers=12")[1]
    assert 0 < limited["vector_registers_count"] <= 12


@CODEGENS
def test_unrolling_copies_the_multiply_no_more_than_allowed(tmp_path, codegen):
    def multiplies(limit):
        kernels = tmp_path / f"kernels{limit}"
        multiply_large(
            tmp_path,
            codegen,
            f"--coralnpu-max-loop-unrolling={limit}",
            f"--coralnpu-dump-kernels-to={kernels}",
        )
        [listing] = kernels.glob("*matmul*.s")
        return len(re.findall(r" (vmul|vmacc|vmadd)\.", listing.read_text()))

    # Rows, columns and the reduction may each be unrolled.
    assert multiplies(1) == 1
    assert 1 < multiplies(2) <= 2**3 < multiplies(32)


def test_a_network_is_exact_under_every_limit_at_once(tmp_path):
    limits = [
        "stack-size-kb=20",
        "dtcm-buffers-per-operand=2",
        "num-vector-registers=16",
        "max-loop-unrolling=2",
    ]
    runs = []
    for flags in [], [f"--coralnpu-{limit}" for limit in limits]:
        module = compile_module(DIGITS, tmp_path, [ALL_ON_NPU, *flags])
        runs.append(module.run([np.load(SEVEN)], results=2))
        assert all(it["codegen"] in TUNED for it in module.placement)
    for free, limited in zip(runs[0].outputs, runs[1].outputs, strict=True):
        np.testing.assert_array_equal(limited, free)
    assert max(record["memory"]["dtcm"]["used"] for record in runs[1].statistics) <= 8 << 10


def test_linked_kernels_are_one_program_with_the_same_results(tmp_path):
    kernels = tmp_path / "kernels"
    module = Compiled(
        tmp_path, MIXED, NPU, "--coralnpu-link-executables", f"--coralnpu-dump-kernels-to={kernels}"
    )
    assert_mixed_is_right(module)
    assert sorted(path.name for path in kernels.iterdir()) == ["linked.elf", "linked.s"]
    entries = re.findall(r"# entry: (\w+)", (kernels / "linked.s").read_text())
    assert len(set(entries)) >= 3
    assert all(
        dispatch["name"].encode() in (kernels / "linked.elf").read_bytes() for dispatch in module.placement
    )


def test_kernels_that_fit_only_in_turn_cannot_be_linked(tmp_path):
    sizes = [
        kernel["itcm_bytes"] for it in Compiled(tmp_path, MIXED, NPU).placement for kernel in it["kernels"]
    ]
    script = tmp_path / "board.ld"
    itcm_kib = -(-max(sizes) // 1024)
    script.write_text(
        f"MEMORY {{ ITCM : ORIGIN = 0, LENGTH = {itcm_kib} * 1K DTCM : ORIGIN = 64K, LENGTH = 32K }}"
    )
    flags = [NPU, f"--coralnpu-linker-script-path={script}"]
    module = Compiled(tmp_path, MIXED, *flags)
    assert_mixed_is_right(module)
    assert module.statistics[0]["memory"]["itcm"]["size"] == itcm_kib << 10

    done = iree_compile(MIXED, tmp_path / "out", *flags, "--coralnpu-link-executables", check=False)
    assert re.search(
        rf"mixed.mlir:\d+:\d+: error: .* take \d+ bytes together and ITCM holds {itcm_kib << 10}", done.stderr
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("has_symbols", [False, True])
def test_the_linkers_artifacts_are_kept_with_or_without_symbols(tmp_path, has_symbols):
    flags = ["--coralnpu-keep-linker-artifacts", f"--coralnpu-debug-symbols={int(has_symbols)}"]
    module = Compiled(tmp_path, MIXED, NPU, *flags)
    [kept] = map(Path, re.findall(r"linker artifacts are kept in (.*)", module.printed))
    files = {path.name: path.read_bytes() for path in kept.iterdir()}
    shutil.rmtree(kept)
    assert_mixed_is_right(module)
    for dispatch in module.placement:
        stem = dispatch["kernels"][0]["file"]
        assert (dispatch["name"].encode() in files[f"{stem}.elf"]) == has_symbols
        if dispatch["codegen"] == "general":
            assert b"SECTIONS" in files[f"{stem}.ld"]
            assert (b".debug_line" in files[f"{stem}.out"]) == has_symbols
            assert files[f"{stem}.o"].startswith(b"\x7fELF")


def test_the_users_linker_links_and_its_failure_is_an_error(tmp_path):
    lld = Path(iree.compiler.__file__).with_name("_mlir_libs") / "iree-lld"
    linker, log = tmp_path / "my linker", tmp_path / "log"
    linker.write_text(f'#!/bin/sh\necho ran >>"{log}"\nexec "{lld}" "$@"\n')
    linker.chmod(0o755)
    flags = [*STOCK_HOST, NPU, ALL_ON_NPU, GENERAL, f"--coralnpu-embedded-linker-path={linker}"]
    a, b = matmul_operands()
    np.testing.assert_array_equal(Compiled(tmp_path, MATMUL, *flags).run(a, b)[0], a @ b)
    assert "ran" in log.read_text()

    linker.write_text("#!/bin/sh\necho 'lld: error: out of order' >&2\nexit 1\n")
    done = iree_compile(MATMUL, tmp_path / "out", *flags, check=False)
    assert done.returncode == 1
    assert "--coralnpu-embedded-linker-path: linking failed: out of order" in done.stderr


def test_the_users_linker_may_have_a_relative_path(tmp_path):
    (tmp_path / "lld").symlink_to(Path(iree.compiler.__file__).with_name("_mlir_libs") / "iree-lld")
    flags = [ALL_ON_NPU, GENERAL, "--coralnpu-embedded-linker-path=./lld", "--coralnpu-dump-placement-to=-"]
    done = execute("env", "-C", tmp_path, CORALNPU, "compile", MATMUL, "-o", "out", *flags)
    assert [it["codegen"] for it in json.loads(done.stdout)["dispatches"]] == ["general"]
