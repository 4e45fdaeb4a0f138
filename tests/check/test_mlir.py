"""The screen's reading of MLIR text."""

import pytest

from dev.command import coralnpu
from tests.check.support import backend, backends, check, priced, write
from tests.support import DATA

PROGRAM = DATA / "screened.mlir"
OPERATIONS = [
    ("linalg.fill", 0),
    ("linalg.matmul", 4 * 4 * 3),
    ("scf.for", 0),
    ("linalg.matmul", 4 * 4 * 4),
    ("linalg.matmul", 0),
    ("linalg.map", 0),
    ("linalg.generic", 0),
    ("stablehlo.reduce", 0),
    ("linalg.conv_2d_nhwc_hwcf", 6 * 6 * 5 * 3 * 3 * 4),
    ("linalg.depthwise_conv_2d_nhwc_hwc", 6 * 6 * 4 * 3 * 3),
    ("stablehlo.convolution", 6 * 6 * 6 * 3 * 3 * 2),
    ("stablehlo.dot_general", 3 * 5 * 3 * 4),
]


@pytest.mark.parametrize("form", [None, "--mlir-print-local-scope", "--mlir-print-op-generic"])
def test_each_form_that_iree_prints_gives_the_same_operations(tmp_path, form):
    text = coralnpu("opt", PROGRAM, form, "--mlir-print-debuginfo").stdout if form else PROGRAM.read_text()
    assert priced(backend(write(tmp_path / "m.mlir", text))) == OPERATIONS


def test_a_file_as_people_save_it_acts_as_a_clean_one(tmp_path):
    text = PROGRAM.read_text()
    forms = {
        "crlf and bom.MLIR": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "utf16.mlir": text.encode("utf-16"),
        "tabs.txt": text.replace("  ", "\t"),
        "one line.mlir": " ".join(text.splitlines()[1:]),
    }
    reports = backends(check(*(write(tmp_path / name, contents) for name, contents in forms.items())))
    assert [priced(report) for report in reports] == [OPERATIONS] * len(forms)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("func.func @f() {\n  return\n", "line 1, column 16: this '{' is not closed"),
        ("func.func @f(%a: tensor<4xf32) {}", "line 1, column 30: this ')' closes nothing"),
        ('func.func @f() {\n  "é.b() }', "line 2, column 3: this string is not closed"),
        ("func.func @f() {\n  some words\n}", "line 2, column 3: expected an operation"),
        ("func.func @f" + "(" * 100_000, "limit of 256"),
    ],
    ids=["open", "closed", "string", "words", "deep"],
)
def test_an_error_names_its_place(tmp_path, text, cause):
    [issue] = check(write(tmp_path / "m.mlir", text), status=1)["issues"]
    assert cause in issue["message"]
