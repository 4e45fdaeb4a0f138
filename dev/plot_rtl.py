"""Draws docs/rtl_kernels.svg from docs/rtl_kernels.csv: `python -m dev.plot_rtl`."""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

DOCS = Path(__file__).resolve().parent.parent / "docs"
PANEL = 300
TOP = 50
DECADES = range(1, 7)
DECADE_LABELS = dict(zip(DECADES, ["10", "100", "1k", "10k", "100k", "1M"], strict=True))
ERROR_LIMIT = 10
COLOURS = {"rvv": "#0b62a4", "general": "#d9730d"}
LEGEND = {"rvv": "tuned code", "general": "general path"}


@dataclass(frozen=True)
class Kernel:
    codegen: str
    estimate: int
    rtl: int


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> None:
    values = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
        for name, value in attributes.items()
    }
    SubElement(parent, tag, values).text = text


def across(cycles: float) -> float:
    """Where a cycle count lies on a logarithmic axis, from 0 to 1."""
    return (math.log10(cycles) - DECADES[0]) / (DECADES[-1] - DECADES[0])


def panel(
    svg: Element,
    left: float,
    title: str,
    ticks: dict[str, float],
    height: Callable[[Kernel], float],
    kernels: list[Kernel],
) -> None:
    """Plots `height`, from 0 to 1, against cycles on the RTL. A kernel with no error lies on the line."""
    bottom = TOP + PANEL
    add(svg, "text", title, x=left + PANEL / 2, y=TOP - 12, text_anchor="middle", font_weight="bold")
    add(svg, "text", "cycles on the RTL", x=left + PANEL / 2, y=bottom + 38, text_anchor="middle")
    for decade in DECADES:
        x = left + PANEL * across(10**decade)
        add(svg, "line", x1=x, x2=x, y1=TOP, y2=bottom, stroke="#ddd")
        add(svg, "text", DECADE_LABELS[decade], x=x, y=bottom + 18, text_anchor="middle")
    for label, place in ticks.items():
        y = bottom - PANEL * place
        add(svg, "line", x1=left, x2=left + PANEL, y1=y, y2=y, stroke="#ddd")
        add(svg, "text", label, x=left - 6, y=y + 4, text_anchor="end")
    y1, y2 = (bottom - PANEL * height(Kernel("", 10**d, 10**d)) for d in (DECADES[0], DECADES[-1]))
    add(svg, "line", x1=left, x2=left + PANEL, y1=y1, y2=y2, stroke="#555")
    for kernel in kernels:
        x, y = left + PANEL * across(kernel.rtl), bottom - PANEL * height(kernel)
        add(svg, "circle", cx=x, cy=y, r=3, fill=COLOURS[kernel.codegen], fill_opacity=0.6)


def main() -> None:
    with (DOCS / "rtl_kernels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    kernels = [Kernel(row["codegen"], int(row["estimated_cycles"]), int(row["rtl_cycles"])) for row in rows]
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox="0 0 800 400")
    svg.attrib |= {"font-family": "sans-serif", "font-size": "12"}
    add(svg, "rect", width="100%", height="100%", fill="white")
    decades = {DECADE_LABELS[decade]: across(10**decade) for decade in DECADES}
    panel(svg, 75, "Estimated cycles", decades, lambda kernel: across(kernel.estimate), kernels)

    def place(percent: float) -> float:
        return 0.5 + percent / (2 * ERROR_LIMIT)

    errors = {f"{percent}%": place(percent) for percent in range(-ERROR_LIMIT, ERROR_LIMIT + 1, 5)}
    panel(svg, 460, "Error of the estimate", errors, lambda k: place(100 * (k.estimate / k.rtl - 1)), kernels)
    for line, (codegen, name) in enumerate(LEGEND.items()):
        count = sum(kernel.codegen == codegen for kernel in kernels)
        add(svg, "text", f"● {name}: {count} runs", x=85, y=TOP + 20 + 16 * line, fill=COLOURS[codegen])
    indent(svg)
    ElementTree(svg).write(DOCS / "rtl_kernels.svg", encoding="unicode")


if __name__ == "__main__":
    main()
