"""The cost of a compile: linear in a program's length, and small for tensors of absurd size."""

import json
import os

import numpy as np
import pytest

from dev.benches.measure import measure, measure_compile, model_workload
from dev.benches.networks import as_onnx, as_tflite, deep, wide
from dev.benches.scaling import measure_tuned
from dev.command import ALL_ON_NPU, compile_module, coralnpu
from tests.support import assert_all_tuned

#: An ordinary compile takes about 150 MiB and half a second.
MOST_MIB, MOST_SECONDS = 400, 10

WORDS = "tensor<8xi32>"
PADDED = "tensor<10xi32>"
INCREMENT = f"""%one = arith.constant dense<1> : {WORDS}
    %b = linalg.map {{ arith.addi }} ins(%a, %one : {WORDS}, {WORDS}) outs(%one : {WORDS})"""


def executable(name, source, target, body="", stored="%a"):
    """Moves 8 words. `source` and `target` are the type of a binding and an offset in it."""
    (source, read), (target, written) = (
        (f"!iree_tensor_ext.dispatch.tensor<{ty}>", f"offsets = [{offset}], sizes = [8], strides = [1]")
        for ty, offset in (source, target)
    )
    return f"""flow.executable private @{name} {{
      flow.executable.export public @{name}
      builtin.module {{
        func.func @{name}(%in: {source}, %out: {target}) {{
          %a = iree_tensor_ext.dispatch.tensor.load %in, {read} : {source} -> {WORDS}
          {body}
          iree_tensor_ext.dispatch.tensor.store {stored}, %out, {written} : {WORDS} -> {target}
          return
        }}
      }}
    }}"""


def tiny_layers(count):
    """Each pads, then adds 1. They are already dispatches, so cheap that a quadratic cost stands out."""
    layers = [
        f"""%p{i} = flow.dispatch @pad::@pad(%x{i}, %zeros) : ({WORDS}, {PADDED}) -> %zeros
        %x{i + 1} = flow.dispatch @add::@add(%p{i}) : ({PADDED}) -> {WORDS}"""
        for i in range(count)
    ]
    return f"""{executable("pad", (f"readonly:{WORDS}", 0), (f"readwrite:{PADDED}", 1))}
    {executable("add", (f"readonly:{PADDED}", 1), (f"writeonly:{WORDS}", 0), INCREMENT, "%b")}
    util.func public @main(%x0: {WORDS}) -> {WORDS} {{
      %zero = arith.constant 0 : i32
      %zeros = flow.tensor.splat %zero : {PADDED}
      {" ".join(layers)}
      util.return %x{count} : {WORDS}
    }}"""


def test_time_and_memory_are_linear_in_the_dispatches(tmp_path):
    """Start-up is most of the smaller compile, so ten times the layers take about four times as long."""
    costs = []
    for count in (250, 2500):
        (tmp_path / "source.mlir").write_text(tiny_layers(count))
        costs.append(measure_tuned(tmp_path / "source.mlir"))
    small, large = costs
    assert large.cpu_seconds < 7.5 * small.cpu_seconds
    assert large.peak_mib < 2 * small.peak_mib


def test_a_chain_that_is_cut_for_its_length_gives_the_same_result(tmp_path):
    (tmp_path / "source.mlir").write_text(tiny_layers(300))
    module = compile_module(tmp_path / "source.mlir", tmp_path)
    x = np.arange(-3, 5, dtype=np.int32)
    run = module.run([x])
    assert_all_tuned(module, run)
    np.testing.assert_array_equal(run.outputs[0], x + 300)


def test_the_number_of_threads_does_not_change_a_module_of_several_chains(tmp_path):
    source, cores = tmp_path / "source.mlir", os.sched_getaffinity(0)
    source.write_text(tiny_layers(600))
    on_all = compile_module(source, tmp_path / "all").path.read_bytes()
    os.sched_setaffinity(0, {min(cores)})
    try:
        on_one = compile_module(source, tmp_path / "one").path.read_bytes()
    finally:
        os.sched_setaffinity(0, cores)
    assert on_one == on_all


def function(ty, body, result=None):
    return f"func.func @main(%x: {ty}) -> {result or ty} {{\n{body}\nreturn %r : {result or ty}\n}}"


def square(ty):
    return function(ty, f"%r = stablehlo.multiply %x, %x : {ty}")


def times_index(ty):
    return function(ty, f"%i = stablehlo.iota dim = 0 : {ty}\n%r = stablehlo.multiply %x, %i : {ty}")


def reverse(ty):
    return function(ty, f"%r = stablehlo.reverse %x, dims = [0] : {ty}")


def times_splat(size):
    ty, weights = f"tensor<4x{size}xf32>", f"tensor<{size}x{size}xf32>"
    product = f"%r = stablehlo.dot %x, %w : ({ty}, {weights}) -> {ty}"
    return function(ty, f"%w = stablehlo.constant dense<0.5> : {weights}\n{product}")


def every_nth(stride):
    ty, part = f"tensor<{4 * stride}xi8>", "tensor<4xi8>"
    return function(ty, f"%r = tensor.extract_slice %x[0] [4] [{stride}] : {ty} to {part}", part)


#: Each program, and the code that it gets; None is the host's.
ABSURD = {
    "2^40 elements": (square(f"tensor<{2**20}x{2**20}xf32>"), None),
    "all of external memory": (square(f"tensor<{2**29}xi8>"), None),
    "most of external memory": (square(f"tensor<{2**29 - 2**20}xi8>"), "rvv"),
    "a stride of 2^31": (every_nth(2**31), None),
    "rank 40": (square(f"tensor<{'1x' * 36}2x3x4x5xf32>"), "rvv"),
    "a splat of 2^40 weights": (times_splat(2**20), "general"),
    "a long index": (times_index(f"tensor<{2**26}xi32>"), "general"),
    "a long reversal": (reverse(f"tensor<{2**28}xi8>"), "general"),
}


@pytest.mark.parametrize("name", ABSURD)
def test_a_huge_tensor_costs_the_compiler_little(tmp_path, name):
    (text, codegen), source, placement = ABSURD[name], tmp_path / "source.mlir", tmp_path / "placement.json"
    source.write_text(text)
    cost = measure_compile(source, [ALL_ON_NPU, f"--coralnpu-dump-placement-to={placement}"])
    assert [placed["codegen"] for placed in json.loads(placement.read_text())["dispatches"]] == [codegen]
    assert cost.peak_mib < MOST_MIB
    assert cost.cpu_seconds < MOST_SECONDS


def test_a_chain_that_overflows_external_memory_is_cut(tmp_path):
    """Each layer fits, but the input, the result and two activations take all of the gibibyte."""
    ty = "tensor<8192x8192xf32>"
    layers = [f"%x{i + 1} = stablehlo.dot %x{i}, %x{i} : ({ty}, {ty}) -> {ty}" for i in range(3)]
    source = tmp_path / "source.mlir"
    source.write_text(f"func.func @main(%x0: {ty}) -> {ty} {{ {' '.join(layers)} return %x3 : {ty} }}")
    coralnpu("compile", source, "-o", tmp_path / "flow.mlir", ALL_ON_NPU, "--compile-to=flow")
    flow = (tmp_path / "flow.mlir").read_text()
    assert (flow.count("flow.dispatch @__coralnpu_stub"), flow.count("flow.dispatch @")) == (2, 2)


def test_the_benchmarks_networks_are_sound(tmp_path):
    """tflite-micro checks the result of one, and the other has to get tuned code."""
    layers = deep(4)
    assert len(set(layers)) == 4
    assert sum(np.prod(layer.weights_shape) for layer in wide(10**6)) == pytest.approx(10**6, rel=0.01)
    (tmp_path / "network.tflite").write_bytes(as_tflite(layers))
    measure(model_workload(tmp_path / "network.tflite"), [], [10])
    (tmp_path / "network.onnx").write_bytes(as_onnx(layers))
    measure_tuned(tmp_path / "network.onnx")
