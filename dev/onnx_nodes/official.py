"""ONNX's own node tests on tensors of the types that a compiled model can take and give."""

import warnings
from typing import Any

import numpy as np
import onnx
import onnx.backend.test.case.node
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from dev.command import Array
from dev.onnx_nodes.case import Case, as_passed

TYPES = {
    *(TensorProto.BOOL, TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE),
    *(getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)),
}

#: The names in ONNX's schemas of the int64 inputs that decide a shape.
SHAPE_LIKE = {
    *("shape", "axes", "axis", "starts", "ends", "steps", "pads", "sizes", "size", "repeats", "split"),
    *("K", "M", "depth", "start", "limit", "delta", "output_shape", "image_shape", "block_shape"),
    *("dft_length", "frame_step", "frame_length", "num_mel_bins", "max_output_boxes_per_class", "count"),
}

#: These have no one right result.
RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def _array(value: Any) -> Array:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _shape_like(model: onnx.ModelProto) -> set[str]:
    """The inputs of the model that a node takes as a shape."""
    names = set()
    for node in model.graph.node:
        version = next(it.version for it in model.opset_import if it.domain == node.domain)
        formal = onnx.defs.get_schema(node.op_type, version, node.domain).inputs
        pairs = zip(node.input, formal, strict=False)
        names |= {name for name, it in pairs if it.name in SHAPE_LIKE or node.op_type == "ConstantOfShape"}
    return names


def _case(test: Any, unexpanded: onnx.ModelProto) -> Case:
    model, inputs = onnx.ModelProto.FromString(test.model.SerializeToString()), []
    [(given, expected), *_], constants = test.data_sets, _shape_like(unexpanded)
    for value, array in zip(list(model.graph.input), map(_array, given), strict=True):
        if value.name in constants and array.dtype == np.int64:
            model.graph.initializer.append(numpy_helper.from_array(array, value.name))
            model.graph.input.remove(value)
        else:
            inputs.append(array)
    operator = unexpanded.graph.node[-1].op_type
    references = [list(map(_array, expected))]
    if test.model is not unexpanded and test.atol == 0:
        # These ask for digits that the spelled-out function loses in floats, also on ONNX's own evaluator.
        feed = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
        references.append(list(map(_array, ReferenceEvaluator(model).run(None, feed))))
    if operator == "DFT":
        # Where the true result is 0, the recorded one has more noise than the test allows.
        feed = {
            it.name: x.astype(np.float64) if x.dtype == np.float32 else x
            for it, x in zip(model.graph.input, inputs, strict=True)
        }
        references.append(list(map(_array, ReferenceEvaluator(model).run(None, feed))))
    return Case(test.name, operator, model, inputs, references, test.rtol, test.atol)


def _fits_float32(array: Array) -> bool:
    """float64 is taken as float32, so a test of it counts only if its inputs lose nothing."""
    with np.errstate(over="ignore"):
        return np.array_equal(array, as_passed(array), equal_nan=array.dtype == np.float64)


def cases() -> list[Case]:
    with warnings.catch_warnings(action="ignore"):
        tests: list[Any] = onnx.backend.test.case.node.collect_testcases()
    models = {test.name: test.model for test in tests}
    found = [
        _case(test, models.get(test.name.split("_expanded")[0], test.model))
        for test in tests
        if all(
            it.type.tensor_type.elem_type in TYPES
            for it in (*test.model.graph.input, *test.model.graph.output)
        )
    ]
    return [it for it in found if it.operator not in RANDOM and all(map(_fits_float32, it.inputs))]
