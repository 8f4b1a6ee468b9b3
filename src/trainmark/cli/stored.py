"""The stored results that a command's options choose."""

from trainmark.api.stored import selection_of
from trainmark.cli.output import tell
from trainmark.options.commands import Choosing
from trainmark.results.result import Result
from trainmark.results.selection import select
from trainmark.results.store import Store


def warn(message: str) -> None:
    tell(f"warning: {message}")


def chosen_results(own: Choosing, folder: str, with_explained: bool = True) -> list[Result]:
    return select(Store(folder), selection_of(own, with_explained), warn)
