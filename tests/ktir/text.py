"""Writes the wordy parts of KTIR, and runs kernels."""

import re

import ml_dtypes
import numpy as np

from coralnpu.ktir import HardwareConfig, KTIRInterpreter
from dev.command import coralnpu
from dev.ktir_cases import argument_flags

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}


def split(ty):
    """`4x8xf16` as its extents and its element."""
    *extents, element = re.split(r"x(?!$)", ty)
    return [int(extent) for extent in extents], element


def box(extents, corner=None):
    corner = corner or [0] * len(extents)
    names = [f"d{axis}" for axis in range(len(extents))]
    rules = [f"{d} >= {low}, {d} <= {low + n - 1}" for d, low, n in zip(names, corner, extents, strict=True)]
    return f"affine_set<({', '.join(names)}) : ({', '.join(rules)})>"


def tile_type(ty):
    return "!ktdp.access_tile<" + "".join(f"{extent}x" for extent in split(ty)[0]) + "index>"


class Kernel:
    """A function `k` with pointers to `arrays`. `%NAME_v` is a view of each, and `%c0` to `%c8` exist."""

    def __init__(self, grid, scalars="", **arrays):
        self.grid, self.scalars, self.types = grid, scalars, {}
        self.arrays, self.lines = arrays, ["%x, %y = ktdp.get_compute_tile_id : index, index"]
        self.lines += [f"%c{value} = arith.constant {value} : index" for value in range(9)]
        for name, ty in arrays.items():
            self.view(f"{name}_v", f"%{name}", ty)

    def __call__(self, text):
        self.lines.append(text)
        return self

    def view(self, name, pointer, ty, strides=None, space="global", corner=None):
        extents, _ = split(ty)
        strides = strides or [int(np.prod(extents[axis + 1 :])) for axis in range(len(extents))]
        self.types[name] = f"memref<{ty}>"
        return self(
            f"%{name} = ktdp.construct_memory_view {pointer}, sizes: {extents}, "
            f"strides: [{', '.join(map(str, strides))}] {{coordinate_set = {box(extents, corner)}, "
            f"memory_space = #ktdp.memory_space<{space}>}} : memref<{ty}>"
        )

    def tile(self, place, ty, points=None, order=None):
        """`place` is as in `a_v[%x, 0]`. A tile that uses the variables `%d0`... is indirect."""
        name, extents = f"%tile{len(self.lines)}", split(ty)[0]
        types = ", ".join(self.types[view] for view in re.findall(r"(\w+)\[", place))
        kind, variables, prefix = "", "", "access_tile"
        if "%d0" in place:
            kind, prefix = "indirect_", "variables_space"
            variables = f"intermediate_variables({', '.join(f'%d{axis}' for axis in range(len(extents)))}) "
        order = f", {prefix}_order = affine_map<{order}>" if order else ""
        self(
            f"{name} = ktdp.construct_{kind}access_tile {variables}%{place} "
            f"{{{prefix}_set = {points or box(extents)}{order}}} : {types} -> {tile_type(ty)}"
        )
        return name

    def load(self, name, place, ty, **tile):
        return self(f"%{name} = ktdp.load {self.tile(place, ty, **tile)} : {tile_type(ty)} -> tensor<{ty}>")

    def store(self, name, place, ty, **tile):
        return self(f"ktdp.store %{name}, {self.tile(place, ty, **tile)} : tensor<{ty}>, {tile_type(ty)}")

    def __str__(self):
        parameters = ", ".join(
            [f"%{name}: index" for name in self.arrays] + [self.scalars] * bool(self.scalars)
        )
        body = "\n".join(self.lines)
        return f"func.func @k({parameters}) attributes {{grid = {self.grid}}} {{\n{body}\nreturn\n}}\n"

    def seeded(self, seed=0):
        """Small whole numbers, with which sums are exact in any order."""
        rng = np.random.default_rng(seed)
        types = {name: split(ty) for name, ty in self.arrays.items()}
        return {
            name: rng.integers(-4, 5, shape).astype(DTYPES[element])
            for name, (shape, element) in types.items()
        }


def loaded(kernel, **options):
    interpreter = KTIRInterpreter(options.pop("config", HardwareConfig()), **options)
    interpreter.load(str(kernel))
    return interpreter


def interpret(kernel, arguments, **options):
    return loaded(kernel, **options).execute_function("k", **arguments)


def run_command(folder, file, arguments, *flags):
    """Gives the finished `coralnpu ktir`, and the arrays that it wrote."""
    done = coralnpu("ktir", file, *argument_flags(folder, arguments), f"--out-dir={folder / 'out'}", *flags)
    results = {path.stem: np.load(path) for path in (folder / "out").iterdir()}
    return done, {
        name: it.view(ml_dtypes.bfloat16) if it.dtype.kind == "V" else it for name, it in results.items()
    }
