"""Runs one layer on tflite-micro or LiteRT. A model's values are those of its layers, each run alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dev.command import Array
from dev.fuzz_models.case import MisfitError
from dev.fuzz_models.tflite.graph import Layer, main_subgraph
from dev.fuzz_models.tflite.parts import CALLS, Operator, Tensor, Type
from dev.fuzz_models.tflite.write import serialize
from dev.tflite import stream_litert, stream_tflite_micro
from dev.tflite_graph import FLOAT

MICRO, LITERT, OPTIMIZED = "tflite-micro", "LiteRT", "LiteRT's optimised kernel"
STREAMS: dict[str, Callable[[bytes, list[list[Array]]], list[list[Array]]]] = {
    MICRO: stream_tflite_micro,
    LITERT: stream_litert,
    OPTIMIZED: partial(stream_litert, optimized=True),
}


def run(layer: Layer, reference: str) -> list[Array]:
    """The values of the layer's results. LiteRT works out their shapes, and tflite-micro trusts them."""
    main = main_subgraph([layer], layer.results)
    calls = [[np.array(x.data[call], order="C") for x in main.inputs] for call in range(CALLS)]
    zeros = [x.type.stored(np.zeros(x.shape)) for x in main.inputs] if layer.priming else []
    try:
        results = STREAMS[reference](serialize(main), [zeros] * layer.priming + calls)[layer.priming :]
    except (RuntimeError, ValueError) as error:
        raise MisfitError(f"{reference}: {error}") from None
    return [np.stack(values) for values in zip(*results, strict=True)]


def in_floats(operator: Operator) -> Layer:
    """The operator with real numbers in place of all that is quantised."""

    def real(x: Tensor) -> Tensor:
        return Tensor(Type(FLOAT), x.reals, x.role) if x.type.scales else x

    inputs = [x and real(x) for x in operator.inputs]
    return Layer([replace(operator, inputs=inputs, outputs=list(map(real, operator.outputs)))])
