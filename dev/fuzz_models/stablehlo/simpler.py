"""The ways to make a network smaller."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dev.fuzz_models.stablehlo import reals
from dev.fuzz_models.stablehlo.network import SOURCES, Layer, Network

#: Choices without which a layer makes no sense, or which only name its random values.
ESSENTIAL = {"op", "inputs", "seed", "shape", "amounts", "order", "axis"}


def with_layer(network: Network, index: int, layer: Layer) -> Network:
    layers = (*network.layers[:index], layer, *network.layers[index + 1 :])
    return replace(network, layers=layers).keeping(network.outputs)


def fewer_layers(network: Network) -> Iterator[Network]:
    """Ends it sooner, or starts it later."""
    outputs, half = network.outputs, len(network.outputs) // 2
    yield from (network.keeping(part) for part in (outputs[:half], outputs[half:]))
    yield from (network.keeping([index]) for index in range(len(network.layers)))
    yield from (network.keeping(set(outputs) - {index}) for index in outputs)
    for index, (layer, value) in reversed(
        list(enumerate(zip(network.layers, reals.evaluate(network), strict=True)))
    ):
        if layer.op != "input":
            span = (round(float(value.min()), 3), round(float(value.max()), 3))
            yield with_layer(network, index, Layer("input", (), layer.seed, value.shape, span))


def smaller(size: int) -> list[int]:
    return sorted({1, (size + 1) // 2, size - 1} - {0, size})


def fewer_elements(network: Network) -> Iterator[Network]:
    """Equal sizes change together, since those of a branch must agree."""
    sizes = {size for layer in network.layers for size in (*layer.shape, layer.units)}
    for old in sorted(sizes, reverse=True):
        for new in smaller(old):
            layers = [
                replace(it, shape=tuple(new if size == old else size for size in it.shape))
                if it.op in SOURCES
                else replace(it, units=new if it.units == old else it.units)
                for it in network.layers
            ]
            yield replace(network, layers=tuple(layers))


def plainer_layers(network: Network) -> Iterator[Network]:
    for index, layer in enumerate(network.layers):
        for name in sorted(layer.choices().keys() - ESSENTIAL):
            change: dict[str, Any] = {name: getattr(Layer(layer.op), name)}
            yield with_layer(network, index, replace(layer, **change))


def is_valid(network: Network) -> bool:
    try:
        values = reals.evaluate(network)
    except ValueError:
        return False
    divisible = all(values[it.inputs[0]].shape[-1] % it.groups == 0 for it in network.layers if it.inputs)
    return divisible and bool(network.outputs)


def simpler(network: Network) -> Iterator[Network]:
    return (
        it for way in (fewer_layers, plainer_layers, fewer_elements) for it in way(network) if is_valid(it)
    )
