"""A full disk, Ctrl-C, no network, a cache that cannot be written, and two compiles at once."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import coralnpu
from coralnpu.compiler import compile_file
from dev.command import ROOT, execute, stock_tool
from tests.imports.onnx_models import network
from tests.support import MATMUL


@pytest.fixture(scope="module")
def module():
    return compile_file(MATMUL)


@pytest.fixture
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("temporary")


def last_error(program, temporary, **variables):
    variables |= {"PYTHONPATH": str(ROOT / "python"), "TMPDIR": str(temporary)}
    # Under a limit on the size of files, Python would keep bytecode that is cut short.
    return execute(sys.executable, "-Bc", program, env=variables, check=False).stderr.splitlines()[-1]


def with_room_for(size, program):
    return (
        f"import coralnpu, resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size})); {program}"
    )


@pytest.fixture
def bare_iree(tmp_path):
    """A folder of IREE's tools, with no importer beside them."""
    folder = tmp_path / "iree"
    folder.mkdir()
    for tool in ("iree-compile", "iree-opt", "iree-run-module"):
        (folder / tool).symlink_to(stock_tool(tool))
    return folder


@pytest.mark.parametrize("before", [None, b"", b"older"])
def test_a_full_disk_leaves_the_output_as_it_was(before, tmp_path, temporary):
    output = tmp_path / "m.vmfb"
    if before is not None:
        output.write_bytes(before)
    # The compiler itself needs more room than its module, so only the last step is under the limit.
    program = f"coralnpu.compiler._output.write_whole({str(output)!r}, bytes(101))"
    assert last_error(with_room_for(100, program), temporary).endswith(f"too large: '{output}'")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ([] if before is None else [before])
    assert not os.listdir(temporary)


def test_a_full_device_is_named():
    with pytest.raises(OSError, match="No space left on device: '/dev/full'"):
        compile_file(MATMUL, output_file="/dev/full")


def test_a_full_disk_stops_a_load_and_leaves_nothing(temporary):
    error = last_error(with_room_for(100, f"coralnpu.load({str(MATMUL)!r})"), temporary)
    assert "ModelError" in error
    assert not os.listdir(temporary)


def test_ctrl_c_stops_a_load_and_leaves_nothing(bare_iree, temporary):
    # The compiler signals the three processes that a terminal would.
    compiler = bare_iree / "iree-compile"
    compiler.unlink()
    compiler.write_text(f"""#!/bin/sh
        [ "$1" = --version ] && exec "{stock_tool("iree-compile")}" --version
        touch "$TMPDIR/half"; kill -INT "$PYTHON_PID" $PPID $$""")
    compiler.chmod(0o755)
    program = f"""
import coralnpu, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["PYTHON_PID"] = str(os.getpid())
coralnpu.load({str(MATMUL)!r})
"""
    assert last_error(program, temporary, CORALNPU_IREE_BIN=str(bare_iree)) == "KeyboardInterrupt"
    assert not os.listdir(temporary)


@pytest.mark.parametrize(
    ("cache", "cause"), [("cache", "No matching distribution"), ("file/cache", "file/cache")]
)
def test_an_importer_that_cannot_be_installed_is_explained(cache, cause, bare_iree, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (bare_iree / "python3").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("PATH", str(bare_iree))
    monkeypatch.setenv("CORALNPU_IREE_BIN", str(bare_iree))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    onnx.save(network(batch=1), tmp_path / "m.onnx")
    with pytest.raises(coralnpu.ModelError, match=cause):
        coralnpu.load(tmp_path / "m.onnx", extra_args=["--output-tensors=sum"])


def test_two_compiles_replace_one_file_through_a_link(module, tmp_path):
    file, link = tmp_path / "m.vmfb", tmp_path / "link.vmfb"
    file.write_text("older")
    file.chmod(0o640)
    link.symlink_to(file)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda path: compile_file(MATMUL, output_file=path), [file, link]))
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (module, 0o640)
    assert link.is_symlink() and len(os.listdir(tmp_path)) == 2


def test_a_temporary_file_that_the_caller_holds_open_gets_the_module(module):
    with tempfile.NamedTemporaryFile() as file:
        compile_file(MATMUL, output_file=file.name)
        assert file.read() == module
