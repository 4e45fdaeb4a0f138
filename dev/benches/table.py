"""Prints figures as Markdown tables, beside their goals."""

from collections.abc import Sequence

Cell = str | int


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    texts = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in (header, *rows)]
    widths = [max(len(text) for text in column) for column in zip(*texts, strict=True)]
    texts.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"{title}\n")
    for first, *rest in texts:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def verdict(goal: float, met: bool) -> str:
    return f"{goal:,} {'met' if met else 'MISSED'}"


def against(figure: float, most: float) -> str:
    return verdict(most, figure <= most)
