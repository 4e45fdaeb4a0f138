"""`coralnpu run` on an array with one more leading axis: successive calls in one context."""

import json

import numpy as np
import onnxruntime
import pytest

from dev.command import compile_module, coralnpu, input_flags
from dev.tflite import run_tflite_micro
from tests.support import (
    DATA,
    DIGITS,
    RUNNING_SUM,
    SEVEN,
    assert_all_tuned,
    assert_one_line_failure,
    running_sums,
)

FRAMES = np.arange(35, dtype=np.float32).reshape(5, 7)
GAIN = np.arange(7, dtype=np.float32)


@pytest.fixture(scope="module")
def running_sum(tmp_path_factory):
    return compile_module(RUNNING_SUM, tmp_path_factory.mktemp("running_sum"), flags=())


@pytest.mark.parametrize("device", ["coralnpu", "local-task"])
@pytest.mark.parametrize(
    "gain", [GAIN, GAIN[None], np.tile(GAIN, (5, 1))], ids=["fixed", "one-row", "stacked"]
)
def test_state_lasts_and_results_are_stacked(device, gain, running_sum):
    run = running_sum.run([FRAMES, gain], f"--device={device}", results=2)
    np.testing.assert_array_equal(run.outputs, running_sums(FRAMES, GAIN), strict=True)
    assert_all_tuned(running_sum, run)
    assert len(run.statistics) == 5 * len(running_sum.run([FRAMES[0], GAIN], results=2).statistics)


def test_a_function_with_so_many_results_that_the_stack_of_the_vm_grows(tmp_path):
    count, ty = 120, "tensor<7xf32>"
    arguments, types = ", ".join(f"%x{it}: {ty}" for it in range(count)), ", ".join([ty] * count)
    results = ", ".join(f"%x{it}" for it in reversed(range(count)))
    source = tmp_path / "reverse.mlir"
    source.write_text(f"func.func @main({arguments}) -> ({types}) {{ return {results} : {types} }}")
    inputs = [FRAMES + it for it in range(count)]
    run = compile_module(source, tmp_path).run(inputs, results=count)
    np.testing.assert_array_equal(run.outputs, inputs[::-1], strict=True)


def test_a_source_takes_literals_and_its_results_are_compared(tmp_path):
    expected = input_flags(tmp_path, running_sums(np.ones((3, 7), np.float32), 2))
    flags = [it.replace("--input", "--expected_output") for it in expected]
    assert "[SUCCESS]" in coralnpu("run", RUNNING_SUM, "--input=3x7xf32=1", "--input=7xf32=2", *flags).stdout


def test_a_report_covers_every_call():
    def totals(frames):
        flags = [f"--input={frames}xf32=1", "--input=7xf32=2", "--format=json"]
        return json.loads(coralnpu("report", RUNNING_SUM, "--no-advice", *flags).stdout)["totals"]

    assert totals("4x7")["cycles"] == 4 * totals("7")["cycles"]


def test_a_module_of_an_earlier_version_takes_calls(tmp_path):
    images = [np.load(SEVEN), -np.load(SEVEN) // 2]
    flags = [*input_flags(tmp_path, [np.array(images)]), "--output=", f"--output=@{tmp_path}/y.npy"]
    coralnpu("run", DATA / "digits_v1.vmfb", *flags)
    expected = [run_tflite_micro(DIGITS.read_bytes(), [image])[1] for image in images]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.array(expected), strict=True)


@pytest.mark.parametrize("file", ["released/mnist.npu.vmfb", "models/mnist.onnx"])
def test_an_onnx_model_takes_calls(file, shared, tmp_path):
    image, session = (
        np.load(shared / "models/mnist.input.npy"),
        onnxruntime.InferenceSession(shared / "models/mnist.onnx"),
    )
    images = np.array([image, image[..., ::-1]])
    coralnpu("run", shared / file, *input_flags(tmp_path, [images]), f"--output=@{tmp_path}/y.npy")
    expected = [session.run(None, {"Input3": it})[0] for it in images]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), np.array(expected), atol=1e-3, strict=True)


def test_scalars_stay_the_same_and_odd_names_work(tmp_path):
    (
        tmp_path / "m.mlir"
    ).write_text("""module @mine { func.func @"a-b c"(%x: tensor<i8>, %k: i8) -> tensor<i8> {
      %t = tensor.from_elements %k : tensor<i8>
      %y = arith.addi %x, %t : tensor<i8>
      return %y : tensor<i8> } }""")
    assert "3xi8=11 12 13" in coralnpu("run", tmp_path / "m.mlir", "--input=3xi8=1 2 3", "--input=10").stdout
    done = coralnpu("run", tmp_path / "m.mlir", "--input=i8=1", "--input=300", check=False)
    assert_one_line_failure(done, "--input=300", "-128 to 127")


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (["3x7xf32=1", "2x7xf32=1"], "different numbers of calls: [3, 2]"),
        (["0x7xf32", "7xf32=1"], "--input=0x7xf32: holds no calls"),
        (["3x7xf32=1"], "expected 2 arguments but passed 1"),
        (["3x7xi32=1", "7xf32=1"], "--input=3x7xi32=1: input0 element type mismatch"),
        (["3x8xf32=1", "7xf32=1"], "--input=3x8xf32=1: input0 shape rank mismatch"),
    ],
)
def test_stacks_that_do_not_fit(inputs, cause, running_sum):
    done = coralnpu("run", running_sum.path, *(f"--input={it}" for it in inputs), check=False)
    assert_one_line_failure(done, cause)


def test_results_of_different_shapes_cannot_be_stacked(tmp_path):
    (tmp_path / "m.mlir").write_text("""func.func @f(%x: tensor<i32>) -> tensor<?xi32> {
      %n = tensor.extract %x[] : tensor<i32>
      %size = arith.index_cast %n : i32 to index
      %y = flow.tensor.splat %n : tensor<?xi32>{%size}
      return %y : tensor<?xi32> }""")
    done = coralnpu("run", tmp_path / "m.mlir", "--input=2xi32=2 3", check=False)
    assert_one_line_failure(done, "changes its shape between calls")
