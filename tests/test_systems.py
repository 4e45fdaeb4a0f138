"""`--system`: what is planned, run and reported on each chip and board, and what is refused."""

import json
import re

import numpy as np
import pytest

import coralnpu as package
from dev.command import DMA, compile_module, coralnpu, input_flags
from dev.linalg import Function
from dev.tflite import run_tflite_micro
from tests.support import DIGITS, MATMUL, SEVEN, assert_one_line_failure, matmul_operands

X = np.load(SEVEN)
NAMES = ["reference", "rvv", "production", "highmem", "ddr", "newest-bus"]
SEVEN_FLAG = f"--input=@{SEVEN}"


def cycles(run):
    return sum(record["cycles"]["total"] for record in run.statistics)


def board(folder, keys, base="reference"):
    path = folder / "board.toml"
    path.write_text(f'base = "{base}"\n{keys}\n')
    return f"--system={path}"


def product(folder, rows, depth, columns):
    """A matrix product with constant weights: its source, and its inputs."""
    f = Function()
    x = f.argument(np.ones((rows, depth), np.float32))
    w = f.constant(np.random.default_rng(0).integers(-9, 9, (depth, columns)).astype(np.float32))
    body = ["%p = arith.mulf %a, %b : f32", "%r = arith.addf %p, %out : f32"]
    result = f.generic("mk,kn->mn", [x, w], f.fill([rows, columns], 0, np.float32), body, x.data @ w.data)
    return f.finish([result], folder)[:2]


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """For each built-in system, the module and its run with no flag."""
    modules = {it: compile_module(DIGITS, tmp_path_factory.mktemp(it), [f"--system={it}"]) for it in NAMES}
    return {name: (module, module.run([X], results=2)) for name, module in modules.items()}


def test_a_module_runs_on_the_system_that_it_was_compiled_for(digits):
    expected = run_tflite_micro(DIGITS.read_bytes(), [X])
    for name, (_, run) in digits.items():
        np.testing.assert_equal(run.outputs, expected)
        systems = {(it["system"]["name"], it["system"]["unmeasured"]) for it in run.statistics}
        assert systems == {(name, name == "newest-bus")}
    took = {name: cycles(run) for name, (_, run) in digits.items()}
    assert took["newest-bus"] < took["reference"] < took["ddr"]
    assert "zvt" not in {it["codegen"] for it in digits["rvv"][1].statistics}
    dtcm = digits["production"][1].statistics[0]["memory"]["dtcm"]
    assert (dtcm["start"], dtcm["size"]) == (0x100000, 128 << 10)


def test_each_built_in_system_prints_as_a_file_that_means_the_same(digits, tmp_path):
    assert [line.split()[0] for line in coralnpu("systems").stdout.splitlines()] == NAMES
    assert_one_line_failure(coralnpu("systems", "sram", check=False), "sram")
    for name, encoding in ("reference", "utf-8-sig"), ("ddr", "utf-16"):
        path = tmp_path / f"{name}.TOML"
        path.write_text(coralnpu("systems", name).stdout, encoding=encoding, newline="\r\n")
        module = compile_module(DIGITS, tmp_path, ["--system", str(path)])
        assert module.path.read_bytes() == digits[name][0].path.read_bytes()
    assert compile_module(DIGITS, tmp_path, []).path.read_bytes() == digits["reference"][0].path.read_bytes()


def test_a_stored_module_can_be_run_on_another_system(digits):
    module, own = digits["reference"]
    far = module.run([X], "--system=ddr", results=2)
    assert far.statistics[0]["system"]["weights_latency"] == 100
    assert cycles(own) < cycles(far) < cycles(module.run([X], "--coralnpu_memory_latency=100", results=2))
    assert cycles(module.run([X], "--system=ddr", "--coralnpu_memory_latency=10", results=2)) == cycles(own)
    by_variable = coralnpu("run", module.path, SEVEN_FLAG, "--layers", env={"CORALNPU_SYSTEM": "ddr"})
    assert f"{cycles(far):,}" in by_variable.stdout


def test_a_stored_module_is_refused_by_a_system_that_lacks_what_it_needs(digits, matmul, tmp_path):
    def refusal(module, system, inputs=(X,)):
        return coralnpu("run", module.path, *input_flags(tmp_path, inputs), system, check=False)

    assert_one_line_failure(refusal(matmul, "--system=rvv", matmul_operands()), "Zvt", "'rvv' lacks")
    assert_one_line_failure(refusal(digits["production"][0], "--system=reference"), "128 KiB of DTCM")
    tiny = board(tmp_path, "[memory.sram]\nsize_kib = 1")
    assert_one_line_failure(refusal(digits["reference"][0], tiny), "does not fit", "has 1024")


def test_the_planner_plans_for_the_memories(tmp_path):
    source, inputs = product(tmp_path, 256, 96, 96)
    blind = compile_module(source, tmp_path / "blind", ["--system=rvv"])
    for keys in "[memory.sram]\nlatency = 200", "requests_in_flight = 16\n[memory.sram]\nlatency = 1":
        system = board(tmp_path, keys, "rvv")
        planned, unplanned = compile_module(source, tmp_path, [system]).run(inputs), blind.run(inputs, system)
        np.testing.assert_equal(planned.outputs, unplanned.outputs)
        assert cycles(planned) < cycles(unplanned)


def test_flags_change_the_system(tmp_path):
    flags = ["--system=ddr", "--coralnpu-dtcm-size-kb=64", "--coralnpu-memory-latency=7"]
    flags += ["--coralnpu-target-cpu-features=+m,+f,+zvl128b,+zve32f"]
    [record] = compile_module(MATMUL, tmp_path, flags).run(matmul_operands()).statistics
    assert (record["codegen"], record["memory"]["dtcm"]["size"]) == ("rvv", 64 << 10)
    assert (record["system"]["weights_latency"], record["system"]["arena_latency"]) == (7, 7)
    words = ["compile", MATMUL, "-o", tmp_path / "a.vmfb", board(tmp_path, "dma_engine = false"), DMA]
    assert_one_line_failure(coralnpu(*words, check=False), "'board' has no DMA engine")


@pytest.mark.parametrize("shape", [(16, 128, 512), (1, 256, 256), (64, 64, 64)])
def test_fetching_by_dma_is_chosen_only_where_it_pays(shape, tmp_path):
    source, inputs = product(tmp_path, *shape)
    plain, fetching = (
        compile_module(source, tmp_path, [board(tmp_path, f"fetch_by_dma = {it}", "rvv")]).run(
            inputs, "--coralnpu_stats_collect=dma"
        )
        for it in ("false", "true")
    )
    np.testing.assert_equal(fetching.outputs, plain.outputs)
    assert cycles(fetching) <= cycles(plain)
    if shape == (16, 128, 512):
        transfers = fetching.statistics[0]["dma"]
        assert transfers and all(it["end"] - it["start"] >= it["bytes"] // 16 * 20 for it in transfers)


@pytest.mark.parametrize(
    ("element", "total", "option"), [("i16", "i32", "zvti16i32mm"), ("bf16", "f32", "zvtf16f32mm")]
)
def test_the_optional_multiplies_need_their_features(element, total, option, tmp_path):
    factor, result = f"tensor<32x32x{element}>", f"tensor<32x32x{total}>"
    source = tmp_path / "product.mlir"
    source.write_text(f"""
func.func @main(%a: {factor}, %b: {factor}, %c: {result}) -> {result} {{
  %0 = linalg.matmul ins(%a, %b : {factor}, {factor}) outs(%c : {result}) -> {result}
  return %0 : {result}
}}""")
    base = "--coralnpu-target-cpu-features=+m,+f,+zvl128b,+zve32f,+zvfbfwma,+zvtbase"
    for flags, expected in ([], "zvt"), ([base], "rvv"), ([f"{base},+{option}"], "zvt"):
        assert compile_module(source, tmp_path, flags).placement[-1]["codegen"] == expected


def test_reports_give_milliseconds_flash_and_ram(tmp_path):
    system = board(tmp_path, "clock_mhz = 62.5\nweights = 'ddr'", "newest-bus")
    page, trace = tmp_path / "report.html", tmp_path / "trace.json"
    report = json.loads(coralnpu("report", DIGITS, system, "--no-advice", "--format=json", "-o", page).stdout)
    totals = report["totals"]
    assert (report["system"]["name"], report["clock_mhz"]) == ("board", 62.5)
    assert totals["milliseconds"] == pytest.approx(totals["cycles"] / 62_500)
    assert totals["flash_bytes"] > sum(it["itcm_bytes"] or 0 for it in report["layers"])
    assert totals["ram_bytes"] >= X.nbytes
    layers = coralnpu("run", DIGITS, SEVEN_FLAG, system, "--layers", "--profile", trace).stdout
    for text in (
        coralnpu("report", DIGITS, system, "--no-advice").stdout,
        layers,
        page.read_text(),
        trace.read_text(),
    ):
        assert (
            f"ms at 62.5 MHz, {totals['flash_bytes']:,} bytes of flash and {totals['ram_bytes']:,} of RAM"
            in text
        )
        assert "100 for weights and 10 for the arena" in text and "unmeasured" in text
    spans = [it for it in json.loads(trace.read_text())["traceEvents"] if it["ph"] == "X"]
    assert max(it["ts"] + it["dur"] for it in spans) == pytest.approx(1000 * totals["milliseconds"], rel=0.01)
    assert (
        "unmeasured" in coralnpu("run", DIGITS, SEVEN_FLAG, system, "--coralnpu_stats_format=pretty").stderr
    )


def test_a_model_that_does_not_fit_is_an_error_with_the_bytes(tmp_path):
    output = tmp_path / "model.vmfb"

    def compile_with(kib):
        system = board(tmp_path, f"[memory.sram]\nsize_kib = {kib}")
        return coralnpu("compile", DIGITS, "-o", output, system, check=False)

    done = compile_with(1)
    assert_one_line_failure(done, "does not fit the system 'board'", "has 1024")
    least = -(-int(re.search(r"need (\d+) bytes", done.stderr)[1]) // 1024)
    assert (compile_with(least - 1).returncode, output.exists()) == (1, False)
    assert compile_with(least).returncode == 0
    coralnpu("run", output, SEVEN_FLAG)


def test_only_the_reference_soc_overflows_into_ddr(tmp_path):
    f = Function()
    x = f.argument(np.ones(5 << 18, np.float32))
    doubled = f.generic(
        "n->n", [x], f.fill([5 << 18], 0, np.float32), ["%r = arith.addf %a, %a : f32"], 2 * x.data
    )
    source, inputs, _ = f.finish([doubled], tmp_path)
    np.testing.assert_equal(compile_module(source, tmp_path, []).run(inputs).outputs[0], 2 * x.data)
    done = coralnpu("compile", source, "-o", tmp_path / "a.vmfb", "--system=ddr", check=False)
    assert_one_line_failure(done, "its arena and state need", f"has {4 << 20}")


@pytest.mark.parametrize("command", ["compile", "run", "verify", "report", "check", "export"])
def test_every_command_names_the_fault_of_a_system(command, tmp_path):
    output = ["-o", tmp_path / "out"] if command in ("compile", "export") else []
    for system, cause in [
        (board(tmp_path, "\ndtcm = 4"), "board.toml:3:1: unknown key `dtcm`"),
        ("--system=refrence", "one of reference, rvv"),
        (f"--system={tmp_path}/missing.toml", "missing.toml: No such file"),
        (f"--system={tmp_path}", "Is a directory"),
    ]:
        assert_one_line_failure(coralnpu(command, DIGITS, *output, system, check=False), cause)
    assert not (tmp_path / "out").exists()


def test_verify_and_check_compile_for_the_system():
    coralnpu("verify", DIGITS, "--system=production", "--samples=1")
    assert "128" in coralnpu("check", DIGITS, "--exact", "--system=production").stdout


def test_python_compiles_for_a_system_or_runs_a_module_on_one(digits):
    def took(path, **keys):
        model = package.load(path, **keys)
        model(X)
        return model.cycles

    stored, own = digits["reference"]
    assert took(DIGITS, system="ddr") == took(digits["ddr"][0].path) == cycles(digits["ddr"][1])
    assert took(stored.path, system="ddr") == cycles(stored.run([X], "--system=ddr", results=2))
    assert took(stored.path) == cycles(own)
    for path in DIGITS, stored.path:
        with pytest.raises(package.ModelError, match="unknown system"):
            package.load(path, system="sram")
