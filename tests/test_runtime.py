"""The runtime library, in the stock runtime and through the command."""

import json
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import iree._runtime_libs
import numpy as np
import pytest

from dev.command import (
    ALL_ON_NPU,
    GENERAL,
    STOCK_HOST,
    compile_module,
    coralnpu,
    environment,
    execute,
    input_flags,
    read_statistics,
    stock_tool,
)
from dev.linalg import Function
from dev.tflite import run_tflite_micro
from tests.support import (
    DATA,
    DIGITS,
    MATMUL,
    SEVEN,
    assert_all_tuned,
    assert_one_line_failure,
    matmul_operands,
)

HEADER = b"CORALNPU\3\0\0\0"
A, B = matmul_operands()


def run_stock(module, *flags, env=None, check=True, limit=None):
    """`limit` is a flag of `prlimit`. Past a limit on a file's size, a write fails as on a full disk."""
    tool = [stock_tool("iree-run-module")]
    if limit:
        # The wheel's wrapper would stop ignoring the signal.
        native = Path(iree._runtime_libs.__file__).with_name("iree-run-module")
        tool = ["env", "--ignore-signal=XFSZ", "prlimit", limit, native]
    plugin = f"--executable_plugin={environment()['CORALNPU_RUNTIME']}"
    return execute(*tool, plugin, f"--module={module}", *flags, env=env, check=check)


def json_into(path):
    return {"CORALNPU_STATS_FORMAT": "json", "CORALNPU_STATS_FILE": str(path)}


@pytest.mark.parametrize("device", ["local-sync", "local-task"])
def test_the_stock_tools_need_no_launcher(device, tmp_path):
    module, result, statistics = tmp_path / "m.vmfb", tmp_path / "y.npy", tmp_path / "statistics"
    plugin = f"--iree-load-plugin={environment()['CORALNPU_PLUGIN']}"
    execute(
        stock_tool("iree-compile"),
        plugin,
        *STOCK_HOST,
        "--iree-hal-target-device=coralnpu",
        MATMUL,
        "-o",
        module,
    )
    flags = [f"--device={device}", *input_flags(tmp_path, [A, B]), f"--output=@{result}"]
    run_stock(module, *flags, env=json_into(statistics))
    np.testing.assert_array_equal(np.load(result), A @ B)
    assert [record["status"] for record in read_statistics(statistics)] == [{"code": "OK"}]


def test_without_the_library_the_stock_runtime_says_what_the_guide_says(matmul, tmp_path):
    flags = [f"--module={matmul.path}", *input_flags(tmp_path, [A, B])]
    done = execute(stock_tool("iree-run-module"), *flags, check=False)
    assert done.returncode != 0
    assert "no executable loader registered" in done.stderr


def test_launches_run_side_by_side_on_local_task(tmp_path):
    """Each general kernel is a launch of its own, and these do not depend on each other."""
    f, rng = Function(), np.random.default_rng(0)
    results = []
    for size in range(20, 26):
        x = f.argument(rng.integers(-999, 999, (size, 300), np.int32))
        body = ["%r = arith.addi %a, %out : i32"]
        results.append(f.generic("pq->p", [x], f.fill([size], 0, np.int32), body, x.exact.sum(axis=1)))
    source, inputs, expected = f.finish(results, tmp_path)
    module = compile_module(source, tmp_path, [ALL_ON_NPU, GENERAL])
    costs = []
    for device in ["local-sync"] + 5 * ["local-task"]:
        run = module.run(inputs, f"--device={device}", "--task_topology_group_count=6", results=len(results))
        np.testing.assert_equal(run.outputs, expected)
        costs.append({record["dispatch"]["name"]: record["cycles"] for record in run.statistics})
    assert len(costs[0]) == len(results)
    assert all(cost == costs[0] for cost in costs)


@pytest.mark.parametrize("device", ["local-sync", "local-task"])
def test_subnormal_floats_are_kept_although_iree_flushes_its_own(device, matmul):
    tiny = A * np.float32(2.0**-140)
    expected = (tiny.astype(np.float64) @ B).astype(np.float32)
    assert 0 < np.abs(expected).max() < np.finfo(np.float32).tiny
    np.testing.assert_array_equal(matmul.run([tiny, B], f"--device={device}").outputs[0], expected)


PYTHON_CLIENT = """
import sys
import iree.runtime as rt
import numpy as np
library, module, *inputs = sys.argv[1:]
rt.flags.parse_flags(f"--executable_plugin={library}")
loaded = rt.load_vm_flatbuffer_file(module, driver="local-task")
a, b = (np.load(path) for path in inputs)
for factor in (1, 2, 3):
    np.testing.assert_array_equal(loaded.multiply(a * factor, b).to_host(), factor * a @ b)
"""


def test_a_module_is_called_again_from_python_at_the_same_cost(matmul, tmp_path):
    inputs = [flag.removeprefix("--input=@") for flag in input_flags(tmp_path, [A, B])]
    words = [sys.executable, "-c", PYTHON_CLIENT, environment()["CORALNPU_RUNTIME"], matmul.path, *inputs]
    execute(*words, env=json_into(tmp_path / "statistics"))
    first, *later = read_statistics(tmp_path / "statistics")
    assert later == [first, first]
    table = execute(*words, env={"CORALNPU_STATS_FORMAT": "pretty"}).stderr
    assert table.splitlines()[2].split()[:3] == ["3", "0", str(3 * first["cycles"]["total"])]


def test_a_record_has_every_field_in_order(matmul):
    run = matmul.run([A, B])
    assert_all_tuned(matmul, run)
    [record], [placed] = run.statistics, matmul.placement
    fields = [
        "schema",
        "dispatch",
        "backend",
        "status",
        "codegen",
        "cycles",
        "instret",
        "external_bytes",
        "memory",
        "system",
        "launch",
    ]
    assert list(record) == fields
    assert record["schema"] == "coralnpu.stats.v1"
    assert record["dispatch"] == {key: placed[key] for key in ("executable", "name", "layer", "id")} | {
        "ordinal": 0
    }
    assert (record["backend"], record["codegen"]) == ({"simulator": "builtin"}, placed["codegen"])
    assert record["cycles"]["basis"] == "estimate"
    memory = record["memory"]
    assert [(memory[name]["start"], memory[name]["size"]) for name in ("itcm", "dtcm")] == [
        (0, 8192),
        (65536, 32768),
    ]
    assert memory["dtcm"]["used"] + memory["heap"]["size"] + memory["stack"]["size"] == 32768
    assert list(memory["stack"]) == ["start", "size"]


@pytest.mark.parametrize("latency", [10, 100])
def test_what_the_host_copies_is_charged(latency, matmul):
    [record] = matmul.run([A, B], f"--coralnpu_memory_latency={latency}").statistics
    code_rows = -(record["memory"]["itcm"]["used"] // -16)
    assert record["cycles"]["total"] - record["cycles"]["kernel"] > code_rows * latency > 0
    assert record["external_bytes"] > 16 * code_rows + A.nbytes + B.nbytes + (A @ B).nbytes
    assert record["cycles"]["total"] > record["external_bytes"] // 16 * latency


def test_read_only_bindings_are_used_in_place(tmp_path):
    """A kernel that reads one row in a hundred costs far less than copying its input would."""
    f = Function()
    x = f.argument(np.arange(1000 * 64, dtype=np.int32).reshape(1000, 64))
    rows = f.emit(f"tensor.extract_slice {x.name}[0, 0] [10, 64] [100, 1] : {x.type} to TYPE", x.data[::100])
    source, inputs, expected = f.finish(
        [f.map("pq->pq", [rows], ["%r = arith.addi %a, %a : i32"], 2 * rows.data)], tmp_path
    )
    run = compile_module(source, tmp_path).run(inputs)
    np.testing.assert_equal(run.outputs, expected)
    assert 0 < sum(record["external_bytes"] for record in run.statistics) < x.data.nbytes // 4


def test_the_stack_is_measured_on_request(tmp_path):
    module = compile_module(MATMUL, tmp_path, [ALL_ON_NPU, GENERAL])
    [record] = module.run([A, B], "--coralnpu_stats_collect=stack").statistics
    stack = record["memory"]["stack"]
    assert (record["codegen"], stack["overflow"]) == ("general", False)
    assert 0 < stack["peak"] <= stack["size"]


def test_the_stock_runtime_and_the_command_print_one_table(matmul, tmp_path):
    flags = [*input_flags(tmp_path, [A, B]), "--output="]
    table = run_stock(matmul.path, *flags, env={"CORALNPU_STATS_FORMAT": "pretty"}).stderr
    assert coralnpu("run", matmul.path, *flags, "--coralnpu_stats_format=pretty").stderr == table
    [record] = matmul.run([A, B]).statistics
    title, header, row, total, note = table.splitlines()
    assert title == "CoralNPU dispatch stats (backend: builtin)"
    assert header.startswith(" dispatches  failed   cycles(total)   cycles(avg)")
    assert row.split()[:6] == ["1", "0", *4 * [str(record["cycles"]["total"])]]
    assert row.endswith("  {executable}::{name}".format(**record["dispatch"]))
    assert total.endswith("  (total)")
    assert "estimates" in note


def test_statistics_are_appended_or_go_to_standard_output(matmul, tmp_path):
    flags = [*input_flags(tmp_path, [A, B]), "--output="]
    run_stock(matmul.path, *flags, env=json_into(tmp_path / "statistics"))
    coralnpu("run", matmul.path, *flags, env=json_into(tmp_path / "statistics"))
    first, second = read_statistics(tmp_path / "statistics")
    printed = coralnpu("run", matmul.path, *flags, env=json_into("-")).stdout
    assert first == second == json.loads(printed.splitlines()[-1])


def test_a_full_disk_leaves_only_whole_records(matmul, tmp_path):
    flags, statistics = [*input_flags(tmp_path, [A, B]), "--output="], tmp_path / "statistics"
    run_stock(matmul.path, *flags, env=json_into(statistics))
    before = statistics.read_bytes()
    limit = f"--fsize={len(before) + 100}"
    done = run_stock(matmul.path, *flags, env=json_into(statistics), limit=limit, check=False)
    assert done.returncode > 0
    assert f"{statistics}: cannot write statistics: File too large" in done.stderr.splitlines()[0]
    assert statistics.read_bytes() == before


@pytest.mark.parametrize("form", ["json", "pretty"])
def test_the_command_says_that_statistics_were_lost(form, matmul, tmp_path):
    flags = [f"--coralnpu_stats_format={form}", "--coralnpu_stats_file=/dev/full"]
    done = coralnpu("run", matmul.path, *input_flags(tmp_path, [A, B]), *flags, check=False)
    assert_one_line_failure(done, "/dev/full: cannot write statistics: No space left")


def test_processes_append_to_one_file_at_once(tmp_path):
    def run(name):
        run_stock(DATA / "digits_v1.vmfb", f"--input=@{SEVEN}", env=json_into(tmp_path / name))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, ["alone", "together", "together"]))
    alone, together = ((tmp_path / name).read_text().splitlines() for name in ("alone", "together"))
    assert alone and sorted(together) == sorted(2 * alone)


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"CORALNPU_SIMULATOR": "abacus"}, "INVALID_ARGUMENT"),
        ({"CORALNPU_SIMULATOR": "fpga"}, "UNAVAILABLE"),
        ({"CORALNPU_MEMORY_LATENCY": "-1"}, "INVALID_ARGUMENT"),
        (
            {"CORALNPU_STATS_FILE": "/no/such/folder/file", "CORALNPU_STATS_FORMAT": "json"},
            "INVALID_ARGUMENT",
        ),
    ],
)
def test_bad_variables_stop_the_stock_runtime(variables, code, matmul):
    done = run_stock(matmul.path, env=variables, check=False)
    assert done.returncode > 0
    assert next(iter(variables.values())) in done.stderr.splitlines()[0]
    assert code in done.stderr


@pytest.mark.parametrize("device", ["local-sync", "local-task"])
def test_a_fault_gives_its_pc_cause_and_kernel(device, matmul, tmp_path):
    variables = json_into(tmp_path / "statistics") | {"CORALNPU_INSTRUCTION_LIMIT": "50"}
    done = run_stock(
        matmul.path, f"--device={device}", *input_flags(tmp_path, [A, B]), env=variables, check=False
    )
    assert done.returncode > 0
    for part in (matmul.placement[0]["name"], "pc 0x", "50 instructions"):
        assert part in done.stderr.splitlines()[0]
    [record] = read_statistics(tmp_path / "statistics")
    assert (record["status"]["code"], record["instret"]["kernel"]) == ("INTERNAL", 50)


@pytest.mark.parametrize(("offset", "cause"), [(8, "needs a newer runtime"), (100, "checksum")])
def test_a_damaged_or_newer_image_is_refused(offset, cause, matmul, tmp_path):
    contents = bytearray(matmul.path.read_bytes())
    contents[contents.index(HEADER) + offset] ^= 4
    (tmp_path / "m.vmfb").write_bytes(contents)
    done = run_stock(tmp_path / "m.vmfb", *input_flags(tmp_path, [A, B]), check=False)
    assert done.returncode > 0
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("scratch_mib", "cause"),
    [(1024, "exceed the NPU's 1024 MiB"), (1000, f"the host has no memory for {1000 << 20} bytes")],
)
def test_a_huge_scratch_is_refused_under_a_cap_on_memory(scratch_mib, cause, matmul, tmp_path):
    contents = bytearray(matmul.path.read_bytes())
    start = contents.index(HEADER)
    [length] = struct.unpack_from("<I", contents, start + 12)
    struct.pack_into("<I", contents, start + 32, scratch_mib << 20)
    struct.pack_into("<I", contents, start + 16, zlib.crc32(contents[start + 20 : start + length]))
    (tmp_path / "m.vmfb").write_bytes(contents)
    flags = ["--device=local-sync", *input_flags(tmp_path, [A, B])]
    done = run_stock(tmp_path / "m.vmfb", *flags, limit=f"--data={256 << 20}", check=False)
    assert done.returncode > 0
    assert cause in done.stderr.splitlines()[0]


def test_a_stored_module_of_container_version_1_still_runs(tmp_path):
    """The file is the digits example as version 0.1.0 compiled it for x86-64. Never make it again."""
    outputs = [tmp_path / "digit.npy", tmp_path / "scores.npy"]
    flags = [f"--input=@{SEVEN}", *(f"--output=@{path}" for path in outputs)]
    run_stock(DATA / "digits_v1.vmfb", *flags, env=json_into(tmp_path / "statistics"))
    expected = run_tflite_micro(DIGITS.read_bytes(), [np.load(SEVEN)])
    np.testing.assert_equal([np.load(path) for path in outputs], expected)
    assert {"conv", "depthwise", "dense"} <= {
        it["dispatch"]["layer"] for it in read_statistics(tmp_path / "statistics")
    }
