"""The faults that users of NPU compilers report, from ../shared/cases."""

import sys

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, GENERAL, ROOFLINE, RVV_ONLY, compile_module, environment, execute


def arrays(folder, name, kind):
    return [np.load(path) for path in sorted(folder.glob(f"{name}.{kind}*.npy"))]


@pytest.mark.parametrize("flags", [[], [RVV_ONLY], [GENERAL]])
@pytest.mark.parametrize(
    "file",
    [
        "math_libcalls.mlir",
        "rescale_rounding.mlir",
        "uint8_boundary.mlir",
        "row_exceeds_dtcm.mlir",
        "widening_sum.mlir",
        "dynamic_batch.tflite",
    ],
)
def test_it_is_exact_on_the_npu(shared, tmp_path, file, flags):
    path = shared / "cases" / file
    inputs, expected = (arrays(path.parent, path.stem, kind) for kind in ("input", "expected"))
    module = compile_module(path, tmp_path, [ALL_ON_NPU, *flags])
    assert {placed["device"] for placed in module.placement} == {"npu"}
    run = module.run(inputs, results=len(expected))
    assert run.statistics
    for index, (got, want) in enumerate(zip(run.outputs, expected, strict=True)):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-5 if (path.stem, index) == ("math_libcalls", 2) else 0)


@pytest.mark.parametrize("name", ["widening_sum", "row_exceeds_dtcm"])
@pytest.mark.parametrize("flags", [[], [ROOFLINE]])
def test_it_is_exact_at_either_threshold(shared, tmp_path, name, flags):
    inputs, expected = (arrays(shared / "cases", name, kind) for kind in ("input", "expected"))
    module = compile_module(shared / "cases" / f"{name}.mlir", tmp_path, flags)
    np.testing.assert_equal(module.run(inputs).outputs, expected)


def test_batch_fixes_the_dynamic_dimension_of_mlir(shared, tmp_path):
    inputs, expected = (arrays(shared / "cases", "dynamic_batch", kind) for kind in ("input", "expected"))
    module = compile_module(shared / "cases/dynamic_batch.mlir", tmp_path, [ALL_ON_NPU, "--batch=1"])
    assert {placed["codegen"] for placed in module.placement} == {"rvv"}
    np.testing.assert_equal(module.run(inputs).outputs, expected)


THREE_CALLS_TWICE = """
import sys, numpy as np, iree.runtime as rt
runtime, module, x, expected = sys.argv[1:]
rt.flags.parse_flags("--executable_plugin=" + runtime)
for load in range(2):
    main = rt.load_vm_flatbuffer_file(module, driver="local-sync").main
    np.testing.assert_array_equal([main(np.load(x)).to_host().copy() for call in range(3)], np.load(expected))
"""


def test_state_lasts_between_calls_and_starts_again_with_the_module(shared, tmp_path):
    case = shared / "cases/streaming_state"
    module = compile_module(case.with_suffix(".mlir"), tmp_path)
    files = [module.path, f"{case}.input.npy", f"{case}.expected.npy"]
    runtime = environment()["CORALNPU_RUNTIME"]
    done = execute(
        sys.executable, "-c", THREE_CALLS_TWICE, runtime, *files, env={"CORALNPU_STATS_FORMAT": "json"}
    )
    assert done.stderr.count("coralnpu.stats.v1") == 6
