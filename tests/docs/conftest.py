import os
import sys

import pytest

from dev.command import CORALNPU, ROOT, environment


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """The variables of a reader who is in `tmp_path` and has the build on PATH."""
    monkeypatch.chdir(tmp_path)
    folders = [
        CORALNPU.parent,
        environment()["IREE_BIN"],
        os.path.dirname(sys.executable),
        os.environ["PATH"],
    ]
    return {"PATH": os.pathsep.join(map(str, folders)), "PYTHONPATH": str(ROOT / "python")}
