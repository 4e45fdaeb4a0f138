"""Gives each test a folder to run programs in."""

import pytest

pytest.register_assert_rewrite("tests.pic.support")

from tests.pic.support import Sandbox  # noqa: E402


@pytest.fixture
def box(tmp_path):
    (tmp_path / "work").mkdir()
    return Sandbox(tmp_path / "work")
