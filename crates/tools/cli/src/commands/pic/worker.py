"""Holds the images of a .pic program in the stock IREE runtime, and calls its image functions.

worker.rs starts it with the runtime library's path. Each request and each reply is a line of JSON, which the
bytes of an image may follow.
"""

import json
import os
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import iree.runtime._binding as rt
else:
    # The package around these bindings takes half a second to import.
    from iree._runtime_libs import _runtime as rt

Json = dict[str, Any]
Bytes = NDArray[np.uint8]
View = rt.HalBufferView


def pixels_of(image: View) -> Bytes:
    """The image's own memory, not a copy."""
    pixels: Bytes = image.map().asarray(image.shape, np.dtype(np.uint8))
    return pixels


def copy_window(window: Bytes, image: Bytes, top: int, left: int, fill: int) -> None:
    """Fills `window` with the part of `image` from (top, left) on, and with `fill` outside the image."""
    first_row, first_column = max(-top, 0), max(-left, 0)
    inside = image[max(top, 0) : top + window.shape[0], max(left, 0) : left + window.shape[1]]
    end_row, end_column = first_row + inside.shape[0], first_column + inside.shape[1]
    window[first_row:end_row, first_column:end_column] = inside
    window[:first_row] = window[end_row:] = window[:, :first_column] = window[:, end_column:] = fill


class Worker:
    def __init__(self, module: str, device: str) -> None:
        instance = rt.VmInstance()
        self.driver = rt.get_cached_hal_driver(device)
        self.device = self.driver.create_device_by_uri(device)
        self.module = rt.VmModule.mmap(instance, module)
        self.context = rt.VmContext(instance, [rt.create_hal_module(instance, self.device), self.module])
        self.images: dict[int, View] = {}
        # The images whose buffer no other shares. A function without storage may return its operand's.
        self.unshared: set[int] = set()

    def allocate(self, shape: list[int], element: Any = rt.HalElementType.UINT_8, width: int = 1) -> View:
        memory = rt.MemoryType.DEVICE_LOCAL | rt.MemoryType.HOST_VISIBLE
        usage = rt.BufferUsage.DEFAULT | rt.BufferUsage.MAPPING
        buffer = self.device.allocator.allocate_buffer(memory, usage, int(np.prod(shape)) * width)
        return View(buffer, shape, element)

    def argument(self, kind: Any, operand: Any, tile: list[int] | None, top: int, left: int) -> Any:
        if kind == "integer":
            return int(operand)
        if kind == "float":
            return float(operand)
        if kind == "weights":
            weights = np.array(operand, np.int32)
            view = self.allocate(list(weights.shape), rt.HalElementType.SINT_32, weights.itemsize)
            view.map().asarray(weights.shape, weights.dtype)[...] = weights
            return view
        image, margin = self.images[operand], kind["image"]
        if tile is None and not any(margin["rows"] + margin["columns"]):
            return image
        height, width = tile or image.shape[:2]
        window = self.allocate([height + sum(margin["rows"]), width + sum(margin["columns"]), 4])
        top, left = top - margin["rows"][0], left - margin["columns"][0]
        copy_window(pixels_of(window), pixels_of(image), top, left, margin["fill"])
        return window

    def call(
        self, function: Json, operands: list[Any], top: int = 0, left: int = 0, storage: View | None = None
    ) -> View:
        arguments, results = rt.VmVariantList(len(operands) + 1), rt.VmVariantList(1)
        for kind, operand in zip(function["arguments"], operands, strict=True):
            value = self.argument(kind, operand, function["tile"], top, left)
            if isinstance(value, int):
                arguments.push_int(value)
            elif isinstance(value, float):
                arguments.push_float(value)
            else:
                arguments.push_ref(value)
        if storage is not None:
            arguments.push_ref(storage.get_buffer())  # type: ignore[arg-type]  # IREE's stubs omit it.
        callee = self.module.lookup_function(function["name"])
        if callee is None:
            raise LookupError(f"the module is damaged: it has no function {function['name']}")
        self.context.invoke(callee, arguments, results)
        result: View = results.get_as_object(0, View)
        return result

    def apply(self, function: Json, operands: list[Any]) -> View:
        if function["tile"] is None:
            return self.call(function, operands)
        tile_height, tile_width = function["tile"]
        result = self.allocate(self.images[operands[0]].shape)
        pixels = pixels_of(result)
        for top in range(0, pixels.shape[0], tile_height):
            for left in range(0, pixels.shape[1], tile_width):
                tile = self.call(function, operands, top, left)
                place = pixels[top : top + tile_height, left : left + tile_width]
                place[...] = pixels_of(tile)[: place.shape[0], : place.shape[1]]
        return result

    def free(self, names: list[int], shape: list[int] | None) -> View | None:
        """Gives one of the freed images, if any has this shape and can be written over."""
        freed = {name: self.images.pop(name) for name in names}
        spare = next((it for name, it in freed.items() if name in self.unshared and it.shape == shape), None)
        self.unshared.difference_update(names)
        return spare

    def serve(self, request: Json, requests: Any, replies: BinaryIO) -> None:
        name, function, operands = request["image"], request.get("function", {}), request.get("operands", [])
        shape = self.images[operands[0]].shape if function.get("takes_storage") else None
        spare = self.free(request["free"], shape)
        if "size" in request:
            self.images[name] = self.allocate([*request["size"], 4])
            requests.readinto(pixels_of(self.images[name]).data)
        elif shape:
            self.images[name] = self.call(function, operands, storage=spare or self.allocate(shape))
            self.unshared.add(name)
        elif function:
            self.images[name] = self.apply(function, operands)
            kinds = zip(function["arguments"], operands, strict=True)
            self.unshared.difference_update(operand for kind, operand in kinds if "image" in kind)
        reply(replies, {"size": self.images[name].shape[:2]})
        if "get" in request:
            replies.write(pixels_of(self.images[name]).data)


def reply(replies: BinaryIO, message: Json) -> None:
    replies.write(json.dumps(message).encode() + b"\n")


def main() -> None:
    # Whatever a library prints must not be taken for a reply.
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    rt.parse_flags(f"--executable_plugin={sys.argv[1]}")
    worker = Worker(**json.loads(requests.readline()))
    reply(replies, {"size": [0, 0]})
    replies.flush()
    while line := requests.readline():
        worker.serve(json.loads(line), requests, replies)
        replies.flush()


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(f"{error}" or type(error).__name__)
