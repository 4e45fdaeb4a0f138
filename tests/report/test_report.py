"""The report's figures, against the model's own shapes and a run's statistics."""

import json

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, GENERAL, compile_module, coralnpu
from dev.tflite import footprint, read_model
from tests.check.support import PRODUCT_AND_SORT, write
from tests.report.support import network
from tests.support import DIGITS, MATMUL, SEVEN, assert_one_line_failure


def report(*words):
    document = json.loads(coralnpu("report", "--format=json", "--no-advice", *words).stdout)
    assert document["schema"] == "coralnpu.report.v1"
    return document


def test_layers_have_the_models_names_and_the_runs_costs(tmp_path):
    records = compile_module(DIGITS, tmp_path).run([np.load(SEVEN)], results=2).statistics
    document = report(DIGITS, ALL_ON_NPU, f"--input=@{SEVEN}")
    layers, totals = document["layers"], document["totals"]
    names = {tensor.name.decode() for tensor in read_model(DIGITS.read_bytes()).subgraphs[0].tensors}
    assert {layer["layer"] for layer in layers} <= names
    assert totals["macs"] == totals["npu_macs"] == footprint(DIGITS.read_bytes()).macs
    assert totals["cycles"] == sum(record["cycles"]["total"] for record in records)

    keys = ("layer", "codegen", "cycles", "cycles_basis", "bytes_moved", "itcm_bytes", "dtcm_bytes")
    assert [[layer[key] for key in keys] for layer in layers if layer["runs"]] == [
        [
            *(
                it["dispatch"]["layer"],
                it["codegen"],
                it["cycles"]["total"],
                "estimate",
                it["external_bytes"],
            ),
            *(it["memory"]["itcm"]["used"], it["memory"]["dtcm"]["used"] + it["memory"]["stack"]["size"]),
        ]
        for it in records
    ]
    for layer in [layer for layer in layers if layer["macs"]]:
        peak = {"rvv": 32, "zvt": 256}[layer["codegen"]]
        assert layer["share_of_peak"] == pytest.approx(layer["macs"] / layer["cycles"] / peak)


def test_roofline_times_show_only_where_they_decided(tmp_path):
    text = coralnpu("report", DIGITS, "--no-advice", "-o", tmp_path / "page.html").stdout
    assert text.startswith("On the system 'reference': ")
    assert not any(
        "roofline model" in it or "worth it" in it for it in (text, (tmp_path / "page.html").read_text())
    )


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """A network whose first tensors outgrow DTCM, and its report."""
    contents = network(blocks=3)
    return contents, report(write(tmp_path_factory.mktemp("planned") / "m.tflite", contents))


def test_rows_name_their_operators_with_the_models_types(planned):
    contents, document = planned
    graph = read_model(contents).subgraphs[0]
    types = {it.name.decode(): "x".join(map(str, it.shape)) + "xi8" for it in graph.tensors}
    rows = [it["operators"] for it in document["layers"] if it["macs"]]
    assert all(it["outputs"] == [types[it["name"]]] for row in rows for it in row)
    # The three blocks share one dispatch's code.
    fused = [[(it["kind"], it["name"]) for it in row] for row in rows if len(row) > 1]
    assert fused == [[("CONV_2D", f"mix{it}"), ("ADD", f"add{it}")] for it in range(3)]
    assert {it["device"] for it in document["layers"]} == {"npu"}


def test_the_summary_adds_up_and_a_cascade_counts_its_macs_once(planned):
    contents, document = planned
    layers, totals = document["layers"], document["totals"]
    assert totals["macs"] == footprint(contents).macs
    cycles = [it["cycles"] or 0 for it in layers]
    assert [cycles[it] for it in document["costliest"]] == sorted(cycles, reverse=True)[:5]
    assert [it["share"] or 0 for it in layers] == pytest.approx(np.divide(cycles, totals["cycles"]))
    kinds = {it["kind"]: it["cycles"] for it in document["kinds"]}
    assert sum(kinds.values()) == totals["cycles"]
    assert kinds["DEPTHWISE_CONV_2D"] == sum(
        n for it, n in zip(layers, cycles, strict=True) if it["layer"] == "down"
    )
    [cascade] = document["cascades"]
    assert {"wide", "down"} <= {layers[it]["layer"] for it in cascade["layers"]} and cascade["pieces"] > 1


def test_a_stored_cascade_has_the_models_order_and_units(planned, tmp_path):
    contents, document = planned
    (tmp_path / "model.tflite").write_bytes(contents)
    module = compile_module(tmp_path / "model.tflite", tmp_path)
    table = coralnpu("run", module.path, "--input=1x64x64x3xi8=1", "--layers").stdout
    rows = [line.split() for line in table.splitlines() if " npu " in line]
    expected = [(it["layer"], it["codegen"]) for it in document["layers"] if it["runs"]]
    assert [(row[0], row[3]) for row in rows] == expected and ("wide", "zvt") in expected


def test_the_arena_holds_the_input_and_the_result(planned):
    document = planned[1]
    blocks = document["arena"]
    ends = {it["role"]: it for it in blocks}
    assert (ends["input"]["bytes"], ends["input"]["first"]) == (64 * 64 * 3, 0)
    assert (ends["result"]["bytes"], ends["result"]["last"]) == (10, len(document["layers"]) - 1)
    assert max(it["offset"] + it["bytes"] for it in blocks) == document["totals"]["ram_bytes"]


def test_what_bounds_a_layer_follows_the_system(planned, tmp_path):
    timed = [it for it in planned[1]["layers"] if it["cycles"]]
    assert all(0 < it["floor_cycles"] <= it["cycles"] for it in timed)
    bounds = {it["layer"]: it["bound"] for it in timed if it["macs"]}
    assert (bounds["down"], bounds["classes"]) == ("vector", "bus")
    product = """!t = tensor<96x96xf32>
    func.func @f(%a: !t) -> !t {
      %b = stablehlo.dot %a, %a : (!t, !t) -> !t
      return %b : !t
    }"""
    model = write(tmp_path / "m.mlir", product)
    fast = write(tmp_path / "fast.toml", "base = 'newest-bus'\ndtcm_kib = 128\n[memory.sram]\nlatency = 1")
    code = write(tmp_path / "code.toml", "base = 'ddr'\n[memory.ddr]\nlatency = 50000")
    systems = [f"--system={it}" for it in (fast, "reference", code)]
    entries = json.loads(coralnpu("report", model, *systems, "--format=json").stdout)["entries"]
    array, bus, loading = (it["report"]["layers"][0] for it in entries)
    assert [it["bound"] for it in (array, bus, loading)] == ["array", "bus", "loading"]
    assert array["limits"]["array"] == pytest.approx(96**3 / 64, rel=0.01)
    # The operand and the result, in rows of 16 bytes that take 12 cycles each.
    assert bus["limits"]["bus"] >= 2 * 96 * 96 * 4 / 16 * 12


def test_models_and_systems_side_by_side(tmp_path):
    small = write(tmp_path / "small.toml", "base = 'rvv'\n[memory.sram]\nsize_kib = 6")
    words = [DIGITS, MATMUL, "--system=reference", "--system", small]
    text = coralnpu("report", *words, "-o", tmp_path / "all.json").stdout
    entries = json.loads((tmp_path / "all.json").read_text())["entries"]
    assert [(it["model"], it["system"]) for it in entries] == [
        (model.name, system) for model in (DIGITS, MATMUL) for system in ("reference", "small")
    ]
    assert entries[0]["report"] == report(DIGITS) and entries[2]["report"] == report(MATMUL)
    assert entries[1]["report"] is None and entries[1]["failure"] in text and "6144" in entries[1]["failure"]
    totals = entries[2]["report"]["totals"]
    assert {f"{totals[it]:,}" for it in ("cycles", "flash_bytes", "ram_bytes")} <= set(
        text.splitlines()[3].split()
    )
    assert_one_line_failure(
        coralnpu("report", DIGITS, "--system=rvv", "--system=no", check=False), "unknown system"
    )


def test_a_host_layer_has_a_reason_and_no_cycles(tmp_path):
    model = write(tmp_path / "m.mlir", PRODUCT_AND_SORT)
    text = coralnpu(
        "report", model, "--coralnpu-roofline-speedup-threshold=1e9", "-o", tmp_path / "r.JSON"
    ).stdout
    product, sort = json.loads((tmp_path / "r.JSON").read_text())["layers"]
    assert (product["device"], product["macs"], product["cycles"]) == ("host", 64**3, None)
    # 2 x 64^3 operations and 64^2 for the fill, at 8 a nanosecond.
    assert product["reason"].startswith("not worth it: NPU ") and product["reason"].endswith(", host 66 µs")
    assert (sort["verdict"], sort["bytes_moved"]) == ("unsupported", 2 * 64 * 64 * 4)
    assert (
        "roofline" in text
        and product["reason"] in text
        and sort["reason"] in text
        and "0 of 2 layers" in text
    )


FUNCTIONS = """
func.func @other(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32> loc("elsewhere")
  return %y : tensor<8xf32>
}
func.func @thrice(%x: tensor<16x16xf32>, %unread: tensor<?xui8>, %half: tensor<?x2xbf16>, %start: index)
    -> (tensor<16x16xf32>, tensor<?x2xbf16>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %start to %c4 step %c1 iter_args(%a = %x) -> tensor<16x16xf32> {
    %b = stablehlo.dot %a, %x : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32> loc("step")
    scf.yield %b : tensor<16x16xf32>
  }
  return %y, %half : tensor<16x16xf32>, tensor<?x2xbf16>
}
"""


def test_one_function_is_run_on_made_up_arguments_and_a_loop_adds_up(tmp_path):
    model = write(tmp_path / "m.mlir", FUNCTIONS)
    [layer] = report(model, ALL_ON_NPU, "--function=thrice")["layers"]
    assert (layer["layer"], layer["runs"], layer["macs"]) == ("step", 3, 3 * 16**3)
    assert_one_line_failure(coralnpu("report", model, check=False), model, "other, thrice", "--function")


def test_a_host_layer_in_a_loop_of_constant_bounds_counts_each_run(tmp_path):
    model = write(tmp_path / "m.mlir", FUNCTIONS.replace("%start to", "%c1 to"))
    [layer] = report(model, "--coralnpu-roofline-speedup-threshold=1e9", "--function=thrice")["layers"]
    assert (layer["device"], layer["runs"], layer["macs"]) == ("host", 3, 3 * 16**3)


def test_general_code_and_a_slower_memory_are_reported():
    near, far = (report(MATMUL, GENERAL, f"--coralnpu_memory_latency={it}") for it in (10, 100))
    assert [layer["codegen"] for layer in near["layers"]] == ["general"]
    assert far["memory_latency"] == 100 and far["totals"]["cycles"] > near["totals"]["cycles"]


def test_a_failure_leaves_no_page(tmp_path, matmul):
    page, model = tmp_path / "page.html", write(tmp_path / "m.mlir", MATMUL.read_text())
    for words, part in [
        ([model, "-o", page, "--input=1xf32=0", "--input=1xf32=0"], "--input=1xf32=0"),
        ([matmul.path, "-o", page], "already compiled"),
        ([model, "-o", page, "--format=csv"], "text or json"),
        ([model, "-o", page, "--layer"], "--layer"),
        ([model, "-o", model], "is the input"),
        ([model, "-o", tmp_path / "no/page.html"], "folder does not exist"),
    ]:
        done = coralnpu("report", *words, check=False)
        assert_one_line_failure(done, part)
        assert not done.stdout and list(tmp_path.iterdir()) == [model]
