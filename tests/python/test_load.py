"""`coralnpu.load`."""

import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

import coralnpu
from dev.command import GENERAL, ROOT, execute
from dev.tflite import run_tflite_micro
from dev.tflite_graph import Graph
from tests.imports import onnx_models
from tests.support import DIGITS, MATMUL, SEVEN, TUNED, matmul_operands

A, B = matmul_operands()
TEXT = MATMUL.read_text()


def test_a_tflite_model_runs_on_the_npu_and_equals_tflite_micro(kernels):
    model, x = coralnpu.load(str(DIGITS)), np.load(SEVEN)
    assert model.signature.startswith("main(%input0: tensor<1x8x8x1xi8>")
    for got, expected in zip(model(x), run_tflite_micro(DIGITS.read_bytes(), [x]), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    assert {"conv", "depthwise", "pointwise", "dense"} <= {it["dispatch"]["layer"] for it in kernels()}


@pytest.mark.parametrize("extension", ["tflite", "onnx"])
@pytest.mark.parametrize(("right", "wrong"), [("int8", "uint8"), ("uint8", "int8")])
def test_the_sign_of_an_integer_input_is_checked(extension, right, wrong, tmp_path):
    path, x = tmp_path / f"m.{extension}", np.arange(120, 136).astype(right).reshape(2, 8)
    if extension == "tflite":
        graph = Graph(right)
        operand = graph.x((2, 8))
        path.write_bytes(graph.file(graph.op("TRANSPOSE", [operand, [1, 0]], graph.like(operand, (8, 2)))))
    else:
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        ends = [onnx_models.value("x", [2, 8], element)], [onnx_models.value("y", [8, 2], element)]
        onnx.save(onnx_models.model([onnx.helper.make_node("Transpose", ["x"], ["y"])], *ends), path)
    model = coralnpu.load(path)
    for value in x, model.resident(x):
        np.testing.assert_array_equal(model(value), x.T, strict=True)
    for value in x.view(wrong), model.resident(x.view(wrong)):
        with pytest.raises(ValueError, match=f"input0 takes .*signed integers, and not {wrong}"):
            model(value)


def test_a_module_takes_arrays_in_any_layout(matmul, kernels):
    model = coralnpu.load(matmul.path)
    for b in B, np.asfortranarray(B), B.astype(">f4"), np.repeat(B, 2, axis=1)[:, ::2], model.resident(B):
        result = model(A, b)
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, A @ B, strict=True)
    assert [it["codegen"] in TUNED for it in kernels()] == [True] * 5


def test_bf16_goes_in_and_out(tmp_path, kernels):
    (tmp_path / "bf16.mlir").write_text(TEXT.replace("f32", "bf16"))
    a, b = (np.sign(it) for it in (A, B))
    result = coralnpu.load(tmp_path / "bf16.mlir")(a.astype(ml_dtypes.bfloat16), b.astype(ml_dtypes.bfloat16))
    assert result.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(result.astype(np.float32), a @ b)
    assert kernels()


def test_a_scalar_is_a_python_number(tmp_path):
    (tmp_path / "scalar.mlir").write_text("func.func @same(%a: i32) -> i32 { return %a : i32 }")
    model = coralnpu.load(tmp_path / "scalar.mlir")
    assert model(-3) == -3
    with pytest.raises(ValueError, match="a scalar a Python number"):
        model(np.array(3))
    with pytest.raises(ValueError, match="input0 takes -2147483648 to 2147483647, and not 2147483648"):
        model(1 << 31)


def test_flags_reach_the_compiler(kernels):
    coralnpu.load(MATMUL, extra_args=["--coralnpu-roofline-speedup-threshold=1000"])(A, B)
    assert kernels() == []
    coralnpu.load(MATMUL, extra_args=[GENERAL])(A, B)
    assert {it["codegen"] for it in kernels()} == {"general"}


def test_one_of_several_functions_is_chosen_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = "func.func @same(%a: tensor<20x48xf32>) -> tensor<20x48xf32> { return %a : tensor<20x48xf32> }"
    (tmp_path / "-two functions.mlir").write_text(TEXT + other)
    np.testing.assert_array_equal(coralnpu.load("-two functions.mlir", function="same")(A), A)
    with pytest.raises(coralnpu.ModelError, match=r"needs function=NAME; it has multiply, same$"):
        coralnpu.load("-two functions.mlir")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([A], "expected 2 arguments but passed 1"),
        ([A, A], "input1 shape dimension 0 mismatch; expected 48 but have 20"),
        ([A, B.astype(np.float64)], "input1 element type mismatch; expected f32"),
        ([A, 1.0], "a tensor needs an array"),
        ([A, "text"], "dtype"),
        ([A, None], "dtype"),
    ],
)
def test_wrong_arguments_are_explained_with_the_signature(matmul, arguments, cause):
    with pytest.raises(ValueError) as raised:
        coralnpu.load(matmul.path)(*arguments)
    message = str(raised.value)
    assert message.startswith(f"{matmul.path}: ") and cause in message and "\n" not in message
    assert "the function is multiply(%input0: tensor<20x48xf32>" in message


def test_bad_files_are_named_with_their_cause(matmul, tmp_path):
    module = matmul.path.read_bytes()
    middle = len(module) // 2
    for contents, cause in [
        (b"", "is empty"),
        (TEXT.replace("constant", "konstant").encode(), ":2:11: "),
        (DIGITS.read_bytes()[:300], "is damaged"),
        (module[:middle], "is damaged or cut short"),
        (module[:middle] + bytes([module[middle] ^ 1]) + module[middle + 1 :], "is damaged or cut short"),
    ]:
        (tmp_path / "model").write_bytes(contents)
        with pytest.raises(coralnpu.ModelError) as raised:
            coralnpu.load(tmp_path / "model")
        assert str(raised.value).startswith(str(tmp_path / "model")) and cause in str(raised.value)
    with pytest.raises(FileNotFoundError):
        coralnpu.load(tmp_path / "absent.tflite")
    with pytest.raises(coralnpu.ModelError, match="is already compiled"):
        coralnpu.load(matmul.path, extra_args=[GENERAL])
    with pytest.raises(coralnpu.ModelError, match="has no function 'main'; it has multiply"):
        coralnpu.load(matmul.path, function="main")


def test_the_package_as_a_program_is_the_command_with_this_pythons_iree(tmp_path):
    variables = {
        "PYTHONPATH": str(ROOT / "python"),
        "PATH": "",
        "CORALNPU_IREE_BIN": "",
        "HOME": str(tmp_path),
    }
    assert (
        f"IREE_BIN={sys.prefix}/bin\n"
        in execute(sys.executable, "-m", "coralnpu", "env", env=variables).stdout
    )
    assert execute(sys.executable, "-m", "coralnpu", "nonsense", env=variables, check=False).returncode == 2
