"""Builds ONNX networks of floats, and holds them to onnxruntime."""

import re
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node
from onnxruntime.quantization import quantize_static

from dev.command import compile_module
from tests.imports.onnx_models import model, value
from tests.support import assert_all_tuned


def reference(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


class Net:
    def __init__(self, seed=0):
        self.rng, self.nodes, self.constants, self.inputs = np.random.default_rng(seed), [], {}, {}

    def input(self, *shape):
        self.inputs[name := f"x{len(self.inputs)}"] = np.float32(self.rng.normal(0, 1, shape))
        return name

    def op(self, operator, *inputs, **attributes):
        names = [it if isinstance(it, str) else f"c{len(self.nodes)}_{i}" for i, it in enumerate(inputs)]
        self.constants |= {
            name: np.asarray(it) for name, it in zip(names, inputs, strict=True) if name is not it
        }
        self.nodes.append(make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weights(self, *shape):
        return np.float32(self.rng.normal(0, 1, shape) / np.sqrt(np.prod(shape) / shape[0]))

    def attend(self, q, k, v, heads, depth, mask=None):
        def split(x, order):
            return self.op("Transpose", self.op("Reshape", x, [0, 0, heads, depth]), perm=order)

        scores = self.op("MatMul", split(q, [0, 2, 1, 3]), split(k, [0, 2, 3, 1]))
        scores = self.op("Mul", scores, np.float32(depth**-0.5))
        shares = self.op("Softmax", scores if mask is None else self.op("Add", scores, mask), axis=-1)
        y = self.op("Transpose", self.op("MatMul", shares, split(v, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        return self.op("Reshape", y, [0, 0, heads * depth])

    def block(self, x, heads, depth, mask=None):
        width = heads * depth
        normal = self.op("LayerNormalization", x, 1 + self.weights(width), self.weights(width))
        q, k, v = (self.op("MatMul", normal, self.weights(width, width).T) for _ in "qkv")
        x = self.op("Add", x, self.attend(q, k, v, heads, depth, mask))
        wide = self.op("Gelu", self.op("MatMul", x, self.weights(2 * width, width).T))
        return self.op("Add", x, self.op("MatMul", wide, self.weights(width, 2 * width).T))

    def save(self, result, path):
        inputs = [value(name, it.shape) for name, it in self.inputs.items()]
        onnx.save(model(self.nodes, inputs, [value(result, None)], self.constants, opset=21), path)

    def quantised(self, result, folder, **options):
        """The file that onnxruntime's quantiser makes of it, and the flags that give its inputs."""
        self.save(result, path := folder / "q.onnx")
        feeds = iter([self.inputs])
        quantize_static(path, path, SimpleNamespace(get_next=lambda: next(feeds, None)), **options)
        for name, array in self.inputs.items():
            np.save(folder / name, array)
        return path, *(f"--input=@{folder / name}.npy" for name in self.inputs)

    def check(self, result, folder, *flags):
        """Gives the bytes of the constants, and those that crossed the bus."""
        self.save(result, folder / "m.onnx")
        [expected] = reference(folder / "m.onnx").run(None, self.inputs)
        module = compile_module(
            folder / "m.onnx", folder, [f"--coralnpu-dump-plan-to={folder / 'plan'}", *flags]
        )
        run = module.run(list(self.inputs.values()))
        np.testing.assert_allclose(run.outputs[0], expected, rtol=1e-5, atol=3e-5, strict=True)
        assert_all_tuned(module, run)
        constants = int(re.search(r"constants (\d+) B", (folder / "plan").read_text())[1])
        return constants, sum(record["external_bytes"] for record in run.statistics)
