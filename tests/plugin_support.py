"""Runs the stock tools with the plugin and the runtime library, and no launcher of ours."""

import json

import numpy as np

from dev.command import environment, execute, input_flags, read_statistics, stock_tool

NPU = "--iree-hal-target-device=coralnpu"

MLIR_TYPES = {
    "bool": "i1",
    "int8": "i8",
    "uint8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint64": "i64",
    "float16": "f16",
    "float32": "f32",
}


def iree_compile(source, output, *flags, check=True):
    plugin = f"--iree-load-plugin={environment()['CORALNPU_PLUGIN']}"
    return execute(stock_tool("iree-compile"), plugin, source, "-o", output, *flags, check=check)


class Compiled:
    """A module that stock iree-compile has compiled into `folder`, from a path or from text."""

    def __init__(self, folder, source, *flags):
        folder.mkdir(exist_ok=True)
        if isinstance(source, str):
            (folder / "source.mlir").write_text(source)
            source = folder / "source.mlir"
        self.folder, self.path = folder, folder / "module.vmfb"
        placement = folder / "placement.json"
        done = iree_compile(source, self.path, f"--coralnpu-dump-placement-to={placement}", *flags)
        self.printed = done.stdout + done.stderr
        self.placement = json.loads(placement.read_text())["dispatches"]
        self.codegens = [dispatch["codegen"] for dispatch in self.placement]

    def run(self, *inputs, results=1, function=None):
        """Gives the outputs, and keeps the statistics of the run."""
        statistics = self.folder / "statistics.jsonl"
        statistics.write_text("")
        outputs = [self.folder / f"output{index}.npy" for index in range(results)]
        self.last_run = execute(
            stock_tool("iree-run-module"),
            f"--executable_plugin={environment()['CORALNPU_RUNTIME']}",
            f"--module={self.path}",
            *([f"--function={function}"] if function else []),
            *input_flags(self.folder, inputs),
            *(f"--output=@{path}" for path in outputs),
            env={"CORALNPU_STATS_FORMAT": "json", "CORALNPU_STATS_FILE": str(statistics)},
        )
        self.statistics = read_statistics(statistics)
        return [np.load(path) for path in outputs]


def tensor_type(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{MLIR_TYPES[array.dtype.name]}>"


def elementwise(body, inputs, result):
    """A function that maps `body` over the arrays. It computes %r from %a, %b and %c."""
    names = "abc"[: len(inputs)]
    types = [tensor_type(array) for array in inputs]
    element = MLIR_TYPES[result.dtype.name]
    parameters = ", ".join(f"%in_{name}: {ty}" for name, ty in zip(names, types, strict=True))
    scalars = [f"%{name}: {MLIR_TYPES[array.dtype.name]}" for name, array in zip(names, inputs, strict=True)]
    return f"""
    func.func @main({parameters}) -> {tensor_type(result)} {{
      %empty = tensor.empty() : {tensor_type(result)}
      %result = linalg.generic {{
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * (len(inputs) + 1))}],
          iterator_types = ["parallel"]}}
          ins({", ".join(f"%in_{name}" for name in names)} : {", ".join(types)})
          outs(%empty : {tensor_type(result)}) {{
      ^bb0({", ".join(scalars)}, %out: {element}):
        {body}
        linalg.yield %r : {element}
      }} -> {tensor_type(result)}
      return %result : {tensor_type(result)}
    }}"""


def as_signed(array):
    """The same bits under the type that a signless MLIR integer has in a .npy file."""
    return array.view(array.dtype.name.removeprefix("u"))
