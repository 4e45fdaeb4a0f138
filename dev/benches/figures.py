"""The figures that are tracked: how each is measured, its baseline and its target."""

import csv
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np

from dev.benches.measure import Call, MeasurementError, Workload, measure, measure_verified
from dev.benches.qdq import as_qdq
from dev.benches.workloads import CORES, DDR, KERNELS, MLPERF_TINY, SRAM, Kernel
from dev.command import Json

#: A model, a core and a memory latency.
Setting = tuple[str, str, int]

#: Estimated cycles: the baseline where `baseline.csv` has none, and the target.
CYCLES: dict[Setting, tuple[int | None, int]] = {
    ("kws_int8", "zvt", SRAM): (None, 120_000),
    ("vww_int8", "zvt", SRAM): (None, 320_000),
    ("person_detect", "zvt", SRAM): (None, 480_000),
    ("resnet8_int8", "zvt", SRAM): (None, 260_000),
    ("mobilenet_v2_224_int8", "zvt", SRAM): (None, 15_000_000),
    ("deeplab_dm05", "zvt", SRAM): (574_000_000, 100_000_000),
    ("vww_f32", "zvt", SRAM): (3_574_000, 1_900_000),
    ("micro_speech_lstm", "zvt", SRAM): (1_595_000, 500_000),
    ("keras_lstm_mnist_ptq", "zvt", SRAM): (173_000, 80_000),
    ("dtln_quant_1", "zvt", SRAM): (1_173_000, 420_000),
    ("vww_int8", "zvt", DDR): (3_385_000, 900_000),
}

#: In KiB: the baseline, and what Vela needs.
ARENAS = {"fomo_face": (140, 146), "blazeface_int8": (708, 385), "mobilenet_v1_05_160_uint8": (757, 301)}

#: Of a sequence. The last is also the bound.
LENGTHS = (8, 32, 64, 128)

#: These take too long for every check.
SLOW: set[Setting] = {
    ("deeplab_dm05", "zvt", SRAM),
    ("mobilenet_v2_224_int8", "zvt", SRAM),
    ("mobilenet_v2_224_int8", "rvv", SRAM),
}


@dataclass(frozen=True)
class Job:
    """One compile and run, which may give several figures."""

    run: Callable[[], Call]
    is_slow: bool = False


@dataclass(frozen=True)
class Figure:
    name: str
    job: Job
    baseline: int | None = None
    target: int | None = None
    is_arena: bool = False


def find(folder: Path, name: str) -> Path:
    if path := next(folder.glob(f"**/{name}"), None):
        return path
    raise MeasurementError(f"{folder} lacks {name}")


def name_of(setting: Setting) -> str:
    return "{} {} L={}".format(*setting)


def baselines(folder: Path) -> dict[Setting, int]:
    """Those of every `baseline.csv` in the folder."""
    files = (path.read_text().splitlines() for path in sorted(folder.glob("**/baseline.csv")))
    rows = [row for lines in files for row in csv.DictReader(lines)]
    return {(row["model"], core, SRAM): int(row[core]) for core in ("zvt", "rvv") for row in rows}


def model_figures(folder: Path) -> list[Figure]:
    def job(setting: Setting) -> Job:
        model, core, latency = setting
        flags = [*CORES[core], f"--coralnpu_memory_latency={latency}"]
        return Job(lambda: measure_verified(find(folder, f"{model}.tflite"), flags), setting in SLOW)

    listed = baselines(folder)
    others = [(model, core, latency) for latency in (SRAM, DDR) for core in CORES for model in MLPERF_TINY]
    others += [(model, "zvt", SRAM) for model in ARENAS]
    jobs = {setting: job(setting) for setting in [*listed, *CYCLES, *others]}
    figures = []
    for setting, its_job in jobs.items():
        baseline, target = CYCLES.get(setting, (None, None))
        figures.append(Figure(name_of(setting), its_job, listed.get(setting, baseline), target))
    for model, (before, vela) in ARENAS.items():
        figures.append(Figure(f"{model} arena", jobs[model, "zvt", SRAM], before << 10, vela << 10, True))
    return figures


def fault_figures(folder: Path) -> list[Figure]:
    """The cases with `max_cycles` of every `cases.json` in the folder."""

    def job(source: Path, case: Json) -> Job:
        def run() -> Call:
            given, expected = (
                [np.load(source.with_suffix(f".{kind}{index}.npy")) for index in range(count)]
                for kind, count in (("input", case["inputs"]), ("expected", case["results"]))
            )
            size = max([1.0, *(float(np.abs(it).max()) for it in expected if it.dtype.kind == "f")])
            workload = Workload(source.stem, source, given, expected, tolerance=case["tolerance"] * size)
            return Call(measure(workload, case.get("flags", []), [SRAM])[0].cycles, 0)

        return Job(run)

    return [
        Figure(
            f"{case['name']} fault",
            job(path.with_name(case["file"]), case),
            target=case["max_cycles"],
        )
        for path in sorted(folder.glob("**/cases.json"))
        for case in json.loads(path.read_text())
        if "max_cycles" in case
    ]


def onnx_figures(folder: Path) -> list[Figure]:
    """A published QDQ model, twins of TFLite models, and an encoder of a fixed and a bounded length."""

    def twin(model: str) -> Call:
        with tempfile.TemporaryDirectory() as name:
            (source := Path(name) / f"{model}.onnx").write_bytes(
                as_qdq(find(folder, f"{model}.tflite").read_bytes())
            )
            return measure_verified(source, [])

    def encoder(length: int, size: str) -> Call:
        x = np.random.default_rng(0).standard_normal((1, length, 64), np.float32)
        return measure_verified(find(folder, "enc_dyn.onnx"), [f"--dim=seq={size}"], [x])

    published = Job(lambda: measure_verified(find(folder, "mobilenet_v3_small_qdq.onnx"), []), is_slow=True)
    figures = [Figure("mobilenet_v3_small_qdq", published, 46_000_000, 9_000_000)]
    figures += [Figure(f"{model} as QDQ", Job(partial(twin, model))) for model in MLPERF_TINY]
    for length in LENGTHS:
        for name, size in (("fixed", str(length)), (f"of {LENGTHS[-1]}", f"..{LENGTHS[-1]}")):
            figures.append(Figure(f"encoder {length} {name}", Job(partial(encoder, length, size))))
    return figures


def kernel_figure(kernel: Kernel) -> Figure:
    def run() -> Call:
        return Call(measure(kernel.workload(), CORES[kernel.core], [kernel.latency])[0].cycles, 0)

    return Figure(name_of((kernel.name, kernel.core, kernel.latency)), Job(run))


def is_chosen(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def chosen_figures(folder: Path | None, patterns: Sequence[str]) -> list[Figure]:
    figures = [*model_figures(folder), *fault_figures(folder), *onnx_figures(folder)] if folder else []
    return [it for it in [*figures, *map(kernel_figure, KERNELS)] if is_chosen(it.name, patterns)]


def measure_figures(figures: Iterable[Figure], workers: int | None) -> dict[str, int]:
    figures = list(figures)
    jobs = list(dict.fromkeys(figure.job for figure in figures))
    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        calls = dict(zip(jobs, pool.map(lambda job: job.run(), jobs), strict=True))
    return {it.name: calls[it.job].arena_bytes if it.is_arena else calls[it.job].cycles for it in figures}
