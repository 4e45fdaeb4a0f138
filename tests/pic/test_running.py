"""Control flow, input, files, errors at run time, the profile, and stored modules."""

import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from dev.command import ALL_ON_NPU, CORALNPU, ROOT
from tests.pic import reference
from tests.pic.support import distance, noise, read_rgb
from tests.support import DATA

TOUR = """# A comment at the very start.
def main() -> int64 {
\tname = read_string("Name? ")
\tint64 whole = read_number("Number? ")
\tfor (i = -2..whole step 2) { print("{} ", i -1) }
\tkernel = 0 / 0
\tprint("{}: {} {} {} {}\\t\\"é\\"\\n", name, kernel != kernel, 1 < 2 < 2, 1 / 3, -pow(2, 70),)
\treturn factorial(whole)
}
def factorial(n: int64) -> int64 {
\tif (n < 1) { return 1 } else if (n == 1) { return n }
\treturn n * factorial(n - 1)
}
"""
TOUR_OUTPUT = 'Name? Number? -3 -1 1 a b: 0 1 0.3333333333333333 -1.1805916207174113e+21\t"é"\n'


@pytest.mark.parametrize(
    "text",
    [TOUR, "\ufeff" + TOUR.replace("\n", "\r\n").rstrip(), TOUR.replace("\t", "  ").encode("utf-16")],
    ids=["clean", "bom-crlf-no-last-newline", "utf16"],
)
def test_a_program_as_people_save_it(box, text):
    done = box.run(box.write(text, "my tour.PIC"), stdin="a b\r\n 4.9\r\n", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (24, TOUR_OUTPUT, "")


def test_a_compile_error_shows_its_line_and_leaves_no_module(box):
    source = box.write('m = load_image("a.png")\r\n\tn = box_blur(m, 500 + 1)')
    done = box.command("compile", source, "-o", "m.vmfb", check=False)
    assert (done.returncode, os.listdir(box.folder)) == (1, [source])
    assert done.stderr == (
        "coralnpu: error: program.pic:2:18: the radius of a blur must be from 0 to 500, and is 501\n"
        " 2 | \tn = box_blur(m, 500 + 1)\n"
        "   | \t                ^\n"
    )


FAILURES = [
    ("x = brightness(a, n + 256)", "the brightness must be from -255 to 255, and is 256"),
    ("x = gaussian_blur(a, n - 2)", "the radius of a blur must be from 0 to 500, and is -1"),
    ("x = rotate(rotate(a, n + 43), 47 - n)", "the angle of rotate must be a multiple of 90, and is 45"),
    ("x = blend(a, a, n)", "the weight of blend must be from 0 to 1, and is 3"),
    ("x = blend(a, rotate(invert(a), 90), 1)", "the images must have equal sizes, and are 6x4 and 4x6"),
    (
        "x = crop(crop(a, 1, 0, 6, 4), 0, 0, 1, 1)",
        "the crop of 6x4 at (1, 0) is outside the image, which is 6x4",
    ),
    ("for (i = 0 .. 3 step n - 6) { }", "the step of a loop must be at least 1, and is 0"),
    ("x = dilate(a, sqrt(-n))", "the radius must be at least 0, and is nan"),
    ('x = load_image("absent.png")', "cannot load 'absent.png': No such file or directory"),
    ('x = load_image("program.pic")', "cannot load 'program.pic': it is not a PNG, JPEG, BMP or PNM image"),
    ('x = load_image("cut.png")', "cannot load 'cut.png': it is damaged or cut short"),
    ('x = load_image("huge.png")', "it is 60000x60000, and an image must have from 1 to 268435456 pixels"),
    ('save_image(a, "absent/x.png")', "cannot save 'absent/x.png': No such file or directory"),
    ('save_image(a, "x.txt")', "cannot save 'x.txt': its extension must be"),
    ('x = read_number("")', 'the input "1,5" is not a number'),
    ('x = read_string("") y = read_string("")', "standard input has no more lines"),
]


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def test_failures_at_run_time_name_their_line_even_if_the_result_is_unused(box):
    box.image("a.png", noise(4, 6))
    box.write((box.folder / "a.png").read_bytes()[:60], "cut.png")
    box.write(png(60000, 60000, 8, 2, []), "huge.png")
    arms = "".join(f"\nif (n == {n}) {{ {line} }}" for n, (line, _) in enumerate(FAILURES))
    source = box.write(
        'a = load_image("a.png") n = read_number("before")' + arms + "\nforever() def forever() { forever() }"
    )
    box.command("compile", source, "-o", "m.vmfb")
    for n, message in enumerate([*(message for _, message in FAILURES), "nested deeper than the limit"]):
        done = box.run("m.vmfb", stdin=f"{n}\n1,5", check=False)
        assert (done.returncode, done.stdout) == (1, "before")
        assert done.stderr.startswith(f"coralnpu: error: m.vmfb: program.pic:{n + 2}:")
        assert message in done.stderr
    assert f" 2 | if (n == 0) {{ {FAILURES[0][0]} }}\n" in box.run(source, stdin="0", check=False).stderr


def test_endless_recursion_in_a_long_function_and_an_endless_line_stop_at_a_limit(box):
    source = box.write('read_string("") long() def long() { long() ' + 'print("a") ' * 200 + "}")
    box.command("compile", source, "-o", "m.vmfb")
    for stdin, cause in [
        ("\n", "than the limit of 16777216"),
        ("a" * (2**20 + 1), "than the limit of 1 MiB"),
    ]:
        done = box.run("m.vmfb", stdin=stdin, check=False)
        assert done.returncode == 1
        assert cause in done.stderr


def test_images_load_as_a_viewer_shows_them(box):
    pixels = noise(5, 7)
    rgb, expected = Image.fromarray(pixels), {}
    clear = Image.fromarray(np.dstack([pixels, pixels[..., 0]]))
    for name, image in {
        "grey.png": rgb.convert("L"),
        "bits.png": rgb.convert("1"),
        "palette.png": rgb.quantize(9),
        "clear.png": clear,
        "grey clear.png": clear.convert("LA"),
        "a.BMP": rgb,
        "a.ppm": rgb,
    }.items():
        image.save(box.folder / name)
        expected[name] = np.asarray(image.convert("RGB")), 0
    deep = (pixels.astype(np.uint16) * 257).astype(">u2")
    expected[box.write(png(7, 5, 16, 2, [row.tobytes() for row in deep]), "deep.png")] = pixels, 0
    grey = png(7, 5, 16, 0, [row.tobytes() for row in deep[..., 0]])
    expected[box.write(grey, "deep grey, misnamed.jpg")] = pixels[..., [0, 0, 0]], 0
    photos = [(rgb, n, "jpg") for n in range(1, 9)] + [(rgb, 6, "png"), (rgb.convert("L"), 8, "jpeg")]
    for image, orientation, extension in photos:
        exif, name = Image.Exif(), f"turned{orientation}.{extension}"
        exif[0x0112] = orientation
        image.save(box.folder / name, exif=exif, quality=100, subsampling=0)
        with Image.open(box.folder / name) as saved:
            expected[name] = (
                np.asarray(ImageOps.exif_transpose(saved).convert("RGB")),
                3 * (extension != "png"),
            )

    box.run(box.write("".join(f'show_image(load_image("~/{name}"))' for name in expected)))
    for (name, (image, allowed)), shown in zip(expected.items(), box.shown(), strict=True):
        assert distance(shown, image) <= allowed, name


def test_the_extension_chooses_the_saved_format(box):
    smooth = box.image(
        "a.png", np.fromfunction(lambda y, x, c: 3 * (y + x) + 40 * c, (16, 16, 3)).astype(np.uint8)
    )
    formats = {"x.PNG": "PNG", "x.jpg": "JPEG", "x.bmp": "BMP", "x.ppm": "PPM"}
    box.run(box.write('a = load_image("a.png")' + "".join(f' save_image(a, "{name}")' for name in formats)))
    for name, kind in formats.items():
        with Image.open(box.folder / name) as saved:
            assert saved.format == kind
        assert distance(read_rgb(box.folder / name), smooth) <= 4 * (kind == "JPEG")


def test_saving_follows_a_link_and_never_writes_into_the_old_file(box):
    image, old = box.image("a.png", noise(4, 6)), box.image("old.png", noise(4, 6, 1))
    (box.folder / "target.png").hardlink_to(box.folder / "old.png")
    (box.folder / "link.png").symlink_to("target.png")
    box.run(box.write('save_image(load_image("a.png"), "link.png")'))
    assert np.array_equal(read_rgb(box.folder / "target.png"), image)
    assert np.array_equal(read_rgb(box.folder / "old.png"), old)
    assert not list(box.folder.glob(".tmp*"))
    (box.folder / "target.png").unlink()
    box.run(box.write('save_image(load_image("a.png"), "link.png")'))
    assert np.array_equal(read_rgb(box.folder / "target.png"), image)


def events(box):
    trace = box.json("trace.json")["traceEvents"]
    assert [event["ph"] for event in trace] == ["B", "E"] * (len(trace) // 2)
    times = [event["ts"] for event in trace]
    assert times == sorted(times)
    assert times[0] == 0
    return [(event["name"].removeprefix("picceler."), event["tid"]) for event in trace[::2]]


def test_the_profile_has_the_ops_that_ran_even_after_a_failure(box):
    box.image("a.png", noise(4, 6))
    source = box.write("""m = load_image("a.png") unused = emboss(m)
        for (i = 0 .. 2) { show_image(brightness(gaussian_blur(invert(invert(m)), 1), 3)) }
        save_image(m, "absent/x.png")""")
    assert box.run(source, "--profile", "trace.json", ALL_ON_NPU, check=False).returncode == 1
    assert events(box) == [
        ("load_image", 1),
        *[("gaussian_blur", 2), ("brightness", 2)] * 2,
        ("save_image", 1),
    ]
    cycles = [
        event["args"].get("estimated_cycles", 0) for event in box.json("trace.json")["traceEvents"][::2]
    ]
    assert sum(cycles) == sum(kernel["cycles"]["total"] for kernel in box.kernels())

    box.command("compile", source, "-o", "m.vmfb")
    box.run("m.vmfb", "--profile=trace.json", check=False)
    assert events(box) == [("load_image", 1), *[("gaussian_blur+brightness", 1)] * 2, ("save_image", 1)]


def test_images_are_freed_in_loops_and_in_recursion(box):
    image = box.image("a.png", np.full((1024, 1024, 3), 9, np.uint8))
    source = """def again(image m, float64 n) -> image {
            if (n > 0) { return again(invert(m), n - 1) } return m
        }
        m = load_image("a.png")
        for (i = 0 .. 150) { unused = again(m, 1) }
        save_image(again(m, 151), "b.png")"""
    box.command("compile", box.write(source), "-o", "m.vmfb")
    # A child starts with its parent's peak, so a small process stands between this one and the command.
    measure = "import os, sys; pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); "
    measure += "print(os.wait4(pid, 0)[2].ru_maxrss)"
    peak_kib = subprocess.check_output(
        [sys.executable, "-c", measure, CORALNPU, "run", "m.vmfb"], cwd=box.folder
    )
    assert np.array_equal(read_rgb(box.folder / "b.png"), 255 - image)
    # Either would otherwise hold 600 MiB.
    assert int(peak_kib) < 400 << 10


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the module has code for x86-64")
def test_a_module_of_version_1_still_runs(box):
    """data/pic_v1.pic, as it was compiled with --profile for the NPU. Never compile it again."""
    image = box.image("a.png", noise(30, 9))
    done = box.run(DATA / "pic_v1.vmfb", stdin="a.png\n25\n", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "0 2.5 5 ", "")
    eroded = reference.erode(reference.sharpen(image, 25)[0], 1)[0]
    assert np.array_equal(box.shown()[0], np.rot90(reference.diff(eroded, image)[0])[1:4, 2:9])
    assert np.array_equal(read_rgb(box.folder / "b.png"), image)

    newer = (DATA / "pic_v1.vmfb").read_bytes().replace(b'{"version":1,', b'{"version":9,')
    assert "does not match its checksum" in box.run(box.write(newer, "m.vmfb"), check=False).stderr


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the module has code for x86-64")
def test_a_module_of_version_2_still_runs(box):
    """data/pic_v2.pic, as it was compiled for the host. Never compile it again."""
    image = box.image("a.png", noise(30, 9))
    box.run(DATA / "pic_v2.vmfb")
    assert np.array_equal(box.shown()[0], 255 - image)


def test_a_module_of_a_later_version_is_refused(box):
    box.command("compile", box.write('print("x")'), "-o", "m.vmfb", "--iree-vm-emit-polyglot-zip=false")
    newer = (box.folder / "m.vmfb").read_bytes().replace(b'{"version":1,', b'{"version":9,')
    assert "needs a newer coralnpu" in box.run(box.write(newer, "m.vmfb"), check=False).stderr


def test_the_example(box):
    image = box.image("photo.png", noise(40, 50))
    done = box.run(ROOT / "examples/pic/sketch.pic", stdin="photo.png\n")
    assert "sketch.png" in done.stdout
    assert read_rgb(box.folder / "sketch.png").shape == image.shape
