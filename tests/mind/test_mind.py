"""MIND programs on the host and on the NPU, against NumPy."""

import json
import os

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, ROOFLINE, ROOT, STOCK_HOST, compile_module, coralnpu, input_flags
from tests.mind.generator import NAMES, Program
from tests.support import assert_all_tuned, assert_one_line_failure

EXAMPLE = ROOT / "examples/mind/attention.ir"
ROUNDS = int(os.environ.get("CORALNPU_TEST_ROUNDS", "1"))
DTYPES = {name: dtype for dtype, name in NAMES.items()}


def assert_results(results, expected, rtol, atol=0):
    for got, (name, want) in zip(results, expected.items(), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "i":
            np.testing.assert_array_equal(got, want, name)
        else:
            np.testing.assert_allclose(got, want, rtol, atol, err_msg=name)


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", DTYPES)
def test_random_programs_equal_numpy_before_and_after_canonicalisation(tmp_path, name, seed):
    program = Program([seed, list(DTYPES).index(name)], DTYPES[name], steps=26)
    source, as_written = tmp_path / "program.ir", tmp_path / "as_written.mlir"
    source.write_text(program.text)
    rtol, atol = (1e-14, 0) if name == "f64" else (1e-6, 1e-37)

    coralnpu("compile", source, "--emit=mlir-as-written", "-o", as_written)
    outputs = [tmp_path / f"before{index}.npy" for index in range(len(program.outputs))]
    flags = [*input_flags(tmp_path, program.inputs), *(f"--output=@{path}" for path in outputs)]
    done = coralnpu("run", as_written, *STOCK_HOST, "--iree-input-demote-f64-to-f32=false", *flags)
    assert done.stderr == ""
    assert_results(map(np.load, outputs), program.outputs, rtol, atol)

    run = compile_module(source, tmp_path).run(program.inputs, results=len(outputs))
    assert_results(run.outputs, program.outputs, rtol, atol)
    assert run.statistics or "64" in name


def test_the_example_runs_on_tuned_code_under_its_own_names(tmp_path):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((rows, 8), np.float32) for rows in (4, 16, 16))
    module = compile_module(EXAMPLE, tmp_path)
    run = module.run([q, k, v])
    assert_all_tuned(module, run)
    assert "%result" in {placed["layer"] for placed in module.placement}
    powers = np.exp(q @ k.T / np.sqrt(8))
    np.testing.assert_allclose(run.outputs[0], powers / powers.sum(1, keepdims=True) @ v, atol=1e-6)


@pytest.mark.parametrize(("flags", "expected"), [([], np.exp(-87.2)), (["--coralnpu-fast-math"], 0)])
def test_fast_math_is_off_unless_it_is_asked_for(tmp_path, flags, expected):
    (tmp_path / "exp.ir").write_text(
        '%0 = Input() {name: "x"} : Tensor<f32, [1]> %1 = Exp(%0) : Tensor<f32, [1]> outputs: %1'
    )
    run = compile_module(tmp_path / "exp.ir", tmp_path, [ALL_ON_NPU, *flags]).run([np.float32([-87.2])])
    assert run.statistics
    np.testing.assert_allclose(run.outputs[0], [expected], rtol=1e-5)


def test_the_mlir_is_the_same_however_the_file_is_saved(tmp_path):
    saved = "\ufeff" + EXAMPLE.read_text().replace(" = ", "\t=\t").replace("\n", "\r\n").strip()
    (tmp_path / "my model.IR").write_bytes(saved.encode())
    [mlir, other] = (
        coralnpu("compile", it, "--emit=mlir").stdout for it in (EXAMPLE, tmp_path / "my model.IR")
    )
    assert "linalg.matmul" in mlir
    assert other == mlir


def test_an_error_has_its_place_and_code_and_leaves_no_output(tmp_path):
    (tmp_path / "bad.ir").write_text(EXAMPLE.read_text().replace("[-1]", "[2]"))
    done = coralnpu("compile", tmp_path / "bad.ir", "--emit=mlir", "-o", tmp_path / "out", check=False)
    assert_one_line_failure(done, "bad.ir:10:24: E3004: axis 2 is not in [-2, 2)")
    assert not (tmp_path / "out").exists()
    assert_one_line_failure(coralnpu("compile", EXAMPLE, "--emit=c", check=False), "expected ir or")


def array(entry):
    return np.array(entry["values"], DTYPES[entry["dtype"]]).reshape(entry["shape"])


@pytest.mark.parametrize("flags", [[ROOFLINE], []])
def test_the_shared_programs(shared, tmp_path, flags):
    cases = {
        path.with_suffix(".ir"): json.loads(path.read_text()) for path in shared.glob("inputs/mind/*/*.json")
    }
    seven = {"inputs": [], "outputs": [{"dtype": "i64", "shape": [], "values": [7]}]}
    for source, case in (cases | {shared / "inputs/mind/upstream/simple_arith.ir": seven}).items():
        expected = {f"{source.name}, result {index}": array(it) for index, it in enumerate(case["outputs"])}
        module = compile_module(source, tmp_path, flags)
        assert flags or {placed["device"] for placed in module.placement} <= {"npu"}, source
        run = module.run(map(array, case["inputs"]), results=len(expected))
        assert_results(run.outputs, expected, 1e-5, 1e-5)


def test_the_shared_errors(shared, tmp_path):
    sources = list(shared.glob("inputs/mind/invalid/*.ir"))
    assert sources
    for source in sources:
        _, _, code, _, _, line = source.read_text().splitlines()[0].split()
        done = coralnpu("compile", source, "-o", tmp_path / "out", check=False)
        assert_one_line_failure(done, f"{source}:{line}:", code)
