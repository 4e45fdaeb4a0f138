"""The programs beside the repository, whose expected results come from an f64 NumPy model."""

import json

import pytest

from dev.command import ROOT
from tests.pic.support import DEVICES, distance, read_rgb

CASES = ROOT.parent / "shared/inputs/pic"


@pytest.mark.parametrize("flags", DEVICES)
@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/case.json")))
def test_case(box, name, flags):
    case = json.loads((CASES / name / "case.json").read_text())
    for link in "img", "../img", "Pictures":
        (box.folder / link).symlink_to(CASES / "img")
    dump = ["--coralnpu-dump-placement-to=placement.json"]
    done = box.run(CASES / name / "program.pic", *flags, *dump, stdin=case["stdin"], check=False)
    if case.get("must_fail"):
        assert done.returncode == 1
        assert "program.pic:2:" in done.stderr
        return

    assert (done.returncode, done.stdout, done.stderr) == (case["exit"], case["stdout"], "")
    saved = [(read_rgb(box.folder / file), expected) for file, expected in case["saved"].items()]
    for image, expected in [*saved, *zip(box.shown(), case["shown"], strict=True)]:
        assert distance(image, read_rgb(CASES / name / expected["file"])) <= expected["tolerance"], expected
    devices = {dispatch["device"] for dispatch in box.json("placement.json")["dispatches"]}
    assert devices <= {"npu" if flags else "host"}
    assert bool(box.kernels()) == ("npu" in devices)
