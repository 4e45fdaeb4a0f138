"""Fixtures that all end-to-end tests share."""

import pytest

from dev.command import CORALNPU, ROOT, compile_module

pytest.register_assert_rewrite("tests.support", "tests.faults.support", "tests.kernels.sweep")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that long.txt lists")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        lines = (ROOT / "tests/long.txt").read_text().splitlines()
        long = tuple(line for line in lines if line and not line.startswith("#"))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid.startswith(long)])
        items[:] = [item for item in items if not item.nodeid.startswith(long)]


def pytest_sessionstart():
    if not CORALNPU.exists():
        pytest.exit(f"{CORALNPU} is missing: run `cargo build --release`, or scripts/test", returncode=1)


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and cases beside the repository. Tests that need it skip without it."""
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def matmul(tmp_path_factory):
    """data/matmul.mlir, compiled for the NPU."""
    return compile_module(ROOT / "tests/data/matmul.mlir", tmp_path_factory.mktemp("matmul"))
