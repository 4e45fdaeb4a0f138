"""The report's figures, against the model's own shapes and a run's statistics."""

import json

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, GENERAL, compile_module, coralnpu
from dev.tflite import footprint, read_model
from tests.check.support import PRODUCT_AND_SORT, write
from tests.support import DIGITS, MATMUL, SEVEN, assert_one_line_failure


def report(*words):
    document = json.loads(coralnpu("report", "--format=json", *words).stdout)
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
    assert product["reason"] in text and sort["reason"] in text and "0 of 2 layers" in text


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
