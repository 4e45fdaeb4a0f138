"""Trains the digit classifier in NumPy, quantises it to int8, and writes it and its test data.

Run `python -m examples.digits.train` from the repository's root, with third_party/train.txt installed.
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from dev.command import Array
from dev.tflite import Model, Quantization, Weights, Window, run_tflite_micro

HERE = Path(__file__).parent
TRAINING_IMAGES = 1400
EPOCHS, BATCH, LEARNING_RATE = 60, 50, 3e-3
PIXELS = Quantization(1 / 255, -128)

#: The shape of each layer's weights, in TFLite's layout, and the axis of its output channels.
LAYERS = {
    "conv": ((16, 3, 3, 1), 0),
    "depthwise": ((1, 3, 3, 16), 3),
    "pointwise": ((32, 1, 1, 16), 0),
    "dense": ((10, 4 * 4 * 32), 0),
}

Arrays = dict[str, Array]


def patches(images: Array) -> Array:
    """The 3x3 neighbourhood of each pixel, as [image, y, x, channel, dy, dx]."""
    return sliding_window_view(np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), axis=(1, 2))


def forward(p: Arrays, images: Array) -> Arrays:
    """The result of each layer."""
    conv = np.maximum(np.einsum("nyxcij,oijc->nyxo", patches(images), p["conv"]) + p["conv/bias"], 0)
    depthwise = np.einsum("nyxcij,ijc->nyxc", patches(conv), p["depthwise"][0]) + p["depthwise/bias"]
    depthwise = np.maximum(depthwise, 0)
    pointwise = np.maximum(depthwise @ p["pointwise"][:, 0, 0].T + p["pointwise/bias"], 0)
    pool = pointwise.reshape(-1, 4, 2, 4, 2, 32).max(axis=(2, 4))
    dense = pool.reshape(len(images), -1) @ p["dense"].T + p["dense/bias"]
    return {"conv": conv, "depthwise": depthwise, "pointwise": pointwise, "pool": pool, "dense": dense}


def gradients(p: Arrays, images: Array, labels: Array) -> Arrays:
    """The gradient of the mean cross-entropy."""
    a = forward(p, images)
    odds = np.exp(a["dense"] - a["dense"].max(axis=1, keepdims=True))
    dense = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    pool = (dense @ p["dense"]).reshape(a["pool"].shape)
    winners = (a["pointwise"] == a["pool"].repeat(2, 1).repeat(2, 2)) & (a["pointwise"] > 0)
    pointwise = pool.repeat(2, 1).repeat(2, 2) * winners
    depthwise = pointwise @ p["pointwise"][:, 0, 0] * (a["depthwise"] > 0)
    conv = np.einsum("nyxcij,ijc->nyxc", patches(depthwise), p["depthwise"][0, ::-1, ::-1]) * (a["conv"] > 0)
    errors = {"conv": conv, "depthwise": depthwise, "pointwise": pointwise, "dense": dense}
    return {f"{name}/bias": e.reshape(-1, e.shape[-1]).sum(axis=0) for name, e in errors.items()} | {
        "conv": np.einsum("nyxcij,nyxo->oijc", patches(images), conv),
        "depthwise": np.einsum("nyxcij,nyxc->ijc", patches(a["conv"]), depthwise)[None],
        "pointwise": np.einsum("nyxc,nyxo->oc", a["depthwise"], pointwise)[:, None, None],
        "dense": dense.T @ a["pool"].reshape(len(images), -1),
    }


def train(images: Array, labels: Array, rng: np.random.Generator) -> Arrays:
    """Adam, from He's initialisation."""
    p: Arrays = {}
    for name, (shape, axis) in LAYERS.items():
        p[name] = rng.normal(0, np.sqrt(2 * shape[axis] / np.prod(shape)), shape)
        p[f"{name}/bias"] = np.zeros(shape[axis])
    mean = {name: np.zeros_like(value) for name, value in p.items()}
    square = {name: np.zeros_like(value) for name, value in p.items()}
    batches = np.concatenate([rng.permutation(len(images)) for _ in range(EPOCHS)]).reshape(-1, BATCH)
    for step, batch in enumerate(batches, 1):
        rate = LEARNING_RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for name, gradient in gradients(p, images[batch], labels[batch]).items():
            mean[name] += 0.1 * (gradient - mean[name])
            square[name] += 0.001 * (gradient**2 - square[name])
            p[name] -= rate * mean[name] / (np.sqrt(square[name]) + 1e-8)
    return p


def covering(values: Array) -> Quantization:
    low, high = min(values.min(), 0), max(values.max(), 0)
    scale = float(high - low) / 255
    return Quantization(scale, round(-128 - low / scale))


def quantise(p: Arrays, images: Array) -> bytes:
    """The int8 model, with the range of each activation measured on `images`."""
    ranges = {name: covering(values) for name, values in forward(p, images).items()}

    def weights(name: str, incoming: Quantization) -> Weights:
        values, axis = p[name], LAYERS[name][1]
        others = None if name == "dense" else tuple(set(range(values.ndim)) - {axis})
        scales = np.abs(values).max(axis=others, keepdims=True) / 127
        bias = np.round(p[f"{name}/bias"] / (scales.ravel() * incoming.scale)).astype(np.int32)
        return Weights(np.round(values / scales).astype(np.int8), scales.ravel(), bias)

    model, same = Model(), Window(same=True)
    x = model.input("image", (1, 8, 8, 1), PIXELS)
    for name, layer in (("conv", model.conv), ("depthwise", model.depthwise), ("pointwise", model.conv)):
        x = layer(name, x, weights(name, x.quantization), same, ranges[name], "RELU")
    x = model.pool("pool", x, "MAX", (2, 2), Window(stride=(2, 2)))
    scores = model.dense("dense", x, weights("dense", x.quantization), ranges["dense"], "NONE")
    return model.serialize([model.argmax("digit", scores), scores])


def main() -> None:
    digits, rng = load_digits(), np.random.default_rng(0)
    images, labels = digits.images[..., None] / 16, digits.target
    training, held_out = np.split(rng.permutation(len(images)), [TRAINING_IMAGES])
    model = quantise(train(images[training], labels[training], rng), images[training])
    (HERE / "digits.tflite").write_bytes(model)

    inputs = np.round(images[held_out, None] / PIXELS.scale + PIXELS.zero_point).astype(np.int8)
    answers = np.array([run_tflite_micro(model, [image])[0].item() for image in inputs])
    print(
        f"{(answers == labels[held_out]).sum()} of {len(held_out)} held-out images are right on tflite-micro"
    )
    np.save(HERE / "seven.npy", inputs[labels[held_out] == 7][0])
    np.savez_compressed(HERE / "held_out.npz", inputs=inputs, labels=labels[held_out].astype(np.uint8))


if __name__ == "__main__":
    main()
