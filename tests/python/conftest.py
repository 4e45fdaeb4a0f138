import os

import pytest

from dev.command import read_statistics


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("CORALNPU_") and name != "CORALNPU_IREE_BIN":
            monkeypatch.delenv(name)


@pytest.fixture
def kernels(no_settings, monkeypatch, tmp_path):
    """Gives the statistics of the kernels that have run in this test."""
    monkeypatch.setenv("CORALNPU_STATS_FORMAT", "json")
    monkeypatch.setenv("CORALNPU_STATS_FILE", str(tmp_path / "kernels.jsonl"))
    return lambda: read_statistics(tmp_path / "kernels.jsonl")
