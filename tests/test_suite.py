"""The suite of `coralnpu check-gen`, compiled for the NPU alone. Large tests are generated first."""

import json
from pathlib import Path

import pytest

from dev.command import CORALNPU, ROOT, coralnpu, read_statistics

SUITE = f"--suite={ROOT}/tests/suite/suite.toml"

LISTED = coralnpu("check-gen", SUITE, "list").stdout.splitlines() if CORALNPU.exists() else []
TESTS = {Path(path): tags.split() for path, tags in (line.split("\t") for line in LISTED)}


def test_the_stored_tests_are_those_of_the_manifest():
    for element in {tags[0] for tags in TESTS.values()}:
        assert list((ROOT / f"tests/suite/generated_{element}").iterdir())
    done = coralnpu("check-gen", SUITE, "verify", check=False)
    # Large tests that are left from an earlier manifest are made again below.
    assert [line for line in done.stdout.splitlines() if "generated_large" not in line] == []


@pytest.mark.parametrize("test", TESTS, ids=lambda path: path.name.removesuffix("_check.mlir"))
def test_values_and_placement(test, tmp_path):
    if "large" in TESTS[test]:
        coralnpu("check-gen", SUITE, "add", "--tag=large", f"--match={test.name.removesuffix('_check.mlir')}")
    placement, statistics = tmp_path / "placement.json", tmp_path / "statistics.jsonl"
    flags = ["--iree-hal-target-device=coralnpu", f"--coralnpu-dump-placement-to={placement}"]
    done = coralnpu(
        "run", test, *flags, "--coralnpu_stats_format=json", f"--coralnpu_stats_file={statistics}"
    )
    assert done.stdout.endswith(" passed\n")
    assert {dispatch["device"] for dispatch in json.loads(placement.read_text())["dispatches"]} == {"npu"}
    paths = {record["codegen"] for record in read_statistics(statistics)}
    assert paths
    assert paths <= {"rvv", "zvt"}
    assert "zvt" in paths or "zvt" not in TESTS[test]
