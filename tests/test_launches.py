"""State, loops and updates within a launch, and between launches. Values come from NumPy."""

import json

import numpy as np
import pytest

import coralnpu as package
from dev.command import ALL_ON_NPU, GENERAL, Module, compile_module, coralnpu
from tests.support import DATA

RECURRENT = DATA / "recurrent.mlir"
CALLS = np.random.default_rng(5).integers(-99, 99, (20, 5, 8), np.int32)

BIG = "tensor<256x256xi32>"
BIG_BYTES = 256 * 256 * 4
ROW = "tensor<256xi32>"


def recur(calls):
    h, results = np.ones(8, np.int32), []
    for x in calls.reshape(-1, 8):
        h = 3 * h + x
        results.append(h)
    return np.reshape(results, calls.shape)


def compile_text(folder, text, *flags):
    (folder / "source.mlir").write_text(text)
    return compile_module(folder / "source.mlir", folder, [ALL_ON_NPU, *flags])


def launches(run):
    return len({record["launch"]["ordinal"] for record in run.statistics})


def bytes_moved(run):
    return sum(record["external_bytes"] for record in run.statistics)


@pytest.mark.parametrize(
    ("flags", "codegen"),
    [([], "rvv"), ([GENERAL], "general"), (["--coralnpu-link-executables"], "rvv")],
    ids=["tuned", "general", "linked"],
)
def test_state_and_a_counted_loop_are_one_launch(tmp_path, flags, codegen):
    module = compile_module(RECURRENT, tmp_path, [ALL_ON_NPU, *flags])
    run = module.run([CALLS])
    np.testing.assert_array_equal(run.outputs[0], recur(CALLS))
    assert launches(run) == 1
    assert {(it["codegen"], it["repeats"]) for it in module.placement} == {(codegen, 5), (codegen, 1)}
    assert not any(it["copies"] for it in json.loads((tmp_path / "placement.json").read_text())["uncounted"])


def test_a_reset_brings_back_the_first_state():
    model = package.load(RECURRENT)
    for _ in range(2):
        np.testing.assert_array_equal([model(rows) for rows in CALLS], recur(CALLS))
        model.reset()


def test_a_stored_module_of_container_version_3_still_runs(tmp_path):
    """The file is recurrent.mlir, compiled for x86-64. Never make it again."""
    contents = (DATA / "recurrent_v3.vmfb").read_bytes()
    assert b"CORALNPU\3\0\0\0" in contents
    (tmp_path / "m.vmfb").write_bytes(contents)
    run = Module(tmp_path / "m.vmfb", []).run([CALLS])
    np.testing.assert_array_equal(run.outputs[0], recur(CALLS))
    assert sum(record["dispatch"].get("id") == 0 for record in run.statistics) == 20 * 5


def test_each_turn_of_a_long_loop_has_a_record_and_copies_are_no_layer(tmp_path):
    module = compile_text(
        tmp_path,
        f"""func.func @main(%x: {ROW}) -> {ROW} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %turns = arith.constant 2500 : index
          %r = scf.for %i = %c0 to %turns step %c1 iter_args(%sum = %x) -> {ROW} {{
            %next = arith.addi %sum, %x : {ROW}
            scf.yield %next : {ROW}
          }}
          return %r : {ROW}
        }}""",
    )
    x = np.arange(256, dtype=np.int32)
    run = module.run([x])
    np.testing.assert_array_equal(run.outputs[0], 2501 * x)
    assert [record["dispatch"].get("id") for record in run.statistics] == [None] + [0] * 2500
    totals = json.loads(coralnpu("report", tmp_path / "source.mlir", "--no-advice", "--format=json").stdout)[
        "totals"
    ]
    assert (totals["layers"], totals["npu_layers"]) == (1, 1)
    assert totals["cycles"] == sum(record["cycles"]["total"] for record in run.statistics)


def test_a_turn_that_stays_in_dtcm_moves_zero_bytes(tmp_path):
    module = compile_text(
        tmp_path,
        f"""func.func @main(%x: {ROW}) -> {ROW} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%power = %x) -> {ROW} {{
            %next = arith.muli %power, %power : {ROW}
            scf.yield %next : {ROW}
          }}
          %sum = arith.addi %r, %x : {ROW}
          return %sum : {ROW}
        }}""",
    )
    x = np.arange(256, dtype=np.int32)
    run = module.run([x])
    np.testing.assert_array_equal(run.outputs[0], x**8 + x)
    assert [it["external_bytes"] for it in run.statistics if it["dispatch"].get("id") == 0][1:] == [0, 0]


@pytest.mark.parametrize(("pattern", "has_copies"), [(".*dispatch.*", False), (".*", True)])
def test_kernels_of_copies_have_a_register_report_only_on_request(tmp_path, pattern, has_copies):
    settings = {"format": "json", "dir": tmp_path / "reports", "filter": pattern}
    flags = [f"--coralnpu-dump-register-allocation-report-{key}={value}" for key, value in settings.items()]
    module = compile_module(RECURRENT, tmp_path, flags)
    reports = [json.loads(path.read_text())["dispatches"] for path in (tmp_path / "reports").iterdir()]
    expected = [it["name"] for it in module.placement] + ["copies"] * has_copies
    assert sorted(report[0]["name"] for report in reports) == sorted(expected)


#: Where turn %i writes its row, in MLIR and in NumPy.
UPDATES = {
    "a column that moves": ("%old[0, %i] [256, 1] [1, 1]", lambda turn: np.s_[:, turn]),
    "one column": ("%old[0, 7] [256, 1] [1, 1]", lambda _: np.s_[:, 7]),
    "one row": ("%old[7, 0] [1, 256] [1, 1]", lambda _: np.s_[7]),
}


@pytest.mark.parametrize("name", UPDATES)
def test_a_loop_of_the_host_updates_a_tensor_in_place(tmp_path, name):
    """Each turn writes a row, and then reads the diagonal of what it updated."""
    where, index = UPDATES[name]
    module = compile_text(
        tmp_path,
        f"""func.func @main(%table: {BIG}, %x: {ROW}, %count: tensor<i32>) -> ({BIG}, {ROW}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %n = tensor.extract %count[] : tensor<i32>
          %turns = arith.index_cast %n : i32 to index
          %r:2 = scf.for %i = %c0 to %turns step %c1 iter_args(%old = %table, %y = %x) -> ({BIG}, {ROW}) {{
            %row = arith.addi %y, %x : {ROW}
            %new = tensor.insert_slice %row into {where} : {ROW} into {BIG}
            %next = linalg.generic {{indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>],
                iterator_types = ["parallel"]}} ins(%new : {BIG}) outs(%row : {ROW}) {{
            ^bb0(%a: i32, %b: i32):
              %sum = arith.addi %a, %b : i32
              linalg.yield %sum : i32
            }} -> {ROW}
            scf.yield %new, %next : {BIG}, {ROW}
          }}
          return %r#0, %r#1 : {BIG}, {ROW}
        }}""",
    )
    rng = np.random.default_rng(6)
    table, x = (rng.integers(-99, 99, shape, np.int32) for shape in ((256, 256), 256))
    run = module.run([table, x, np.array(10, np.int32)], results=2)
    y = x
    for turn in range(10):
        table[index(turn)] = y + x
        y = y + x + table.diagonal()
    np.testing.assert_equal(run.outputs, [table, y])
    assert {it["device"] for it in module.placement} == {"npu"}
    assert 0 < bytes_moved(run) < 10 * BIG_BYTES // 2


def test_a_part_of_the_state_is_written_in_place(tmp_path):
    module = compile_text(
        tmp_path,
        f"""util.global private mutable @table = dense<3> : {BIG}
        func.func @main(%x: {ROW}) -> {ROW} {{
          %old = util.global.load @table : {BIG}
          %before = tensor.extract_slice %old[0, 7] [256, 1] [1, 1] : {BIG} to {ROW}
          %sum = arith.addi %before, %x : {ROW}
          %kept = util.optimization_barrier %sum : {ROW}
          %new = tensor.insert_slice %kept into %old[0, 7] [256, 1] [1, 1] : {ROW} into {BIG}
          util.global.store %new, @table : {BIG}
          return %kept : {ROW}
        }}""",
    )
    calls = np.random.default_rng(7).integers(-99, 99, (4, 256), np.int32)
    run = module.run([calls])
    np.testing.assert_array_equal(run.outputs[0], 3 + calls.cumsum(0))
    assert (launches(run), {it["codegen"] for it in module.placement}) == (1, {"rvv"})
    assert bytes_moved(run) < 4 * BIG_BYTES // 2


@pytest.mark.parametrize("constant", [0, 1, 5])
def test_state_that_is_returned_and_then_set_to_a_constant(constant, tmp_path):
    ty = "tensor<1x9x20xi32>"
    module = compile_text(
        tmp_path,
        f"""util.global private mutable @kept = dense<3> : {ty}
        func.func @main(%x: tensor<1xi32>) -> {ty} {{
          %old = util.global.load @kept : {ty}
          %new = arith.constant dense<{constant}> : {ty}
          util.global.store %new, @kept : {ty}
          return %old : {ty}
        }}""",
    )
    run = module.run([np.zeros((3, 1), np.int32)])
    np.testing.assert_array_equal(run.outputs[0], [np.full((1, 9, 20), it) for it in (3, constant, constant)])
    assert {it["device"] for it in module.placement} == {"npu"}
