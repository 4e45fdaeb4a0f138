"""The files that the plugin writes, on a disk that is full or missing and under awkward names."""

import json
import os
import subprocess

import pytest

from dev.command import ALL_ON_NPU, GENERAL, STOCK_HOST, environment, execute, stock_tool
from tests.plugin_support import NPU
from tests.support import DATA, MATMUL

# IREE's own code generation, which has temporary files too, comes later.
ONLY_THE_PLUGIN = "--compile-to=flow"
BOTH = (*STOCK_HOST, NPU, ALL_ON_NPU)

# Runs a command with a disk of its own at $1, of $2 KiB, and lists what is then on it with each file's size.
ON_SMALL_DISK = """
disk=$1 && mount -t tmpfs -o size="$2"k none "$disk" && echo old >"$disk/old" && shift 2 || exit
"$@" >/dev/null
status=$?
find "$disk" -mindepth 1 -printf '%P %s\\n'
exit $status
"""


def compiler(source, *flags):
    plugin = f"--iree-load-plugin={environment()['CORALNPU_PLUGIN']}"
    return [stock_tool("iree-compile"), plugin, source, ONLY_THE_PLUGIN, *flags]


@pytest.fixture
def on_small_disk(tmp_path):
    def run(kib, *command):
        namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", ON_SMALL_DISK, "sh"]
        return execute(*namespace, tmp_path, str(kib), *command, check=False)

    if run(8, "true").returncode != 0:
        pytest.skip("needs a mount namespace")
    return run


@pytest.mark.parametrize(
    ("kib", "flags"),
    [
        (4, ["dump-placement-to=DISK/old"]),
        (4, ["dump-metrics-format=json", "dump-metrics-dir=DISK/new/metrics"]),
        # There is room for the first file.
        (8, ["dump-kernels-to=DISK/kernels"]),
    ],
)
def test_a_full_disk_is_left_as_it_was(tmp_path, on_small_disk, kib, flags):
    flags = [f"--coralnpu-{flag}".replace("DISK", str(tmp_path)) for flag in flags]
    done = on_small_disk(kib, *compiler(MATMUL, NPU, *flags))
    assert (done.returncode, done.stdout) == (1, "old 4\n")
    assert f"to '{flags[-1].split('=')[1]}': No space left on device" in done.stderr


# With the second size, only smaller and slower kernels would have room.
@pytest.mark.parametrize("kib", [4, 16])
def test_a_full_temporary_folder_is_an_error_and_no_reason_to_fall_back(tmp_path, on_small_disk, kib):
    done = on_small_disk(kib, "env", f"TMPDIR={tmp_path}", *compiler(MATMUL, *BOTH, GENERAL))
    assert (done.returncode, done.stdout) == (1, "old 4\n")
    assert f"error: cannot write temporary files to '{tmp_path}': No space left on device" in done.stderr


def test_a_missing_temporary_folder_is_an_error(tmp_path):
    done = execute(*compiler(MATMUL, *BOTH, GENERAL), env={"TMPDIR": str(tmp_path / "none")}, check=False)
    assert done.returncode == 1
    assert f"error: cannot write temporary files to '{tmp_path}/none': No such file" in done.stderr


def test_a_report_that_cannot_be_printed_is_an_error(tmp_path):
    command = compiler(MATMUL, NPU, "--coralnpu-dump-metrics-format=json", "--coralnpu-dump-metrics-dir=-")
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*command, "-o", tmp_path / "out"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 1
    assert "cannot write the metrics to '/dev/stdout': No space left on device" in done.stderr


def test_a_report_replaces_what_a_link_points_to_and_keeps_its_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    execute(*compiler(MATMUL, NPU, f"--coralnpu-dump-placement-to={link}"))
    assert json.loads(target.read_text())["schema"] == "coralnpu.placement.v1"
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_general_kernels_depend_on_neither_the_threads_nor_the_temporary_folder(tmp_path):
    command = compiler(DATA / "mixed.mlir", NPU, GENERAL, "--coralnpu-debug-symbols")
    awkward = tmp_path / 'it\'s a "folder" é'
    awkward.mkdir()
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    alone = execute(*one_core, *command, "--mlir-disable-threading", env={"TMPDIR": str(awkward)})
    assert alone.stdout.count("util.global private @__coralnpu_kernel_") == 1
    assert alone.stdout == execute(*command).stdout
    assert list(awkward.iterdir()) == []
