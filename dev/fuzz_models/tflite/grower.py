"""Grows a graph: the pool of tensors that operators draw from, and the ways to make new ones.

Each layer runs on a reference as it is added. So the values of every tensor are known, which lets an operator
ask for operands that suit it, and lets the scale of its result be calibrated. A result that a right
implementation may round otherwise is marked as not exact, and goes to no operator that would amplify that.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dev.command import Array
from dev.draw import Draw
from dev.fuzz_models.case import MisfitError, Place
from dev.fuzz_models.tflite import quantize, reference
from dev.fuzz_models.tflite.graph import Graph, Layer
from dev.fuzz_models.tflite.parts import BOOL, CALLS, INT32, INT64, QUANTIZED, Operator, Tensor, Type
from dev.fuzz_models.tflite.reference import LITERT, MICRO
from dev.tflite import activation_option
from dev.tflite_graph import FLOAT, UINT8, Shape, Span

#: The most elements of a tensor, by whether the graph is large.
ELEMENTS = {False: 5_000, True: 100_000}
#: Arithmetic takes no larger operands, so that integers do not overflow and floats keep their precision.
LARGEST = {FLOAT: 40, INT32: 20_000}
SPANS = ((-1, 1), (-1, 1), (-1, 1), (0, 1), (-0.2, 1), (-1, 0.3), (-1, 0))

Operand = Tensor | ArrayLike | None


def need(condition: object) -> None:
    if not condition:
        raise MisfitError


def same_in_each_call(values: ArrayLike) -> Array:
    return np.stack([np.asarray(values)] * CALLS)


def fit_for_arithmetic(x: Tensor) -> bool:
    if x.dtype in QUANTIZED:
        return x.exact and bool(x.type.scales)
    return x.largest <= LARGEST.get(x.dtype, math.inf)


@dataclass
class Grower:
    draw: Draw
    #: The type of new inputs, where an operator leaves the choice.
    kind: str
    #: Only the layers and options of a plain convolutional network, which must all have tuned code.
    plain: bool = False
    #: The channels of a deep network are often whole vectors, and many have no weight but zero.
    deep: bool = False
    #: How many loops, branches and updates of a variable enclose this. Their values are not all known.
    depth: int = 0
    pool: list[Tensor] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)

    def rarely(self, probability: float = 0.15) -> bool:
        """Whether to use an option that a plain network would not."""
        return not self.plain and self.draw.chance(probability)

    def style(self) -> str:
        return self.draw.choice("fitted", "fitted", "fitted", *quantize.RANGES)

    def activation(self) -> dict[str, Any]:
        return activation_option(self.draw.choice("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"))

    def shape(self, rank: int) -> list[int]:
        draw = self.draw
        if rank == 4 and draw.chance(0.9):
            return [draw.choice(1, 1, 1, 2, 4), draw.size(10, 60), draw.size(12, 60), draw.size(20, 20)]
        most = {1: 200, 2: 40, 3: 17}.get(rank, 6)
        return [draw.size(most, round(50_000 ** (1 / rank))) for _ in range(rank)]

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        return self.draw.between(-rank, rank - 1)

    def tensor(self, reals: Array, of: Type | str, constant: bool = False, style: str = "") -> Tensor:
        """A new input or constant. Where only the `dtype` is given, its scale is fitted to the values."""
        need(0 < reals[0].size <= ELEMENTS[self.draw.large] * (4 if constant else 1))
        constant = constant or self.depth > 0
        reals = same_in_each_call(reals[0]) if constant else reals
        if isinstance(of, str):
            of = quantize.covering(reals, of, style or self.style()) if of in QUANTIZED else Type(of)
        return Tensor(of, of.stored(reals), "constant" if constant else "input")

    def constant(self, values: ArrayLike, of: Type | str = INT32) -> Tensor:
        of = Type(of) if isinstance(of, str) else of
        return Tensor(of, of.stored(same_in_each_call(values)), "constant")

    def source(
        self, shape: Shape, of: Type | str, span: Span | None = None, constant: bool = False
    ) -> Tensor:
        """Random values, with the ends of their span and whole numbers frequent."""
        need(math.prod(shape) <= ELEMENTS[self.draw.large])
        rng, dtype, size = self.draw.rng, of if isinstance(of, str) else of.dtype, (CALLS, *shape)
        if dtype == BOOL:
            return self.tensor(rng.random(size) < self.draw.choice(0.5, 0.5, 0.05, 0.95), of, constant)
        if isinstance(of, Type) and dtype in QUANTIZED and not span:
            return self.tensor(of.reals(self.draw.array(size, np.dtype(dtype).type)), of, constant)
        reach = self.draw.choice(3, 20, 1000) if dtype in {INT32, INT64} else 2 ** rng.uniform(-2, 3)
        low, high = span or [reach * end for end in self.draw.choice(*SPANS)]
        values = rng.uniform(low, high, size)
        special = np.where(rng.random(size) < 0.5, rng.choice([low, high], size), np.round(2 * values) / 2)
        values = np.where(rng.random(size) < 0.15, special.clip(low, high), values)
        return self.tensor(values, of, constant, "fitted" if span else "")

    def earlier(self, suits: Callable[[Tensor], object]) -> Tensor | None:
        """One of the pool: often the newest, which makes chains, or else any, which makes skips."""
        some = [x for x in self.pool if suits(x)]
        return self.draw.choice(some[-1], some[-1], self.draw.choice(*some)) if some else None

    def partner(self, x: Tensor, shape: Shape | None = None, alike: bool = False) -> Tensor:
        """Another operand of the type of `x`, and with `alike` of its scale. It is as exact as `x`."""
        shape = x.shape if shape is None else tuple(shape)

        def suits(it: Tensor) -> bool:
            same = it.type == x.type if alike else it.dtype == x.dtype
            return same and it.shape == shape and it.exact >= x.exact and fit_for_arithmetic(it)

        found = self.earlier(lambda it: (it is not x or self.draw.chance(0.1)) and suits(it))
        if found and self.draw.chance(0.85):
            return found
        return self.source(shape, x.type if alike else x.dtype, constant=self.draw.chance(0.4))

    def within(self, x: Tensor, low: float, high: float) -> Tensor:
        """`x` if its values are known to lie there, or else a new tensor like it whose values do."""
        if self.depth or x.reals.min() < low or x.reals.max() > high:
            x = self.source(x.shape, x.dtype, (low, high), self.draw.chance(0.1))
            need(x.reals.min() > low - abs(low) / 2)
        return x

    def indices(self, shape: Shape, limits: ArrayLike, dtype: str = INT32) -> Tensor:
        """Whole numbers from 0 to below `limits`, known at run time or before."""
        values = self.draw.rng.integers(0, np.asarray(limits), (CALLS, *shape))
        return self.tensor(values, dtype, self.draw.chance(0.4))

    def positions(self, limit: int, shape: Shape, dtype: str = INT32) -> Tensor:
        """Indices that the graph has computed, of whatever shape, or else new ones of `shape`."""
        found = self.earlier(
            lambda it: it.dtype in {INT32, INT64} and it.data.min() >= 0 and it.data.max() < limit
        )
        return found if found and not self.depth else self.indices(shape, limit, dtype)

    def results(
        self,
        kind: str,
        inputs: Sequence[Operand],
        types: Sequence[Type | str],
        table: str | None = None,
        *,
        reals: Array | None = None,
        exact: bool = False,
        references: Sequence[str] = (MICRO, LITERT),
        host: bool = False,
        **options: Any,
    ) -> list[Tensor]:
        """Adds an operator. Whole numbers among its `inputs` are int32 constants.

        The shapes of the results, and the scale of one of which only the `dtype` is given, come from LiteRT's
        run in floats, or from `reals`. `exact` says that no implementation rounds, or that all round alike.
        `host` allows the operator to run there.
        """
        xs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        ys = [Tensor(Type(it, (1.0,) * (it in QUANTIZED)) if isinstance(it, str) else it) for it in types]
        operator = Operator(kind, xs, ys, table, options)
        found = reference.run(reference.in_floats(operator), LITERT) if reals is None else [reals]
        for y, of, values in zip(ys, types, found, strict=True):
            need(0 < values[0].size <= ELEMENTS[self.draw.large] and values.ndim <= 7)
            need(np.isfinite(values).all())
            y.data = values
            y.type = quantize.covering(values, y.dtype, self.style()) if of in QUANTIZED else y.type
        wide = any(it and it.dtype == INT64 and it.role == "input" for it in (*xs, *ys))
        layer = Layer([operator], place=Place.ANYWHERE if host or wide else self.place)
        return self.add(layer, exact, references)

    def op(
        self, kind: str, inputs: Sequence[Operand], of: Type | str, table: str | None = None, **options: Any
    ) -> Tensor:
        """The same for an operator with one result."""
        return self.results(kind, inputs, [of], table, **options)[0]

    def move(self, kind: str, x: Tensor, *more: Operand, table: str | None = None, **options: Any) -> Tensor:
        """The same for one whose result has values of `x`."""
        return self.op(kind, [x, *more], x.type, table, exact=True, **options)

    @property
    def place(self) -> Place:
        return Place.TUNED if self.plain and not self.deep else Place.NPU

    def add(self, layer: Layer, exact: bool = False, references: Sequence[str] = (MICRO,)) -> list[Tensor]:
        """Gives a layer's results, which have their shapes, the values of the first reference that can."""
        ys, xs = layer.results, layer.operands
        # tflite-micro has no arithmetic of uint8, but does not always say so.
        if any(x.dtype == UINT8 for x in xs) and LITERT in references:
            references = [LITERT]
        # What encloses this layer runs on tflite-micro as a whole.
        references = [it for it in references if it == MICRO or not self.depth]
        hybrid = any(x.dtype == FLOAT == ys[0].dtype for x in xs) and any(x.type.scales for x in xs)
        runnable = reference.in_floats(layer.operators[0]) if hybrid and len(layer.operators) == 1 else layer
        need(references and (runnable is layer or not self.depth))
        for layer.reference in references:
            try:
                found = reference.run(runnable, layer.reference)
                break
            except MisfitError:
                if layer.reference == references[-1]:
                    raise
        for y, values in zip(ys, found, strict=True):
            need(values.shape == y.data.shape and values.dtype == y.dtype and np.isfinite(values).all())
            y.data = values
            if np.issubdtype(y.dtype, np.inexact):
                y.exact = exact and all(x.exact for x in xs)
            elif y.dtype in QUANTIZED:
                y.exact = (exact or layer.reference == MICRO) and all(x.exact for x in xs)
                need(y.exact or not self.depth)
        return self.keep(layer)

    def keep(self, layer: Layer) -> list[Tensor]:
        """Adds a layer whose results have their values."""
        self.layers.append(layer)
        self.pool += [x for x in layer.operands if x.role == "input" and x not in self.pool] + layer.results
        return layer.results

    def graph(self) -> Graph:
        """Its outputs are what nothing reads, but for some results of a split, and a few of the others."""
        read = {x for layer in self.layers for x in layer.operands}
        outputs = []
        for layer in self.layers:
            unread = [y for y in layer.results if y not in read]
            outputs += [y for y in unread if y is unread[-1] or self.draw.chance(0.7)]
            outputs += [y for y in layer.results if y.dtype != "float16" and self.draw.chance(0.08)]
        return Graph(tuple(self.layers), tuple(outputs))
