"""The linalg spellings that IREE 3.14 no longer parses."""

import math

import numpy as np

from dev.command import compile_module, coralnpu
from tests.support import assert_one_line_failure

T = "tensor<4x4xf32>"

UNARY = {
    "linalg.abs": np.abs,
    "linalg.ceil": np.ceil,
    "linalg.erf": np.vectorize(math.erf),
    "linalg.exp": np.exp,
    "linalg.floor": np.floor,
    "linalg.log": np.log,
    "linalg.negf": np.negative,
    "linalg.reciprocal": np.reciprocal,
    "linalg.round": np.round,
    "linalg.rsqrt": lambda a: a**-0.5,
    "linalg.sqrt": np.sqrt,
    "linalg.square": np.square,
    "linalg.tanh": np.tanh,
    "linalg.elemwise_unary": np.exp,
    "linalg.elemwise_unary {fun = #linalg.unary_fn<log>}": np.log,
}
BINARY = {
    "linalg.add": np.add,
    "linalg.div": np.divide,
    "linalg.max": np.maximum,
    "linalg.min": np.minimum,
    "linalg.mul": np.multiply,
    "linalg.powf": np.power,
    "linalg.sub": np.subtract,
    "linalg.elementwise kind=#linalg.elementwise_kind<sub>": np.subtract,
    "linalg.elemwise_binary {fun = #linalg.binary_fn<mul>, cast = #linalg.type_fn<cast_signed>}": np.multiply,
    "linalg.matmul_transpose_a": lambda a, b: b + a.T @ b,
    "linalg.matmul_transpose_b": lambda a, b: b + a @ b.T,
}

FAULTY = f"""\
// linalg.add ins(
func.func @main(%a: {T}) -> {T} {{
  %0 = linalg.abs ins(%a : {T}) outs(%missing : {T}) -> {T}
  return %0 : {T}
}}
"""
FAULTY_LINE = FAULTY.splitlines()[2]
COLUMN = FAULTY_LINE.index("%missing") + 1


def test_every_old_spelling_computes_what_it_did(tmp_path):
    a, b = np.random.default_rng(0).uniform(0.5, 2, (2, 4, 4)).astype(np.float32)
    cases = [(f"{op} ins(%a : {T})", reference(a)) for op, reference in UNARY.items()]
    cases += [(f"{op} ins(%a, %b : {T}, {T})", reference(a, b)) for op, reference in BINARY.items()]
    cases.append((f"linalg.select ins(%c, %a, %b : tensor<4x4xi1>, {T}, {T})", np.where(a > 1, a, b)))
    types = ", ".join([T] * len(cases))
    source = tmp_path / "old.mlir"
    source.write_text(
        f"func.func @main(%a: {T}, %b: {T}, %c: tensor<4x4xi1>) -> ({types}) {{\n"
        + "".join(f"  %{index} = {op} outs(%b : {T}) -> {T}\n" for index, (op, _) in enumerate(cases))
        + f"  return {', '.join(f'%{index}' for index in range(len(cases)))} : {types}\n}}\n"
    )
    run = compile_module(source, tmp_path).run([a, b, a > 1], results=len(cases))
    assert run.statistics
    for (op, expected), got in zip(cases, run.outputs, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, err_msg=op)


def test_an_error_keeps_its_file_line_and_column(tmp_path):
    source = tmp_path / "my model.mlir"
    source.write_text(FAULTY)
    done = coralnpu("compile", source, "-o", tmp_path / "out.vmfb", check=False)
    assert_one_line_failure(done, f"{source}:3:{COLUMN}:")

    done = coralnpu("opt", source, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith(f"{source}:3:{COLUMN}: error: ")
    assert done.stderr.splitlines()[1:3] == [FAULTY_LINE, "^".rjust(COLUMN)]


def test_placement_names_the_users_file_and_not_the_copy(tmp_path):
    source = tmp_path / "model.mlir"
    source.write_text(FAULTY.replace("%missing", "%a"))
    modules = [compile_module(source, tmp_path / name) for name in ("first", "second")]
    assert [dispatch["layer"] for dispatch in modules[0].placement] == [f"{source}:3:8"]
    assert modules[0].path.read_bytes() == modules[1].path.read_bytes()
