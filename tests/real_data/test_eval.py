"""`coralnpu eval`, against tflite-micro and onnxruntime."""

import json
import os
import pty
import subprocess
from collections import Counter

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from PIL import Image

from dev.command import CORALNPU, coralnpu, variables
from dev.tflite import Model, Quantization, Weights, run_tflite_micro, stream_tflite_micro
from tests.real_data.support import COLOURS, camera
from tests.support import DIGITS, assert_one_line_failure

HELD_OUT = DIGITS.with_name("held_out.npz")


def evaluate(*words):
    document = json.loads(coralnpu("eval", *words, "--format=json").stdout)
    assert document["schema"] == "coralnpu.eval.v1"
    return document


def confusion(document):
    return {(it["label"], it["npu"]): it["count"] for it in document["confusion"]}


def test_the_digits_have_the_references_count():
    data = np.load(HELD_OUT)
    answers = [it[0].item() for it in stream_tflite_micro(DIGITS.read_bytes(), data["inputs"][:, None])]
    found = evaluate(DIGITS, HELD_OUT)
    right = (answers == data["labels"]).sum()
    assert (found["count"], found["correct"], found["reference_correct"]) == (397, right, right)
    assert confusion(found) == Counter(zip(data["labels"].tolist(), answers, strict=True))
    assert [it["case"] for it in found["mistakes"]] == [
        f"inputs[{i}]" for i in np.flatnonzero(answers != data["labels"])
    ]
    assert (found["reference"], found["differences"], found["unequal"]) == ("tflite-micro", [], 0)
    assert "100% of the multiply-accumulates" in found["on_npu"]


@pytest.fixture
def pictures(tmp_path):
    """Two pictures of each colour, and a green one among the red."""
    for name in COLOURS:
        (tmp_path / "set" / name / "more").mkdir(parents=True)
        Image.new("RGB", (16, 12), name).save(tmp_path / "set" / name / "a.PNG")
        Image.new("RGB", (50, 50), name).save(tmp_path / "set" / name / "more/b.jpg")
    Image.new("RGB", (16, 12), "green").save(tmp_path / "set/red/odd.png")
    (tmp_path / "named.tflite").write_bytes(camera(COLOURS))
    (tmp_path / "plain.tflite").write_bytes(camera())
    return tmp_path / "set"


def test_a_folder_with_unreadable_files_under_a_bar(pictures, tmp_path):
    (pictures / "blue/\x1b[2J<b>.jpg").write_bytes(b"\xff\xd8\xff\xe0 cut")
    (pictures / "blue/gone.png").symlink_to("nowhere")
    os.mkfifo(pictures / "blue/pipe")
    for clutter in "README.txt", "red/.DS_Store", "red/Thumbs.db":
        (pictures / clutter).write_text("x")
    (pictures / "red").rename(pictures / "Red")
    ours, theirs = pty.openpty()
    words = [CORALNPU, "eval", tmp_path / "named.tflite", pictures, "--resize=stretch"]
    text = subprocess.check_output(words, stderr=theirs, env=variables({"TERM": "xterm"}), text=True)
    assert b"Evaluating" in os.read(ours, 1 << 16)
    rows = [line.split() for line in text.splitlines()]
    assert rows[:2] == [["NPU", "85.7%", "6", "of", "7"], ["tflite-micro", "85.7%", "6", "of", "7"]]
    assert ["0", "red", "2", "1", ".", "66.7%"] in rows and ["2", "blue", ".", ".", "2", "100.0%"] in rows
    assert "left out: 3" in text and "blue/ [2J<b>.jpg" in text and "\x1b" not in text


def test_subfolders_by_labels_by_order_and_by_number(pictures, tmp_path):
    (tmp_path / "labels.txt").write_bytes(b"red\r\ngreen\r\nblue\r\n")
    words = [tmp_path / "plain.tflite", pictures, "--resize=crop", "--range=-1,1"]
    expected = {(0, 0): 2, (0, 1): 1, (1, 1): 2, (2, 2): 2}
    assert confusion(evaluate(*words, f"--labels={tmp_path}/labels.txt")) == expected
    found = evaluate(*words)
    assert found["alphabetical"] and confusion(found) == {(2 - a, b): n for (a, b), n in expected.items()}
    for number, name in enumerate(COLOURS):
        (pictures / name).rename(pictures / str(number) if number else tmp_path / "aside")
    assert confusion(evaluate(*words)) == {(1, 1): 2, (2, 2): 2}


def test_what_stops_it(pictures, tmp_path):
    named, plain, file = tmp_path / "named.tflite", tmp_path / "plain.tflite", tmp_path / "set.npz"

    def fails(*words, says):
        done = coralnpu("eval", *words, check=False)
        assert_one_line_failure(done, *says)
        assert not done.stdout

    fails(named, pictures, says=["blue/more/b.jpg", "--resize"])
    fails(named, pictures / "red/more", says=["a subfolder for each class"])
    (pictures / "pink").mkdir()
    fails(named, pictures, says=["pink", "not the name of a class"])
    fails(plain, pictures, says=["4 subfolders for 3 classes", "--labels"])
    x = np.zeros((2, 12, 16, 3), np.int8)
    for arrays, cause in [
        ({"x": x, "y": [0, 1]}, '"x", "y"'),
        ({"inputs": x, "labels": [0]}, "a label for each"),
        ({"inputs": x, "labels": [0, 3]}, "label 1 is 3"),
        ({"inputs": x.view(np.uint8), "labels": [0, 1]}, "--range"),
    ]:
        np.savez(file, **arrays)
        fails(plain, file, says=[file, cause])


def test_the_cases_on_which_the_two_differ(tmp_path):
    """The two scores are within rounding of each other, which the two sides settle differently."""
    nodes = [helper.make_node("Split", ["x"], ["a", "b"], axis=1), helper.make_node("Tanh", ["a"], ["t"])]
    nodes += [helper.make_node("Concat", ["t", "b"], ["y"], axis=1)]
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 2])] for name in "xy"]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ports), opset_imports=[helper.make_opsetid("", 13)], ir_version=8
    )
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    a = np.linspace(-2, 2, 60, dtype=np.float32)
    x = np.stack([a, np.tanh(a)], axis=1)[:, None]
    np.savez(tmp_path / "set.npz", inputs=x, labels=np.eye(2)[[0] * 60])
    session = onnxruntime.InferenceSession(path)
    theirs = np.array([session.run(None, {"x": it})[0].argmax() for it in x])
    coralnpu("run", path, f"--input=@{tmp_path}/set.npz", f"--output=@{tmp_path}/y.npy")
    ours = np.load(tmp_path / "y.npy")[:, 0].argmax(axis=1)

    found = evaluate(path, tmp_path / "set.npz")
    differing = np.flatnonzero(ours != theirs)
    assert (found["correct"], found["reference_correct"]) == (60 - ours.sum(), 60 - theirs.sum())
    expected = [
        {"case": f"inputs[{i}]", "label": 0, "npu": ours[i], "reference": theirs[i]} for i in differing
    ]
    assert expected and found["differences"] == expected


def test_one_score_needs_a_threshold(tmp_path):
    model, steps = Model(), Quantization(0.01, 0)
    weights = Weights(np.int8([[100, -100]]), np.array([0.01]), np.zeros(1, np.int32))
    contents = model.serialize(
        [model.dense("score", model.input("x", (1, 2), steps), weights, steps, "NONE")]
    )
    (path := tmp_path / "m.tflite").write_bytes(contents)
    np.savez(tmp_path / "set.npz", inputs=[[0.9, 0.1], [0.3, 0.1], [0.1, 0.5]], labels=[True, True, False])
    assert_one_line_failure(coralnpu("eval", path, tmp_path / "set.npz", check=False), "--threshold")
    assert confusion(evaluate(path, tmp_path / "set.npz", "--threshold=0.5")) == {
        (1, 1): 1,
        (1, 0): 1,
        (0, 0): 1,
    }


def test_each_case_starts_from_the_initial_state(shared, tmp_path):
    path = shared / "models/mnist_lstm_int8.tflite"
    x = np.random.default_rng(0).integers(-128, -100, (12, 1, 28, 28), np.int8)
    x[::2, :, -3:] = 127
    fresh = [run_tflite_micro(path.read_bytes(), [it])[0] for it in x]
    carried = [it[0] for it in stream_tflite_micro(path.read_bytes(), x[:, None])]
    assert not np.array_equal(fresh, carried)
    np.savez(tmp_path / "set.npz", inputs=x, labels=np.argmax(fresh, axis=-1))
    found = evaluate(path, tmp_path / "set.npz")
    assert (found["correct"], found["reference_correct"], found["unequal"]) == (12, 12, 0)
