"""`trainmark push`."""

import json
from typing import Any

from trainmark.api.stored import results_folder
from trainmark.cli.exit_status import FAILED
from trainmark.cli.output import print_json, tell
from trainmark.errors import InputError
from trainmark.options.commands import PushOptions
from trainmark.results.push import PushError, push_documents
from trainmark.results.store import Store


def main(own: PushOptions, given: dict[str, Any]) -> int:
    folder = results_folder(own, given)
    documents = Store(folder).documents(lambda message: tell(f"warning: {message}"))
    stored = [(record, json.loads(content)) for record, content in documents]
    try:
        counts = push_documents(own.url, stored, own.token)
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
