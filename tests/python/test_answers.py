"""A loaded model gives the command's answers as objects."""

import json

import numpy as np
import pytest
from PIL import Image

import coralnpu
from dev import command
from dev.tflite import run_tflite_micro
from tests.real_data.support import COLOURS, camera, photo
from tests.support import DIGITS, SEVEN


@pytest.fixture(scope="module")
def digits():
    return coralnpu.load(DIGITS)


def test_inputs_and_results_by_name(digits):
    x = np.load(SEVEN)
    digit, scores = run_tflite_micro(DIGITS.read_bytes(), [x])
    results = digits.run({"image": x})
    assert list(results) == ["digit", "dense"] and digits.cycles > 0
    np.testing.assert_array_equal(results["dense"], scores)
    assert digits.inputs["image"] == digits.inputs[0] and results["digit"] == digit
    info = digits.outputs["dense"]
    np.testing.assert_allclose(
        info.dequantize(scores), info.scale * (scores.astype(int) - info.zero_point), 1e-6
    )
    np.testing.assert_array_equal(digits.prepare((x[0, ..., 0] + 128.0) / 255), x, strict=True)
    with pytest.raises(ValueError, match="image"):
        digits.run({"picture": x})
    with pytest.raises(KeyError, match="dense"):
        digits.outputs["scores"]


def test_pictures_and_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-m.tflite").write_bytes(camera(COLOURS))
    model = coralnpu.load("-m.tflite")
    photo().save("a b.png")
    np.testing.assert_array_equal(model.prepare("a b.png", range="stored"), np.int16(photo())[None] - 128)
    np.testing.assert_array_equal(model.prepare(photo(), range="stored"), np.int16(photo())[None] - 128)
    Image.new("RGB", (40, 40), "blue").save(file := tmp_path / "blue.jpg")
    scores = run_tflite_micro(camera(), [model.prepare(file, resize="crop", range=(-1, 1))])[0]
    assert model.classify(file, top=1, resize="crop") == [
        coralnpu.Class(2, "blue", (scores[0, 2] + 128.0) / 256)
    ]
    with pytest.raises(coralnpu.ModelError, match=r"blue\.jpg: needs --resize"):
        model.prepare(file)


def test_accuracy(digits):
    found = digits.evaluate(DIGITS.with_name("held_out.npz"))
    assert (found.count, found.correct) == (397, found.reference_correct)
    assert found.accuracy == sum(found.confusion[it, it] for it in range(10)) / 397


def test_the_report_and_the_export_are_for_the_system_that_was_loaded(tmp_path):
    model = coralnpu.load(DIGITS, system="ddr")
    model(np.load(SEVEN))
    report = model.report(np.load(SEVEN), page=tmp_path / "page.html")
    assert (report.system, report.cycles) == ("ddr", model.cycles)
    assert sum(it.cycles or 0 for it in report.layers) == model.cycles
    assert {it.device for it in report.layers} == {"npu"} and report.advice[0].kind == "weights"
    assert report.advice[0].change in (tmp_path / "page.html").read_text()
    slow, fast = coralnpu.compare(DIGITS, systems=["ddr", "reference"])
    assert slow.cycles - fast.cycles == report.advice[0].saved_cycles

    export = model.export(tmp_path / "ours", name="net")
    command.coralnpu("export", DIGITS, "--system=ddr", "--name=net", "-o", tmp_path / "theirs")
    assert export.json == json.loads((tmp_path / "theirs/net.json").read_text())
    assert tmp_path / "ours/net.c" in export.files
    assert all(
        it.read_bytes() == (tmp_path / "theirs" / it.relative_to(tmp_path / "ours")).read_bytes()
        for it in export.files
    )


def test_a_stored_module_prepares_inputs_and_has_no_report(tmp_path):
    model = coralnpu.load(command.compile_module(DIGITS, tmp_path).path)
    assert model.classify(SEVEN)[0].index == 7
    assert model.classify(SEVEN, labels=list("abcdefghij"))[0].label == "h"
    with pytest.raises(coralnpu.ModelError, match="already compiled"):
        model.report()
