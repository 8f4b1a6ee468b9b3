"""`trainmark push`."""

from typing import Any

from trainmark.api.stored import results_folder
from trainmark.cli.exit_status import FAILED
from trainmark.cli.output import print_json, tell
from trainmark.cli.stored import warn
from trainmark.errors import InputError
from trainmark.options.commands import PushOptions
from trainmark.results.index.snapshot import Index
from trainmark.results.push import PushError, push_documents
from trainmark.results.selection import Chosen, Selection
from trainmark.results.store import Store


def main(own: PushOptions, given: dict[str, Any]) -> int:
    folder = results_folder(own, given)
    snapshot = Index(Store(folder), warn).current()
    try:
        counts = push_documents(own.url, Chosen(snapshot, Selection()).documents(), own.token)
    except PushError as error:
        tell(f"trainmark: {error}. Nothing is lost: push again.")
        return FAILED
    if not counts.total():
        raise InputError(f"{folder} has no records to push.")
    if own.json:
        print_json(**counts)
    else:
        print(f"{counts['stored']:,} records stored, {counts['duplicates']:,} there already")
    return 0
