"""The benchmark in detail, as Markdown tables. Every figure comes from this run."""

from pathlib import Path

from dev.benches.measure import Cost, measure, measure_compile, measure_speeds, model_workload
from dev.benches.table import Cell, against, print_table, verdict
from dev.benches.workloads import CORES, DDR, KERNELS, MLPERF_TINY, OTHER_MODELS, SRAM, floor_cycles
from dev.command import ALL_ON_NPU, GENERAL, HIGHMEM
from dev.tflite import Footprint, footprint

LATENCIES = (SRAM, DDR)
BASELINE = (GENERAL, *HIGHMEM)
STOCK_RV32 = (
    "--iree-hal-target-device=local",
    "--iree-llvmcpu-target-triple=riscv32-unknown-elf",
    "--iree-llvmcpu-target-cpu=generic-rv32",
    "--iree-llvmcpu-target-abi=ilp32",
    "--iree-llvmcpu-target-cpu-features=+m,+f,+zve32f,+zvl128b",
)

#: For each core and the baseline, the cost at each latency.
Costs = dict[str, list[Cost]]


def report_mlperf_tiny(folder: Path) -> None:
    models: dict[str, tuple[Footprint, Costs]] = {}
    for name in MLPERF_TINY:
        workload = model_workload(folder / f"{name}.tflite")
        ways = CORES | {"baseline": BASELINE}
        costs = {way: measure(workload, flags, LATENCIES) for way, flags in ways.items()}
        models[name] = footprint(workload.source.read_bytes()), costs

    instructions: list[list[Cell]] = []
    sram: list[list[Cell]] = []
    ddr: list[list[Cell]] = []
    traffic: list[list[Cell]] = []
    for name, (model, costs) in models.items():
        goal = MLPERF_TINY[name]
        baseline, rvv, zvt = (costs[way][0] for way in ("baseline", "rvv", "zvt"))
        instructions.append([name, baseline.instructions])
        for tuned in (rvv, zvt):
            instructions[-1] += [tuned.instructions, f"{baseline.instructions / tuned.instructions:.1f}x"]
        sram.append([name, floor_cycles(model, SRAM), baseline.cycles])
        sram[-1] += [rvv.cycles, against(rvv.cycles, goal.rvv), zvt.cycles, against(zvt.cycles, goal.zvt)]
        sram[-1].append(costs["dma"][0].cycles)
        ddr.append([name, floor_cycles(model, DDR), *(costs[way][1].cycles for way in ("baseline", *CORES))])
        ratios = [cost.data_bytes / model.bytes for cost in (baseline, rvv, zvt)]
        traffic.append([name, model.bytes, *(f"{ratio:.2f}" for ratio in ratios)])
        traffic[-1].append(against(max(ratios[1:]), goal.bytes_ratio))

    header = ["model", "baseline", "RVV only", "fewer by", "with Zvt", "fewer by"]
    print_table("Instructions retired:", header, instructions)
    header = ["model", "RVV floor", "baseline", "RVV only", "goal", "with Zvt", "goal", "Zvt and DMA"]
    print_table(f"Estimated cycles at L = {SRAM}:", header, sram)
    print_table(f"Estimated cycles at L = {DDR}:", [title for title in header if title != "goal"], ddr)
    header = ["model", "data bytes", "baseline", "RVV only", "with Zvt", "goal"]
    print_table("External bytes, code aside, for each byte of constants, input and output:", header, traffic)


def report_other_models(folder: Path) -> None:
    rows: list[list[Cell]] = []
    for path in (folder / f"{name}.tflite" for name in OTHER_MODELS):
        if not path.exists():
            rows.append([f"{path.stem} (absent)", *["-"] * 6])
            continue
        workload, floor = model_workload(path), floor_cycles(footprint(path.read_bytes()), SRAM)
        rvv, zvt, dma = (measure(workload, flags, [SRAM])[0].cycles for flags in CORES.values())
        rows.append([path.stem, floor, rvv, f"{rvv / floor:.2f}x", against(rvv / floor, 2), zvt, dma])
    header = ["model", "RVV floor", "RVV only", "over floor", "goal", "with Zvt", "Zvt and DMA"]
    print_table(f"Other models, estimated cycles at L = {SRAM}:", header, rows)


def report_kernels() -> None:
    rows: list[list[Cell]] = []
    for kernel in KERNELS:
        [cost] = measure(kernel.workload(), CORES[kernel.core], [kernel.latency])
        # The published figures time a kernel whose code is already in ITCM.
        cycles = cost.kernel_cycles if kernel.in_dtcm else cost.cycles
        place = "DTCM" if kernel.in_dtcm else "external"
        rows.append([kernel.name, kernel.core, place, kernel.latency, cost.data_bytes, cost.kernel_cycles])
        rows[-1] += [cost.cycles, kernel.published, verdict(kernel.goal, cycles < kernel.goal)]
    header = ["int8 kernel", "core", "operands", "L", "external bytes", "kernel", "with code load"]
    print_table("Single kernels, estimated cycles:", [*header, "published", "goal"], rows)


def report_compiles(folder: Path) -> None:
    rows: list[list[Cell]] = []
    for name in MLPERF_TINY:
        ours, stock = (
            measure_compile(folder / f"{name}.tflite", flags) for flags in ([ALL_ON_NPU], STOCK_RV32)
        )
        share = ours.cpu_seconds / stock.cpu_seconds
        rows.append(
            [name, f"{stock.cpu_seconds:.1f}", f"{ours.cpu_seconds:.1f}", f"{share:.2f}", against(share, 0.5)]
        )
        rows[-1] += [round(stock.peak_mib), round(ours.peak_mib), against(ours.peak_mib, 1024)]
    header = ["model", "stock CPU s", "our CPU s", "share", "goal", "stock MiB", "our MiB", "goal"]
    print_table("Import and compile, beside stock IREE for RV32:", header, rows)


def report_speeds(folder: Path) -> None:
    rows: list[list[Cell]] = []
    for name in MLPERF_TINY:
        speeds = measure_speeds(folder / f"{name}.tflite")
        ratio = speeds.simulator / speeds.spike
        rows.append(
            [name, f"{speeds.spike:.1f}", f"{speeds.simulator:.1f}", f"{ratio:.1f}x", verdict(5, ratio >= 5)]
        )
    header = ["model", "Spike", "simulator", "faster by", "goal"]
    print_table("Millions of instructions simulated a second, on the same RVV kernels:", header, rows)


def report(folder: Path | None) -> None:
    if folder:
        report_mlperf_tiny(folder)
        report_other_models(folder)
    report_kernels()
    if folder:
        report_compiles(folder)
        report_speeds(folder)
