"""Consoles that print text as it is, and never cut a figure short."""

import sys
from collections.abc import Sequence
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.table import Table
from rich.text import Text

from trainmark.reporting.text import printable

_UNBOUNDED = 10_000


def make_console(file: TextIO) -> Console:
    # Labels, paths and frameworks' messages may hold anything, so none of it is markup.
    width = None if file.isatty() else _UNBOUNDED
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False)


def stdout_console() -> Console:
    return make_console(sys.stdout)


def make_table(text_columns: list[str], figure_columns: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in text_columns:
        table.add_column(heading, overflow="fold")
    for heading in figure_columns:
        table.add_column(heading, justify="right", no_wrap=True, overflow="fold")
    return table


def print_table(console: Console, table: Table) -> None:
    """Text columns wrap in a narrow terminal; past that, the terminal wraps whole lines."""
    narrowest = console.measure(table, options=console.options.update_width(_UNBOUNDED))
    width = console.width
    if narrowest.maximum > width + 20 or narrowest.minimum > width:
        console.width = narrowest.maximum
    console.print(table)
    console.width = width


def print_grid(
    console: Console, headings: Sequence[str], rows: Sequence[Sequence[str | Text]]
) -> None:
    """A column of names, and then figures. Laid out here: rich takes seconds over thousands."""
    lines = [headings, *rows]
    texts = [[printable(str(cell)) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    shown = []
    for number, (line, plain) in enumerate(zip(lines, texts, strict=True)):
        cells = []
        for column, (cell, text, width) in enumerate(zip(line, plain, widths, strict=True)):
            padding = " " * (width - cell_len(text))
            text = styled(console, text, str(getattr(cell, "style", "")) if number else "bold")
            cells.append(padding + text if column else text + padding)
        shown.append("  ".join(cells))
    rule = ("─" if console.encoding.startswith("utf") else "-") * (
        sum(widths) + 2 * len(widths) - 2
    )
    print_lines(console, [shown[0], rule, *shown[1:]])


def styled(console: Console, text: str, style: str) -> str:
    if not (style and console.is_terminal and console.color_system):
        return text
    chosen = Style.parse(style)
    return (chosen.without_color if console.no_color else chosen).render(text)


def print_lines(console: Console, lines: Sequence[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    console.file.write(text.encode(console.encoding, "replace").decode(console.encoding))
