"""Writes a network as a TFLite model, whose results tflite-micro or LiteRT's reference kernels give."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dev.command import Array
from dev.fuzz_models import quantize, reals
from dev.fuzz_models.network import ARITHMETIC, POOLS, SOURCES, WEIGHTED, Layer, Network, layer_name
from dev.tflite import Quantization, activation_option, run_litert, run_tflite_micro
from dev.tflite_graph import FLOAT, INT16, UINT8, Graph, Value, stored

#: Sums may be taken in any order, so the error of float32 scales with the largest value.
FLOAT_TOLERANCE = 2e-5
#: Converters keep a bias well within 32 bits.
LARGEST_BIAS = 2**30


class Writer:
    def __init__(self, network: Network, dense_as_conv: bool = False) -> None:
        self.dense_as_conv = dense_as_conv
        self.kind, self.graph = network.kind, Graph(network.kind)
        values: list[Value] = []
        for index, (layer, data) in enumerate(zip(network.layers, reals.evaluate(network), strict=True)):
            values.append(self.layer(layer, [values[it] for it in layer.inputs], data, layer_name(index)))
        self.model = self.graph.file([values[index] for index in network.outputs])

    def layer(self, layer: Layer, xs: Sequence[Value], data: Array, name: str) -> Value:
        g, activation = self.graph, activation_option(layer.activation)
        quantization = None if self.kind == FLOAT else self.quantization(layer, xs, data)
        if layer.op == "constant":
            return g.reals(data, like=Value(0, (), self.kind, quantization))
        y = g.value(data.shape, quantization, name=name)
        if layer.op in SOURCES:
            return g.feed(y, stored(data, y))
        if layer.op in WEIGHTED:
            return self.weighted(layer, xs[0], y)
        if layer.op in POOLS:
            size = {"filterHeight": layer.kernel[0], "filterWidth": layer.kernel[1]}
            return g.op(
                f"{layer.op.upper()}_2D", xs, y, "Pool2D", **layer.window.options(), **size, **activation
            )
        if layer.op in ARITHMETIC:
            return g.op(layer.op.upper(), xs, y, layer.op.title(), **activation)
        if layer.op == "softmax":
            return g.op("SOFTMAX", xs, y, "Softmax", beta=layer.beta)
        if layer.op == "pad":
            return g.op("PAD", [xs[0], layer.amounts], y)
        if layer.op == "transpose":
            return g.op("TRANSPOSE", [xs[0], layer.order], y)
        # Only a concatenation of uint8 changes scales itself.
        alike = [
            x
            if self.kind == UINT8 or x.quantization == y.quantization
            else g.op("QUANTIZE", [x], g.value(x.shape, y.quantization, name=f"{name}/part{part}"))
            for part, x in enumerate(xs)
        ]
        return g.op("CONCATENATION", alike, y, "Concatenation", axis=layer.axis)

    def quantization(self, layer: Layer, xs: Sequence[Value], data: Array) -> Quantization:
        if layer.op == "softmax":
            return self.graph.unit(signed=False)
        if layer.op in {*POOLS, "pad", "transpose"} or (layer.op, layer.range) == ("concatenate", "fitted"):
            return xs[0].affine
        return quantize.covering(data, self.kind, layer.range)

    def weighted(self, layer: Layer, x: Value, y: Value) -> Value:
        g, (weights, offsets) = self.graph, reals.parameters(layer, x.shape)
        axis = 3 if layer.op == "depthwise" else 0
        if layer.op == "dense" and self.dense_as_conv:
            weights = weights[:, None, None, :]
        if self.kind == FLOAT:
            kernel, bias = g.reals(weights.swapaxes(0, axis)), g.reals(offsets)
        else:
            steps, scales, zero_point = quantize.weights(weights, self.kind, layer.per_channel, layer.range)
            element = UINT8 if self.kind == UINT8 else "int8"
            kernel = g.constant(steps.swapaxes(0, axis), element, scales, zero_point, axis)
            scales = scales * np.float32(x.affine.scale)
            element = "int64" if self.kind == INT16 and not layer.narrow_bias else "int32"
            bias = g.constant(np.clip(offsets / scales, -LARGEST_BIAS, LARGEST_BIAS), element, scales)
        options: dict[str, Any] = activation_option(layer.activation)
        if layer.op == "dense" and self.dense_as_conv:
            rows = math.prod(y.shape[:-1])
            image, result = g.like(x, (rows, 1, 1, weights.shape[-1])), g.like(y, (rows, 1, 1, layer.units))
            g.op("RESHAPE", [x, image.shape], image)
            g.op(
                "CONV_2D",
                [image, kernel, bias],
                result,
                "Conv2D",
                **layer.window.dilated_options(),
                **options,
            )
            return g.op("RESHAPE", [result, y.shape], y)
        if layer.op == "dense":
            inputs = [x, kernel, bias if layer.biased else None]
            return g.op(
                "FULLY_CONNECTED", inputs, y, "FullyConnected", keepNumDims=not layer.flatten, **options
            )
        options |= layer.window.dilated_options()
        if layer.op == "conv":
            return g.op("CONV_2D", [x, kernel, bias], y, "Conv2D", **options)
        options["depthMultiplier"] = layer.units
        return g.op("DEPTHWISE_CONV_2D", [x, kernel, bias], y, "DepthwiseConv2D", **options)


def write(network: Network, folder: Path) -> tuple[Path, list[Array]]:
    """The model's file, and its inputs."""
    writer, path = Writer(network), folder / "case.tflite"
    path.write_bytes(writer.model)
    return path, writer.graph.inputs


def bounds(network: Network) -> list[tuple[Array, Array]]:
    """The least and the greatest right value of each element of each output."""
    # tflite-micro has no uint8 kernels. LiteRT's round as its int8 ones do, but for the dense layer.
    writer = Writer(network, dense_as_conv=network.kind == UINT8)
    outputs = (run_litert if network.kind == UINT8 else run_tflite_micro)(writer.model, writer.graph.inputs)
    if network.kind != FLOAT:
        return [(output, output) for output in outputs]
    errors = [FLOAT_TOLERANCE * max(1.0, float(np.abs(output).max())) for output in outputs]
    return [(output - error, output + error) for output, error in zip(outputs, errors, strict=True)]
