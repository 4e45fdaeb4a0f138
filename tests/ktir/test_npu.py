"""KTIR through the plugin: the values, and that the NPU computed them."""

import json
import os

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, compile_module, coralnpu, input_flags, read_statistics
from dev.ktir_cases import argument_flags
from tests.ktir.kernels import KERNELS
from tests.ktir.text import Kernel, interpret, run_command
from tests.support import assert_one_line_failure

SEEDS = int(os.environ.get("KTIR_SEEDS", "10"))


def run_on_npu(folder, file, arguments, *flags):
    """Gives the arrays, the placement of each dispatch, and a record for each kernel that ran."""
    placement, statistics = folder / "placement.json", folder / "statistics.jsonl"
    flags += ("--engine=npu", f"--coralnpu-dump-placement-to={placement}")
    flags += ("--coralnpu_stats_format=json", f"--coralnpu_stats_file={statistics}")
    _, results = run_command(folder, file, arguments, *flags)
    return results, json.loads(placement.read_text())["dispatches"], read_statistics(statistics)


def saved(folder, kernel):
    path = folder / "kernel.mlir"
    path.write_text(str(kernel))
    return path


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_numpy(name, tmp_path):
    kernel, arguments, expected = KERNELS[name]()
    results, dispatches, records = run_on_npu(tmp_path, saved(tmp_path, kernel), arguments)
    for array, wanted in expected.items():
        np.testing.assert_array_equal(results[array], wanted, err_msg=array, strict=True)
    assert records
    assert [it["name"] for it in dispatches if it["device"] != "npu" and "scatter" not in it["name"]] == []


def random_kernel(seed):
    """Tiles at random places, which may overlap or repeat, under a random condition."""
    rng = np.random.default_rng(seed)
    ty = f"{rng.integers(1, 3)}x{rng.integers(1, 5)}xi32"
    terms = ["%x", "%y * 2", "%i * 2", "%x * 4", "%y", "%i * 3", "%x mod 2", "1"]

    def place(view):
        return f"{view}[{', '.join(' + '.join(rng.choice(terms, rng.integers(1, 3))) for _ in range(2))}]"

    k = Kernel([int(rng.integers(1, 4)), 2], a="18x16xi32", o="18x16xi32")
    k(f"scf.for %i = {rng.choice(['%c0', '%x', '%y'])} to %c3 step %c1 {{").load("l", place("a_v"), ty)
    k.load("r", place(rng.choice(["a_v", "o_v"])), ty)(f"%d = arith.subi %l, %r : tensor<{ty}>")
    predicate, other = rng.choice(["ne", "sle", "eq"]), rng.choice(["%i", "%y", "%c1", "%c8"])
    k(f"%on = arith.cmpi {predicate}, %x, {other} : index")
    return k("scf.if %on {").store("d", place("o_v"), ty)("}\n}")


@pytest.mark.filterwarnings("ignore::coralnpu.ktir.RaceWarning")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_tiles_at_random_places_match_the_interpreter(seed, tmp_path):
    kernel = random_kernel(seed)
    arguments = kernel.seeded()
    _, results = run_command(tmp_path, saved(tmp_path, kernel), arguments, "--engine=npu", "--allow-races")
    np.testing.assert_array_equal(results["o"], interpret(kernel, arguments, allow_races=True)["o"])


def test_the_grid_and_a_loop_of_products_become_one_tuned_matmul(tmp_path):
    kernel, arguments, _ = KERNELS["blocked_matmul"]()
    _, dispatches, records = run_on_npu(tmp_path, saved(tmp_path, kernel), arguments)
    assert [it["macs"] for it in dispatches if it["macs"]] == [16 * 12 * 24]
    assert {record["codegen"] for record in records} <= {"rvv", "zvt"}


@pytest.mark.parametrize(("name", "result"), [("ragged_rows", "o"), ("blocked_matmul", "c")])
def test_a_compiled_kernel_takes_its_scalars_at_run_time(name, result, tmp_path):
    kernel, arguments, expected = KERNELS[name]()
    module = compile_module(saved(tmp_path, kernel), tmp_path)
    arrays = [it for it in arguments.values() if isinstance(it, np.ndarray)]
    run = module.run(arrays, *(f"--input={it}" for it in arguments.values() if np.isscalar(it)))
    np.testing.assert_array_equal(run.outputs[0], expected[result], strict=True)
    assert run.statistics
    assert {it["device"] for it in module.placement} == {"npu"}


def test_an_array_that_its_views_do_not_show_whole_may_have_any_size(tmp_path):
    kernel, arguments, expected = KERNELS["recurrence"]()
    module = compile_module(saved(tmp_path, kernel), tmp_path)
    longer = np.concatenate([arguments["a"], np.ones((2, 8), np.float32)])
    np.testing.assert_array_equal(module.run([longer, arguments["o"]]).outputs[0], expected["o"])


def test_compile_and_run_take_what_is_known_of_the_arguments(tmp_path):
    kernel, arguments, expected = KERNELS["ragged_rows"]()
    file, output = saved(tmp_path, kernel), tmp_path / "o.npy"
    module = compile_module(
        file, tmp_path, (ALL_ON_NPU, "--arg=rows=10", "--arg=scale=0.5", "--arg=a=13x8xf16")
    )
    run = module.run([arguments["a"], arguments["o"]])
    np.testing.assert_array_equal(run.outputs[0], expected["o"])
    assert len(run.statistics) <= len(module.placement)

    inputs = input_flags(tmp_path, [arguments["a"], arguments["o"]])
    done = coralnpu("run", file, *inputs, "--input=10", "--input=0.5", f"--output=@{output}", "--layers")
    np.testing.assert_array_equal(np.load(output), expected["o"])
    assert "kernel.mlir:" in done.stdout


def refused_kernels():
    lx = Kernel([1], a="4xf32").view("near", "%c0", "4xf32", space="ct_local")
    fixed = Kernel([1], a="4xf32").view("far", "%c8", "4xf32")
    spread = Kernel([1], a="4xf32")
    spread("%all = ktdp.construct_distributed_memory_view (%a_v : memref<4xf32>) : memref<4xf32>")
    ring = Kernel([1], a="4xf32").load("t", "a_v[0]", "4xf32")
    ring(
        "%f = ktdp.inter_tile_produce producer_tiles_per_group = affine_set<(i)[g] : (i >= 0)> "
        "-> <tensor<4xf32>, groups = affine_set<(g) : (g == 0)>> "
        "{ ^bb0(%g: index): ktdp.yield_partial %t : tensor<4xf32> }"
    )
    return [
        (lx, "LX"),
        (fixed, "array argument"),
        (spread, "construct_distributed"),
        (ring, "inter_tile_produce"),
    ]


@pytest.mark.parametrize(
    ("kernel", "reason"), refused_kernels(), ids=lambda it: it if isinstance(it, str) else ""
)
def test_what_cannot_be_lowered_is_refused_with_its_place(kernel, reason, tmp_path):
    file = saved(tmp_path, kernel)
    place = f"{file}:{len(kernel.lines) + 1}:"
    assert_one_line_failure(coralnpu("compile", file, "-o", tmp_path / "k.vmfb", check=False), place, reason)
    flags = [*argument_flags(tmp_path, kernel.seeded()), f"--out-dir={tmp_path / 'out'}"]
    assert_one_line_failure(coralnpu("ktir", file, "--engine=npu", *flags, check=False), place, reason)
    assert not (tmp_path / "k.vmfb").exists()
    assert not (tmp_path / "out").exists()
