"""Uses an installation as a user would. scripts/test-packages runs this with a new environment's Python."""

import importlib.util
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import coralnpu

ROOT = Path(__file__).resolve().parents[2]
DIGITS, SEVEN = ROOT / "examples/digits/digits.tflite", ROOT / "examples/digits/seven.npy"
MATMUL = ROOT / "tests/data/matmul.mlir"
BIN = Path(sys.prefix, "bin")
A, B = (np.random.default_rng(0).integers(-9, 10, shape).astype("f4") for shape in ((20, 48), (48, 24)))


@contextmanager
def on_the_npu(what):
    statistics = Path(f"{what}.jsonl").absolute()
    statistics.unlink(missing_ok=True)
    os.environ.update(CORALNPU_STATS_FORMAT="json", CORALNPU_STATS_FILE=str(statistics))
    yield
    records = [json.loads(line) for line in statistics.read_text().splitlines()]
    assert {it["status"]["code"] for it in records} == {"OK"}
    assert {it["codegen"] for it in records} & {"rvv", "zvt"}
    print(f"{what}: right; kernels on the NPU: {len(records)}")


def run(*words):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def check_command(command, prefix):
    """The command and its launchers use what lies under `prefix`, and this environment's IREE."""
    variables = dict(line.split("=", 1) for line in run(command, "env").splitlines())
    assert Path(variables["IREE_BIN"]) == BIN
    assert all(Path(variables[f"CORALNPU_{key}"]).is_relative_to(prefix) for key in ("PLUGIN", "RUNTIME"))
    with on_the_npu("the command"):
        printed = run(command, "run", DIGITS, f"--input=@{SEVEN}")
        assert "1xi32=7\n" in printed
    launchers = Path(variables["CORALNPU_LAUNCHERS"])
    with on_the_npu("the launchers"):
        run(launchers / "iree-compile", "--iree-hal-target-device=coralnpu", MATMUL, "-o", "matmul.vmfb")
        values = ["--input=20x48xf32=1", "--input=48x24xf32=2", "--expected_output=20x24xf32=96"]
        run(launchers / "iree-run-module", "--device=coralnpu", "--module=matmul.vmfb", *values)


def check_firmware():
    """CMake finds the installation's simulator through the command."""
    run(BIN / "coralnpu", "export", DIGITS, "-o", "firmware")
    run("env", f"PATH={BIN}:{os.environ['PATH']}", "cmake", "-S", "firmware", "-B", "firmware/build")
    run("cmake", "--build", "firmware/build")
    np.load(SEVEN).tofile("seven.bin")
    run("firmware/build/digits_example", "1", "seven.bin", "digit.bin", "scores.bin")
    assert np.fromfile("digit.bin", np.int32) == [7]
    print("exported firmware: right")


def runtime_alone():
    assert not importlib.util.find_spec("iree.compiler") and not hasattr(coralnpu, "compiler")
    with on_the_npu("a stored module"):
        assert coralnpu.load(ROOT / "tests/data/digits_v1.vmfb")(np.load(SEVEN))[0] == [7]
    try:
        coralnpu.load(DIGITS)
    except coralnpu.ModelError as error:
        assert "install the package coralnpu_compiler" in str(error)
    else:
        raise AssertionError("a model was compiled without the compiler")


def everything():
    from coralnpu.compiler import compile_str
    from coralnpu.ktir import KTIRError, KTIRInterpreter
    from coralnpu.runtime import Config, SystemContext, VmModule

    with on_the_npu("the matmul"):
        module = compile_str(MATMUL.read_text(), target_backends=["llvm-cpu", "coralnpu"])
        context = SystemContext(config=Config("coralnpu"))
        context.add_vm_module(VmModule.copy_buffer(context.instance, module))
        np.testing.assert_array_equal(context.modules.module.multiply(A, B), A @ B)
    with on_the_npu("a TFLite model"):
        assert coralnpu.load(DIGITS)(np.load(SEVEN))[0] == [7]
    with on_the_npu("an ONNX model"):
        import onnx.parser

        graph = "product (float[20,48] a, float[48,24] b) => (float[20,24] c) { c = MatMul(a, b) }"
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), "product.onnx"
        )
        np.testing.assert_array_equal(coralnpu.load("product.onnx")(A, B), A @ B)
    check_command(BIN / "coralnpu", sys.prefix)
    check_firmware()
    try:
        KTIRInterpreter().load("module { func.func @broken( }")
    except KTIRError as error:
        assert ":1:" in str(error)
    else:
        raise AssertionError("the KTIR library took a broken kernel")
    with on_the_npu("jax.jit"):
        import jax

        npu = jax.devices("coralnpu_plugin")[1]
        assert npu.device_kind == "coralnpu"
        np.testing.assert_array_equal(jax.jit(jax.numpy.matmul)(*jax.device_put((A, B), npu)), A @ B)


def tarball(prefix):
    # The launchers come first on PATH, and must not be taken for IREE.
    os.environ["PATH"] = os.pathsep.join([f"{prefix}/bin", str(BIN), os.environ["PATH"]])
    check_command("coralnpu", prefix)


if __name__ == "__main__":
    assert Path(coralnpu.__file__).is_relative_to(sys.prefix)
    globals()[sys.argv[1]](*sys.argv[2:])
