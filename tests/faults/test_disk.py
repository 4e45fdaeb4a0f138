"""On a full disk a command fails with one line that says so, or gives what it would have given anyway."""

import os

import numpy as np
import pytest
from PIL import Image

from dev.command import ALL_ON_NPU, CORALNPU, GENERAL, compile_module, coralnpu, execute, input_flags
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
    for kib in (4 << step for step in range(12)):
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


def test_a_check_that_could_not_compile_tells_of_the_disk(tmp_path):
    disk = tmp_path / "disk"
    done, left = on_small_disk(disk, "size=8k", "check", MATMUL, "--exact", env={"TMPDIR": str(disk)})
    assert ("TMPDIR" in done.stdout + done.stderr, left) == (True, [])


def test_artifacts_that_were_asked_for_stay(tmp_path):
    flags = [ALL_ON_NPU, "--coralnpu-keep-linker-artifacts", "-o", tmp_path / "m.vmfb"]
    done = coralnpu("compile", MATMUL, *flags, env={"TMPDIR": str(tmp_path)})
    (kept,) = tmp_path.glob("coralnpu-*")
    assert f"kept in {kept}" in done.stderr
    assert list(kept.glob("*.elf"))


def test_a_program_does_not_save_over_a_protected_image(tmp_path):
    image = tmp_path / "a.png"
    Image.new("RGB", (4, 4)).save(image)
    image.chmod(0o444)
    before = image.read_bytes()
    (tmp_path / "p.pic").write_text(f'save_image(invert(load_image("{image}")), "{image}")')
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = execute(*as_user, CORALNPU, "run", tmp_path / "p.pic", check=False)
    assert (done.returncode, "Permission denied" in done.stderr, image.read_bytes()) == (1, True, before)
