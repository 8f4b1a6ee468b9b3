"""Consoles that print text as it is, and never cut a figure short."""

import sys
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table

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
