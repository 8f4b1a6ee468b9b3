"""Printing what a Python function would return."""

from typing import Any, Protocol

from rich.console import Console

from trainmark.cli.output import print_json
from trainmark.options.commands import Printing
from trainmark.reporting.console import stdout_console


class Found(Protocol):
    def to_dict(self) -> dict[str, Any]: ...

    def print_to(self, console: Console) -> None: ...


def print_found(found: Found, own: Printing) -> None:
    if own.json:
        print_json(**found.to_dict())
    else:
        found.print_to(stdout_console())
