"""`coralnpu export`: firmware gives the module's bytes and cycles, and what cannot be written is refused."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from dev.command import DMA, GENERAL, HIGHMEM, ROOT, RVV_ONLY, STOCK_HOST, compile_module, coralnpu, execute
from dev.firmware import SANITIZERS, Export, export, run_elf
from dev.tflite import Model, Quantization, stream_tflite_micro
from tests.firmware.support import CALLS, cycles, random_calls
from tests.imports.test_zoo import CUTS, FOR_ANOTHER_NPU, SHARED, sorting_layers
from tests.plugin_support import NPU, iree_compile
from tests.support import DATA, DIGITS, MATMUL, RUNNING_SUM, assert_one_line_failure, running_sums

PUBLISHED = [
    path
    for folder in ("zoo", "models")
    for path in sorted((SHARED / folder).glob("*"))
    if path.suffix in {".tflite", ".onnx"} and path.stem != FOR_ANOTHER_NPU
]

FUNCTIONS = """
func.func @unused(%u: tensor<3x5xui8>, %x: tensor<8xf32>, %k: i32) -> (tensor<8xf32>, tensor<8xf32>) {
  %y = arith.mulf %x, %x : tensor<8xf32>
  return %y, %y : tensor<8xf32>, tensor<8xf32>
}
func.func @same(%x: tensor<5xi16>) -> (tensor<5xi16>, tensor<2xi8>) {
  %c = arith.constant dense<[3, 4]> : tensor<2xi8>
  return %x, %c : tensor<5xi16>, tensor<2xi8>
}
func.func @also(%x: tensor<5xi16>) -> (tensor<5xi16>, tensor<5xi16>) {
  %y = arith.muli %x, %x : tensor<5xi16>
  return %y, %x : tensor<5xi16>, tensor<5xi16>
}
func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.mulf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @branch(%x: tensor<8xf32>, %c: tensor<i1>) -> tensor<8xf32> {
  %b = tensor.extract %c[] : tensor<i1>
  %r = scf.if %b -> tensor<8xf32> {
    %y = arith.mulf %x, %x : tensor<8xf32>
    scf.yield %y : tensor<8xf32>
  } else {
    %y = arith.addf %x, %x : tensor<8xf32>
    scf.yield %y : tensor<8xf32>
  }
  return %r : tensor<8xf32>
}"""


@pytest.fixture
def functions(tmp_path):
    (tmp_path / "functions.mlir").write_text(FUNCTIONS)
    return tmp_path / "functions.mlir"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_equals_its_module(model, folder, *flags):
    """In both forms, over a stream of calls. Gives the inputs and the results."""
    firmware = export(model, folder / "firmware", *flags)
    inputs, results = random_calls(firmware.manifest["inputs"]), len(firmware.manifest["outputs"])
    wanted = compile_module(model, folder, flags).run(inputs, results=results)
    driven = firmware.run(inputs, CALLS, firmware.build(*SANITIZERS))
    alone = run_elf(firmware.file(".elf"), inputs, "--coralnpu_stats_collect=dma", results=results)
    for got in (driven, alone):
        for result, expected in zip(got.outputs, wanted.outputs, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            assert result.tobytes() == expected.tobytes()
    assert sum(driven.cycles) == pytest.approx(cycles(wanted), rel=0.02)
    loading = sum(it["end"] - it["start"] for call in alone.statistics for it in call.get("dma", []))
    assert cycles(wanted, "kernel") * 0.98 <= cycles(alone) <= cycles(wanted) * 1.02 + loading
    return inputs, driven.outputs


@pytest.mark.parametrize("flags", [[], [RVV_ONLY, DMA], HIGHMEM], ids=["default", "dma", "highmem"])
def test_a_model_gives_the_bytes_of_its_module_and_of_tflite_micro(flags, tmp_path):
    inputs, outputs = assert_equals_its_module(DIGITS, tmp_path, *flags)
    expected = stream_tflite_micro(DIGITS.read_bytes(), list(zip(*inputs, strict=True)))
    for index, result in enumerate(outputs):
        np.testing.assert_array_equal(result, [call[index] for call in expected])


def test_state_lasts_from_call_to_call(tmp_path):
    (frames, gains), outputs = assert_equals_its_module(RUNNING_SUM, tmp_path)
    np.testing.assert_allclose(outputs, running_sums(frames * gains, np.float32(1)), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (MATMUL, [GENERAL]),
        (ROOT / "examples/mind/attention.ir", []),
        (ROOT / "examples/ktir/row_max.mlir", ["--arg=rows=16"]),
    ],
    ids=["general", "mind", "ktir"],
)
def test_other_inputs_give_the_bytes_of_their_modules(model, flags, tmp_path):
    assert_equals_its_module(model, tmp_path, *flags)


def test_an_onnx_model_keeps_its_names_and_signs(tmp_path):
    onnx = pytest.importorskip("onnx")
    graph = "g (uint8[2,3] a, int8[4] idle, uint8[2,3] b) => (uint8[2,3] c) { c = BitwiseXor(a, b) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {graph}'), tmp_path / "m.onnx"
    )
    (a, _, b), [c] = assert_equals_its_module(tmp_path / "m.onnx", tmp_path)
    np.testing.assert_array_equal(c, a ^ b)
    ports = Export(tmp_path / "firmware", "net").manifest["inputs"]
    assert [(it["name"], it["dtype"]) for it in ports] == [("a", "uint8"), ("idle", "int8"), ("b", "uint8")]


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.stem)
def test_a_published_model_gives_the_bytes_of_its_module(path, tmp_path):
    flags, on_host = CUTS.get(path.stem, []), set()
    if path.suffix == ".tflite" and (layers := sorting_layers(path)):
        placement = compile_module(path, tmp_path, flags).placement
        on_host = layers & {it["layer"] for it in placement if it["device"] != "npu"}
    if on_host:
        done = coralnpu("export", path, "-o", tmp_path / "firmware", check=False)
        assert_one_line_failure(done, "needs the host")
        assert any(layer in done.stderr for layer in on_host)
    else:
        assert_equals_its_module(path, tmp_path, *flags)


def test_unused_arguments_have_room_of_their_own(functions, tmp_path):
    firmware, x = export(functions, tmp_path / "out", "--function=unused"), np.arange(8, dtype=np.float32)
    types = [(it["dtype"], it["shape"]) for it in firmware.manifest["inputs"]]
    assert types == [("uint8", [3, 5]), ("float32", [8]), ("int32", [])]
    inputs = [np.full((3, 5), 255, np.uint8), x, np.array(-1, np.int32)]
    np.testing.assert_array_equal(firmware.run(inputs, 1, firmware.build(*SANITIZERS)).outputs, [[x * x]] * 2)


def test_a_function_of_copies_alone(functions, tmp_path):
    x = np.arange(5, dtype=np.int16)
    same, constant = export(functions, tmp_path / "out", "--function=same").run([x], 1).outputs
    assert (same.tolist(), constant.tolist()) == ([x.tolist()], [[3, 4]])


def test_an_argument_is_returned_beside_what_is_made_of_it(functions, tmp_path):
    x = np.arange(5, dtype=np.int16)
    outputs = export(functions, tmp_path / "out", "--function=also").run([x], 1).outputs
    np.testing.assert_array_equal(outputs, [[x * x], [x]])


def test_a_batch_makes_a_shape_static(functions, tmp_path):
    x = np.arange(4, dtype=np.float32)
    firmware = export(functions, tmp_path / "out", "--function=dynamic", "--batch=4")
    np.testing.assert_array_equal(firmware.run([x], 1).outputs, [[x * x]])


def test_the_header_describes_each_tensor_and_names_stay_text(tmp_path):
    model, name = Model(), 'a */ "b" ??/\n#error é\\ @name@'
    x = model.input(name, (1, 12), Quantization(0.02, -3))
    path = tmp_path / "3 models * ??é.tflite"
    path.write_bytes(model.serialize([model.softmax("// y \\", x)]))
    printed = coralnpu("export", path, "-o", tmp_path / "out").stdout
    firmware = Export(tmp_path / "out", "model_3_models")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model_3_models.h"
        #define INPUT(what) MODEL_3_MODELS_INPUT0_##what
        int main(void) {
          const int shape[INPUT(RANK)] = INPUT(SHAPE);
          const model_3_models_input0_t lowest = -128;
          printf("%s|%s %dx%d %g %d %d", INPUT(NAME), INPUT(DTYPE), shape[0], shape[1], INPUT(SCALE),
                 INPUT(ZERO_POINT), lowest);
        }
    """)
    assert execute(firmware.build(main=tmp_path / "main.c")).stdout == f"{name}|int8 1x12 0.02 -3 -128"
    manifest = firmware.manifest
    assert manifest["inputs"][0]["name"] == name
    sizes = [int(size) for size in re.findall(r"^(?:flash|RAM) +(\d+)", printed, re.MULTILINE)]
    assert sizes == [manifest["flash_bytes"], manifest["arena_bytes"] + manifest["state_bytes"]]


def test_stock_iree_writes_the_same_files_from_any_folder(tmp_path):
    ours, copy = export(MATMUL, tmp_path / "ours"), shutil.copy(MATMUL, tmp_path)
    flags = [f"--coralnpu-export-to={tmp_path / 'stock'}", "--coralnpu-export-name=net"]
    iree_compile(copy, tmp_path / "module.vmfb", *STOCK_HOST, NPU, *flags)
    assert contents(tmp_path / "stock") == contents(ours.folder)
    assert [name for name, data in contents(ours.folder).items() if str(ROOT).encode() in data] == []


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ([DATA / "mixed.mlir"], ["mixed.mlir:7:16", "needs the host", "iree_linalg_ext.sort"]),
        ([DIGITS, "--coralnpu-roofline-speedup-threshold=1000"], ["layer '", "needs the host", "threshold"]),
        ([ROOT / "examples/pic/sketch.pic"], ["image program", "static shapes"]),
        ([DATA / "digits_v1.vmfb"], ["already compiled"]),
        (["--function=dynamic"], ["'input0' needs a static shape", "tensor<?xf32>"]),
        (["--function=branch"], ["a branch or a loop"]),
        (["--function=absent"], ['no function "absent"', "unused, same"]),
        ([], ["name one of unused, same", "--function"]),
        ([MATMUL, "--name=../x"], ["--name", "letter"]),
        ([MATMUL, "--name=stdint"], ["--name", "system header"]),
        ([MATMUL, "--form=cloud"], ["--form", "host or core"]),
        ([MATMUL, "--frobnicate"], ["--frobnicate"]),
    ],
    ids=lambda it: Path(it[-1]).name if it else "none",
)
def test_a_refusal_is_one_line_and_writes_nothing(words, says, functions, tmp_path):
    words = words if words and isinstance(words[0], Path) else [functions, *words]
    assert_one_line_failure(coralnpu("export", *words, "-o", tmp_path / "out", check=False), *says)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["CMakeLists.txt", "net.c", "net.json"])
def test_a_file_of_the_users_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text(MATMUL.read_text())
    before = contents(tmp_path)
    done = coralnpu("export", tmp_path / name, "-o", tmp_path, "--name=net", check=False)
    assert_one_line_failure(done, name, "not from an earlier export")
    assert contents(tmp_path) == before


def test_a_new_export_replaces_the_old_one_and_nothing_else(tmp_path):
    old = export(DIGITS, tmp_path / "out")
    (old.folder / "net_notes.txt").write_text("mine")
    (tmp_path / "outside").write_text("mine")
    old.file(".json").write_text(json.dumps(old.manifest | {"files": [*old.manifest["files"], "../outside"]}))
    export(MATMUL, old.folder, "--form=host")
    fresh = export(MATMUL, tmp_path / "fresh", "--form=host")
    left = contents(old.folder)
    # Another model in the folder may include it.
    del left["coralnpu_core.h"]
    assert left == contents(fresh.folder) | {"net_notes.txt": b"mine"}
    assert (tmp_path / "outside").exists()
