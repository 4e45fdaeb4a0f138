"""The image builtins at their limits, their placement, and their folds."""

import numpy as np
import pytest

from dev.command import ALL_ON_NPU, STOCK_HOST, environment, execute, stock_tool
from tests.pic import reference
from tests.pic.support import DEVICES, distance, noise
from tests.support import TUNED

LOAD = 'a = load_image("a.png") b = load_image("b.png")\n'


def literal(value):
    """The language has no exponents."""
    return str(value) if not isinstance(value, list) else f"[{', '.join(map(literal, value))}]"


def test_extreme_arguments_give_the_formulas_result(box):
    image = box.image("a.png", noise(9, 14))
    wide = np.random.default_rng(1).integers(-2, 3, (10, 11)).tolist()
    calls = [
        ("box_blur", 500),
        ("gaussian_blur", 33),
        ("dilate", 10**12),
        ("erode", 33),
        ("sharpen", -(10**6) - 1),
        ("rotate", -(10**12) * 90 - 90),
        ("crop", 13, 8, 1, 1),
        ("convolution", [[0, 0]]),
        ("convolution", wide),
        ("convolution", [[10**12, 1 - 10**12]]),
        ("convolution", [[10**30, 0.5]]),
    ]
    lines = [f"show_image({name}(a, {literal(numbers)[1:-1]}))" for name, *numbers in calls]
    box.run(box.write('a = load_image("a.png")\n' + "\n".join(lines)))
    for (name, *numbers), shown in zip(calls, box.shown(), strict=True):
        expected, allowed = getattr(reference, name)(image, *numbers)
        assert distance(shown, expected) <= allowed, (name, numbers)


@pytest.mark.parametrize("flags", DEVICES)
def test_a_computed_parameter_gives_the_bytes_of_a_constant_one(box, flags):
    box.image("a.png", noise(26, 31)), box.image("b.png", noise(26, 31, 1))
    calls = {
        "gaussian_blur(a, {})": 3,
        "sharpen(a, {})": 40,
        "brightness(a, {})": -70,
        "blend(a, b, {})": 0.3,
    }
    lines = [
        f"show_image({call.format(it)})" for call, value in calls.items() for it in (value, 'read_number("")')
    ]
    source = LOAD + "\n".join(lines) + "\nshow_image(a)"
    box.run(box.write(source), *flags, stdin="".join(f"{value}\n" for value in calls.values()))
    *shown, original = box.shown()
    for constant, computed in zip(shown[::2], shown[1::2], strict=True):
        assert np.array_equal(constant, computed)
        assert not np.array_equal(constant, original)


def test_a_constant_argument_of_a_function_costs_what_a_literal_does(box):
    image = box.image("a.png", noise(9, 14))
    source = box.write("""def soften(image m, float64 r) -> image {
            if (r < 0) { return m } return gaussian_blur(m, r)
        }
        def twice(image m, int64 r) -> image { return soften(m, 2 * r) }
        a = load_image("a.png")
        show_image(gaussian_blur(a, 6)) show_image(soften(a, 6)) show_image(twice(a, 3))
        show_image(soften(a, -1)) soften(a, 501)""")
    done = box.run(source, "--device=coralnpu", check=False)
    assert "program.pic:2:61: the radius of a blur must be from 0 to 500, and is 501" in done.stderr
    *blurred, same = box.shown()
    expected, allowed = reference.gaussian_blur(image, 6)
    assert [distance(it, expected) <= allowed for it in blurred] == [True] * 3
    assert np.array_equal(same, image)
    assert {kernel["codegen"] for kernel in box.kernels()} <= TUNED
    cycles = [kernel["cycles"]["total"] for kernel in box.kernels()]
    assert cycles
    assert cycles == cycles[: len(cycles) // 3] * 3


@pytest.mark.parametrize(
    ("flags", "kernels"),
    [
        (["--device", "coralnpu://", "--device=local-task"], 1),
        (["--device=local-sync"], 0),
        (["--device=coralnpu", "--coralnpu-roofline-speedup-threshold=1e9"], 0),
    ],
)
def test_naming_the_npu_as_the_device_puts_the_ops_on_it(box, flags, kernels):
    image = box.image("a.png", noise(4, 6))
    box.run(box.write('show_image(invert(load_image("a.png")))'), *flags)
    assert np.array_equal(box.shown()[0], 255 - image)
    assert len(box.kernels()) == kernels


def test_a_result_never_overwrites_an_image_that_is_still_in_use(box):
    a, b = box.image("a.png", noise(5, 5)), box.image("b.png", noise(7, 3, 1))
    source = """def same(image m) -> image { return m }
        def keep(image m) { }
        for (i = 0 .. 2) {
            x = same(invert(a)) keep(brightness(a, 1))
            y = rotate(invert(a), 0 * i) keep(brightness(a, 2))
            keep(invert(b)) show_image(invert(a)) show_image(x) show_image(y) show_image(invert(b))
        }"""
    box.command("compile", box.write(LOAD + source), "-o", "m.vmfb")
    box.run("m.vmfb")
    for shown, image in zip(box.shown(), [a, a, a, b] * 2, strict=True):
        assert np.array_equal(shown, 255 - image)


def test_a_module_runs_tuned_code_on_images_of_any_size(box):
    calls = [("gaussian_blur", 6), ("sharpen", 40), ("invert",), ("brightness", 30), ("erode", 2)]
    lines = [f"show_image({name}({', '.join(['a', *map(str, numbers)])}))" for name, *numbers in calls]
    source = box.write('a = load_image("a.png")\n' + "\n".join(lines))
    box.command("compile", source, "-o", "npu.vmfb", ALL_ON_NPU)
    box.command("compile", source, "-o", "host.vmfb")
    (box.folder / source).unlink()
    for size in (1, 1), (49, 161):
        image = box.image("a.png", noise(*size))
        box.run("host.vmfb")
        on_host = box.shown()
        assert not box.kernels()
        box.run("npu.vmfb")
        assert {kernel["dispatch"]["layer"] for kernel in box.kernels()} == {name for name, *_ in calls}
        assert {kernel["codegen"] for kernel in box.kernels()} <= TUNED
        assert {kernel["memory"]["dtcm"]["size"] for kernel in box.kernels()} == {32768}
        for (name, *numbers), host, npu in zip(calls, on_host, box.shown(), strict=True):
            expected, allowed = getattr(reference, name)(image, *numbers)
            assert distance(host, expected) <= allowed
            assert np.array_equal(host, npu)


def test_a_large_crop_is_whole_on_the_npu_whichever_of_its_sides_are_constant(box):
    image = box.image("a.png", noise(150, 210))
    sides = ["200, 140", "200, n", "n, 140", "n, n"]
    source = "".join(f" show_image(crop(a, 3, 5, {it}))" for it in sides)
    box.run(box.write('a = load_image("a.png") n = read_number("")' + source), ALL_ON_NPU, stdin="130")
    assert len(box.kernels()) == len(sides)
    for (width, height), shown in zip(
        [(200, 140), (200, 130), (130, 140), (130, 130)], box.shown(), strict=True
    ):
        assert np.array_equal(shown, image[5 : 5 + height, 3 : 3 + width])


@pytest.mark.parametrize(("level", "kernels"), [("-O0", 7), ("-O1", 4), ("-O2", 1)])
def test_folds_and_fusion_save_kernels(box, level, kernels):
    a, b = box.image("a.png", noise(8, 8)), box.image("b.png", noise(8, 8, 1))
    source = (
        LOAD + "x = brightness(brightness(invert(invert(a)), 9), 8) show_image(diff(x, invert(diff(x, b))))"
    )
    box.run(box.write(source), level, ALL_ON_NPU)
    x = np.minimum(a.astype(int) + 17, 255)
    assert np.array_equal(box.shown()[0], np.abs(x - (255 - np.abs(x - b))))
    assert len(box.kernels()) == kernels


def test_a_threshold_that_the_npu_cannot_meet_gives_whole_images_to_the_host(box):
    source = box.write(LOAD + "show_image(invert(a))")
    table = box.command(
        "compile", source, "-o", "m.vmfb", "--layers", "--coralnpu-roofline-speedup-threshold=1e9"
    )
    assert "DxD" in table.stdout
    assert " host " in table.stdout


def test_the_stock_tools_compile_and_run_an_image_function(box):
    source = """def look(image a, image b) -> image {
        edges = edge_detect(dilate(a, 1))
        return crop(rotate(blend(brightness(diff(edges, b), 5), invert(edges), 0.5), 90), 1, 2, 8, 9)
    }"""
    a, b = np.random.default_rng(0).integers(0, 256, (2, 11, 13, 4), np.uint8)
    edges = reference.edge_detect(reference.dilate(a, 1)[0])[0]
    mixed = reference.blend(
        reference.brightness(reference.diff(edges, b)[0], 5)[0], reference.invert(edges)[0], 0.5
    )
    np.save(box.folder / "a.npy", a), np.save(box.folder / "b.npy", b)
    plugin = f"--iree-load-plugin={environment()['CORALNPU_PLUGIN']}"
    module, result = box.folder / "m.vmfb", box.folder / "y.npy"
    run = [
        stock_tool("iree-run-module"),
        f"--module={module}",
        "--function=look",
        # local-task at times hangs as it shuts down after an error.
        "--device=local-sync",
        f"--input=@{box.folder}/a.npy",
    ]
    for stage, flags in ("pic", [plugin]), ("mlir", []):
        text = box.command("compile", box.write(source), f"--emit={stage}").stdout
        assert ('"pic.edge_detect"' in text, "linalg.generic" in text) == (stage == "pic", stage == "mlir")
        execute(
            stock_tool("iree-compile"),
            *flags,
            *STOCK_HOST,
            box.folder / box.write(text, "m.mlir"),
            "-o",
            module,
        )
        execute(*run, f"--input=@{box.folder}/b.npy", f"--output=@{result}")
        assert np.load(result).dtype == np.uint8
        assert np.array_equal(np.load(result), np.rot90(mixed[0])[2:11, 1:9])
    assert "equal sizes" in execute(*run, "--input=11x12x4xi8=0", check=False).stderr
