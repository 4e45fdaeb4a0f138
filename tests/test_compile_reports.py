"""The affinity profile, the register-allocation report, the metrics, remarks and tracing."""

import csv
import json
import re

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, CORALNPU, GENERAL, HIGHMEM, STOCK_HOST, coralnpu, execute
from tests.plugin_support import NPU, Compiled, iree_compile
from tests.support import DATA, DIGITS, MATMUL

MIXED = DATA / "mixed.mlir"
BOTH = (*STOCK_HOST, NPU, ALL_ON_NPU)
PROFILE = "--coralnpu-dump-affinity-profile-"
REGISTERS = "--coralnpu-dump-register-allocation-report-"
RULE = "=" * 72

DYNAMIC = """
func.func @main(%a: tensor<?xf32>, %b: tensor<6xi8>)
    -> (tensor<?xf32>, tensor<6xi8>, tensor<12xi8>, tensor<99xi8>) {
  %0 = arith.mulf %a, %a : tensor<?xf32>
  %1 = arith.muli %b, %b : tensor<6xi8>
  %2 = tensor.concat dim(0) %b, %b : (tensor<6xi8>, tensor<6xi8>) -> tensor<12xi8>
  %one = arith.constant 1 : i8
  %3 = tensor.splat %one : tensor<99xi8>
  return %0, %1, %2, %3 : tensor<?xf32>, tensor<6xi8>, tensor<12xi8>, tensor<99xi8>
}"""


def compiled(folder, source, *flags):
    if isinstance(source, str):
        (folder / "source.mlir").write_text(source)
        source = folder / "source.mlir"
    return iree_compile(source, folder / "module.vmfb", *flags)


def profile(folder, source, kind, *flags):
    done = compiled(folder, source, f"{PROFILE}format={kind}", f"{PROFILE}file=-", *flags)
    assert done.stderr == ""
    return done.stdout


def json_documents(text):
    return json.loads("[" + text.replace("}\n{", "},{") + "]")


def test_the_profile_counts_each_devices_dispatches_and_their_bindings(tmp_path):
    text = profile(tmp_path, MIXED, "json", *BOTH)
    groups = json.loads(text)["affinities"]
    assert text == json.dumps({"affinities": groups}, indent=2) + "\n"
    assert list(groups) == ["coralnpu", "local"]
    npu = groups["coralnpu"]
    operations = npu["static-work-bytes"] // npu["static-data-size-bytes"]
    # Two products of three 8x8 matrices each.
    assert list(npu.items()) == [
        ("dispatch-count", 2),
        ("static-dispatch-count", 2),
        ("dynamic-dispatch-count", 0),
        ("static-data-size-bytes", 2 * 3 * 256),
        ("has-dynamic-data-size", False),
        ("static-elements-count", 2 * 3 * 64),
        ("has-dynamic-elements", False),
        ("static-work-bytes", 2 * 3 * 256 * operations),
        ("static-work-elements", 2 * 3 * 64 * operations),
        ("fill-count", 0),
        ("copy-count", 0),
    ]
    assert operations > 5
    assert groups["local"]["dispatch-count"] == 2

    header, *rows = profile(tmp_path, MIXED, "csv", *BOTH).splitlines()
    assert header == (
        '"Affinity","Dispatches","Static","Dynamic","Estimated Static Data Size (Bytes)",'
        '"Estimated Static Elements","Estimated Static Work (Op-Bytes)",'
        '"Estimated Static Work (Op-Elems)","Fills","Copies"'
    )
    assert list(csv.reader(rows, quoting=csv.QUOTE_NONNUMERIC)) == [
        [name, *(value for value in group.values() if not isinstance(value, bool))]
        for name, group in groups.items()
    ]


@pytest.mark.parametrize("kind", ["pretty", "verbose"])
def test_the_pretty_profile_has_googles_layout(tmp_path, kind):
    group = json.loads(profile(tmp_path, MATMUL, "json", NPU))["affinities"]["coralnpu"]
    assert compiled(tmp_path, MATMUL, NPU, f"{PROFILE}format={kind}").stderr.splitlines() == [
        RULE,
        "Execution Profile by Affinity:",
        RULE,
        "  Affinity: coralnpu",
        "    Dispatches: 1 (100.0%)",
        "      Static:    1 (100.0%)",
        "      Dynamic:   0 (0.0%)",
        "    Estimated Static Data Size: 0.01 MB",
        "    Estimated Static Elements: 0.00 M (4.00 bytes/element)",
        f"    Estimated Static Work (Op-Bytes): {group['static-work-bytes'] / 1e6:.2f} M (100.0%)",
        f"    Estimated Static Work (Op-Elems): {group['static-work-elements'] / 1e6:.2f} M (100.0%)",
        "    Fills:  0",
        "    Copies: 0",
        RULE,
    ]


def test_the_profile_marks_dynamic_shapes_and_counts_the_hosts_commands(tmp_path):
    text = profile(tmp_path, DYNAMIC, "pretty", *STOCK_HOST)
    commands = iree_compile(tmp_path / "source.mlir", "-", *STOCK_HOST, "--compile-to=stream").stdout
    dispatches, fills, copies = (commands.count(f"stream.cmd.{it} ") for it in ("dispatch", "fill", "copy"))
    assert min(fills, copies) > 0
    assert f"  Affinity: local\n    Dispatches: {dispatches} (100.0%)\n" in text
    assert f"    Fills:  {fills}\n    Copies: {copies}\n" in text
    assert (text.count(" (incomplete, 1 dynamic)\n"), text.count("%) (incomplete)\n")) == (2, 2)


def test_a_profile_of_nothing_says_so(tmp_path):
    source = "func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> { return %a : tensor<4xf32> }"
    assert profile(tmp_path, source, "pretty", NPU).splitlines()[3:] == ["  No dispatches", RULE]


def test_a_profile_goes_to_its_file_or_else_to_standard_error(tmp_path):
    path = tmp_path / "my profile.csv"
    done = compiled(tmp_path, MATMUL, NPU, f"{PROFILE}format=csv", f"{PROFILE}file={path}")
    assert done.stdout + done.stderr == ""
    error, report = compiled(
        tmp_path, MATMUL, NPU, f"{PROFILE}format=csv", f"{PROFILE}file={path}/x"
    ).stderr.split("\n", 1)
    assert f"error: cannot write the affinity profile to '{path}/x'" in error
    assert report == path.read_text()


def pretty_lines(dispatch):
    """Google's layout of one entry of the JSON report."""

    def spills(part):
        scalar = "Yes" if part["has_scalar_spills"] else "No"
        vector = f"Vec Spills: {part['vec_spills']}, Vec Reloads: {part['vec_reloads']}"
        return f"{vector}, Has Scalar Spills: {scalar}"

    def registers(count, names):
        assert names == sorted(names)
        assert count == sum(int(re.fullmatch(r"V\d+(?:M([248]))?", name)[1] or 1) for name in names) <= 32
        return f"    Vector Registers Used: {count} [{', '.join(names)}]"

    yield from (f"Dispatch: {dispatch['name']}", f"  {spills(dispatch)}")
    if "global_vector_registers" in dispatch:
        yield from ("  Function-level (non-loop):", f"    Location: {dispatch['global_location']}")
        yield registers(dispatch["global_vector_registers_count"], dispatch["global_vector_registers"])
    for loop in dispatch["loops"]:
        yield f"  Loop (depth {loop['depth']}) at {loop['header']} ({loop['location']}):"
        yield registers(loop["vector_registers_used_count"], loop["vector_registers_used"])
        yield f"    {spills(loop)}"
    yield "-" * 72


@pytest.mark.parametrize("codegen", ["tuned", "general"])
def test_the_register_report_has_googles_layouts(tmp_path, codegen):
    folder = tmp_path / "new" / "reports"
    for kind in "json", "pretty":
        flags = [f"--coralnpu-codegen={codegen}", f"{REGISTERS}format={kind}", f"{REGISTERS}dir={folder}"]
        done = compiled(tmp_path, MATMUL, NPU, *flags)
        assert done.stdout + done.stderr == ""
    as_json, pretty = sorted(folder.iterdir())
    assert (as_json.name, pretty.name) == (
        "multiply_dispatch_0_regalloc.json",
        "multiply_dispatch_0_regalloc.txt",
    )
    [dispatch] = json.loads(as_json.read_text())["dispatches"]
    assert pretty.read_text().splitlines() == [
        RULE,
        "Register Allocation Report:",
        RULE,
        *pretty_lines(dispatch),
    ]
    assert list(dispatch)[:4] == ["name", "vec_spills", "vec_reloads", "has_scalar_spills"]
    assert (dispatch["codegen"] == "general") == (codegen == "general")
    assert all(re.fullmatch(rf"{re.escape(str(MATMUL))}:\d+:\d+", it["location"]) for it in dispatch["loops"])
    assert any("e32" in it for loop in dispatch["loops"] for it in loop["vector_configurations"])


def test_tuned_loops_are_the_backward_branches_and_never_spill(tmp_path):
    flags = [f"{REGISTERS}format=json", f"{REGISTERS}dir=-", f"--coralnpu-dump-kernels-to={tmp_path}"]
    done = coralnpu("compile", DIGITS, "-o", tmp_path / "module.vmfb", ALL_ON_NPU, *flags)
    dispatches = [it for report in json_documents(done.stdout) for it in report["dispatches"]]
    assert max(loop["depth"] for dispatch in dispatches for loop in dispatch["loops"]) >= 2
    for dispatch in dispatches:
        [listing] = tmp_path.glob(f"*_{dispatch['name']}.s")
        jumps = re.findall(r"^ *(\w+):.*# 0x(\w+)$", listing.read_text(), re.MULTILINE)
        ends = {int(to, 16): int(at, 16) for at, to in jumps if int(to, 16) <= int(at, 16)}
        depths = {start: sum(other <= start <= end for other, end in ends.items()) for start in ends}
        assert {loop["address"]: loop["depth"] for loop in dispatch["loops"]} == depths
        assert (dispatch["vec_spills"], dispatch["vec_reloads"], dispatch["has_scalar_spills"]) == (
            0,
            0,
            False,
        )


def test_a_kernel_that_spills_is_seen_to(tmp_path):
    source = (
        MATMUL.read_text()
        .replace("20x", "64x")
        .replace("x24x", "x64x")
        .replace("f32", "i32")
        .replace("0.0", "0")
    )
    flags = [GENERAL, *HIGHMEM, f"{REGISTERS}format=json", f"--coralnpu-dump-kernels-to={tmp_path}"]
    module = Compiled(tmp_path, source, NPU, *flags)
    a, b = (np.random.default_rng(4).integers(-99, 99, shape, np.int32) for shape in ((64, 48), (48, 64)))
    np.testing.assert_array_equal(module.run(a, b)[0], a @ b)

    [dispatch] = json.loads(module.printed)["dispatches"]
    [listing] = (path.read_text() for path in tmp_path.glob("*.s"))
    # LLVM moves whole registers to and from memory for nothing else.
    assert dispatch["vec_spills"] == len(re.findall(r" vs\dr\.v ", listing)) > 0
    assert dispatch["vec_reloads"] == len(re.findall(r" vl\dre\d+\.v ", listing)) > 0
    assert dispatch["vec_copies"] == len(re.findall(r" (vmv\dr\.v|vmv\.v\.v) ", listing))
    assert 0 < max(loop["vec_reloads"] for loop in dispatch["loops"]) <= dispatch["vec_reloads"]


@pytest.mark.parametrize(
    ("pattern", "count"), [(None, 3), (".*matmul.*", 1), ("matmul", 0), ("x|.*sort.*", 2), ("a)(b", 3)]
)
def test_the_filter_matches_whole_names(tmp_path, pattern, count):
    flags = [
        f"{REGISTERS}format=json",
        f"{REGISTERS}dir=-",
        *([f"{REGISTERS}filter={pattern}"] if pattern else []),
    ]
    done = compiled(tmp_path, MIXED, NPU, *flags)
    assert len({it["name"] for report in json_documents(done.stdout) for it in report["dispatches"]}) == count
    assert ("warning: invalid regex 'a)(b'" in done.stderr) if pattern == "a)(b" else done.stderr == ""


def test_the_metrics_agree_with_the_run(tmp_path):
    flags = ["--coralnpu-dump-metrics-format=json", f"--coralnpu-dump-metrics-dir={tmp_path}"]
    module = Compiled(tmp_path, MATMUL, NPU, GENERAL, *flags)
    module.run(np.ones((20, 48), np.float32), np.ones((48, 24), np.float32))
    [run] = module.statistics
    metrics = json.loads((tmp_path / f"{run['dispatch']['executable']}.metrics.json").read_text())
    [dispatch], regions, memory = metrics["dispatches"], metrics["elf"]["regions"], run["memory"]
    assert metrics["schema"] == "coralnpu.metrics.v1"
    assert (dispatch["name"], dispatch["binding_count"]) == (run["dispatch"]["name"], 3)
    assert all(regions[name].items() >= memory[name].items() for name in ("itcm", "dtcm"))
    assert (regions["dtcm"]["stack"], regions["dtcm"]["free"]) == (
        memory["stack"]["size"],
        memory["heap"]["size"],
    )
    pretty = compiled(tmp_path, MATMUL, NPU, GENERAL, "--coralnpu-dump-metrics-format=pretty").stderr
    assert f"  ITCM: {memory['itcm']['used']} used" in pretty


def test_executables_whose_names_are_alike_have_files_of_their_own(tmp_path):
    product = MATMUL.read_text()
    source = product.replace("@multiply", f"@{'a' * 300}") + product.replace("20x", "12x").replace(
        "@multiply", f"@{'a' * 301}"
    )
    folder = tmp_path / "metrics"
    compiled(
        tmp_path, source, NPU, "--coralnpu-dump-metrics-format=json", f"--coralnpu-dump-metrics-dir={folder}"
    )
    assert len({json.loads(path.read_text())["executable"] for path in folder.iterdir()}) == 2


def remarks(path):
    """The kind, the name and the source line of each remark in a YAML file."""
    return re.findall(r"--- !(\w+)\n.*?Name: +(\w+).*?Line: +(\d+)", path.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([*BOTH, "--remarks-filter=coralnpu-placement"], {"PlacedOnNpu": "5 6", "PlacedOnHost": "7 12"}),
        (
            [NPU, "--remarks-filter=coralnpu"],
            {"PlacedOnNpu": "5 6 7 12", "FallbackToGeneral": "7 12", "Compiled": "5 6 7 12"},
        ),
        (
            [*BOTH, "--remarks-filter=.*", "--coralnpu-target-cpu-features=+m"],
            {
                "PlacedOnNpu": "5 6",
                "PlacedOnHost": "7 12",
                "FallbackToGeneral": "5 6",
                "FallbackToHost": "5 6",
            },
        ),
        ([*BOTH, "--remarks-filter=other"], {}),
    ],
)
def test_each_decision_is_one_remark_at_its_own_line(tmp_path, flags, expected):
    path = tmp_path / "remarks.yaml"
    done = compiled(tmp_path, MIXED, *flags, f"--remarks-output-file={path}")
    assert done.stdout + done.stderr == ""
    kind = {"PlacedOnNpu": "Passed", "Compiled": "Passed"}
    assert sorted(remarks(path)) == sorted(
        (kind.get(name, "Missed"), name, line) for name, lines in expected.items() for line in lines.split()
    )


def test_remarks_pass_through_the_command(tmp_path):
    path = tmp_path / "remarks.yaml"
    inputs = ["--input=8x8xf32=1"] * 2
    coralnpu("run", MIXED, *inputs, ALL_ON_NPU, "--remarks-filter=coralnpu.*", "--remarks-output-file", path)
    assert len(remarks(path)) == 6
    # With no file named, IREE writes one in the working directory, and they are shown as well.
    done = execute(
        "env", "-C", tmp_path, CORALNPU, "compile", MIXED, "-o", "out", ALL_ON_NPU, "--remarks-filter=.*"
    )
    assert remarks(tmp_path / "mlir-remarks.yaml") == remarks(path)
    assert re.search(r"mixed.mlir:7:\d+: remark: layer .* is placed on the host: unsupported", done.stderr)


def test_tracing_is_behind_its_switch(tmp_path):
    done = compiled(tmp_path, MIXED, NPU)
    assert done.stdout + done.stderr == ""
    quiet = (tmp_path / "module.vmfb").read_bytes()
    lines = compiled(tmp_path, MIXED, NPU, "--coralnpu-debug").stderr.splitlines()
    assert all(line.startswith("[coralnpu] ") for line in lines)
    assert any("coralnpu-compile took" in line for line in lines)
    assert sum(line.endswith("it fits") for line in lines) == 2
    assert (tmp_path / "module.vmfb").read_bytes() == quiet
