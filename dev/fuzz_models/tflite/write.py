"""Writes a subgraph, and those that it calls, as a TFLite file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.command import Array
from dev.fuzz_models.tflite.parts import Operator, Subgraph, Tensor
from dev.tflite import Model


class Writer(Model):
    def __init__(self, names: Mapping[Operator, str]) -> None:
        super().__init__()
        self.names = names
        self.variables: dict[Tensor, str] = {}

    def fill(self, subgraph: Subgraph, name: str = "") -> list[int]:
        """Writes the current subgraph, and gives its outputs. An operator with no name has its caller's."""
        indices = {x: self.tensor(x, f"{name}input{at}") for at, x in enumerate(subgraph.inputs)}
        self._graph.inputs = list(indices.values())

        def index(x: Tensor | None) -> int:
            if x and x not in indices:
                indices[x] = self.operand(x)
            return indices[x] if x else -1

        for operator in subgraph.operators:
            prefix = self.names.get(operator, name)
            inputs = list(map(index, operator.inputs))
            indices |= {y: self.tensor(y, f"{prefix}{len(self._graph.tensors)}") for y in operator.outputs}
            options = {key: self.option(value, prefix) for key, value in operator.options.items()}
            if operator.kind == "VAR_HANDLE":
                shared = self.variables.setdefault(operator.outputs[0], f"variable{len(self.variables)}")
                options |= {"container": "", "sharedName": shared}
            self._append(operator.kind, inputs, list(map(index, operator.outputs)), operator.table, options)
        return list(map(index, subgraph.outputs))

    def option(self, value: Any, name: str) -> Any:
        if isinstance(value, list):
            return [self.option(it, name) for it in value]
        if not isinstance(value, Subgraph):
            return value
        with self._subgraph() as index:
            self._graph.outputs = self.fill(value, f"{name}{index}/")
        return index

    def tensor(self, x: Tensor, name: str) -> int:
        return self.quantized(x, self._tensor(name, x.shape, x.dtype.upper()))

    def quantized(self, x: Tensor, index: int) -> int:
        if x.type.scales:
            self._quantize(index, np.array(x.type.scales), x.type.zero_point, x.type.axis)
        return index

    def operand(self, x: Tensor) -> int:
        name = f"{x.role}{len(self._graph.tensors)}"
        if x.role == "state":
            index = self.tensor(x, name)
            self._graph.tensors[index].isVariable = True
            return index
        values, sparsity = np.asarray(x.data[0]), None
        if x.packing == "sparse":
            values, sparsity = compressed_rows(values)
        elif x.packing == "int4":
            nibbles = np.append(values, np.int8(0)).view(np.uint8) & 15
            values = nibbles[:-1:2] | nibbles[1::2] << 4
        index = self.quantized(x, self._constant(name, values))
        tensor = self._graph.tensors[index]
        tensor.shape, tensor.sparsity = list(x.shape), sparsity
        tensor.type = schema.TensorType.INT4 if x.packing == "int4" else tensor.type
        return index

    def file(self, main: Subgraph) -> bytes:
        return self._file(self.fill(main))


def compressed_rows(values: Array) -> tuple[Array, Any]:
    """The values that are not zero, and the table that says where they are along the last dimension."""
    rows = values.reshape(-1, values.shape[-1])
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder = list(range(values.ndim))
    sparsity.dimMetadata = [schema.DimensionMetadataT() for _ in values.shape]
    for dimension, size in zip(sparsity.dimMetadata, values.shape[:-1], strict=False):
        dimension.denseSize = size
    last = sparsity.dimMetadata[-1]
    last.format = schema.DimensionType.SPARSE_CSR
    last.arraySegmentsType = schema.SparseIndexVector.Int32Vector
    last.arrayIndicesType = schema.SparseIndexVector.Uint16Vector
    last.arraySegments, last.arrayIndices = schema.Int32VectorT(), schema.Uint16VectorT()
    last.arraySegments.values = [0, *np.count_nonzero(rows, axis=1).cumsum().tolist()]
    last.arrayIndices.values = np.nonzero(rows)[1].tolist()
    return rows[rows != 0], sparsity


def serialize(main: Subgraph, names: Mapping[Operator, str] | None = None) -> bytes:
    """`names` says how the names of an operator's results start."""
    return Writer(names or {}).file(main)
