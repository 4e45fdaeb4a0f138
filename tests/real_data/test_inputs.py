"""Pictures, sounds and floats become what Pillow and NumPy make of them, and nothing is guessed."""

import json
import wave

import numpy as np
import pytest
from PIL import Image, ImageOps

from dev.command import ROOT, coralnpu
from dev.tflite import Model, Quantization, run_tflite_micro
from tests.real_data.support import COLOURS, UNIT, camera, compiled, photo, prepared, quantised, with_metadata
from tests.support import DIGITS, SEVEN, assert_one_line_failure

#: No pixel lies half way between two steps of `UNIT`.
EXACT = "--range=stored"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my models")


@pytest.fixture(scope="module")
def plain(folder):
    return compiled(folder, "plain.tflite", camera())


@pytest.fixture(scope="module")
def shapes(folder):
    """A module with a function for each type of input, which gives it back."""
    types = {"chw": "1x3x12x16xf32", "grey": "1x12x16x1xui8", "flat": "1x192xf32", "any": "?x?x?x3xf32"}
    types |= {"both": "1x3x16x3xf32", "pcm": "1x400xi16", "real": "400xf32"}
    text = "func.func @{0}(%x: tensor<{1}>) -> tensor<{1}> {{ return %x : tensor<{1}> }}\n"
    text = "".join(text.format(*it) for it in types.items())
    text += "func.func @pair(%a: tensor<2xf32>, %b: tensor<i32>) -> (tensor<2xf32>, tensor<i32>) {"
    text += "return %a, %b : tensor<2xf32>, tensor<i32> }"
    return compiled(folder, "shapes.mlir", text.encode())


def stored(image):
    return np.asarray(image.convert("RGB"))[None].astype(int) - 128


def fails(*words, says):
    done = coralnpu(*words, check=False)
    assert_one_line_failure(done, *says)
    assert not done.stdout


def test_pictures_as_people_save_them(plain, tmp_path):
    image, turned = photo(), Image.Exif()
    turned[0x0112] = 6
    grey = image.convert("L")
    for name, saved, options, expected in [
        ("a b.PNG", image, {}, image),
        ("alpha.png", image.convert("RGBA"), {}, image),
        ("grey.png", grey, {}, grey),
        ("grey alpha.png", grey.convert("LA"), {}, grey),
        ("deep.png", Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), {}, grey),
        ("palette.png", image.quantize(), {}, image.quantize()),
        ("turned.png", image.transpose(Image.ROTATE_90), {"exif": turned}, image),
        ("png.jpg", image, {"format": "PNG"}, image),
        ("turned.JPG", image.transpose(Image.ROTATE_90), {"exif": turned, "subsampling": 0}, None),
        ("print.jpeg", image.convert("CMYK"), {"progressive": True}, None),
    ]:
        saved.save(tmp_path / name, **options)
        # JPEG's decoders may round differently.
        wanted = stored(expected or ImageOps.exif_transpose(Image.open(tmp_path / name)))
        np.testing.assert_allclose(prepared(plain, tmp_path / name, EXACT), wanted, 0, 0 if expected else 3)


@pytest.mark.parametrize("size", [(16, 12), (64, 48)])
def test_transparency_shows_white_and_hides_its_colours(plain, tmp_path, size):
    alpha = np.resize(np.array([0, 0, 255, 128, 1, 254, 0], np.uint8), size[::-1])
    (image := photo(size).convert("RGBA")).putalpha(Image.fromarray(alpha))
    image.save(file := tmp_path / "x.png")
    shown = Image.alpha_composite(Image.new("RGBA", size, "white"), image).convert("RGB")
    expected = stored(shown.resize((16, 12), Image.BILINEAR))
    found = prepared(plain, file, EXACT, "--resize=stretch")
    np.testing.assert_allclose(found, expected, atol=0 if size == (16, 12) else 1)


@pytest.mark.parametrize("size", [(160, 60), (64, 200), (8, 8)])
def test_resizing_is_pillows(plain, tmp_path, size):
    (image := photo(size)).save(file := tmp_path / "x.png")
    width, height = min(size[0], size[1] * 4 // 3), min(size[1], size[0] * 3 // 4)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    for how, kept in ("stretch", image), ("crop", image.crop((left, top, left + width, top + height))):
        expected = stored(kept.resize((16, 12), Image.BILINEAR))
        np.testing.assert_allclose(prepared(plain, file, EXACT, f"--resize={how}"), expected, atol=1)


def test_layouts_and_ranges(shapes, plain, tmp_path):
    (image := photo()).save(file := tmp_path / "x.png")
    pixels, grey = np.asarray(image)[None], np.asarray(image.convert("L"))
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    standard = ["--range=0,1", "--mean=0.485,0.456,0.406", "--std=0.229,0.224,0.225"]
    for function, flags, expected in [
        ("chw", standard, ((pixels / 255 - mean) / std).transpose(0, 3, 1, 2)),
        ("any", ["--range=-1,1", "--bgr"], pixels[..., ::-1] / 127.5 - 1),
        ("grey", [], grey[None, ..., None]),
        ("flat", ["--range=1,0"], 1 - grey.reshape(1, -1) / 255),
    ]:
        found = prepared(shapes, file, f"--function={function}", *flags)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_array_equal(prepared(plain, file, "--range=0,0.913"), quantised(pixels / 255 * 0.913))


def test_what_would_be_a_guess_is_asked_for(plain, shapes, tmp_path):
    photo((40, 40)).save(file := tmp_path / "x.png")
    (tmp_path / "cut.png").write_bytes(file.read_bytes()[:100])
    (tmp_path / "text.jpg").write_text("<html>")
    run = ["run", plain, f"--output=@{tmp_path}/y.npy"]
    fails(*run, f"--input=@{file}", says=[file, "--resize=crop", "40x40", "16x12", "--range=", "-0.996 to 1"])
    fails(*run, f"--input=@{file}", "--mean=3", says=["--range"])
    fails(*run, f"--input=@{file}", "--range=1", says=["LOW,HIGH"])
    fails(*run, f"--input={file}", says=["needs an @"])
    fails(*run, f"--input=@{tmp_path}/cut.png", says=["cut.png", "cut short"])
    fails(*run, f"--input=@{tmp_path}/text.jpg", says=["text.jpg", "JPEG"])
    fails(*run, "--input=1x12x16x3xi8=1", "--range=0,1", says=["a picture or a sound"])
    fails("run", shapes, "--function=both", f"--input=@{file}", says=["--layout=hwc"])
    fails("run", shapes, "--function=pcm", f"--input=@{file}", says=["holds none"])
    assert not (tmp_path / "y.npy").exists()
    assert (
        "% of the values lie outside"
        in coralnpu(*run, f"--input=@{file}", "--resize=crop", "--range=0,255").stderr
    )


def test_floats_are_quantised_and_integers_are_stored_values(plain, tmp_path):
    reals = np.random.default_rng(0).uniform(-1, 1, (5, 12, 16, 3))
    file = tmp_path / "x.npy"
    for given, expected in [
        (reals[:1].astype(np.float32), quantised(reals[:1])),
        (reals[0], quantised(reals[:1])),
        (np.asfortranarray(reals), quantised(reals[:, None])),
        (quantised(reals[:1]).astype(np.int8), quantised(reals[:1])),
    ]:
        np.save(file, given)
        np.testing.assert_array_equal(prepared(plain, file), expected.astype(np.int8), strict=True)
    np.save(file, np.asarray(photo()))
    np.testing.assert_array_equal(prepared(plain, file, EXACT), stored(photo()))
    for given, cause in (np.asarray(photo(), np.float32), "whole numbers"), (reals * np.nan, "NaN at [0, 0"):
        np.save(file, given)
        fails("run", plain, f"--input=@{file}", says=[file, cause])


def test_an_archive_gives_every_input(shapes, tmp_path):
    a, b, file = np.float32([1, 2]), np.int32(7), tmp_path / "x.npz"
    run = ["run", shapes, "--function=pair", f"--input=@{file}"]
    for save in lambda: np.savez(file, a, b), lambda: np.savez_compressed(file, input1=b, input0=a):
        save()
        assert {"2xf32=1 2", "i32=7"} <= set(coralnpu(*run).stdout.splitlines())
    whole = file.read_bytes()
    np.savez(file, a=a, b=b)
    fails(*run, says=[file, '"input0"', '"a", "b"'])
    np.savez(file, input0=np.array([{}]))
    fails(*run, says=[file, '"input0"', "|O"])
    file.write_bytes(whole[:-30])
    fails(*run, says=[file, "damaged"])
    file.write_bytes(b"\x93NUMPY\x01\x00\xc8\x00" + b"(" * 200)
    fails(*run, says=[file, "damaged"])


def write_wav(path, samples, rate=8000, width=2):
    """`samples` are from -1 to 1, with a column for each channel."""
    numbers = np.round(samples * 2.0 ** (8 * width - 1)).astype("<i4") + (128 if width == 1 else 0)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(numbers.view(np.uint8).reshape(-1, 4)[:, :width].tobytes())
    return path


def tone(rate, count):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(count) / rate)[:, None]


def test_sounds_as_people_save_them(shapes, tmp_path):
    clean, file, flags = tone(8000, 400), tmp_path / "a b.WAV", ["--function=pcm", "--sample-rate=8000"]
    pcm = np.round(clean.T * 32768)
    np.testing.assert_array_equal(prepared(shapes, write_wav(file, clean), *flags), pcm)
    for samples, width in (np.hstack([clean + 0.25, clean - 0.25]), 2), (clean, 1), (clean, 3), (clean, 4):
        found = prepared(shapes, write_wav(file, samples, width=width), *flags)
        np.testing.assert_allclose(found, pcm, atol=129 if width == 1 else 1)
    # Resampling may shift a sound by part of a sample. What is too high for the new rate must not come back.
    found = prepared(shapes, write_wav(file, tone(48000, 2400) + tone(3000, 2400) / 2, 48000), *flags)
    ours, theirs = (np.abs(np.fft.rfft(it[0] * np.hanning(400))) for it in (found, pcm))
    np.testing.assert_allclose(ours, theirs, atol=theirs.max() / 100)


def test_a_sound_of_another_length(shapes, tmp_path):
    long, file = tone(8000, 1000), tmp_path / "x.wav"
    flags = ["--function=real", "--sample-rate=8000", "--range=-1,1"]
    windows = [long[start : start + 400, 0] for start in (0, 250, 500)]
    np.testing.assert_allclose(
        prepared(shapes, write_wav(file, long), *flags, "--hop=250"), windows, atol=1e-4
    )
    fails("run", shapes, f"--input=@{file}", *flags, says=[file, "--resize=crop", "--hop", "1000", "400"])
    fails("run", shapes, f"--input=@{file}", flags[0], says=["--sample-rate=HZ", "8000", "--range"])
    fails("run", shapes, f"--input=@{file}", "--function=chw", says=["spectrogram"])
    found = prepared(shapes, write_wav(file, long[:100]), *flags, "--resize=crop")
    np.testing.assert_allclose(found, np.pad(long[:100, 0], (0, 300)), atol=1e-4)


def test_metadata_gives_a_sounds_rate(tmp_path):
    model, steps = Model(), Quantization(1 / 128, 0)
    contents = with_metadata(
        model.serialize([model.softmax("y", model.input("x", (1, 40), steps))]), rate=8000
    )
    found = prepared(compiled(tmp_path, "m.tflite", contents), write_wav(tmp_path / "x.wav", tone(8000, 40)))
    np.testing.assert_array_equal(found, quantised(tone(8000, 40).T, steps))


def test_metadata_gives_the_range_and_the_names_to_every_command(tmp_path):
    names = ["<b>red</b>", "gr\x1b[2Jeen", "blue, azure"]
    module = compiled(tmp_path, "m.tflite", camera(names))
    model, file = module.with_suffix(".tflite"), tmp_path / "x.png"
    Image.new("RGB", (30, 30), (20, 90, 200)).save(file)
    x = prepared(module, file, "--resize=crop")
    np.testing.assert_allclose(x[0, 0, 0], quantised(np.array([20, 90, 200]) / 127.5 - 1), atol=1)
    scores = (run_tflite_micro(model.read_bytes(), [x])[0][0] + 128.0) / 256
    given = [f"--input=@{file}", "--resize=crop"]

    printed = coralnpu("run", model, *given, "--top=2", "--layers").stdout
    rows = [f"{scores[2]:10.4f}      2  blue, azure", f"{scores[1]:10.4f}      1  gr [2Jeen"]
    assert printed.splitlines()[:3] == ["colour:", *rows]
    assert " npu " in printed and " host " not in printed
    [ranking] = json.loads(coralnpu("run", module, *given, "--labels", "--format=json").stdout)["rankings"]
    assert ranking["classes"] == [{"index": i, "label": names[i], "score": scores[i]} for i in (2, 1, 0)]
    assert "1 case, given" in coralnpu("verify", model, *given).stdout
    assert "layers run on the NPU" in coralnpu("report", model, *given, "--no-advice").stdout


def test_label_files_as_people_save_them(plain, tmp_path):
    Image.new("RGB", (16, 12), "green").save(file := tmp_path / "x.png")
    run, labels = ["run", plain, f"--input=@{file}", EXACT], tmp_path / "my labels.TXT"
    for contents in [
        "\n".join(COLOURS).encode(),
        "\r\n".join([*COLOURS, "", ""]).encode("utf-8-sig"),
        "".join(f"{index}  {name}\n" for index, name in enumerate(COLOURS)).encode("utf-16"),
    ]:
        labels.write_bytes(contents)
        lines = coralnpu(*run, "--labels", labels).stdout.splitlines()
        assert [line.split()[1:] for line in lines[1:]] == [["1", "green"], ["0", "red"], ["2", "blue"]]
    labels.write_text("background\nred\ngreen\nblue\n")
    fails(*run, f"--labels={labels}", says=[labels, "4 names", "3 classes"])


def test_results_are_dequantised_from_a_module_and_from_firmware(plain, tmp_path):
    reals = np.random.default_rng(0).uniform(-1, 1, (2, 1, 1, 1, 3)) * np.ones((12, 16, 1))
    np.save(tmp_path / "x.npy", reals)
    expected = [run_tflite_micro(camera(), [x])[0] for x in quantised(reals, UNIT).astype(np.int8)]
    coralnpu("export", plain.with_suffix(".tflite"), "-o", tmp_path)
    for file in plain, tmp_path / "plain.elf":
        coralnpu("run", file, f"--input=@{tmp_path}/x.npy", "--dequantize", f"--output=@{tmp_path}/y.npy")
        np.testing.assert_array_equal(
            np.load(tmp_path / "y.npy"), (np.float32(expected) + 128) / 256, strict=True
        )


def test_a_result_that_is_no_row_of_scores_is_printed_as_it_is():
    lines = coralnpu("run", DIGITS, f"--input=@{SEVEN}", "--top=1").stdout.splitlines()
    assert (lines[0], lines[1].split()[1], lines[2]) == ("dense:", "7", "result[0]: 1xi32=7")


def test_a_published_models_metadata(shared):
    model, cat = shared / "models/mobilenet_v1_025_128_uint8.tflite", ROOT / "examples/mobilenet_v2/cat.png"
    lines = coralnpu("run", model, f"--input=@{cat}", "--resize=crop", "--top=1").stdout.splitlines()
    assert lines[1].endswith(" cat")
