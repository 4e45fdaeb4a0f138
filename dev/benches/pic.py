"""Times four .pic image ops on a 1920x1080 image beside OpenCV, and estimates their cycles on the NPU.

Times are single-threaded CPU time. Ours is that of the whole command and its worker for a loop of the op,
less that for a loop of none, so it includes calling the op and freeing its result.
"""

import argparse
import functools
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dev.command import ALL_ON_NPU, CORALNPU, Array, coralnpu, read_statistics

HEIGHT, WIDTH = 1080, 1920
ROUNDS = 3
MAX_RATIO = 3

SHARPEN = np.array([[0, -1.6, 0], [-1.6, 7.4, -1.6], [0, -1.6, 0]], np.float32)
ZEROS = cv2.BORDER_CONSTANT

#: Each op, the length of its loop, and OpenCV's call on the same RGBA pixels.
OPS: list[tuple[str, int, Callable[[Array], Any]]] = [
    ("gaussian_blur(m, 6)", 60, lambda m: cv2.GaussianBlur(m, (13, 13), 3, borderType=ZEROS)),
    ("sharpen(m, 40)", 200, lambda m: cv2.filter2D(m, -1, SHARPEN, borderType=ZEROS)),
    ("invert(m)", 1500, cv2.bitwise_not),
    ("brightness(m, 30)", 1500, lambda m: cv2.add(m, np.array([30.0, 30, 30, 0]))),
]

# A result that is passed to a function is computed, although nothing comes of it.
CHOICE = " ".join(f"if (op == {index}) {{ keep({call}) }}" for index, (call, _, _) in enumerate(OPS))
PROGRAM = f"""def keep(image m) {{ }}
m = load_image(read_string(""))
op = read_number("")
for (i = 0 .. read_number("")) {{ {CHOICE} }}
"""


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command_seconds(module: Path, op: int, count: int, *flags: str) -> float:
    before, answers = children_seconds(), f"{module.with_name('image.bmp')}\n{op}\n{count}\n"
    subprocess.run([f"{CORALNPU}", "run", f"{module}", *flags], input=answers, text=True, check=True)
    return children_seconds() - before


def our_ms(module: Path, op: int, count: int) -> float:
    return 1000 * (command_seconds(module, op, count) - command_seconds(module, op, 0)) / count


def opencv_ms(call: Callable[[], Any], count: int) -> float:
    call()
    start = time.process_time()
    for _ in range(count):
        call()
    return 1000 * (time.process_time() - start) / count


def npu_cost(module: Path, op: int) -> tuple[float, str]:
    """Estimated cycles a pixel, and the code paths."""
    file = module.with_name(f"statistics{op}.jsonl")
    command_seconds(module, op, 1, "--coralnpu_stats_format=json", f"--coralnpu_stats_file={file}")
    kernels = read_statistics(file)
    cycles = sum(kernel["cycles"]["total"] for kernel in kernels)
    return cycles / (HEIGHT * WIDTH), ", ".join(sorted({kernel["codegen"] for kernel in kernels}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-only", action="store_true", help="leave out the simulation of the NPU")
    host_only = parser.parse_args().host_only
    cv2.setNumThreads(1)
    image = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
    image[..., 3] = 255

    with tempfile.TemporaryDirectory() as name:
        source = Path(name) / "bench.pic"
        source.write_text(PROGRAM)
        cv2.imwrite(f"{name}/image.bmp", image[..., :3])
        native, portable, npu = (source.with_name(f"{it}.vmfb") for it in ("native", "portable", "npu"))
        for module, flags in (native, ["--native"]), (portable, []), (npu, [ALL_ON_NPU]):
            coralnpu("compile", source, "-o", module, *flags)

        print(f"| Op | OpenCV {cv2.__version__} | `--native` | Portable | NPU, estimated cycles a pixel |")
        print("|---|---|---|---|---|")
        ratios = []
        for op, (text, count, call) in enumerate(OPS):
            rounds = [
                (
                    opencv_ms(functools.partial(call, image), count),
                    our_ms(native, op, count),
                    our_ms(portable, op, count),
                )
                for _ in range(ROUNDS)
            ]
            theirs, *ours = map(statistics.median, zip(*rounds, strict=True))
            ratios += [ms / theirs for ms in ours]
            cells = [f"`{text}`", f"{theirs:.2f} ms", *(f"{ms:.2f} ms ({ms / theirs:.1f}x)" for ms in ours)]
            cells.append("-" if host_only else "{:.1f} ({})".format(*npu_cost(npu, op)))
            print(f"| {' | '.join(cells)} |", flush=True)
    if max(ratios) > MAX_RATIO:
        sys.exit(f"error: an op takes more than {MAX_RATIO} times OpenCV's time")


if __name__ == "__main__":
    main()
