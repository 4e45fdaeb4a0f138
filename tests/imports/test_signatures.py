"""A TFLite model's signatures are chosen by their keys, and its inputs and outputs are described."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from coralnpu import TensorInfo, load
from dev.command import compile_module, coralnpu
from dev.tflite import read_model, schema
from tests.imports.graph import FLOAT, Graph
from tests.support import DIGITS, assert_all_tuned, assert_one_line_failure

X = np.linspace(-2, 2, 16, dtype=np.float32).reshape(2, 8)


def tensor_map(name, index):
    entry = schema.TensorMapT()
    entry.name, entry.tensorIndex = name, index
    return entry


def with_signatures(path, operators):
    """A subgraph for each key, with that one operator."""
    model = None
    for index, (key, operator) in enumerate(operators.items()):
        graph = Graph(FLOAT)
        x = graph.x(X.shape)
        part = read_model(graph.file(graph.op(operator, [x], graph.like(x))))
        [subgraph], signature = part.subgraphs, schema.SignatureDefT()
        subgraph.operators[0].opcodeIndex = index
        signature.signatureKey, signature.subgraphIndex = key, index
        signature.inputs = [tensor_map("x", subgraph.inputs[0])]
        signature.outputs = [tensor_map("y", subgraph.outputs[0])]
        if model is None:
            model, part.signatureDefs = part, [signature]
        else:
            model.subgraphs.append(subgraph)
            model.operatorCodes.extend(part.operatorCodes)
            model.signatureDefs.append(signature)
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


@pytest.mark.parametrize(
    "operators", [{"serving_default": "NEG"}, {"encode": "NEG", "decode": "ABS"}], ids=["one", "several"]
)
def test_a_signature_is_chosen_by_its_key(operators, tmp_path):
    path = with_signatures(tmp_path / "m.tflite", operators)
    module, reference, first = (
        compile_module(path, tmp_path, flags=()),
        Interpreter(str(path)),
        next(iter(operators)),
    )
    for name, key in {None: first, "main": first, **{key: key for key in operators}}.items():
        expected, flags = (
            reference.get_signature_runner(key)(x=X)["y"],
            [f"--function={name}"] if name else [],
        )
        run = module.run([X], *flags)
        np.testing.assert_array_equal(run.outputs[0], expected)
        assert_all_tuned(module, run)
        np.testing.assert_array_equal(load(module.path, function=name)(X), expected)
    last = f"--function={list(operators)[-1]}"
    printed = coralnpu("verify", path, last, "--layers").stdout
    assert "\nOK: " in printed and f"operator 0, {list(operators.values())[-1]}" in printed
    assert " npu " in coralnpu("report", path, last, "--no-advice").stdout
    assert_one_line_failure(coralnpu("verify", path, "--function=other", check=False), *operators)


def test_inputs_and_outputs_are_as_litert_describes_them():
    def described(details):
        scale, zero_point = details["quantization"]
        quantization = (pytest.approx(scale), zero_point) if scale else ()
        return TensorInfo(details["name"], tuple(details["shape"]), np.dtype(details["dtype"]), *quantization)

    model, reference = load(DIGITS), Interpreter(str(DIGITS))
    assert model.inputs == tuple(map(described, reference.get_input_details()))
    assert model.outputs == tuple(map(described, reference.get_output_details()))


def test_a_signature_that_cannot_be_imported_is_left_out_with_a_warning(tmp_path):
    path = with_signatures(tmp_path / "m.tflite", {"infer": "NEG", "save": "FlexSave", "other": "ABS"})
    done = coralnpu("compile", path, "-o", tmp_path / "m.vmfb")
    assert 'the signature "save" is left out' in done.stderr
    np.testing.assert_array_equal(load(tmp_path / "m.vmfb", function="infer")(X), -X)
    np.testing.assert_array_equal(load(tmp_path / "m.vmfb", function="other")(X), abs(X))
