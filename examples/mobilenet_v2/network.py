"""MobileNetV2 (Sandler et al., 2018) in JAX, with batch normalisation folded into the convolutions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dev.tflite import read_model
from examples.mobilenet_v2.common import Array

#: A convolution's filter, as [height, width, input channels of a group, output channels], and its bias.
Layer = tuple[Array, Array]

#: For each stage: how many blocks it has, and the stride of the first.
STAGES = [(1, 1), (2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)]
#: Three for each block, but the first does not expand. Then the stem, the head and the classifier.
LAYERS = 3 * sum(blocks for blocks, _ in STAGES) - 1 + 3


#: By their codes in the TFLite schema.
_ELEMENTS = {0: np.float32, 2: np.int32, 3: np.uint8, 9: np.int8}


def logits(weights: Sequence[Layer], x: jax.Array) -> jax.Array:
    layers = iter(weights)

    def convolve(x: jax.Array, stride: int = 1) -> jax.Array:
        kernel, bias = next(layers)
        groups = x.shape[3] // kernel.shape[2]
        layout = ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(
            x,
            jnp.asarray(kernel),
            (stride, stride),
            "SAME",
            dimension_numbers=layout,
            feature_group_count=groups,
        )
        return y + bias

    x = jax.nn.relu6(convolve(x, 2))
    for stage, (blocks, stride) in enumerate(STAGES):
        for block in range(blocks):
            y = jax.nn.relu6(convolve(x)) if stage > 0 else x
            y = convolve(jax.nn.relu6(convolve(y, stride if block == 0 else 1)))
            x = x + y if block > 0 else y
    x = jnp.mean(jax.nn.relu6(convolve(x)), axis=(1, 2), keepdims=True)
    return convolve(x)[:, 0, 0]


def read_weights(path: Path) -> list[Layer]:
    """The real values of the filters and biases of a TFLite file, in the order of its operators."""
    model = read_model(path.read_bytes())
    graph = model.subgraphs[0]
    operands = ([graph.tensors[index] for index in it.inputs[1:]] for it in graph.operators)
    pairs = [it for it in operands if [len(tensor.shape) for tensor in it] == [4, 1]]
    if len(pairs) != LAYERS:
        raise ValueError(f"{path}: has {len(pairs)} convolutions, and MobileNetV2 has {LAYERS}")
    # TFLite's filters are [output, height, width, input], and its depthwise ones [1, height, width, output].
    layers = [(_values(model, kernel), _values(model, bias)) for kernel, bias in pairs]
    return [(k.transpose(1, 2, 0, 3) if len(k) == 1 else k.transpose(1, 2, 3, 0), b) for k, b in layers]


def _values(model: Any, tensor: Any) -> Array:
    stored: Array = model.buffers[tensor.buffer].data.view(_ELEMENTS[tensor.type]).reshape(tensor.shape)
    quantization = tensor.quantization
    if stored.dtype == np.float32:
        return stored
    shape = [
        -1 if axis == quantization.quantizedDimension or stored.ndim == 1 else 1
        for axis in range(stored.ndim)
    ]
    return np.asarray(
        (stored - quantization.zeroPoint.reshape(shape)) * quantization.scale.reshape(shape), np.float32
    )
