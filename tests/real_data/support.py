"""Small models that take pictures and sounds, with TFLite's metadata."""

import io
import zipfile

import flatbuffers
import numpy as np
from PIL import Image

from dev.command import coralnpu
from dev.tflite import Model, Quantization, Weights, Window, read_model, schema

UNIT = Quantization(1 / 127.5, -1)
#: The classes of `camera`.
COLOURS = ["red", "green", "blue"]


def table(builder, fields):
    """`fields` has, by position, the offset of a part or a pair of a scalar's type and value."""
    builder.StartObject(max(fields) + 1)
    for slot, value in fields.items():
        kind, value = value if isinstance(value, tuple) else ("UOffsetTRelative", value)
        getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
    return builder.EndObject()


def tables(builder, *offsets):
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def with_metadata(contents, mean=(), std=(), rate=0, labels=""):
    b = flatbuffers.Builder(0)
    scaling = table(b, {0: b.CreateNumpyVector(np.float32(mean)), 1: b.CreateNumpyVector(np.float32(std))})
    sound = table(b, {0: ("Uint8", 4), 1: table(b, {0: ("Uint32", rate)})})
    given = table(b, {3: sound, 4: tables(b, table(b, {0: ("Uint8", 1), 1: scaling}))})
    taken = table(b, {6: tables(b, table(b, {0: b.CreateString("names.txt"), 2: ("Int8", 2)}))})
    b.Finish(table(b, {3: tables(b, table(b, {2: tables(b, given), 3: tables(b, taken)}))}), b"M001")
    model, buffer, entry = read_model(contents), schema.BufferT(), schema.MetadataT()
    buffer.data, entry.name, entry.buffer = list(b.Output()), "TFLITE_METADATA", len(model.buffers)
    model.buffers, model.metadata = [*model.buffers, buffer], [entry]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    file = io.BytesIO(bytes(builder.Output()))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("names.txt", labels)
    return file.getvalue()


def camera(labels=None):
    """Tells which of `COLOURS` a picture of 16x12 has most of. With `labels` it has metadata."""
    model = Model()
    x = model.pool("mean", model.input("picture", (1, 12, 16, 3), UNIT), "AVERAGE", (12, 16), Window())
    weights = Weights(np.eye(3, dtype=np.int8) * 100, np.array([0.03]), np.zeros(3, np.int32))
    x = model.dense("dense", x, weights, Quantization(0.03, 0), "NONE")
    contents = model.serialize([model.softmax("colour", x)])
    return contents if labels is None else with_metadata(contents, [127.5], [127.5], labels="\n".join(labels))


def photo(size=(16, 12), seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(noise).resize(size, Image.BICUBIC)


def quantised(reals, quantization=UNIT, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.clip(np.round(reals / quantization.scale) + quantization.zero_point, limits.min, limits.max)


def compiled(folder, name, contents):
    (source := folder / name).write_bytes(contents)
    coralnpu("compile", source, "-o", source.with_suffix(".vmfb"))
    return source.with_suffix(".vmfb")


def prepared(module, file, *flags):
    coralnpu("prepare", module, f"--input=@{file}", f"--output=@{file}.npy", *flags)
    return np.load(f"{file}.npy")
