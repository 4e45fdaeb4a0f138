"""Runs .pic programs in a scratch folder, and reads what they leave there."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dev.command import ALL_ON_NPU, CORALNPU, read_statistics

DEVICES = [pytest.param((), id="host"), pytest.param((ALL_ON_NPU,), id="npu")]


def noise(height, width, seed=0):
    """RGB noise with a white and a black patch, so that sums reach both ends of their range."""
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    pixels[: height // 3, : width // 3] = 255
    pixels[height - height // 4 :, : width // 4] = 0
    return pixels


def read_rgb(path):
    with Image.open(path) as image:
        assert image.mode == "RGB"
        return np.asarray(image)


def distance(a, b):
    assert a.shape == b.shape
    return int(np.abs(a.astype(int) - b).max())


@dataclass
class Sandbox:
    folder: Path

    def write(self, text, name="program.pic"):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def image(self, name, pixels):
        Image.fromarray(pixels).save(self.folder / name)
        return pixels

    def command(self, *words, stdin="", check=True):
        kept = {
            k: v for k, v in os.environ.items() if k == "CORALNPU_IREE_BIN" or not k.startswith("CORALNPU_")
        }
        cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
        env = kept | {"HOME": str(self.folder), "XDG_CACHE_HOME": str(cache)}
        done = subprocess.run(
            [CORALNPU, *words], cwd=self.folder, env=env, input=stdin.encode(), capture_output=True
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert not check or (done.returncode, done.stderr) == (0, ""), done.stderr
        return done

    def run(self, name, *flags, **options):
        for stale in [*self.folder.glob("out/*.png"), *self.folder.glob("statistics.jsonl")]:
            stale.unlink()
        statistics = ["--coralnpu_stats_format=json", "--coralnpu_stats_file=statistics.jsonl"]
        return self.command("run", name, "--show-dir=out", *statistics, *flags, **options)

    def shown(self):
        count = len(list(self.folder.glob("out/*")))
        return [read_rgb(self.folder / f"out/{index}.png") for index in range(count)]

    def kernels(self):
        return read_statistics(self.folder / "statistics.jsonl")

    def json(self, name):
        return json.loads((self.folder / name).read_text())
