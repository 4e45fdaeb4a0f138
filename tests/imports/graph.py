"""The writer of TFLite models, with what only the tests of operators need."""

import numpy as np

from dev import tflite_graph
from dev.tflite import schema
from dev.tflite_graph import FLOAT, INT8, INT16, RELU, RELU6, SAME, TANH, UINT8, VALID

__all__ = ["FLOAT", "INT8", "INT16", "RELU", "RELU6", "SAME", "TANH", "UINT8", "VALID", "Graph"]


class Graph(tflite_graph.Graph):
    def nibbles(self, shape):
        """int4 weights."""
        packed = self.constant(self.rng.integers(-128, 128, np.prod(shape) // 2), INT8, np.float32([0.03]))
        tensor = self._graph.tensors[packed.index]
        tensor.shape, tensor.type = list(shape), schema.TensorType.INT4
        return packed

    def data(self, index):
        return self._buffers[self._graph.tensors[index].buffer].data.tobytes()
