"""Compiles MobileNetV2 from TFLite, classifies a picture on the NPU, and checks it with tflite-micro."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from dev.tflite import input_specs, read_model, run_tflite_micro
from examples.mobilenet_v2.common import Array, main, run_on_npu


def classify(model: Path, picture: Array, module: Path) -> Array:
    command = ["compile", str(model), "-o", str(module)]
    if status := subprocess.call([sys.executable, "-m", "coralnpu", *command]):
        sys.exit(status)

    contents = model.read_bytes()
    [(_, dtype), *_] = input_specs(contents)
    if dtype.kind == "f":
        raise ValueError(f"{model}: is not quantised")
    graph = read_model(contents).subgraphs[0]
    given, taken = (graph.tensors[index].quantization for index in (graph.inputs[0], graph.outputs[0]))
    stored = np.round(picture / given.scale[0]) + given.zeroPoint[0]
    x = stored.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    scores = run_on_npu(module, x)
    np.testing.assert_array_equal(scores, run_tflite_micro(contents, [x])[0])
    print(f"All {scores.size} scores equal tflite-micro's.")
    probabilities: Array = (scores[0].astype(np.float32) - taken.zeroPoint[0]) * taken.scale[0]
    return probabilities


if __name__ == "__main__":
    main(classify, __doc__)
