"""How the command finds IREE, and installs it on first use. The wheels here are tiny stand-ins."""

import os
import signal
import socket
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dev.command import coralnpu, environment
from tests.faults.support import interrupt, on_small_disk, start
from tests.support import assert_one_line_failure

TOOLS = {"iree_base_compiler": ["iree-compile", "iree-opt"], "iree_base_runtime": ["iree-run-module"]}


def write_wheels(folder):
    version = environment()["IREE_VERSION"]
    for package, tools in TOOLS.items():
        info = f"{package}-{version}.dist-info"
        with zipfile.ZipFile(folder / f"{package}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            scripts = "".join(f"{tool} = sys:exit\n" for tool in tools)
            wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{scripts}")
            wheel.writestr(f"{package}/library.so", "whole")
            wheel.writestr(f"{info}/RECORD", "")


def write_iree(folder, version):
    for tool in [tool for tools in TOOLS.values() for tool in tools]:
        (folder / tool).write_text(f"#!/bin/sh\necho IREE compiler version {version}\n")
        (folder / tool).chmod(0o755)


@pytest.fixture
def fresh(tmp_path):
    """The variables of a machine with Python and no IREE, whose pip sees only `tmp_path`."""
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    return {
        "PATH": str(tmp_path),
        "CORALNPU_IREE_BIN": "",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }


def iree_in(done):
    return Path(done.stdout.splitlines()[0].removeprefix("IREE_BIN="))


def assert_nothing_installed(cache):
    assert [path for path in (cache / "coralnpu").iterdir() if path.suffix != ".lock"] == []


def test_iree_is_installed_once_by_two_at_once_and_again_if_it_is_damaged(fresh, tmp_path):
    write_iree(tmp_path, "3.13.0")
    write_wheels(tmp_path)
    # What a killed installation leaves.
    (tmp_path / f"cache/coralnpu/iree-base-compiler-{environment()['IREE_VERSION']}/bin").mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: coralnpu("env", env=fresh), range(2))
    assert (first.stdout, first.stderr) == (second.stdout, "")
    assert iree_in(first).is_relative_to(tmp_path / "cache/coralnpu")
    assert (iree_in(first) / "iree-run-module").is_file()

    (library,) = iree_in(first).parent.glob("lib/*/site-packages/iree_base_runtime/library.so")
    library.write_text("cut")
    assert coralnpu("env", env=fresh).stdout == first.stdout
    assert library.read_text() == "whole"

    for wheel in tmp_path.glob("*.whl"):
        wheel.unlink()
    assert coralnpu("env", env=fresh).stderr == ""
    library.unlink()
    damaged = coralnpu("env", env=fresh)
    assert (damaged.stdout, "is damaged, and cannot be repaired" in damaged.stderr) == (first.stdout, True)


def test_without_a_network_the_error_says_how_to_install_from_files(fresh, tmp_path):
    # Nothing listens on this port, and nothing else can while it is held.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        offline = {
            "PIP_NO_INDEX": "0",
            "PIP_INDEX_URL": index,
            "PIP_EXTRA_INDEX_URL": index,
            "PIP_RETRIES": "1",
        }
        offline |= {"PIP_CONFIG_FILE": os.devnull, "PIP_PROXY": "", "no_proxy": "*"}
        done = coralnpu("env", env=fresh | offline, check=False)
    assert_one_line_failure(done, "cannot install iree-base-compiler", "cannot reach", "PIP_FIND_LINKS")
    assert_nothing_installed(tmp_path / "cache")


def test_an_interrupted_installation_is_removed(fresh, tmp_path):
    write_wheels(tmp_path)
    (tmp_path / "temporary").mkdir()
    process = start("env", env=fresh | {"TMPDIR": str(tmp_path / "temporary")})
    interrupt(process, signal.SIGINT, once=lambda: any(tmp_path.glob("cache/coralnpu/*/bin/python")))
    assert_nothing_installed(tmp_path / "cache")
    assert list((tmp_path / "temporary").iterdir()) == []


@pytest.mark.parametrize(
    ("options", "cause"), [("ro", "Read-only file system"), ("size=64k", "No space left")]
)
def test_a_cache_that_is_read_only_or_full(options, cause, fresh, tmp_path):
    write_wheels(tmp_path)
    done, left = on_small_disk(tmp_path / "cache", options, "env", env=fresh)
    assert_one_line_failure(done, "cannot install", tmp_path / "cache", cause, "XDG_CACHE_HOME")
    assert [name for name in left if not name.endswith(".lock")] in ([], ["coralnpu"])


def test_a_matching_iree_on_the_path_is_used(fresh, tmp_path):
    write_iree(tmp_path, environment()["IREE_VERSION"])
    assert iree_in(coralnpu("env", env=fresh)) == tmp_path
    assert not (tmp_path / "cache").exists()


def test_a_chosen_iree_of_another_version_is_refused(tmp_path):
    write_iree(tmp_path, "3.13.0")
    done = coralnpu("env", env={"CORALNPU_IREE_BIN": str(tmp_path)}, check=False)
    assert_one_line_failure(done, tmp_path, "CORALNPU_IREE_BIN", environment()["IREE_VERSION"])
