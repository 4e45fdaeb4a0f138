"""`coralnpu verify`: what it accepts, and that it finds a fault that is put into our side alone."""

import re
import sys

import numpy as np
import onnx
import pytest

from dev.command import coralnpu, environment, stock_tool
from tests.imports.detection import post_process
from tests.imports.graph import FLOAT, INT8, Graph
from tests.imports.onnx_models import network
from tests.imports.operators import CASES, conv
from tests.support import DIGITS, MATMUL, RUNNING_SUM, SEVEN, assert_one_line_failure

#: A compiler that changes a constant whenever the plugin is loaded. So the reference does not have the fault.
FAULTY_COMPILER = """#!{python}
import os, pathlib, sys
arguments = sys.argv[1:]
if any(argument.startswith("--iree-load-plugin") for argument in arguments):
    index = arguments.index("-o") - 1
    program, copy = pathlib.Path(arguments[index]).read_bytes(), pathlib.Path(arguments[-1] + ".input")
    copy.write_bytes(program.replace({old!r}, {new!r}) if {condition} else program)
    arguments[index] = str(copy)
os.execv({real!r}, [{real!r}, *arguments])
"""

CHAIN = """func.func @chain(%x: tensor<40xf32>) -> (tensor<40xf32> {iree.abi.name = "y"}) {
  %a = stablehlo.abs %x : tensor<40xf32>
  %b = stablehlo.add %a, %x : tensor<40xf32>
  %k = stablehlo.constant dense<1.25> : tensor<40xf32>
  %c = stablehlo.multiply %b, %k : tensor<40xf32>
  %d = stablehlo.subtract %c, %x : tensor<40xf32>
  return %d : tensor<40xf32>
}
"""


def with_fault(folder, old, new, condition="True"):
    """The variables for an IREE whose compiler turns `old` into `new`."""
    (iree := folder / "iree").mkdir()
    for tool in ("iree-opt", "iree-run-module"):
        (iree / tool).symlink_to(stock_tool(tool))
    script = FAULTY_COMPILER.format(python=sys.executable, real=str(stock_tool("iree-compile")), **locals())
    (iree / "iree-compile").write_text(script)
    (iree / "iree-compile").chmod(0o755)
    return {"CORALNPU_IREE_BIN": str(iree), "PATH": f"{environment()['IREE_BIN']}:/usr/bin:/bin"}


def assert_blames(done, layer):
    assert_one_line_failure(done, f"the first layer that differs is {layer}")
    assert done.returncode == 1
    assert f"MISMATCH: the first layer that differs is {layer}" in done.stdout


def test_a_fault_in_a_tflite_layer_is_named(tmp_path):
    graph, path = Graph(INT8), tmp_path / "m.tflite"
    first = conv(graph, name="first")
    path.write_bytes(graph.file(conv(graph, conv(graph, first, name="second;fused"), name="third")))
    # The importer writes weights in hexadecimal, in an order of its own.
    stored = sorted(graph.data(first.index + 2))
    imported = coralnpu("compile", path, "--compile-to=input").stdout
    [weights] = {it for it in re.findall(r'"0x(\w+)"', imported) if sorted(bytes.fromhex(it)) == stored}
    env = with_fault(tmp_path, weights.encode(), weights[::-1].encode())
    done = coralnpu("verify", path, "--layers", env=env, check=False)
    assert_blames(done, '"second" (operator 1, CONV_2D)')
    rows = [line.split() for line in done.stdout.splitlines() if line.startswith("operator")]
    assert [(row[3], row[-2] == "0") for row in rows] == [
        ("first", True),
        ("second", False),
        ("third", False),
    ]


def test_a_fault_in_an_onnx_node_is_named(tmp_path):
    onnx.save(model := network(), tmp_path / "m.onnx")
    [weights] = [it.raw_data for it in model.graph.initializer if it.name == "w1"]
    env = with_fault(
        tmp_path,
        *(it.hex().upper().encode() for it in (weights[:8], np.float32(0.5).tobytes() + weights[4:8])),
    )
    done = coralnpu("verify", tmp_path / "m.onnx", "--samples=1", env=env, check=False)
    assert_blames(done, '"/mix/Conv" (node 3, Conv)')


@pytest.mark.parametrize("condition", ["True", 'program.count(b"{}") < 3'], ids=["plain", "only-when-fused"])
def test_a_fault_in_an_mlir_operation_is_named(condition, tmp_path):
    """Each exposed layer adds `{}` to the attributes of the results."""
    (tmp_path / "m.mlir").write_text(CHAIN)
    env = with_fault(tmp_path, b"dense<1.25", b"dense<1.26", condition)
    assert_blames(coralnpu("verify", tmp_path / "m.mlir", env=env, check=False), "line 5, stablehlo.multiply")
    assert "OK" in coralnpu("verify", tmp_path / "m.mlir", "--tolerance=0.03", env=env).stdout


def test_everything_goes_to_the_npu_unless_the_threshold_is_set(tmp_path):
    np.save(tmp_path / "two.npy", [np.load(SEVEN), -np.load(SEVEN) // 2])
    printed = coralnpu("verify", DIGITS, f"--input=@{tmp_path}/two.npy").stdout
    assert re.search(
        r"Inputs:      2 cases, given\nOn the NPU:  (\d+) of \1 dispatches, with 100% of", printed
    )
    assert printed.endswith("\nOK: the results agree with tflite-micro\n")

    flags = ["--coralnpu-roofline-speedup-threshold=1e9", "--input=20x48xf32=1", "--input=48x24xf32=2"]
    assert coralnpu("verify", MATMUL, *flags).stdout.endswith("stock IREE, but nothing ran on the NPU\n")


def test_a_model_with_state_is_tested_as_a_stream(tmp_path):
    printed = coralnpu("verify", RUNNING_SUM).stdout
    assert "Inputs:      20 successive calls of a model with state, random, seed 0\n" in printed
    assert printed.endswith("\nOK: the results agree with stock IREE\n")

    env = with_fault(tmp_path, b"store %new", b"store %added")
    assert "OK" in coralnpu("verify", RUNNING_SUM, "--samples=1", env=env).stdout
    done = coralnpu("verify", RUNNING_SUM, "--input=2x7xf32=1", "--input=7xf32=2", env=env, check=False)
    assert "2 successive calls of a model with state, given" in done.stdout
    assert_one_line_failure(done, "differs from stock IREE")


def test_a_seed_decides_the_inputs():
    def figures(seed):
        return coralnpu("verify", MATMUL, "--samples=1", f"--seed={seed}").stdout.split("allowed")[1]

    assert figures(1) == figures(1) != figures(2)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ([], ["needs a model"]),
        ([DIGITS, "--samples=0"], ["--samples", "1 to 255"]),
        ([DIGITS, "--tolerance=nan"], ["--tolerance"]),
        ([DIGITS, "--output=@y.npy"], ["does not take --output"]),
        ([DIGITS, "--function=f"], ["--function"]),
        ([DIGITS, "--input=@absent.npy"], ["absent.npy", "No such file"]),
        ([DIGITS, "--input=1x8x8x1xui8=0"], ["is 1x8x8x1xui8", "is 1x8x8x1xi8"]),
        ([DIGITS, "--input=1x8x8x1xi8=1 2"], ["--input", "has 2 values"]),
        ([MATMUL, f"--input=@{SEVEN}"], ["expected 2, and got 1"]),
        ([MATMUL, "--function=other"], ["--function", "public functions"]),
        ([MATMUL.with_name("digits_v1.vmfb")], ["already compiled"]),
    ],
)
def test_misuse(words, says):
    done = coralnpu("verify", *words, check=False)
    assert_one_line_failure(done, *says)
    assert not done.stdout


@pytest.mark.parametrize(("dtype", "shown"), [("uint32", "8x2xui32"), ("uint64", "8x2xui64")])
def test_wide_unsigned_types_go_in_and_out(dtype, shown, tmp_path):
    graph = Graph(FLOAT)
    x = graph.feed(graph.value((2, 8), dtype=dtype), np.zeros((2, 8)))
    (tmp_path / "m.tflite").write_bytes(graph.file(graph.op("RESHAPE", [x, [8, 2]], graph.like(x, (8, 2)))))
    printed = coralnpu("verify", tmp_path / "m.tflite").stdout
    assert f" {shown} " in printed and "\nOK: " in printed


def test_what_tflite_micro_gets_wrong_or_leaves_unwritten_is_not_held_against_us(tmp_path):
    for kind, make, reference in [
        ("int8", CASES["SPACE_TO_BATCH_ND"], "LiteRT"),
        (
            "int16",
            lambda g: g.op("GREATER", [g.x((40,)), g.x((40,))], g.value((40,), dtype="bool")),
            "LiteRT",
        ),
        ("int8", lambda g: g.op("RELU6", [g.x()], g.y((1, 6, 9, 8), (0, 6))), "LiteRT"),
        ("float32", lambda g: post_process(g, max_classes_per_detection=2), "LiteRT"),
        ("float32", lambda g: post_process(g, max_detections=30, nms_score_threshold=0.8), "tflite-micro"),
    ]:
        graph = Graph(kind)
        (tmp_path / "m.tflite").write_bytes(graph.file(make(graph)))
        assert f"OK: the results agree with {reference}" in coralnpu("verify", tmp_path / "m.tflite").stdout
