"""`--exact`: placement, memory and the choice of a target."""

import math

import numpy as np

from dev.command import ALL_ON_NPU, compile_module, coralnpu
from tests.check.support import PRODUCT_AND_SORT, backend, backends, check, codes, notes, write
from tests.support import DIGITS, MATMUL, SEVEN

NEVER = "--coralnpu-roofline-speedup-threshold=1e9"


def verdicts(report):
    return {name: axis["verdict"] for name, axis in report["sramFit"].items() if name != "blobKib"}


def kib(count):
    return math.ceil(count / 1024)


def test_the_answer_is_that_of_a_normal_compile_and_run(tmp_path):
    module = compile_module(DIGITS, tmp_path, [ALL_ON_NPU])
    used = [record["memory"] for record in module.run([np.load(SEVEN)], results=2).statistics]
    report = backend(DIGITS, "--exact", ALL_ON_NPU)
    fit = report["sramFit"]
    assert (report["basis"], report["npuCoverage"], report["npuPlacementPctReal"]) == (
        "compiled",
        "fits",
        100,
    )
    for name, size in (("itcm", 8), ("dtcm", 32)):
        needed = kib(
            max(memory[name]["used"] + (name == "dtcm") * memory["stack"]["size"] for memory in used)
        )
        assert fit[name] == {
            "verdict": "fits-unverified",
            "neededKib": needed,
            "limitKib": size,
            "reason": None,
        }
    assert (fit["arena"]["verdict"], fit["sram0"]["verdict"]) == ("skipped", "skipped")
    assert fit["blobKib"] == kib(module.path.stat().st_size)
    assert "threshold of 0" in notes(report) and "dispatches" in notes(report)


def test_unsupported_is_told_from_not_worth_it(tmp_path):
    model = write(tmp_path / "m.mlir", PRODUCT_AND_SORT)
    report = backend(model, "--exact")
    assert (report["npuCoverage"], report["npuPlacementPctReal"]) == ("partial", 50)
    assert "unsupported (1 of the dispatches): sort" in notes(report) and "worth" not in notes(report)
    # Both operands and the product.
    assert (report["arenaBytes"], report["reqSramKib"]) == (3 * 64 * 64 * 4, 48)

    report = backend(model, "--exact", NEVER)
    assert (report["npuCoverage"], report["npuPlacementPctReal"]) == ("cpu-only", 0)
    assert "not worth it (1 of the dispatches): product" in notes(report)


def test_a_missing_iree_leaves_the_screen(tmp_path):
    report, screen = backend(MATMUL, "--exact", env={"CORALNPU_IREE_BIN": str(tmp_path)}), backend(MATMUL)
    assert report | {"notes": report["notes"][:-1]} == screen
    assert report["notes"][-1].startswith("[target coralnpu]")
    assert "unset it to have them installed" in report["notes"][-1]


def test_a_model_that_cannot_be_compiled_fails_with_the_compilers_message(tmp_path):
    broken = write(tmp_path / "m.mlir", PRODUCT_AND_SORT.replace("%a, %b :", "%a, %c :"))
    envelope = check(broken, MATMUL, "--exact", "--target=coralnpu,coralnpu-rvv", status=1)
    assert (codes(envelope), len(backends(envelope))) == (["model.check-failed"], 1)
    refusal = coralnpu("compile", broken, "-o", tmp_path / "m.vmfb", check=False).stderr
    assert "m.mlir:3" in refusal and envelope["issues"][0]["message"] in refusal


def test_a_no_fit_still_prints_the_report_and_outranks_a_missing_file(tmp_path):
    model = write(tmp_path / "m.mlir", PRODUCT_AND_SORT)
    envelope = check(
        tmp_path / "missing.onnx", model, "--exact", "--arena-kib=47", "--sram-kib=4096", status=2
    )
    [report] = backends(envelope)
    assert codes(envelope) == ["model.check-failed", "model.sram-no-fit"]
    assert report["sramFit"]["arena"] == {
        "verdict": "no-fit",
        "neededKib": 48,
        "limitKib": 47,
        "reason": None,
    }
    assert report["sramFit"]["sram0"]["neededKib"] == report["sramFit"]["blobKib"] + 47
    assert verdicts(report)["sram0"] == "fits-unverified"
    assert backend(model, "--arena-kib=47")["sramFit"] is None


def test_a_limit_is_compared_and_a_compilers_flag_changes_the_compile(tmp_path):
    model = write(tmp_path / "m.mlir", PRODUCT_AND_SORT)
    dtcm = backend(model, "--exact", "--dtcm-kib=6", status=2)["sramFit"]["dtcm"]
    assert (dtcm["verdict"], dtcm["limitKib"], dtcm["reason"]) == ("no-fit", 6, "as compiled for 32 KiB")

    done = coralnpu("check", model, "--exact", "--coralnpu-dtcm-size-kb=6", "--arena-kib=16,64")
    lines = done.stdout.splitlines()
    assert lines[1] == "  50% of dispatches run on the NPU (1/2)   [compiled for coralnpu]"
    assert lines[3].startswith("  dtcm   fits-unverified, needs ") and lines[3].endswith(" of 6 KiB")
    assert lines[4].startswith("  arena  skipped") and lines[4].endswith("are 16, 64)")


def test_a_kernel_that_overflows_is_a_no_fit(tmp_path):
    memory = "MEMORY { ITCM : ORIGIN = 0, LENGTH = 1K DTCM : ORIGIN = 0x10000, LENGTH = 32K }"
    script = write(tmp_path / "tiny.ld", memory)
    steps = "".join(f"%v{index + 1} = arith.divf %v0, %v{index} : f32\n" for index in range(300))
    model = write(
        tmp_path / "m.mlir",
        f"""func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {{
          %y = linalg.map ins(%x : tensor<1xf32>) outs(%x : tensor<1xf32>) (%v0: f32, %unused: f32) {{
            {steps} linalg.yield %v300 : f32
          }} loc("long")
          return %y : tensor<1xf32>
        }}""",
    )
    envelope = check(model, "--exact", ALL_ON_NPU, f"--coralnpu-linker-script-path={script}", status=2)
    [report] = backends(envelope)
    assert (codes(envelope), report["npuCoverage"]) == (["model.sram-no-fit"], "cpu-only")
    itcm = report["sramFit"]["itcm"]
    assert (itcm["verdict"], itcm["neededKib"], itcm["limitKib"]) == ("no-fit", 2, 1)
    assert "layer 'long'" in itcm["reason"]


def test_the_first_target_with_room_is_reported(tmp_path):
    # %c takes 64 KiB, which only the larger DTCM can hold. It is read twice, so it cannot go by in rows.
    model = write(
        tmp_path / "m.mlir",
        """func.func @main(%a: tensor<128x4xf32>, %b: tensor<4x128xf32>) -> tensor<128x4xf32> {
          %c = stablehlo.dot %a, %b : (tensor<128x4xf32>, tensor<4x128xf32>) -> tensor<128x128xf32>
          %d = stablehlo.dot %c, %a : (tensor<128x128xf32>, tensor<128x4xf32>) -> tensor<128x4xf32>
          %e = stablehlo.dot %c, %d : (tensor<128x128xf32>, tensor<128x4xf32>) -> tensor<128x4xf32>
          return %e : tensor<128x4xf32>
        }""",
    )
    envelope = check(
        model, "--exact", ALL_ON_NPU, "--arena-kib=32", "--target=coralnpu-highmem", "--target=coralnpu"
    )
    [report] = backends(envelope)
    assert (envelope["data"]["sku"], report["variant"], report["npuCoverage"]) == (
        "coralnpu",
        "zvt-highmem",
        "fits",
    )
    assert (report["arenaBytes"], report["sramFit"]["itcm"]["limitKib"]) == (3 * 128 * 4 * 4, 1024)
    # %b is spent before the result is made, so the two share their room.
    assert "[target coralnpu] Passed over: arena needs 68 KiB and has 32 KiB" in notes(report)


def test_if_every_target_is_passed_over_the_default_stands():
    report = backend(MATMUL, "--exact", NEVER, "--target=coralnpu-rvv,coralnpu")
    assert (report["variant"], report["npuCoverage"]) == ("zvt", "cpu-only")
    assert "[target coralnpu-rvv] Passed over: nothing was placed" in notes(report)


def test_a_system_names_its_own_variant():
    variants = [backend(DIGITS, "--exact", f"--system={it}")["variant"] for it in ("rvv", "highmem")]
    assert variants == ["rvv", "zvt-highmem"]


def test_the_first_lines_name_the_system_and_say_if_memory_is_short():
    done = coralnpu("check", DIGITS, "--exact", "--system=production", "--dtcm-kib=1", check=False)
    verdict, placement, *_ = done.stdout.splitlines()
    assert done.returncode == 2
    assert verdict.endswith("digits.tflite  no-fit") and placement.endswith("[compiled for production]")
