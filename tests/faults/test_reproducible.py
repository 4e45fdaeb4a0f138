"""The same input gives the same module, whatever its surroundings."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from dev.command import ALL_ON_NPU, CORALNPU, GENERAL, ROOT, coralnpu, execute
from tests.faults.support import ON_HOST
from tests.imports.onnx_models import network
from tests.support import DATA, DIGITS, MATMUL

SOURCES = {
    "tflite": (DIGITS, ALL_ON_NPU),
    "tflite-general": (DIGITS, ALL_ON_NPU, GENERAL),
    "tflite-host": (DIGITS, ON_HOST),
    "mlir": (MATMUL, ALL_ON_NPU),
    "mlir-general": (MATMUL, ALL_ON_NPU, GENERAL),
    "mlir-host": (MATMUL, ON_HOST),
    "pic": (DATA / "pic_v2.pic", ALL_ON_NPU),
    "mind": (ROOT / "examples/mind/attention.ir", ALL_ON_NPU),
    "ktir": (ROOT / "examples/ktir/row_max.mlir", ALL_ON_NPU),
    "onnx": (None, ALL_ON_NPU),
}


@pytest.mark.parametrize("name", SOURCES)
def test_threads_and_folders_change_no_byte(name, tmp_path):
    source, *flags = SOURCES[name]
    if source is None:
        onnx.save(network(), source := tmp_path / "m.onnx")
    coralnpu("compile", source, *flags, "-o", tmp_path / "first.vmfb")

    # IREE would hand this name to a shell.
    elsewhere = tmp_path / "my $(folder) é"
    elsewhere.mkdir()
    shutil.copy(source, elsewhere)
    alone = ["env", "--chdir", elsewhere, "taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    words = ["compile", source.name, *flags, "--mlir-disable-threading", "-o", "second.vmfb"]
    execute(*alone, CORALNPU, *words, env={"TMPDIR": str(elsewhere)})
    assert {path.name for path in elsewhere.iterdir()} == {source.name, "second.vmfb"}
    assert (elsewhere / "second.vmfb").read_bytes() == (tmp_path / "first.vmfb").read_bytes()


def test_two_compiles_at_once_leave_one_of_their_modules_whole(temporary, tmp_path):
    output = tmp_path / "out/m.vmfb"
    output.parent.mkdir()
    modules = []
    for flag in (ALL_ON_NPU, ON_HOST):
        coralnpu("compile", MATMUL, flag, "-o", output)
        modules.append(output.read_bytes())
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda flag: coralnpu("compile", MATMUL, flag, "-o", output), (ALL_ON_NPU, ON_HOST)))
    assert list(output.parent.iterdir()) == [output]
    assert output.read_bytes() in modules
