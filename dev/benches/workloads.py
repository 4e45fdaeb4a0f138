"""What is measured, and the figures that it is meant to reach."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dev.benches.measure import ROW_BYTES, Workload
from dev.command import DMA, RVV_ONLY
from dev.tflite import Footprint

KERNELS_FOLDER = Path(__file__).parent / "kernels"

#: The compiler's flags for a core without the matrix unit, with it, and with it and the SoC's DMA engine.
CORES: dict[str, tuple[str, ...]] = {"rvv": (RVV_ONLY,), "zvt": (), "dma": (DMA,)}

#: The memory latency of on-chip SRAM, and of DDR.
SRAM, DDR = 10, 100


@dataclass(frozen=True)
class Goal:
    """At most so many cycles at the latency of SRAM, and so many external bytes for each byte of data."""

    rvv: int
    zvt: int
    bytes_ratio: float


MLPERF_TINY = {
    "kws_int8": Goal(530_000, 250_000, 1.6),
    "vww_int8": Goal(1_870_000, 950_000, 2.0),
    "resnet8_int8": Goal(2_190_000, 600_000, 2.5),
    "ad_int8": Goal(255_000, 255_000, 1.2),
}

#: These are meant to stay within twice their floor on RVV.
OTHER_MODELS = ["person_detect", "mobilenet_v2_224_int8", "resnet8_f32", "vww_f32"]


def floor_cycles(model: Footprint, latency: int) -> int:
    """The vector unit does 8 multiply-accumulates a cycle, and a row takes `latency + 2` cycles."""
    return max(model.macs // 8, (latency + 2) * model.bytes // ROW_BYTES)


@dataclass(frozen=True)
class Kernel:
    """An int8 product, measured against a figure published for Google's hand-written code."""

    name: str
    left: tuple[int, ...]
    right: tuple[int, ...]
    core: str
    latency: int
    in_dtcm: bool
    published: int
    goal: int

    def workload(self) -> Workload:
        rng = np.random.default_rng(0)
        a, b = (rng.integers(-128, 128, shape, np.int8) for shape in (self.left, self.right))
        source = KERNELS_FOLDER / f"{self.name}.mlir"
        if not self.in_dtcm:
            return Workload(self.name, source, [a, b], [a.astype(np.int32) @ b])
        return Workload(self.name, source, [a, b], [2 * ((a + a).astype(np.int32) @ (b + b))], "i8xi8xi32")


KERNELS = [
    Kernel("gemv_64x64", (64,), (64, 64), "rvv", SRAM, in_dtcm=True, published=577, goal=577),
    Kernel("gemm_16x64x64", (16, 64), (64, 64), "rvv", SRAM, in_dtcm=True, published=9_134, goal=9_134),
    Kernel("gemm_48x192x256", (48, 192), (192, 256), "zvt", 3, in_dtcm=False, published=225_219, goal=60_000),
]
