"""An answer with the lists that support it, and its layout in a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console

from trainmark.reporting.console import print_lines, styled
from trainmark.reporting.text import printable

_WIDEST = 120


@dataclass(frozen=True)
class Row:
    figures: tuple[str, ...]
    name: str
    code: str = ""
    remark: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Account:
    title: str
    answer: Sequence[str]
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()


def print_account(console: Console, account: Account) -> None:
    lines = [styled(console, printable(account.title), "bold")]
    lines += [part for sentence in account.answer for part in _wrapped(console, sentence)]
    for section in account.sections:
        lines += ["", styled(console, section.title, "bold"), *_rows(console, section.rows)]
    notes = [part for note in account.notes for part in _wrapped(console, note)]
    print_lines(console, [*lines, *[""] * bool(notes), *notes])


def _rows(console: Console, rows: Sequence[Row]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*(row.figures for row in rows), strict=True)]
    longest = max(cell_len(printable(row.name)) if row.code else 0 for row in rows)
    indent = " " * (sum(widths) + 2 * len(widths) + 4)
    for row in rows:
        figures = "".join(f"  {each:>{w}}" for each, w in zip(row.figures, widths, strict=True))
        name, code = printable(row.name), printable(row.code)
        if code and len(indent) + longest + cell_len(code) <= min(console.width, _WIDEST):
            gap = " " * (longest - cell_len(name) + 2)
            yield f"{figures}  {name}{gap}{styled(console, code, 'cyan')}"
        else:
            yield f"{figures}  {name}"
            yield from [indent + styled(console, code, "cyan")] * bool(code)
        yield from _wrapped(console, row.remark, indent)


def _wrapped(console: Console, text: str, indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        min(console.width, _WIDEST), indent, indent, break_long_words=False, break_on_hyphens=False
    )
    return [part for line in printable(text).splitlines() for part in wrapper.wrap(line)]
