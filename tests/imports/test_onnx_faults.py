"""The ONNX models of ../shared/faults."""

import json

import numpy as np
import pytest

from dev.command import ROOT, compile_module

FOLDER = ROOT.parent / "shared/faults"
LISTED = json.loads((FOLDER / "cases.json").read_text()) if FOLDER.is_dir() else []


@pytest.mark.parametrize(
    "case", [it for it in LISTED if it["file"].endswith(".onnx")], ids=lambda it: it["name"]
)
def test_it_gives_its_values(case, tmp_path):
    inputs, expected = (
        [np.load(FOLDER / f"{case['name']}.{kind}{index}.npy") for index in range(case[count])]
        for kind, count in (("input", "inputs"), ("expected", "results"))
    )
    module = compile_module(FOLDER / case["file"], tmp_path, case.get("flags", []))
    run = module.run(inputs, results=len(expected))
    for got, wanted in zip(run.outputs, expected, strict=True):
        size = max(1, np.abs(wanted).max()) if wanted.dtype.kind == "f" else 1
        np.testing.assert_allclose(got, wanted, rtol=0, atol=case["tolerance"] * size, strict=True)
    if all(it.dtype != np.int64 for it in inputs):
        assert {it["device"] for it in module.placement} == {"npu"}
    if "max_cycles" in case:
        assert sum(it["cycles"]["total"] for it in run.statistics) <= case["max_cycles"]
