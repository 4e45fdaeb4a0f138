"""The writer of TFLite models, with what only the tests of operators need."""

from contextlib import contextmanager

import flatbuffers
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

    def raw(self, value):
        """The schema's object of a tensor of the present subgraph."""
        return self._graph.tensors[value.index]

    def variable(self, name):
        handle = self.value((), dtype="resource")
        return self.op("VAR_HANDLE", [], handle, "VarHandle", container="", sharedName=name)

    def subgraph(self, like, body):
        """Adds a subgraph that takes tensors like these, and gives its index. `body` makes its results."""
        with self._subgraph() as index:
            inputs = [self.like(x) for x in like]
            self._graph.inputs = [x.index for x in inputs]
            self._graph.outputs = [y.index for y in body(*inputs)]
        return index


@contextmanager
def editing(path):
    """Gives a model as the schema's objects, and then writes it back."""
    model, builder = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0), flatbuffers.Builder(0)
    yield model
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
