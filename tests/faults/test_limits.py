"""Input past a stated limit is refused within 2 s of CPU and 512 MiB of address space."""

import pytest

from tests.faults.support import limited
from tests.support import DIGITS, MATMUL, assert_one_line_failure

CAPS = "-t 2 -v 524288"


@pytest.mark.parametrize(
    ("command", "name", "size", "limit"),
    [
        ("run", "m.tflite", 3 << 30, "2 GiB"),
        ("check", "m.onnx", 3 << 30, "2 GiB"),
        ("verify", "m.mlir", 3 << 30, "2 GiB"),
        ("run", "m.vmfb", 3 << 30, "2 GiB"),
        ("run", "m.pic", 1 << 30, "16 MiB"),
        ("report", "m.PIC", 1 << 30, "16 MiB"),
        ("run", "m.ir", 1 << 30, "32 MiB"),
        ("ktir", "m.mlir", 1 << 30, "16 MiB"),
    ],
)
def test_a_file_that_is_too_large(command, name, size, limit, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size)
    assert_one_line_failure(limited(CAPS, command, tmp_path / name), name, f"limit of {limit}")


def test_files_that_never_end(tmp_path):
    (tmp_path / "m.ir").symlink_to("/dev/zero")
    assert_one_line_failure(limited(CAPS, "run", tmp_path / "m.ir"), "limit of 32 MiB")
    assert_one_line_failure(
        limited(CAPS, "run", DIGITS, "--flagfile=/dev/zero"), "/dev/zero", "limit of 128 MiB"
    )
    assert_one_line_failure(limited(CAPS, "run", "/dev/zero"), "/dev/zero", "out of memory")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("regions.mlir", "func.func @f(%c: i1) {\n" + "scf.if %c {\n" * 100_000),
        ("types.mlir", "func.func private @f(" + "tuple<" * 100_000),
        ("constant.mlir", "%0 = arith.constant dense<" + "[" * 100_000),
        (
            "kernel.mlir",
            "func.func @f() {\n%0 = ktdp.get_compute_tile_id : index\n" + "scf.if %0 {\n" * 100_000,
        ),
        ("m.pic", "x = " + "(" * 100_000),
        ("m.ir", "module {\n%0 = ConstTensor(" + "[" * 100_000),
    ],
    ids=lambda value: value[:16],
)
def test_nesting_that_is_too_deep(name, text, precious, tmp_path):
    (tmp_path / name).write_text(text)
    done = limited(CAPS, "compile", tmp_path / name, "-o", precious)
    assert done.returncode == 1
    assert done.stderr.startswith(f"coralnpu: error: {tmp_path / name}:")
    assert "signal" not in done.stderr


def test_an_array_whose_header_promises_too_much(tmp_path):
    header = b"{'descr': '<f4', 'fortran_order': True, 'shape': (1000000, 1000000, 1000000, 1000000), }\n"
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header)
    assert_one_line_failure(
        limited(CAPS, "run", DIGITS, f"--input=@{tmp_path / 'x.npy'}"), "x.npy", "cut short"
    )


def test_every_reader_of_mlir_has_the_limit_on_nesting(tmp_path):
    path = tmp_path / "m.mlir"
    path.write_text("func.func @main(%c: i1) {\n" + "scf.if %c {\n" * 100_000)
    for words in (["opt"], ["check-gen", "-o", tmp_path, "--instance=(4)"]):
        assert_one_line_failure(limited(CAPS, *words, path), f"{path}:1001:11", "limit of 1000")


@pytest.mark.parametrize(("samples", "cause"), [(1, "out of memory"), (255, "limit of 4 GiB")])
def test_inputs_that_are_too_large_to_make_up(samples, cause, temporary, tmp_path):
    ty = "tensor<16000x16000xf32>"
    (tmp_path / "m.mlir").write_text(f"func.func @f(%a: {ty}) -> {ty} {{ return %a : {ty} }}")
    done = limited("-t 2 -v 900000", "verify", tmp_path / "m.mlir", f"--samples={samples}")
    assert_one_line_failure(done, "m.mlir", cause)


def test_too_little_memory_for_iree_is_not_blamed_on_its_version(temporary, precious):
    assert_one_line_failure(limited(CAPS, "compile", MATMUL, "-o", precious), "Cannot allocate memory")
