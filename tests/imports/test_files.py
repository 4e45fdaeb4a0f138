"""TFLite files as converters write them, and those that unfold past a limit."""

import struct

import numpy as np
import pytest

from dev.command import compile_module
from dev.tflite import Quantization, run_litert, run_tflite_micro, schema
from tests.imports.graph import FLOAT, INT8, Graph, editing
from tests.imports.on_npu import assert_refused
from tests.imports.operators import conv, dense
from tests.support import assert_all_tuned


def save(graph, results, folder):
    (path := folder / "m.tflite").write_bytes(graph.file(results))
    return path


def assert_gives(path, inputs, expected):
    module = compile_module(path, path.parent, flags=())
    run = module.run(inputs, results=len(expected))
    for got, wanted in zip(run.outputs, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4, strict=True)
    assert_all_tuned(module, run)
    return module


def test_vectors_that_are_aligned_to_four_bytes_only(tmp_path):
    graph = Graph(INT8)
    path = save(graph, conv(graph), tmp_path)
    whole = path.read_bytes()
    # Offsets are relative, so four bytes after the header move every vector of zero points off its alignment.
    path.write_bytes(struct.pack("<I", struct.unpack_from("<I", whole)[0] + 4) + b"TFL3\0\0\0\0" + whole[8:])
    assert_gives(path, graph.inputs, run_tflite_micro(whole, graph.inputs))


@pytest.mark.parametrize(("external", "says"), [(True, "is in another file"), (False, "has no data")])
def test_weights_that_are_not_in_the_file_are_refused(external, says, tmp_path):
    from ai_edge_litert import schema_py_generated as latest
    from flatbuffers import Builder

    graph = Graph(FLOAT)
    model, builder = latest.ModelT.InitFromPackedBuf(graph.file(dense(graph)), 0), Builder(0)
    weights = model.subgraphs[0].tensors[model.subgraphs[0].operators[0].inputs[1]]
    weights.buffer, weights.externalBuffer = 0, int(external)
    builder.Finish(model.Pack(builder), b"TFL3")
    assert_refused(
        builder.Output(),
        tmp_path,
        "FULLY_CONNECTED (operator 0, ",
        says,
        "Convert the model again",
    )


def sparse(graph, values, block):
    """Rows of blocks, each row with a list of the blocks that are not zero."""
    blocks = values.reshape(len(values) // block[0], block[0], -1, block[1]).transpose(0, 2, 1, 3)
    kept = blocks.any(axis=(2, 3))
    stored, parameters = graph.constant(blocks[kept], FLOAT), schema.SparsityParametersT()
    parameters.traversalOrder, parameters.blockMap = [0, 1, 2, 3], [0, 1]
    parameters.dimMetadata = [schema.DimensionMetadataT() for _ in range(4)]
    for level, size in zip(parameters.dimMetadata, blocks.shape, strict=True):
        level.denseSize = size
    level, kinds = parameters.dimMetadata[1], schema.SparseIndexVector
    level.format, level.arraySegmentsType, level.arrayIndicesType = 1, kinds.Uint16Vector, kinds.Uint8Vector
    level.arraySegments, level.arrayIndices = schema.Uint16VectorT(), schema.Uint8VectorT()
    level.arraySegments.values = [0, *np.cumsum(kept.sum(axis=1)).tolist()]
    level.arrayIndices.values = np.nonzero(kept)[1].tolist()
    graph.raw(stored).shape, graph.raw(stored).sparsity = list(values.shape), parameters
    return stored


def test_sparse_weights(tmp_path):
    graph, results, expected = Graph(FLOAT), [], []
    x = graph.x((3, 16))
    for block in (1, 1), (1, 4), (2, 8):
        values = graph.rng.uniform(-1, 1, (6, 16)) * np.kron(
            graph.rng.integers(0, 2, (6 // block[0], 16 // block[1])), np.ones(block)
        )
        weights = sparse(graph, values, block)
        for w in weights, graph.op("DENSIFY", [weights], graph.y(values.shape)):
            results.append(graph.op("FULLY_CONNECTED", [x, w, None], graph.y((3, 6)), "FullyConnected"))
            expected.append((graph.inputs[0] @ values.T).astype(np.float32))
    assert_gives(path := save(graph, results, tmp_path), graph.inputs, expected)
    with editing(path) as model:
        [*_, last] = (it.sparsity for it in model.subgraphs[0].tensors if it.sparsity)
        last.dimMetadata[1].arrayIndices.values = [9] * len(last.dimMetadata[1].arrayIndices.values)
    assert_refused(path.read_bytes(), tmp_path, "DENSIFY", "does not fit its shape")


def test_the_first_hybrid_models_mark_int8_weights_as_uint8(tmp_path):
    graph = Graph(FLOAT)
    # LiteRT quantises the input too, which is exact for these.
    x = graph.feed(graph.value((1, 16), dtype=FLOAT), [[127, *graph.rng.integers(-127, 127, 15)]])
    weights = graph.constant(graph.rng.integers(0, 256, (5, 16)), "uint8", np.float32([2**-10]))
    path = save(
        graph, graph.op("FULLY_CONNECTED", [x, weights, None], graph.y((1, 5)), "FullyConnected"), tmp_path
    )
    assert_gives(path, graph.inputs, run_litert(path.read_bytes(), graph.inputs))


def test_a_grouped_convolution_is_one_layer(tmp_path):
    graph = Graph(INT8)
    path = save(graph, conv(graph, kernel=(1, 1), groups=2), tmp_path)
    assert (
        len(assert_gives(path, graph.inputs, run_tflite_micro(path.read_bytes(), graph.inputs)).placement)
        == 1
    )


def test_int64_indices_cross_the_boundary_with_nothing_on_the_host(tmp_path):
    graph = Graph(INT8)
    x, rows = graph.x((7, 30)), graph.feed(graph.value((3,), dtype="int64"), [6, 0, 2])
    taken = graph.op("GATHER", [x, rows], graph.like(x, (3, 30)), "Gather")
    best = graph.op(
        "ARG_MAX", [taken, 1], graph.value((3,), dtype="int64"), "ArgMax", outputType=schema.TensorType.INT64
    )
    path = save(graph, [best, graph.op("CAST", [rows], graph.value((3,), dtype="int32"))], tmp_path)
    assert_gives(path, graph.inputs, run_litert(path.read_bytes(), graph.inputs))


@pytest.mark.parametrize(
    ("code", "layer", "scales"),
    [("a" * 10_000, "y", 1), ("ABS", "a" * 10_000, 1), ("ABS", "y", 1000)],
    ids=["code", "layer", "scales"],
)
def test_a_long_name_or_list_that_many_operators_share(code, layer, scales, tmp_path):
    graph = Graph(INT8)
    x = graph.constant(np.zeros(scales), INT8, np.ones(scales, np.float32))
    y = graph.value(x.shape, Quantization(1, 0), name=layer)
    assert_refused(graph.file([graph.op(code, [x], y) for _ in range(2000)]), tmp_path, "shares a long name")


def test_a_high_rank(tmp_path):
    graph = Graph(FLOAT)
    assert_refused(graph.file(graph.value((1,) * 33)), tmp_path, "limit of 32 dimensions")


def test_a_shape_that_the_file_has_wrong_is_computed(tmp_path):
    graph = Graph(FLOAT)
    turned = graph.op("TRANSPOSE", [graph.x((3, 2)), [1, 0]], graph.y((3, 2)))
    shares = graph.op("SOFTMAX", [turned], graph.y((1, 1, 1, 3)), "Softmax", beta=1.0)
    path = save(graph, shares, tmp_path)
    assert_gives(path, graph.inputs, run_litert(path.read_bytes(), graph.inputs))


def test_a_size_that_depends_on_the_input_is_refused(tmp_path):
    graph = Graph(FLOAT)
    end = graph.feed(graph.value((1,), dtype="int32"), [3])
    y = graph.op("STRIDED_SLICE", [graph.x((5,)), [0], end, [1]], graph.y((1,)), "StridedSlice")
    assert_refused(graph.file(y), tmp_path, "STRIDED_SLICE", "is not known before the model runs")


def test_int8_parts_with_scales_of_their_own_are_requantised(tmp_path):
    graph = Graph(INT8)
    parts = [graph.x((40,)), graph.x((9,), (-1, 2))]
    y = graph.op("CONCATENATION", parts, graph.y((49,)), "Concatenation")
    reals = [
        (stored.astype(int) - x.affine.zero_point) * x.affine.scale
        for stored, x in zip(graph.inputs, parts, strict=True)
    ]
    got = compile_module(save(graph, y, tmp_path), tmp_path).run(graph.inputs).outputs[0]
    wanted = (np.concatenate(reals) / y.affine.scale + y.affine.zero_point).clip(-128, 127)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=0.501)
