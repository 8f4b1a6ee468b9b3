"""Writes docs/options.md from the options' declarations. `make docs` runs it."""

from pathlib import Path
from typing import get_args

from trainmark.options.commands import OWN_OPTIONS, shared_options
from trainmark.options.declarations import OPTIONS
from trainmark.options.for_commands import FOR_COMMANDS, ONLY_FOR_COMMANDS
from trainmark.options.option import Topic, declared

PAGE = Path(__file__).parents[2] / "docs/options.md"
MARK = "<!-- `make docs` writes the rest of this page from src/trainmark/options/. -->\n"
_TOPICS = {
    "work": "What is trained",
    "data": "The data",
    "timing": "How long it is timed",
    "place": "Where it runs",
    "run": "The run itself",
}
_IN_SUITE = {"anywhere": "yes", "top": "at the top", "never": "no"}
_MEASURING = ("ab", "explain", "tune", "health", "verify")


def page():
    parts = [PAGE.read_text().partition(MARK)[0] + MARK]
    taken = {command: shared_options(command) for command in _MEASURING}
    for topic in get_args(Topic):
        rows = [
            [
                *_cells(option),
                ", ".join(f"`{each}`" for each in _MEASURING if name in taken[each]),
                "no" if name in ONLY_FOR_COMMANDS else _IN_SUITE[option.in_suite],
                "yes" if name in FOR_COMMANDS else "no",
            ]
            for name, option in OPTIONS.items()
            if option.topic == topic
        ]
        parts.append(
            _table(f"## {_TOPICS[topic]}", ["Also in", "In a suite", "With a command"], rows)
        )
    parts.append("## Each command's own options\n")
    for command, holder in OWN_OPTIONS.items():
        own = sorted(declared(holder).values(), key=lambda option: not option.positional)
        if rows := [_cells(option) for option in own if option.name != "json"]:
            parts.append(_table(f"### `{command}`", [], rows))
    return "\n".join(parts)


def _cells(option):
    usage = option.metavar if option.positional else f"{option.flag} {option.metavar}".strip()
    default = f"`{option.default}`" if option.default else option.otherwise
    return [f"`{usage}`" + " \\*" * option.sweeps, default, option.help]


def _table(heading, more_columns, rows):
    columns = ["Option", "Default", "Meaning", *more_columns]
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (columns, *rows))
    header, *body = (f"| {line} |\n" for line in lines)
    return f"{heading}\n\n{header}{'|---' * len(columns)}|\n{''.join(body)}"


if __name__ == "__main__":
    PAGE.write_text(page())
