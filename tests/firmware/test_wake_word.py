"""examples/wake_word, with published models, scores a sound as tflite-micro does."""

import os
import re
import wave
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from dev.command import CORALNPU, ROOT, execute
from dev.firmware import SANITIZERS, STRICT
from dev.tflite import input_specs, stream_tflite_micro

RATE, FRONT_END = 16000, "zoo/audio_preprocessor_int8.tflite"


@dataclass(frozen=True)
class Detector:
    classifier: str
    step_ms: int
    is_streaming: bool
    index: int
    threshold: float


#: A sweep is no word, so the score is that of "unknown", or of any voice.
DETECTORS = {
    "window": Detector("models/micro_speech.tflite", 20, False, 1, 0.3),
    "streaming": Detector("zoo/mww_vad.tflite", 10, True, 0, 0.15),
}


def sweep():
    """Two seconds, with a gliding buzz in the middle."""
    time = np.arange(2 * RATE) / RATE
    buzz = sum(np.sin(2 * np.pi * n * (180 * time - 20 * time**2)) / n for n in range(1, 25))
    noise = np.random.default_rng(0).normal(0, 10, time.shape)
    return (noise + 6000 * buzz * np.exp(-(((time - 1.3) / 0.15) ** 2))).astype(np.int16)


def write_wav(path, samples, rate=RATE, channels=1):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


@pytest.fixture(scope="module", params=DETECTORS)
def built(request, shared, tmp_path_factory):
    detector, folder = DETECTORS[request.param], tmp_path_factory.mktemp("wake_word")
    settings = {
        "FRONT_END": shared / FRONT_END,
        "CLASSIFIER": shared / detector.classifier,
        "STEP_MS": detector.step_ms,
        "STREAMING": detector.is_streaming,
        "CLASS": detector.index,
        "THRESHOLD": detector.threshold,
        "CMAKE_C_FLAGS": " ".join([*STRICT, *SANITIZERS]),
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    path = {"PATH": f"{CORALNPU.parent}:{os.environ['PATH']}"}
    execute("cmake", "-S", ROOT / "examples/wake_word", "-B", folder, *flags, env=path)
    execute("cmake", "--build", folder, env=path)
    return detector, folder / "wake_word"


def reference_scores(detector, samples, shared):
    front_end, classifier = ((shared / it).read_bytes() for it in (FRONT_END, detector.classifier))
    frames = sliding_window_view(samples, 480)[:: RATE * detector.step_ms // 1000]
    features = np.concatenate([it for [it] in stream_tflite_micro(front_end, [[it[None]] for it in frames])])
    [(shape, _)] = input_specs(classifier)
    inputs = sliding_window_view(features, np.prod(shape))[:: np.prod(shape) if detector.is_streaming else 40]
    scores = np.array(stream_tflite_micro(classifier, [[it.reshape(shape)] for it in inputs]))
    return (scores[:, 0, 0, detector.index].astype(float) - np.iinfo(scores.dtype).min) / 256


def test_a_sound_is_scored_as_by_tflite_micro(built, shared, tmp_path):
    detector, program = built
    printed = execute(program, write_wav(tmp_path / "sweep.wav", sweep())).stdout
    scores, marks = zip(*re.findall(r"^\S+ s  (\S+)(.*)$", printed, re.MULTILINE), strict=True)
    expected = reference_scores(detector, sweep(), shared)
    assert list(scores) == [f"{it:.4f}" for it in expected]
    is_above = np.convolve(expected, np.ones(5))[: len(expected)] >= 5 * detector.threshold
    rises = np.flatnonzero(np.diff(is_above.astype(int), prepend=0) == 1).tolist()
    assert rises
    assert [index for index, mark in enumerate(marks) if mark == "  wake word"] == rises


def test_a_bad_sound_is_refused(built, tmp_path):
    whole = write_wav(tmp_path / "whole.wav", sweep()).read_bytes()
    for name, data in {"text": b"hello", "header": whole[:30], "half": whole[:20000]}.items():
        (tmp_path / name).write_bytes(data)
    for path, says in {
        tmp_path / "absent": "No such file or directory",
        tmp_path / "text": "is not a WAV file",
        tmp_path / "header": "has no samples",
        tmp_path / "half": "is cut short",
        write_wav(tmp_path / "stereo", sweep(), channels=2): "is not 16-bit mono PCM",
        write_wav(tmp_path / "fast", sweep(), rate=44100): "is not sampled at 16 kHz",
        write_wav(tmp_path / "brief", sweep()[:500]): "is shorter than one input of the classifier",
    }.items():
        done = execute(built[1], path, check=False)
        assert (done.returncode, done.stdout, done.stderr) == (1, "", f"error: {path}: {says}\n")
