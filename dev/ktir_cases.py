"""Reads a folder of KTIR cases: each has `kernel.mlir`, `case.json` and the arrays that ktir-cpu gave."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dev.command import Array, Json, coralnpu, read_statistics

_DTYPES = {"f16": np.float16, "f32": np.float32, "i32": np.int32, "i64": np.int64}


def make_array(recipe: Json) -> Array:
    """Zeros, or values from a hash of each flat index."""
    dtype, shape = _DTYPES[recipe["dtype"]], recipe["shape"]
    if recipe["fill"] == "zeros":
        return np.zeros(shape, dtype)
    x = np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(recipe["seed"] * 0x9E3779B9 % 2**32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        x = (x ^ (x >> shift)) * np.uint32(factor)
    if recipe["fill"] == "hash-mod":
        values = (x % recipe["mod"]).astype(dtype)
    else:
        values = ((np.arange(256) - 128) / 128 * recipe["scale"]).astype(dtype)[x >> 24]
    shaped: Array = values.reshape(shape)
    return shaped


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def kernel(self) -> Path:
        return self.folder / "kernel.mlir"

    @property
    def facts(self) -> Json:
        facts: Json = json.loads((self.folder / "case.json").read_text())
        return facts

    @property
    def elements(self) -> int:
        return sum(int(np.prod(it["shape"])) for it in self.facts["args"].values() if isinstance(it, dict))

    def arguments(self) -> dict[str, Any]:
        return {
            name: make_array(it) if isinstance(it, dict) else it for name, it in self.facts["args"].items()
        }

    def assert_results(self, arguments: dict[str, Any], results: dict[str, Array]) -> None:
        """Each expected array is within the cases' tolerance, and every other is as it was."""
        assert results.keys() == {name for name, it in arguments.items() if isinstance(it, np.ndarray)}
        for name, result in results.items():
            assert (result.shape, result.dtype) == (arguments[name].shape, arguments[name].dtype), name
            if expected := self.facts["expected"].get(name):
                tolerance = 1e-2 if result.dtype == np.float16 else 1e-5
                wanted = np.load(self.folder / expected["file"]).ravel().astype(np.float64)
                sampled = result.ravel()[:: expected["flat_stride"]].astype(np.float64)
                np.testing.assert_allclose(sampled, wanted, rtol=tolerance, atol=tolerance, err_msg=name)
            else:
                assert result.tobytes() == arguments[name].tobytes(), name


def find_cases(folder: Path) -> list[Case]:
    return [Case(path.parent) for path in sorted(folder.glob("*/case.json"))]


def run_on_npu(case: Case, folder: Path) -> str:
    """Checks the values and the placement, and says in a line how it went. `folder` takes the files."""
    arguments, placement, statistics = (
        case.arguments(),
        folder / "placement.json",
        folder / "statistics.jsonl",
    )
    done = coralnpu(
        "ktir",
        case.kernel,
        "--engine=npu",
        *argument_flags(folder, arguments),
        f"--out-dir={folder / 'out'}",
        f"--coralnpu-dump-placement-to={placement}",
        "--coralnpu_stats_format=json",
        f"--coralnpu_stats_file={statistics}",
        check=False,
    )
    for op in ("ktdp.inter_tile_produce", "ktdp.construct_distributed_memory_view"):
        if done.returncode == 1 and f"{op} has no lowering" in done.stderr:
            return f"refused: {op}"
    assert done.returncode == 0, done.stderr
    case.assert_results(arguments, {path.stem: np.load(path) for path in (folder / "out").iterdir()})
    dispatches, records = json.loads(placement.read_text())["dispatches"], read_statistics(statistics)
    assert records
    assert [it["name"] for it in dispatches if it["device"] != "npu"] == []
    paths = ", ".join(sorted({record["codegen"] for record in records}))
    cycles = sum(record["cycles"]["total"] for record in records)
    return f"matches: {len(records)} kernels ({paths}), {cycles:,} cycles (estimate)"


def argument_flags(folder: Path, arguments: dict[str, Any]) -> list[str]:
    """Saves the arrays in `folder`, and gives the flags of `coralnpu ktir` that pass everything."""
    flags = []
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"{name}.in.npy", value)
            value = f"@{folder / f'{name}.in.npy'}"
        flags.append(f"--arg={name}={value}")
    return flags
