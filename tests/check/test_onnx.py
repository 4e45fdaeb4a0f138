"""The screen's walk of ONNX graphs. Expected shapes come from ONNX's own inference."""

import math

import numpy as np
import onnx
from onnx import helper
from onnx.helper import make_node

from tests.check.support import (
    backend,
    backends,
    check,
    constant,
    floats,
    notes,
    onnx_model,
    priced,
    weights,
    write,
)


def save(path, model):
    return write(path, model.SerializeToString())


def shapes_of(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    shapes = {it.name: [size.dim_value for size in it.type.tensor_type.shape.dim] for it in values}
    return shapes | {it.name: list(it.dims) for it in graph.initializer}


def random_network(seed):
    rng, nodes, constants = np.random.default_rng(seed), [], []
    inputs = [floats("v0", [2, 4, 23, 30])]

    def add(kind, *operands, **attributes):
        """An operand is an array, or None for the first one again. Gives the result's shape."""
        x = f"v{len(nodes)}"
        names = [x if it is None else f"{x}_{index}" for index, it in enumerate(operands)]
        constants.extend(constant(name, it) for name, it in zip(names, operands, strict=True) if name != x)
        nodes.append(make_node(kind, [x, *names], [f"v{len(nodes) + 1}"], **attributes))
        return shapes_of(onnx_model(nodes, inputs, constants))[f"v{len(nodes)}"]

    def some(low, high, count=2):
        return rng.integers(low, high + 1, count).tolist()

    def ones(*shape):
        return np.ones(shape, np.float32)

    def window():
        padding = [{"pads": some(0, 1, 4)}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "VALID"}]
        return {"strides": some(1, 2)} | padding[rng.integers(3)]

    groups = int(rng.choice([1, 2, 4]))
    add("Conv", ones(8, 4 // groups, *some(1, 3)), group=groups, dilations=some(1, 2), **window())
    add("Add", ones(8, 1, 1))
    add("Pad", np.array([0, 0, *some(0, 2), 0, 0, *some(0, 2)]))
    add("MaxPool", kernel_shape=some(2, 3), strides=some(1, 2), ceil_mode=int(rng.integers(2)))
    add("Concat", None, axis=int(rng.choice([1, -1])))
    shape = add("Relu")
    add("Conv", ones(6, shape[1], 2, 2), **window())
    shape = add("Transpose", perm=rng.permutation(4).tolist())
    add("MatMul", ones(shape[-1], 5))
    add("ReduceMean", np.array([-2]), keepdims=int(rng.integers(2)))
    add("Unsqueeze", np.array([1]))
    add("Squeeze", np.array([1]))
    shape = add("Reshape", np.array([0, -1])) if rng.integers(2) else add("Flatten", axis=-1)
    transposed = int(rng.integers(2))
    add("Gemm", ones(*[shape[1], 7][:: 1 - 2 * transposed]), transB=transposed)
    return onnx_model(nodes, inputs, constants)


def test_shapes_are_inferred_as_onnx_infers_them(tmp_path):
    models = [random_network(seed) for seed in range(40)]
    paths = [save(tmp_path / f"{index}.onnx", model) for index, model in enumerate(models)]
    for model, report in zip(models, backends(check(*paths)), strict=True):
        shapes, expected = shapes_of(model), []
        for node in model.graph.node:
            left, right = (shapes[name] for name in (node.input[0], node.input[-1]))
            terms = {"Conv": math.prod(right[1:]), "MatMul": left[-1], "Gemm": left[-1]}.get(node.op_type, 0)
            expected.append((node.op_type, math.prod(shapes[node.output[0]]) * terms))
        assert priced(report) == expected


def test_bodies_functions_and_domains(tmp_path):
    def body(*nodes):
        return helper.make_graph(nodes, "body", [], [floats(nodes[-1].output[0], None)])

    loop = make_node("Loop", ["", "c"], ["l"], body=body(make_node("MatMul", ["x", "w"], ["p"])))
    foreign = make_node("QLinearSigmoid", ["x", "w"], ["f"], domain="com.microsoft")
    nodes = [
        make_node("If", ["c"], ["y"], then_branch=body(loop), else_branch=body(foreign)),
        make_node("Mine", ["y"], ["z"], domain="local"),
        make_node("Relu", ["z"], ["r"], domain="ai.onnx"),
    ]
    function = helper.make_function("local", "Mine", ["a"], ["b"], [make_node("Tanh", ["a"], ["b"])], [])
    model = onnx_model(nodes, [floats("x", [2, 3])], [weights("w", 3, 5)], functions=[function])
    report = backend(save(tmp_path / "model.bin", model))
    assert priced(report) == [
        ("If", 0),
        ("com.microsoft::QLinearSigmoid", 0),
        ("Loop", 0),
        ("MatMul", 30),
        ("Tanh", 0),
        ("Relu", 0),
    ]

    model.functions[0].node[0].CopyFrom(nodes[1])
    [issue] = check(save(tmp_path / "model.onnx", model), status=1)["issues"]
    assert "call themselves" in issue["message"]


def test_a_standard_operator_that_does_not_import_fails_the_screen(tmp_path):
    model = onnx_model([make_node("StringConcat", ["x", "x"], ["y"])], [floats("x", [2])])
    envelope = check(save(tmp_path / "m.onnx", model), status=1)
    assert "cannot be imported: StringConcat" in envelope["issues"][0]["message"] and not backends(envelope)


def test_a_dynamic_or_absurd_shape_is_unpriced(tmp_path):
    for shape in (["N", 3], None, [2**62, 3]):
        model = onnx_model(
            [make_node("MatMul", ["x", "w"], ["y"])], [floats("x", shape)], [weights("w", 3, 5)]
        )
        report = backend(save(tmp_path / "m.onnx", model))
        assert (priced(report), report["computeOnNpuPctMax"]) == ([("MatMul", 0)], None)
        assert report["npuCoverage"] == "full-eligible" and "static shapes" in notes(report)


def test_external_weights_are_not_needed(tmp_path):
    nodes = [make_node("ConvTranspose", ["x", "w"], ["y"], strides=[2, 2])]
    model = onnx_model(nodes, [floats("x", [1, 3, 4, 4])], [weights("w", 3, 5, 2, 2)])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "weights").unlink()
    assert priced(backend(tmp_path / "m.onnx")) == [("ConvTranspose", 3 * 4 * 4 * 5 * 2 * 2)]
