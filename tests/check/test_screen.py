"""The static screen as a whole: verdicts, tables, bench points, text, and bad input."""

import hashlib
import json
import resource

import numpy as np
import pytest
from onnx.helper import make_node

from dev.command import coralnpu
from dev.tflite import footprint, read_model, schema
from tests.check.support import (
    PRODUCT_AND_SORT,
    SCHEMA,
    backend,
    backends,
    check,
    codes,
    floats,
    notes,
    onnx_model,
    priced,
    table,
    write,
)
from tests.support import DIGITS, MATMUL, assert_one_line_failure

NO_IREE = {"CORALNPU_IREE_BIN": "/nonexistent", "PATH": "/nonexistent"}


def tflite_names(model):
    parsed = read_model(model)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    known = [names[max(it.builtinCode, it.deprecatedBuiltinCode)] for it in parsed.operatorCodes]
    return [known[operator.opcodeIndex] for operator in parsed.subgraphs[0].operators]


def assert_agrees_with_the_schemas_own_reader(path, report):
    model = path.read_bytes()
    assert [op["op"] for op in report["ops"]] == tflite_names(model)
    assert sum(op["macs"] for op in report["ops"]) == footprint(model).macs


def test_a_model_is_screened_without_iree():
    SCHEMA.check_schema(SCHEMA.schema)
    envelope = check(DIGITS, env=NO_IREE)
    [model], [report] = envelope["data"]["models"], backends(envelope)
    assert (model["name"], model["source"], envelope["data"]["exact"]) == ("digits", str(DIGITS), False)
    assert (report["npuCoverage"], report["computeOnNpuPctMax"]) == ("full-eligible", 100)
    assert_agrees_with_the_schemas_own_reader(DIGITS, report)
    for part in (report["table"], "screening", "names", "fall back to the host", "only a compile"):
        assert part in report["notes"][0]


def test_every_published_model_gets_a_report(shared):
    paths = [it for it in sorted((shared / "models").iterdir()) if it.suffix in {".tflite", ".onnx", ".mlir"}]
    reports = dict(zip(paths, backends(check(*paths, env=NO_IREE)), strict=True))
    for path, report in reports.items():
        assert report["npuCoverage"] == "full-eligible", path
        if path.suffix == ".tflite":
            assert_agrees_with_the_schemas_own_reader(path, report)
        elif path.suffix == ".mlir":
            original = path.with_suffix(".tflite").read_bytes()
            assert sum(op["macs"] for op in report["ops"]) == footprint(original).macs


def test_mobilenet_is_imported_and_screened_in_300_ms(shared):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    coralnpu("check", shared / "models/mobilenet_v2_224_int8.tflite")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime < 0.3


def test_the_share_is_weighted_by_macs(tmp_path):
    ops = priced(backend(DIGITS))
    heavy = max(ops, key=lambda op: op[1])[0]
    others = [name for name, _ in ops if name != heavy]
    report = backend(DIGITS, table(tmp_path / "t.json", "tflite", others, stance="mine"))
    share = 100 * sum(macs for name, macs in ops if name != heavy) / sum(macs for _, macs in ops)
    assert (report["npuCoverage"], report["uncostedCpuOpCount"]) == ("partial", 0)
    assert report["computeOnNpuPctMax"] == pytest.approx(share)
    assert report["table"] == str(tmp_path / "t.json") and "stance: mine" in notes(report)


def test_an_unpriced_host_op_leaves_100_percent_and_is_counted(tmp_path):
    model = write(tmp_path / "it's.mlir", PRODUCT_AND_SORT)
    report = backend(model)
    assert [report[key] for key in ("npuCoverage", "computeOnNpuPctMax", "uncostedCpuOpCount")] == [
        "partial",
        100,
        1,
    ]
    lines = coralnpu("check", model, "--target=coralnpu-rvv").stdout.splitlines()
    assert lines[:3] == [
        f"Coral NPU  {model}  partial",
        "  up to 100% of compute can go to the NPU (1/2 ops)   [static screen, upper bound]",
        "  1 op stays on the host: stablehlo.sort",
    ]
    assert lines[3:-1] == [f"  note: {note}" for note in report["notes"]]
    assert (
        lines[-1] == f"  to be sure: coralnpu check --exact --target=coralnpu-rvv '{tmp_path}/it'\\''s.mlir'"
    )


def test_cpu_only_is_an_answer(tmp_path):
    report = backend(DIGITS, table(tmp_path / "t.json", "tflite", []))
    assert (report["npuCoverage"], report["computeOnNpuPctMax"]) == ("cpu-only", 0)


def test_a_name_cannot_move_the_cursor(tmp_path):
    node = make_node("\x1b[2J\nOp", ["x"], ["y"], domain="my")
    model = write(tmp_path / "m.onnx", onnx_model([node], [floats("x", [1])]).SerializeToString())
    assert_one_line_failure(coralnpu("check", model, check=False), r"my::\u{1b}[2J\nOp")


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("model.pt", b"PK\x03\x04\0\0", "format-not-accepted"),
        ("notes.txt", "module {\n  %0 = const.i64 1\n}", "format-not-accepted"),
        ("model.mlirbc", b"ML\xefR\x0d", "coralnpu opt"),
        ("empty.mlir", "module {}", "no compute operators"),
        ("other.mlir", MATMUL.read_text(), "no-table-for-backend"),
    ],
    ids=["binary", "text", "bytecode", "empty", "no table"],
)
def test_what_is_not_screened_is_never_cpu_only(tmp_path, name, contents, cause):
    flags = [table(tmp_path / "t.json", "onnx", ["Conv"])] if name == "other.mlir" else []
    model = write(tmp_path / name, contents)
    report = backend(model, *flags)
    assert (report["npuCoverage"], report["computeOnNpuPctMax"]) == ("undetermined", None)
    assert cause in notes(report)
    assert [op["reason"] for op in report["ops"]] == [cause] * len(backend(model)["ops"])
    assert "upper bound" not in coralnpu("check", model, *flags).stdout


def test_unreadable_files_do_not_stop_the_others(tmp_path):
    bad = [
        tmp_path / "missing.pt",
        tmp_path,
        write(tmp_path / "empty.tflite", b""),
        write(tmp_path / "cut.tflite", DIGITS.read_bytes()[:600]),
        write(tmp_path / "text.TFLITE", "hello"),
        write(tmp_path / "text.onnx", "hello there"),
        write(tmp_path / "prose.mlir", "this is not MLIR."),
    ]
    words = [*bad[:3], DIGITS, *bad[3:], MATMUL]
    envelope = check(*words, status=1)
    assert [model["name"] for model in envelope["data"]["models"]] == ["digits", "matmul"]
    assert codes(envelope) == ["model.check-failed"] * len(bad)
    assert [issue["message"].split(": ")[0] for issue in envelope["issues"]] == [str(path) for path in bad]
    done = coralnpu("check", *words, check=False)
    assert (done.returncode, done.stdout.count("Coral NPU  "), len(done.stderr.splitlines())) == (
        1,
        2,
        len(bad),
    )


def test_damage_anywhere_is_an_answer_or_an_issue(tmp_path):
    nodes = [make_node("Conv", ["x", "x"], ["y"], pads=[1] * 4), make_node("MatMul", ["y", "y"], ["z"])]
    originals = {
        "tflite": DIGITS.read_bytes(),
        "mlir": (MATMUL.read_text() + PRODUCT_AND_SORT).encode(),
        "onnx": onnx_model(nodes, [floats("x", [1, 1, 3, 3])]).SerializeToString(),
    }
    rng, paths = np.random.default_rng(0), []
    for index in range(150):
        for extension, original in originals.items():
            data = np.frombuffer(original, np.uint8).copy()
            data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
            paths.append(write(tmp_path / f"{index}.{extension}", data.tobytes()))
    envelope = json.loads(coralnpu("check", "--format=json", *paths, check=False).stdout)
    assert set(codes(envelope)) == {"model.check-failed"}
    assert len(envelope["issues"]) + len(envelope["data"]["models"]) == len(paths)


@pytest.mark.parametrize(
    ("words", "code", "part"),
    [
        ([DIGITS, "--target", "ethos"], "model.check-sku-unresolved", "coralnpu-rvv"),
        ([], "model.check-usage", "needs a file"),
        ([DIGITS, "--exactly"], "model.check-usage", "--exactly"),
        ([DIGITS, "--coralnpu-dump-placement-to=-"], "model.check-usage", "dump"),
        ([DIGITS, "--sram-kib", "-1"], "model.check-usage", "--sram-kib"),
        ([DIGITS, "--arena-kib=1,"], "model.check-usage", "--arena-kib"),
        ([DIGITS, "--table", MATMUL], "model.check-usage", "is not an operator table"),
        ([DIGITS, "--perf-dir=/nonexistent"], "model.check-usage", "/nonexistent"),
    ],
)
def test_a_misuse_screens_nothing_and_still_gives_the_envelope(words, code, part):
    envelope = check(*words, status=2)
    assert (codes(envelope), envelope["data"]["models"]) == ([code], [])
    assert part in envelope["issues"][0]["message"]


def bench_point(path, model=DIGITS, **changes):
    point = {
        "schema": "coralnpu.bench-point.v1",
        "modelSha256": hashlib.sha256(model.read_bytes()).hexdigest(),
        "target": "coralnpu",
        "hardwareRevision": "1",
        "backend": "coralnpu",
        "measuredOn": "simulator",
        "rig": "a test",
        "arenaBytes": 4096,
        "latencyMsMean": 1.5,
    }
    path.write_text(json.dumps(point | changes), encoding="utf-8-sig")


@pytest.mark.parametrize("key", ["modelSha256", "target", "hardwareRevision", "backend"])
def test_a_bench_point_must_match_in_everything(tmp_path, key):
    bench_point(tmp_path / "a.json", **{key: "another"})
    report = backend(DIGITS, "--perf-dir", tmp_path)
    assert report["basis"] == "static-screen" and "No bench point" in notes(report)


def test_a_bench_point_gives_figures_and_no_placement(tmp_path):
    bench_point(tmp_path / "a.json")
    bench_point(tmp_path / "b.json", measuredOn="hardware", latencyMsMean=0)
    envelope = check(DIGITS, "--perf-dir", tmp_path)
    [report] = backends(envelope)
    assert codes(envelope) == ["model.bench-point-unreadable"]
    keys = ("basis", "npuCoverage", "perfRef", "arenaBytes", "latencyMsMean", "latencyMsP95")
    assert [report[key] for key in keys] == ["bench", "undetermined", "simulator:a test", 4096, 1.5, None]
    assert "[bench, simulator:a test]" in coralnpu("check", DIGITS, "--perf-dir", tmp_path).stdout

    bench_point(tmp_path / "b.json", measuredOn="hardware")
    assert backend(DIGITS, "--perf-dir", tmp_path)["perfRef"] == "hardware:a test"


def test_a_bench_point_takes_the_word_of_a_compile(tmp_path):
    bench_point(tmp_path / "a.json", MATMUL)
    report = backend(MATMUL, "--perf-dir", tmp_path, "--exact")
    assert [report[key] for key in ("basis", "npuCoverage", "latencyMsMean")] == ["bench", "fits", 1.5]
