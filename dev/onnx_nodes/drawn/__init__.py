"""Random nodes. A seed decides the operator, and its attributes, optional inputs, types and values."""

import sys
import warnings
from collections.abc import Iterable

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

from dev.command import Array
from dev.onnx_nodes.case import Case
from dev.onnx_nodes.drawn import elementwise, graphs, movement, quantized, reductions, sequences, windows
from dev.onnx_nodes.drawn.draw import DRAWINGS, Constant, Draw, Node

__all__ = ["cases", "elementwise", "graphs", "movement", "quantized", "reductions", "sequences", "windows"]

#: A drawing that no reference runs is drawn again, this many times.
ATTEMPTS = 50


def _model(operator: str, node: Node) -> tuple[onnx.ModelProto, dict[str, Array]]:
    domain, _, name = operator.rpartition("::")
    names = ["" if it is None else f"x{index}" for index, it in enumerate(node.inputs)]
    pairs = list(zip(names, node.inputs, strict=True))
    feed = {name: it for name, it in pairs if isinstance(it, np.ndarray)}
    results = [f"y{index}" for index in range(node.results)]
    attributes = {key: it for key, it in node.attributes.items() if it is not None}
    graph = helper.make_graph(
        [*map(parser.parse_node, node.nodes)]
        or [helper.make_node(name, names, results, domain=domain, **attributes)],
        "main",
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
            for key, it in feed.items()
        ],
        [onnx.ValueInfoProto(name=it) for it in results],
        [numpy_helper.from_array(it.array, name) for name, it in pairs if isinstance(it, Constant)],
    )
    sets = [helper.make_opsetid("", node.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=sets, ir_version=10), feed


def _references(model: onnx.ModelProto, feed: dict[str, Array]) -> list[list[Array]]:
    """Those of onnxruntime and of ONNX's own evaluator. Each lacks some forms, and is wrong in a few."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    found = []
    for start in (
        lambda: onnxruntime.InferenceSession(model.SerializeToString(), options),
        lambda: ReferenceEvaluator(model),
    ):
        try:
            with warnings.catch_warnings(action="ignore"):
                found.append([np.asarray(it) for it in start().run(None, feed)])
        except Exception:
            # The evaluator checks little, so it is no judge of a node that onnxruntime rejects.
            if not found and not _lacks_kernel():
                break
    return [it for it in found if len(it) == len(model.graph.output)]


def _lacks_kernel() -> bool:
    return any(it in str(sys.exception()) for it in ("NOT_IMPLEMENTED", "is under development"))


def case(seed: int) -> Case:
    operator, drawing = DRAWINGS[seed % len(DRAWINGS)]
    draw = Draw(np.random.default_rng(seed), operator.rpartition("::")[2])
    for _ in range(ATTEMPTS):
        node = drawing(draw)
        model, feed = _model(operator, node)
        if references := _references(model, feed):
            for value, it in zip(model.graph.output, references[0], strict=True):
                value.type.CopyFrom(
                    helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(it.dtype), it.shape)
                )
            size = max(np.abs(it[np.isfinite(it)].astype(float)).max(initial=1) for it in references[0])
            name, inputs = f"{draw.operator}_{seed}", list(feed.values())
            return Case(name, operator, model, inputs, references, 0, node.tolerance * size, node.steps)
    raise RuntimeError(f"no reference runs the {operator} of seed {seed}")


def cases(seeds: Iterable[int]) -> list[Case]:
    return [case(seed) for seed in seeds]
