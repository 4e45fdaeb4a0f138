"""A bf16 network as the checker takes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dev.command import Array
from dev.fuzz_models.case import Expected, Place
from dev.fuzz_models.stablehlo.network import Network
from dev.fuzz_models.stablehlo.simpler import simpler
from dev.fuzz_models.stablehlo.write import Writer


@dataclass(frozen=True)
class Program:
    network: Network

    def describe(self) -> list[tuple[str, Place]]:
        return [(layer.op, Place.TUNED) for layer in self.network.layers]

    def write(self, folder: Path) -> tuple[Path, list[Array]]:
        writer = Writer(self.network)
        return writer.function.finish([output.value for output in writer.outputs], folder)[:2]

    def expected(self) -> list[Expected]:
        outputs = zip(self.network.outputs, Writer(self.network).outputs, strict=True)
        return [Expected(index, output.value.data, output.high) for index, output in outputs]

    def beside(self, others: Sequence["Program"]) -> "Program":
        layers, outputs = list(self.network.layers), list(self.network.outputs)
        for network in (other.network for other in others):
            start = len(layers)
            layers += [replace(it, inputs=tuple(start + at for at in it.inputs)) for it in network.layers]
            outputs += [start + at for at in network.outputs]
        return Program(Network(tuple(layers), tuple(outputs)))

    def exposed(self) -> "Program":
        return Program(self.network.keeping(range(len(self.network.layers))))

    def simpler(self) -> Iterator["Program"]:
        return map(Program, simpler(self.network))
