"""Labels, host names and reasons may hold anything. These keep them text."""

import re
from collections.abc import Sequence

from trainmark.schema.redaction import redact

_MARKDOWN = re.compile(r"[\\`*_\[\]|~#!$]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;", ":": "&#58;"}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Without a terminal's escapes, and without secrets."""
    return _CONTROL.sub("\ufffd", redact(text))


def markdown(text: str) -> str:
    """On one line, with no markup, link or mention."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return re.sub(r"[&<>@]|:(?=\S)", lambda found: _ENTITIES[found[0]], escaped)


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([markdown(cell) for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def spreadsheet_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return ("'" if is_formula else "") + printable(value)
