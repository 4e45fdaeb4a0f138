"""On a full disk a command fails with one line that says so, or gives what it would have given anyway."""

import numpy as np
import pytest

from devtools.command import ALL_ON_NPU, GENERAL, compile_module, coralnpu, input_flags
from tests.faults.support import ON_HOST, limited, on_small_disk
from tests.support import DIGITS, MATMUL, assert_one_line_failure

SQUARE = """
func.func @square(%a: tensor<40000xf32>) -> tensor<40000xf32> {
  %0 = arith.mulf %a, %a : tensor<40000xf32>
  return %0 : tensor<40000xf32>
}
"""


@pytest.mark.parametrize(
    "words",
    [(DIGITS, ALL_ON_NPU), (MATMUL, ON_HOST), (MATMUL, ALL_ON_NPU, GENERAL)],
    ids=["tflite", "host", "general"],
)
def test_a_compile_with_ever_more_temporary_room(words, tmp_path):
    disk, output = tmp_path / "disk", tmp_path / "m.vmfb"
    for kib in (4 << step for step in range(10)):
        done, left = on_small_disk(
            disk, f"size={kib}k", "compile", *words, "-o", output, env={"TMPDIR": str(disk)}
        )
        assert left == []
        if done.returncode == 0:
            break
        assert_one_line_failure(done, disk, "TMPDIR")
        assert not output.exists()
    assert kib > 4
    coralnpu("compile", *words, "-o", tmp_path / "roomy.vmfb")
    assert output.read_bytes() == (tmp_path / "roomy.vmfb").read_bytes()


def test_a_result_is_never_cut_short(tmp_path):
    (tmp_path / "m.mlir").write_text(SQUARE)
    x = np.arange(40000, dtype=np.float32)
    disk, output = tmp_path / "disk", tmp_path / "y.npy"
    module = compile_module(tmp_path / "m.mlir", tmp_path)
    words = ["run", module.path, *input_flags(tmp_path, [x]), f"--output=@{output}"]
    # The input and the result take 160 KiB each.
    for kib in (100, 200, 312, 316):
        done, left = on_small_disk(disk, f"size={kib}k", *words, env={"TMPDIR": str(disk)})
        assert_one_line_failure(done, "No space left", "TMPDIR")
        assert (left, output.exists()) == ([], False)
    on_small_disk(disk, "size=400k", *words, env={"TMPDIR": str(disk)})
    np.testing.assert_array_equal(np.load(output), x * x)


@pytest.mark.parametrize(("options", "cause"), [("size=4k", "No space left"), ("ro", "read-only")])
def test_no_room_for_the_output(options, cause, temporary, tmp_path):
    output = tmp_path / "disk/m.vmfb"
    done, left = on_small_disk(output.parent, options, "compile", MATMUL, "-o", output)
    assert_one_line_failure(done, output, cause)
    assert left == []


def test_a_full_device_as_the_output(temporary):
    assert_one_line_failure(
        coralnpu("compile", MATMUL, "-o", "/dev/full", check=False), "/dev/full: No space left"
    )


@pytest.mark.parametrize("source", [DIGITS, MATMUL], ids=["tflite", "mlir"])
def test_a_limit_on_the_size_of_files(source, temporary, precious):
    assert_one_line_failure(limited("-f 6", "compile", source, "-o", precious), "too large")


def test_a_temporary_folder_that_is_absent(precious, tmp_path):
    done = coralnpu("compile", MATMUL, "-o", precious, env={"TMPDIR": str(tmp_path / "absent")}, check=False)
    assert_one_line_failure(done, tmp_path / "absent", "No such file", "TMPDIR")
