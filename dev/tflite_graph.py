"""Writes TFLite models of any operator, in int8, 16x8, float32 or the older uint8."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

from dev.command import Array
from dev.tflite import Model, Quantization, activation_option

INT8, INT16, FLOAT, UINT8 = "int8", "int16", "float32", "uint8"
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU6, TANH = (activation_option(name) for name in ("RELU", "RELU6", "TANH"))

Shape = Sequence[int]
Span = tuple[float, float]


@dataclass(frozen=True)
class Value:
    index: int
    shape: tuple[int, ...]
    dtype: str
    quantization: Quantization | None

    @property
    def affine(self) -> Quantization:
        """The quantization of a value that must have one."""
        assert self.quantization
        return self.quantization


Results = TypeVar("Results", Value, list[Value])


class Graph(Model):
    """Activations are of the type `kind`. A `span` is the range of real values that a tensor covers."""

    def __init__(self, kind: str, seed: int = 0, dynamic_batch: bool = False) -> None:
        super().__init__(dynamic_batch)
        self.kind, self.rng = kind, np.random.default_rng(seed)
        self.inputs: list[Array] = []

    def covering(self, span: Span, dtype: str | None = None) -> Quantization | None:
        dtype = dtype or self.kind
        low, high = (end * self.rng.uniform(1, 1.3) for end in (min(span[0], 0), max(span[1], 0)))
        if dtype == INT16:
            return Quantization(max(-low, high) / 32767, 0)
        scale = (high - low) / 255
        return None if dtype == FLOAT else Quantization(scale, round(-low / scale) + np.iinfo(dtype).min)

    def unit(self, signed: bool) -> Quantization:
        """What TFLite prescribes for results in 0..1, or in -1..1."""
        if self.kind == INT16:
            return Quantization(2**-15, 0)
        offset = 128 if self.kind == UINT8 else 0
        return Quantization(2**-7, offset) if signed else Quantization(2**-8, offset - 128)

    def value(
        self,
        shape: Shape,
        quantization: Quantization | None = None,
        dtype: str | None = None,
        name: str | None = None,
    ) -> Value:
        dtype = dtype or self.kind
        index = self._tensor(name or f"t{len(self._graph.tensors)}", shape, dtype.upper())
        if dtype != FLOAT and quantization:
            self._quantize(index, np.array([quantization.scale]), quantization.zero_point, 0)
        if self._dynamic_batch:
            self._graph.tensors[index].shapeSignature = [-1, *shape[1:]]
        return Value(index, tuple(shape), dtype, quantization)

    def y(self, shape: Shape, span: Span = (-4, 5), name: str | None = None) -> Value:
        return self.value(shape, self.covering(span), name=name)

    def like(self, x: Value, shape: Shape | None = None) -> Value:
        return self.value(x.shape if shape is None else shape, x.quantization, x.dtype)

    def feed(self, x: Value, array: ArrayLike) -> Value:
        self._graph.inputs.append(x.index)
        self.inputs.append(np.asarray(array, x.dtype))
        return x

    def x(
        self,
        shape: Shape = (1, 6, 9, 8),
        span: Span = (-4, 5),
        like: Value | None = None,
        dtype: str | None = None,
    ) -> Value:
        """An input, with random values."""
        x = self.like(like, shape) if like else self.value(shape, self.covering(span, dtype), dtype)
        return self.feed(x, stored(self.rng.uniform(*span, shape), x))

    def truths(self, shape: Shape = (4, 9)) -> Value:
        return self.feed(self.value(shape, dtype="bool"), self.rng.integers(0, 2, shape))

    def constant(
        self, values: ArrayLike, dtype: str = "int32", scales: Any = None, zero_point: int = 0, axis: int = 0
    ) -> Value:
        """`scales` is one number, or an array with one for each index of `axis`."""
        array = np.array(values, dtype)
        index = self._constant(f"t{len(self._graph.tensors)}", array)
        if scales is None:
            return Value(index, array.shape, dtype, None)
        self._quantize(index, np.atleast_1d(scales), zero_point, axis)
        return Value(index, array.shape, dtype, Quantization(scales, zero_point))

    def reals(self, values: ArrayLike, like: Value | None = None) -> Value:
        """A constant of the activations' type."""
        if self.kind == FLOAT:
            return self.constant(values, FLOAT)
        q = like.quantization if like else self.covering((np.min(values), np.max(values)))
        assert q
        return self.constant(stored(values, Value(0, (), self.kind, q)), self.kind, q.scale, q.zero_point)

    def weights(self, shape: Shape, depth: float, axis: int | None = None, hybrid: bool = False) -> Value:
        """Weights that keep a sum of `depth` products near 1, with a scale for each index of `axis`."""
        if self.kind == FLOAT and not hybrid:
            return self.constant(self.rng.uniform(-1, 1, shape) / depth**0.5, FLOAT)
        count = 1 if axis is None or self.kind == UINT8 else shape[axis]
        scales = (self.rng.uniform(0.6, 1.2, count) / 127 / depth**0.5).astype(np.float32)
        if self.kind == UINT8:
            return self.constant(self.rng.integers(0, 256, shape), UINT8, scales, 119)
        return self.constant(self.rng.integers(-127, 128, shape), INT8, scales, 0, axis or 0)

    def bias(self, x: Value, weights: Value, count: int, dtype: str | None = None) -> Value:
        reals = self.rng.uniform(-1, 1, count)
        if self.kind == FLOAT:
            return self.constant(reals, FLOAT)
        scales = weights.affine.scale * np.float32(x.affine.scale)
        return self.constant(reals / scales, dtype or ("int64" if self.kind == INT16 else "int32"), scales)

    def state(self, shape: Shape, quantization: Quantization | None, dtype: str | None = None) -> Value:
        state = self.value(shape, quantization, dtype)
        self._graph.tensors[state.index].isVariable = True
        return state

    def op(
        self,
        kind: str,
        inputs: Sequence[Value | ArrayLike | None],
        result: Results,
        table: str | None = None,
        **options: Any,
    ) -> Results:
        """An input may be None, or whole numbers for an int32 constant. `result` may be a list."""
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        results = [y.index for y in (result if isinstance(result, list) else [result])]
        self._append(kind, [x.index if x else -1 for x in values], results, table, options)
        return result

    def file(self, result: Value | list[Value]) -> bytes:
        return self._file([y.index for y in (result if isinstance(result, list) else [result])])


def stored(reals: ArrayLike, tensor: Value) -> Array:
    if tensor.dtype == FLOAT:
        return np.asarray(reals)
    limits, q = np.iinfo(tensor.dtype), tensor.affine
    steps: Array = np.round(np.asarray(reals) / q.scale) + q.zero_point
    return steps.clip(limits.min, limits.max)
