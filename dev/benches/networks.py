"""Networks of any depth or weight, as int8 TFLite or f32 ONNX. Shapes vary, and weights never repeat."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isqrt, prod

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from dev.tflite import Model, Quantization, Weights, Window

#: The height and width of every activation.
SIDE = 8

#: The layers of a network that grows in weights alone.
WIDE_LAYERS = 10


@dataclass(frozen=True)
class Layer:
    """A convolution that keeps the image's size, with a bias and a ReLU."""

    inputs: int
    outputs: int
    window: int = 1
    depthwise: bool = False

    @property
    def weights_shape(self) -> tuple[int, int, int, int]:
        """Outputs, the inputs of each, height and width."""
        return self.outputs, 1 if self.depthwise else self.inputs, self.window, self.window


def deep(count: int) -> list[Layer]:
    """MobileNet's pairs of a pointwise and a 3 x 3 depthwise layer, each with 16 to 128 channels."""
    channels = np.random.default_rng(0).integers(16, 129, count // 2 + 1).tolist()
    pairs = ([Layer(a, b), Layer(b, b, 3, depthwise=True)] for a, b in itertools.pairwise(channels))
    return list(itertools.chain.from_iterable(pairs))


def wide(weights: int) -> list[Layer]:
    """Pointwise layers of slightly different widths, with about so many weights in all."""
    narrowest = isqrt(weights // WIDE_LAYERS) - WIDE_LAYERS // 2
    return [Layer(width, width + 1) for width in range(narrowest, narrowest + WIDE_LAYERS)]


def as_tflite(layers: Sequence[Layer]) -> bytes:
    rng, model = np.random.default_rng(0), Model()

    def quantization() -> Quantization:
        return Quantization(rng.uniform(0.02, 0.04), int(rng.integers(-128, -64)))

    x = model.input("x", (1, SIDE, SIDE, layers[0].inputs), quantization())
    for index, layer in enumerate(layers):
        values = rng.integers(-127, 128, layer.weights_shape, np.int8)
        weights = Weights(
            values.transpose((1, 2, 3, 0) if layer.depthwise else (0, 2, 3, 1)),
            rng.uniform(0.6, 1.2, layer.outputs) / 127 / prod(layer.weights_shape[1:]) ** 0.5,
            rng.integers(-1000, 1000, layer.outputs, np.int32),
        )
        add = model.depthwise if layer.depthwise else model.conv
        x = add(f"layer{index}", x, weights, Window(same=True), quantization(), "RELU")
    return model.serialize([x])


def as_onnx(layers: Sequence[Layer]) -> bytes:
    rng, nodes, constants = np.random.default_rng(0), [], []
    for index, layer in enumerate(layers):
        weights, bias, total = f"weights{index}", f"bias{index}", f"total{index}"
        for name, shape in ((weights, layer.weights_shape), (bias, (layer.outputs,))):
            constants.append(numpy_helper.from_array(rng.random(shape, np.float32) - 0.5, name))
        group, pads = layer.inputs if layer.depthwise else 1, [layer.window // 2] * 4
        nodes.append(helper.make_node("Conv", [f"x{index}", weights, bias], [total], group=group, pads=pads))
        nodes.append(helper.make_node("Relu", [total], [f"x{index + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{index}", TensorProto.FLOAT, (1, channels, SIDE, SIDE))
        for index, channels in ((0, layers[0].inputs), (len(layers), layers[-1].outputs))
    )
    graph = helper.make_graph(nodes, "main", [first], [last], constants)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    weight_bytes: int
    write: Callable[[Sequence[Layer]], bytes]


TFLITE = Format("TFLite int8", ".tflite", 1, as_tflite)
ONNX = Format("ONNX f32", ".onnx", 4, as_onnx)
