"""Dimensions whose length is known only at run time, up to a bound. Each result is onnxruntime's.

`TRANSFORMER_SEEDS=N` draws more models.
"""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from dev.command import RVV_ONLY, compile_module, coralnpu
from dev.firmware import export
from tests.imports.onnx_models import model, value
from tests.imports.onnx_net import Net, reference
from tests.support import assert_all_tuned, assert_one_line_failure


class Dynamic(Net):
    """The shape of an input has names in it."""

    def input(self, *shape):
        self.inputs[name := f"x{len(self.inputs)}"] = shape
        return name

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def shape(self, *sizes):
        parts = [self.op("Unsqueeze", it, [0]) if isinstance(it, str) else [it] for it in sizes]
        return self.op("Concat", *parts, axis=0)

    def save(self, results, folder, opset=21):
        inputs = [value(name, shape) for name, shape in self.inputs.items()]
        outputs = [value(it, None) for it in results]
        onnx.save(model(self.nodes, inputs, outputs, self.constants, opset), folder / "m.onnx")
        return folder / "m.onnx"

    def feed(self, **lengths):
        shapes = {name: [lengths.get(it, it) for it in shape] for name, shape in self.inputs.items()}
        return {name: np.float32(self.rng.normal(0, 1, shape)) for name, shape in shapes.items()}

    def check(self, results, folder, bounds, cases, *flags, opset=21):
        """Gives the cycles of each case."""
        path, cycles = self.save(results, folder, opset), []
        module = compile_module(
            path, folder, [*(f"--dim={name}=..{it}" for name, it in bounds.items()), *flags]
        )
        for lengths in cases:
            feed = self.feed(**lengths)
            run = module.run(list(feed.values()), results=len(results))
            for got, expected in zip(run.outputs, reference(path).run(None, feed), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-5, atol=3e-5, strict=True)
            # IREE pads and cuts with general code where that is no plain copy.
            assert_all_tuned(module, run, {"rvv", "zvt", "general"})
            assert all("memcpy" in it["name"] for it in module.placement if it["codegen"] == "general")
            cycles.append(sum(record["cycles"]["total"] for record in run.statistics))
        return cycles


def lengths(*each):
    return [{"n": it} for it in each]


def test_an_encoder_takes_the_cycles_of_its_length(tmp_path):
    net = Dynamic()
    y = net.block(net.input(1, "n", 32), 2, 16)
    _, short, _, long = net.check([y], tmp_path, {"n": 96}, lengths(1, 16, 37, 96))
    assert short < long / 4


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRANSFORMER_SEEDS", "4"))))
def test_a_random_encoder(seed, tmp_path):
    net = Dynamic(seed)
    heads, depth, batch, bound = (int(net.rng.integers(*it)) for it in [(1, 5), (2, 25), (2, 4), (2, 130)])
    x = net.input("b" if seed % 2 else 1, "n", heads * depth)
    y = net.block(x, heads, depth, net.input(1, 1, 1, "n") if seed % 3 == 0 else None)
    ends = [y, net.op("ReduceMean", y, [1]), net.op("Gather", y, 0, axis=1), net.op("Gather", y, -1, axis=1)]
    cases = [
        {"b": int(net.rng.integers(1, batch + 1)), "n": int(it)} for it in net.rng.integers(1, bound + 1, 3)
    ]
    flags = [f"--coralnpu-dtcm-size-kb={net.rng.choice([10, 32])}", *([RVV_ONLY] * (net.rng.random() < 0.25))]
    net.check(
        [ends[net.rng.integers(4)]],
        tmp_path,
        {"n": bound} | ({"b": batch} if seed % 2 else {}),
        cases,
        *flags,
    )


def test_a_batch_of_images(tmp_path):
    net = Dynamic()
    y = net.op("Relu", net.op("Conv", net.input("n", 3, 12, 12), net.weights(16, 3, 3, 3), pads=[1] * 4))
    y = net.op("Flatten", net.op("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]))
    y = net.op("Softmax", net.op("Gemm", y, net.weights(10, 576), transB=1))
    one, _, many = net.check([y], tmp_path, {"n": 8}, lengths(1, 3, 8))
    assert one < many / 2


@pytest.mark.parametrize("new", [1, 3])
def test_a_cache_of_keys_and_values_grows(new, tmp_path):
    net = Dynamic()
    q, past = net.input(1, new, 16), [net.input(1, "n", 16) for _ in "kv"]
    first = net.size(past[0], 1)
    places = net.op("Range", first, net.op("Add", first, new), 1)
    q = net.op("Add", q, net.op("Gather", net.weights(64, 16), places))
    k, v = (net.op("Concat", it, net.op("MatMul", q, net.weights(16, 16)), axis=1) for it in past)
    y = net.attend(q, k, v, 2, 8, net.input(1, 1, 1, "all"))
    cases = [{"n": it, "all": it + new} for it in (1, 7, 8, 64 - new)]
    short, *_, long = net.check([y, k, v], tmp_path, {"n": 64, "all": 64}, cases)
    assert short < long


def test_shapes_that_a_model_computes(tmp_path):
    net = Dynamic()
    x = net.input("b", "n", 12)
    batch, steps = net.size(x, 0), net.size(x, 1)
    table = net.op("Slice", net.weights(1, 20, 12), [0], net.shape(steps), [1])
    rows = net.op("Reshape", net.op("Add", x, table), net.shape(net.op("Mul", batch, steps), 12))
    y = net.op("Reshape", net.op("MatMul", rows, net.weights(12, 6)), net.shape(batch, steps, 2, -1))
    square = net.op(
        "ConstantOfShape", net.shape(steps, steps), value=onnx.numpy_helper.from_array(np.float32([1]))
    )
    counts = net.op("ReduceSum", net.op("Trilu", square), [1], keepdims=0)
    places = net.op("Cast", net.op("Range", 2, net.op("Add", steps, 2), 1), to=TensorProto.FLOAT)
    scaled = net.op("Div", net.op("Add", counts, places), net.op("Cast", steps, to=TensorProto.FLOAT))
    spread = net.op("Expand", scaled, net.shape(batch, 1))
    net.check(
        [y, spread], tmp_path, {"b": 3, "n": 18}, [{"b": 1, "n": 16}, {"b": 3, "n": 5}, {"b": 2, "n": 1}]
    )


def test_each_reduction_leaves_the_padding_out(tmp_path):
    net = Dynamic()
    x = net.input(3, "n", 5)
    above, below = net.op("Add", x, np.float32(9)), net.op("Sub", x, np.float32(9))
    results = [
        net.op(f"Reduce{it}", above, [1]) for it in ("Min", "Sum", "Mean", "L1", "L2", "SumSquare", "LogSum")
    ]
    results += [
        net.op("ReduceMax", below),
        net.op("LogSoftmax", below, axis=1),
        net.op("Softmax", below, axis=1),
    ]
    net.op("DynamicQuantizeLinear", above)
    net.nodes[-1].output.extend(["scale", "zero"])
    net.check([*results, "scale"], tmp_path, {"n": 40}, lengths(1, 9, 40))


@pytest.mark.parametrize("is_causal", [0, 1])
def test_the_attention_operator(is_causal, tmp_path):
    net = Dynamic()
    y = net.op("Attention", *(net.input(1, 2, "n", 8) for _ in "qkv"), is_causal=is_causal)
    net.check([y], tmp_path, {"n": 32}, lengths(1, 11, 32), opset=23)


def test_firmware_takes_padded_tensors_and_the_length(tmp_path):
    net = Dynamic()
    path = net.save([net.block(net.input(1, "n", 16), 2, 8)], tmp_path)
    [x] = net.feed(n=11).values()
    padded = np.pad(x, [(0, 0), (0, 21), (0, 0)], constant_values=np.nan)
    [[y]] = export(path, tmp_path / "out", "--dim=n=..32").run([padded, np.array(11, np.int32)], 1).outputs
    np.testing.assert_allclose(y[:, :11], reference(path).run(None, {"x0": x})[0], rtol=0, atol=3e-5)


@pytest.mark.parametrize(("sizes", "cause"), [((21, 21), "1 to 20"), ((4, 5), "differ")])
def test_a_length_that_cannot_be_is_an_error(sizes, cause, tmp_path):
    net = Dynamic()
    path = net.save([net.op("Add", net.input(1, "n"), net.input(1, "n"))], tmp_path)
    done = coralnpu("run", path, "--dim=n=..20", *(f"--input=1x{it}xf32=1" for it in sizes), check=False)
    assert_one_line_failure(done, '"n"', cause)


@pytest.mark.parametrize(
    "node",
    [
        lambda net, x: net.op("CumSum", x, 1, reverse=1),
        lambda net, x: net.op("Reshape", x, [1, 16, -1]),
        lambda net, x: net.op("Slice", x, [1], [5], [1]),
        lambda net, x: net.op("Concat", x, x, axis=1),
        lambda net, x: net.op("Conv", net.op("Transpose", x, perm=[0, 2, 1]), net.weights(2, 16, 3)),
    ],
)
def test_an_operator_that_would_take_in_the_padding_is_refused(node, tmp_path):
    net = Dynamic()
    path = net.save([node(net, net.input(1, "n", 16))], tmp_path)
    done = coralnpu("compile", path, "--dim=n=..16", "-o", tmp_path / "m.vmfb", check=False)
    assert_one_line_failure(done, net.nodes[-1].op_type, "known only at run time", "--dim")
