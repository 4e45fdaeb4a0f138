"""Builds constants that `TFLM_DECODE` expands. Each function gives the two inputs and the result for one."""

import numpy as np

from tests.imports.graph import FLOAT, INT8, UINT8

LOOK_UP, HUFFMAN, PRUNE = range(3)


def decode(graph, constants):
    inputs = [x for stream, ancillary, _ in constants for x in (stream, ancillary)]
    return graph.op("TFLM_DECODE", inputs, [result for *_, result in constants])


def packed(graph, bits, header, table, result):
    # tflite-micro reads Huffman codes by words, and a little ahead.
    stream = np.packbits([*map(int, bits), *[0] * (32 + -len(bits) % 32)])
    method, *parameters = header
    ancillary = bytes([method, 1, 0, 0, 1, *parameters]).ljust(16, b"\0") + table.tobytes()
    return graph.constant(stream, UINT8), graph.constant(list(ancillary), UINT8), result


def declare(graph, shape, dtype, axis, zero_point=0):
    """With an `axis`, each index of it has its own scale."""
    result = graph.value(shape, dtype=dtype)
    if dtype != FLOAT:
        scales = graph.rng.uniform(0.001, 0.002, 1 if axis is None else shape[axis])
        graph._quantize(result.index, scales, zero_point, axis or 0)
    return result


def look_up(graph, shape=(5, 3, 7), dtype=INT8, width=3, axis=None):
    stride, channels = 2**width - (width > 1), 1 if axis is None else shape[axis]
    table = graph.rng.uniform(-120, 120, channels * stride).astype(dtype)
    bits = "".join(f"{index:0{width}b}" for index in graph.rng.integers(0, stride, np.prod(shape)))
    return packed(graph, bits, [LOOK_UP, width, stride], table, declare(graph, shape, dtype, axis))


def pruned(graph, shape=(5, 3, 7), dtype=INT8, axis=None, zero_point=0):
    bits = graph.rng.integers(0, 2, np.prod(shape))
    table = graph.rng.uniform(-120, 120, bits.sum()).astype(dtype)
    return packed(graph, bits, [PRUNE], table, declare(graph, shape, dtype, axis, zero_point))


def huffman(graph, shape=(5, 3, 7), dtype=INT8, entry_bits=16):
    """The first table takes two bits, and its last entry leads to a second one of two bits."""
    codes = ["0", "10", "110", "1110", "1111"]
    symbols = graph.rng.integers(0, 2 ** np.iinfo(dtype).bits, len(codes))

    def entry(is_symbol, count, value):
        return (is_symbol << 4 | count) << entry_bits - 5 | int(value)

    a, b, c, d, e = (entry(1, bits, it) for bits, it in zip([1, 2, 1, 2, 2], symbols, strict=True))
    table = np.array([a, a, b, entry(0, 1, 1), c, c, d, e], f"uint{entry_bits}")
    bits = "".join(graph.rng.choice(codes, np.prod(shape)))
    header = [HUFFMAN, 1 << 4 | (entry_bits == 32)]
    return packed(graph, bits, header, table, declare(graph, shape, dtype, None))
