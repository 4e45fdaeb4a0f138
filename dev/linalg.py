"""Builds an MLIR function one operation at a time, while NumPy computes what each must give."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from dev.command import Array

#: A NumPy scalar type.
Scalar = type[Any]
Sizes = Sequence[int]

ELEMENTS = {np.int8: "i8", np.int16: "i16", np.int32: "i32", np.float32: "f32", bfloat16: "bf16"}


@dataclass(frozen=True)
class Value:
    name: str
    data: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> Scalar:
        return self.data.dtype.type

    @property
    def element(self) -> str:
        return ELEMENTS[self.dtype]

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"

    @property
    def exact(self) -> Array:
        """The data in a type in which sums of products lose nothing that matters."""
        return self.data.astype(np.int64 if is_integer(self.dtype) else np.float64)


def is_integer(dtype: Scalar) -> bool:
    return np.issubdtype(dtype, np.integer)


def accumulator(dtype: Scalar) -> Scalar:
    return np.int32 if is_integer(dtype) else np.float32


def affine_maps(loops: str, operands: Sequence[str]) -> str:
    """The maps of operands whose dimensions are named by letters of `loops`."""
    return ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in operands)


def typed(values: Sequence[Value]) -> str:
    return f"{', '.join(value.name for value in values)} : {', '.join(value.type for value in values)}"


def windows(image: Array, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Array:
    """From [n, h, w, c], each window as [n, y, x, c, i, j]."""
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    view = sliding_window_view(image, reach, axis=(1, 2))
    return view[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def window_attributes(stride: Sizes, dilation: Sizes) -> str:
    strides, dilations = (f"dense<{list(pair)}> : tensor<2xi64>" for pair in (stride, dilation))
    return f"{{strides = {strides}, dilations = {dilations}}}"


class Function:
    def __init__(self) -> None:
        self.arguments: list[Value] = []
        self.lines: list[str] = []

    def finish(self, results: Sequence[Value], folder: Path) -> tuple[Path, list[Array], list[Array]]:
        """Writes the function, and returns its path, its inputs and its expected outputs."""
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self.arguments)
        header = f"func.func @main({arguments}) -> ({', '.join(value.type for value in results)}) {{"
        path = folder / "case.mlir"
        path.write_text("\n  ".join([header, *self.lines, f"return {typed(results)}"]) + "\n}\n")
        return path, [value.data for value in self.arguments], [value.data for value in results]

    def emit(self, text: str, data: ArrayLike) -> Value:
        """Adds an operation. TYPE in `text` stands for the type of `data`."""
        value = Value(f"%v{len(self.lines)}", np.asarray(data))
        self.lines.append(f"{value.name} = {text.replace('TYPE', value.type)}")
        return value

    def argument(self, data: Array) -> Value:
        self.arguments.append(Value(f"%arg{len(self.arguments)}", data))
        return self.arguments[-1]

    def constant(self, data: Array) -> Value:
        return self.emit(f'arith.constant dense<"0x{data.tobytes().hex()}"> : TYPE', data)

    def scalar(self, number: float, dtype: Scalar) -> str:
        """The name of a scalar constant."""
        literal = number if is_integer(dtype) else f"0x{dtype(number).tobytes()[::-1].hex()}"
        return self.emit(f"arith.constant {literal} : {ELEMENTS[dtype]}", dtype(number)).name

    def empty(self, shape: Sizes, dtype: Scalar) -> Value:
        return self.emit("tensor.empty() : TYPE", np.zeros(shape, dtype))

    def fill(self, shape: Sizes, number: float, dtype: Scalar) -> Value:
        scalar, empty = self.scalar(number, dtype), self.empty(shape, dtype)
        text = f"linalg.fill ins({scalar} : {empty.element}) outs({typed([empty])}) -> TYPE"
        return self.emit(text, np.full(shape, number, dtype))

    def named(
        self, op: str, inputs: Sequence[Value], init: Value, data: Array, zero_points: Sequence[int] = ()
    ) -> Value:
        """A named linalg operation, with its attributes in `op`."""
        names = [value.name for value in inputs] + [self.scalar(point, np.int32) for point in zero_points]
        types = [value.type for value in inputs] + ["i32"] * len(zero_points)
        text = f"linalg.{op} ins({', '.join(names)} : {', '.join(types)}) outs({typed([init])}) -> TYPE"
        return self.emit(text, data.astype(init.dtype))

    def generic(
        self, spec: str, inputs: Sequence[Value], init: Value, body: Sequence[str], data: ArrayLike
    ) -> Value:
        """`spec` is as for einsum. The body reads %a, %b, %c and %out, and its last line defines %r."""
        operands, result = spec.split("->")
        loops = result + "".join(sorted(set(operands) - set(result) - {","}))
        iterators = ", ".join('"parallel"' if loop in result else '"reduction"' for loop in loops)
        maps = affine_maps(loops, [*operands.split(","), result])
        block = "".join(f"%{name}: {value.element}, " for name, value in zip("abc", inputs, strict=False))
        lines = [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}",
            f"ins({typed(inputs)}) outs({typed([init])}) {{",
            f"^bb0({block}%out: {init.element}):",
            *body,
            f"linalg.yield %r : {init.element}",
            "} -> TYPE",
        ]
        return self.emit("\n    ".join(lines), np.asarray(data).astype(init.dtype))

    def map(self, spec: str, inputs: Sequence[Value], body: Sequence[str], data: Array) -> Value:
        return self.generic(spec, inputs, self.empty(data.shape, data.dtype.type), body, data)

    def pad(self, x: Value, amounts: Sequence[tuple[int, int]], number: float) -> Value:
        low, high = ([amount[side] for amount in amounts] for side in (0, 1))
        indices = ", ".join(f"%i{axis}: index" for axis in range(len(amounts)))
        body = f"^bb0({indices}): tensor.yield {self.scalar(number, x.dtype)} : {x.element}"
        text = f"tensor.pad {x.name} low{low} high{high} {{ {body} }} : {x.type} to TYPE"
        return self.emit(text, np.pad(x.data, amounts, constant_values=x.dtype(number)))

    def rescale(
        self, x: Value, multipliers: Array, shifts: Array, zero_point: int, double_round: bool
    ) -> Value:
        """TOSA's requantisation of i32 to i8, with one scale or one for each index of the last dimension."""
        exact, wide_shifts = x.exact, shifts.astype(np.int64)
        nudge = np.where(exact >= 0, 1 << 30, -(1 << 30)) * (double_round & (wide_shifts > 31))
        scaled = (exact * multipliers + (1 << (wide_shifts - 1)) + nudge) >> wide_shifts
        operands = [x]
        for data in (multipliers, shifts, np.zeros(1, np.int32), np.array([zero_point], np.int8)):
            operands.append(
                self.emit(f'"tosa.const"() <{{values = dense<{data.tolist()}> : TYPE}}> : () -> TYPE', data)
            )
        names, types = typed(operands).split(" : ")
        mode = "DOUBLE_ROUND" if double_round else "SINGLE_ROUND"
        per_channel = str(len(shifts) > 1).lower()
        text = (
            f"tosa.rescale {names} scale32(true) rounding_mode<{mode}> per_channel({per_channel}) "
            f"input_unsigned(false) output_unsigned(false) : ({types}) -> TYPE"
        )
        return self.emit(text, np.clip(scaled + zero_point, -128, 127).astype(np.int8))
