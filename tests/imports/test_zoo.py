"""Every published TFLite model in ../shared, and every TFLite case of its faults, with no flags."""

import json

import numpy as np
import pytest

from dev.command import ROOFLINE, ROOT, compile_module, coralnpu
from dev.tflite import read_model, schema
from tests.support import assert_one_line_failure

SHARED = ROOT.parent / "shared"
FAULTS = SHARED / "faults"

#: The tensors before a custom operator.
CUTS = {"posenet_decoder": ["--output-tensors=float_heatmaps,float_short_offsets,float_mid_offsets"]}
FOR_ANOTHER_NPU = "himax_fd_vela"

MODELS = [
    path
    for folder in ("zoo", "models")
    for path in sorted((SHARED / folder).glob("*.tflite"))
    if path.stem != FOR_ANOTHER_NPU
]
CASES = json.loads((FAULTS / "cases.json").read_text()) if FAULTS.is_dir() else []


def sorting_layers(path):
    """The names of the layers that sort or suppress, which alone may be on the host."""
    model, kinds = read_model(path.read_bytes()), schema.BuiltinOperator
    builtins = {kinds.TOPK_V2, kinds.NON_MAX_SUPPRESSION_V4, kinds.NON_MAX_SUPPRESSION_V5}
    sorts = [
        code.builtinCode in builtins or code.customCode == b"TFLite_Detection_PostProcess"
        for code in model.operatorCodes
    ]
    return {
        graph.tensors[operator.outputs[0]].name.decode().split(";")[0]
        for graph in model.subgraphs
        for operator in graph.operators or ()
        if sorts[operator.opcodeIndex]
    }


def assert_only_sorting_is_on_the_host(path, dispatches):
    assert {it["layer"] for it in dispatches if it["device"] != "npu"} <= sorting_layers(path)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_published_model_equals_its_reference_on_20_inputs(path, tmp_path):
    placement = tmp_path / "placement.json"
    flags = ["--samples=20", f"--coralnpu-dump-placement-to={placement}", *CUTS.get(path.stem, [])]
    printed = coralnpu("verify", path, *flags).stdout
    assert "\nOK: the results agree with " in printed
    assert_only_sorting_is_on_the_host(path, json.loads(placement.read_text())["dispatches"])


@pytest.mark.parametrize("command", ["verify", "check"])
@pytest.mark.parametrize(
    ("name", "says"),
    [(FOR_ANOTHER_NPU, ["ethos-u", "NPU"]), ("posenet_decoder", ["PosenetDecoderOp", "--output-tensors"])],
    ids=["vela", "posenet"],
)
def test_a_model_that_cannot_run_whole_is_refused_with_a_remedy(command, name, says, shared):
    assert_one_line_failure(coralnpu(command, shared / f"zoo/{name}.tflite", check=False), *says)


@pytest.mark.parametrize("flags", [[], [ROOFLINE]], ids=["npu", "roofline"])
@pytest.mark.parametrize(
    "case", [it for it in CASES if it["file"].endswith(".tflite")], ids=lambda it: it["name"]
)
def test_a_fault_gives_its_expected_values(case, flags, tmp_path):
    if flags and case["name"] == "subnormal":
        pytest.skip("the host flushes subnormals")
    inputs, expected = (
        [np.load(FAULTS / f"{case['name']}.{kind}{index}.npy") for index in range(count)]
        for kind, count in [("input", case["inputs"]), ("expected", case["results"])]
    )
    module = compile_module(FAULTS / case["file"], tmp_path, [*flags, *case.get("flags", [])])
    for got, wanted in zip(module.run(inputs, results=len(expected)).outputs, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if wanted.dtype.kind in "fc" else 1
        np.testing.assert_allclose(got + 0.0, wanted + 0.0, rtol=0, atol=case["tolerance"] * size)
    if not flags:
        assert_only_sorting_is_on_the_host(FAULTS / case["file"], module.placement)
