import pytest


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The command's TMPDIR, which it must leave empty."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def precious(tmp_path):
    """An output that exists already, and must stay whole and alone."""
    output = tmp_path / "out/precious"
    output.parent.mkdir()
    output.write_bytes(b"precious")
    yield output
    assert list(output.parent.iterdir()) == [output]
    assert output.read_bytes() == b"precious"
