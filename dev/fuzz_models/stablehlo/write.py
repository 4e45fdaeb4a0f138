"""Writes a bf16 network in StableHLO, as JAX would, and bounds its results with NumPy and ml_dtypes.

Each operation rounds once, and sums are taken in float32 in any order. So every element is followed as an
interval, whose ends are rounded as the element is. Nearly all hold one value, and are compared exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import ArrayLike

from dev.command import Array
from dev.fuzz_models.case import layer_name
from dev.fuzz_models.stablehlo import reals
from dev.fuzz_models.stablehlo.network import ARITHMETIC, POOLS, SOURCES, WEIGHTED, Layer, Network
from dev.linalg import Function, Value

#: The relative error of one float32 operation.
ROUNDOFF = 2**-24
#: Google's bound on the relative error of `exp` under fast math, which gives 0 in place of less than `TINY`.
EXP_ERROR, TINY = 3e-7, 2e-38

OPERATIONS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
NAMES = {"add": "add", "sub": "subtract", "mul": "multiply"}


def rounded(values: ArrayLike) -> Array:
    return np.asarray(values).astype(np.float32).astype(bfloat16)


@dataclass(frozen=True)
class Bounded:
    """A tensor of the program. The data of `value` is the lower bound."""

    value: Value
    high: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.value.exact, self.high.astype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape


def array(name: str, values: Sequence[int]) -> str:
    return f"{name} = array<i64{': ' * bool(values)}{', '.join(map(str, values))}>"


def reducer(op: str) -> str:
    body = f"%r = stablehlo.{op} %a, %b : tensor<bf16> stablehlo.return %r : tensor<bf16>"
    return f"({{ ^bb0(%a: tensor<bf16>, %b: tensor<bf16>): {body} }})"


class Writer:
    def __init__(self, network: Network) -> None:
        self.function = Function()
        values: list[Bounded] = []
        for index, layer in enumerate(network.layers):
            self.name = layer_name(index)
            y = self.layer(layer, [values[it] for it in layer.inputs])
            for op, limit in zip(("maximum", "minimum"), reals.LIMITS[layer.activation], strict=True):
                y = self.binary(op, y, self.constant(limit)) if np.isfinite(limit) else y
            values.append(y)
        self.outputs = [values[index] for index in network.outputs]

    def op(self, name: str, xs: Sequence[Bounded], ends: Sequence[Array], rest: str = "") -> Bounded:
        """`rest` is the regions and attributes in MLIR's generic form."""
        names, types = ", ".join(x.value.name for x in xs), ", ".join(x.value.type for x in xs)
        text = f'"stablehlo.{name}"({names}) {rest} : ({types}) -> TYPE loc("{self.name}")'
        return Bounded(self.function.emit(text, rounded(ends[0])), rounded(ends[1]))

    def constant(self, values: ArrayLike) -> Bounded:
        data = rounded(values)
        text = f'stablehlo.constant dense<"0x{data.tobytes().hex()}"> : TYPE'
        return Bounded(self.function.emit(text, data), data)

    def reshape(self, x: Bounded, shape: Sequence[int]) -> Bounded:
        return self.op("reshape", [x], [end.reshape(shape) for end in x.ends])

    def broadcast(self, x: Bounded, shape: tuple[int, ...]) -> Bounded:
        if x.shape == shape:
            return x
        axes = array("broadcast_dimensions", range(len(shape) - len(x.shape), len(shape)))
        return self.op(
            "broadcast_in_dim", [x], [np.broadcast_to(end, shape) for end in x.ends], f"{{{axes}}}"
        )

    def binary(self, op: str, a: Bounded, b: Bounded) -> Bounded:
        shape = np.broadcast_shapes(a.shape, b.shape)
        a, b = self.broadcast(a, shape), self.broadcast(b, shape)
        corners = np.array([OPERATIONS[op](left, right) for left in a.ends for right in b.ends])
        return self.op(op, [a, b], [corners.min(axis=0), corners.max(axis=0)])

    def layer(self, layer: Layer, xs: Sequence[Bounded]) -> Bounded:
        if layer.op == "constant":
            return self.constant(reals.source(layer))
        if layer.op in SOURCES:
            data = rounded(reals.source(layer))
            return Bounded(self.function.argument(data), data)
        if layer.op in WEIGHTED:
            return self.weighted(layer, xs[0])
        if layer.op in POOLS:
            return self.pool(layer, xs[0])
        if layer.op in ARITHMETIC:
            return self.binary(NAMES[layer.op], xs[0], xs[1])
        if layer.op == "softmax":
            return self.softmax(
                xs[0] if layer.beta == 1 else self.binary("multiply", xs[0], self.constant(layer.beta))
            )
        ends = [reals.unclamped(layer, [x.ends[side] for x in xs]) for side in (0, 1)]
        if layer.op == "pad":
            low, high = zip(*layer.amounts, strict=True)
            sides = [array("edge_padding_low", low), array("edge_padding_high", high)]
            sides.append(array("interior_padding", [0] * len(low)))
            return self.op("pad", [xs[0], self.constant(0)], ends, f"{{{', '.join(sides)}}}")
        if layer.op == "transpose":
            return self.op("transpose", xs, ends, f"{{{array('permutation', layer.order)}}}")
        return self.op("concatenate", xs, ends, f"{{dimension = {layer.axis} : i64}}")

    def weighted(self, layer: Layer, x: Bounded) -> Bounded:
        weights, bias = reals.parameters(layer, x.shape)
        weights, (low, high) = rounded(weights).astype(np.float64), x.ends
        middle = reals.products(layer, (low + high) / 2, weights)
        spread = (high - low) / 2 + weights[0].size * ROUNDOFF * np.maximum(abs(low), abs(high))
        radius = reals.products(layer, spread, abs(weights))
        ends, kernel = [middle - radius, middle + radius], self.constant(np.moveaxis(weights, 0, -1))
        if layer.op == "dense":
            x = self.reshape(x, [x.shape[0], -1]) if layer.flatten else x
            axes = f"lhs_contracting_dimensions = [{len(x.shape) - 1}], rhs_contracting_dimensions = [0]"
            y = self.op(
                "dot_general", [x, kernel], ends, f"{{dot_dimension_numbers = #stablehlo.dot<{axes}>}}"
            )
        else:
            attributes = [
                "dimension_numbers = #stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>",
                array("window_strides", layer.stride),
                array("rhs_dilation", layer.dilation),
                f"padding = dense<{np.array(reals.padding(layer, x.shape)[1:3]).tolist()}> : tensor<2x2xi64>",
                f"feature_group_count = {x.shape[3] // weights.shape[3]} : i64, batch_group_count = 1 : i64",
            ]
            y = self.op("convolution", [x, kernel], ends, f"{{{', '.join(attributes)}}}")
        return self.binary("add", y, self.constant(bias)) if layer.biased else y

    def pool(self, layer: Layer, x: Bounded) -> Bounded:
        attributes = [
            array("window_dimensions", [1, *layer.kernel, 1]),
            array("window_strides", [1, *layer.stride, 1]),
            f"padding = dense<{np.array(reals.padding(layer, x.shape)).tolist()}> : tensor<4x2xi64>",
        ]
        window = f"{{{', '.join(attributes)}}}"
        if layer.op == "max_pool":
            ends = [reals.unclamped(layer, [end]) for end in x.ends]
            return self.op("reduce_window", [x, self.constant(-np.inf)], ends, reducer("maximum") + window)
        ends = [reals.window_sums(layer, end) for end in widened(x, np.prod(layer.kernel) * ROUNDOFF)]
        sums = self.op("reduce_window", [x, self.constant(0)], ends, reducer("add") + window)
        return self.binary(
            "divide", sums, self.constant(reals.window_sums(layer, np.ones((1, *x.shape[1:3], 1))))
        )

    def softmax(self, x: Bounded) -> Bounded:
        def along_rows(op: str, x: Bounded, start: float, ends: Sequence[Array]) -> Bounded:
            rest = f"{reducer(op)} {{{array('dimensions', [len(x.shape) - 1])}}}"
            return self.reshape(self.op("reduce", [x, self.constant(start)], ends, rest), [*x.shape[:-1], 1])

        x = self.binary(
            "subtract", x, along_rows("maximum", x, -np.inf, [end.max(axis=-1) for end in x.ends])
        )
        low, high = np.exp(x.ends[0]) * (1 - EXP_ERROR), np.exp(x.ends[1]) * (1 + EXP_ERROR)
        odds = self.op("exponential", [x], [np.where(low < TINY, 0, low), high])
        sums = [end.sum(axis=-1) for end in widened(odds, x.shape[-1] * ROUNDOFF)]
        return self.binary("divide", odds, along_rows("add", odds, 0, sums))


def widened(x: Bounded, error: float) -> tuple[Array, Array]:
    low, high = x.ends
    return low - error * abs(low), high + error * abs(high)
