"""`serve` and `push`."""

from typing import Any

from trainmark.cli.output import print_json, tell
from trainmark.cli.stored import results_folder
from trainmark.errors import InputError
from trainmark.options.values import check_url, parse_count
from trainmark.results.push import PushError, push_documents
from trainmark.results.store import Store


def serve(given: dict[str, Any], as_json: bool) -> int:
    from trainmark.server.listening import listen

    port = parse_count("--port", given.get("port", 8765), 0, 65_535)
    store = Store(results_folder(given))
    store.prepare()
    listen(store, given.get("host", "127.0.0.1"), port, given.get("token"), tell)
    return 0


def push(given: dict[str, Any], as_json: bool) -> int:
    url, folder = check_url("push", given["url"]), results_folder(given)
    documents = Store(folder).documents(lambda message: tell(f"warning: {message}"))
    try:
        counts = push_documents(url, (content for _, content in documents), given.get("token"))
    except PushError as error:
        tell(f"trainmark: {error}. Nothing is lost: push again.")
        return 1
    if not counts.total():
        raise InputError(f"{folder} has no records to push.")
    if as_json:
        print_json(**counts)
    else:
        print(f"{counts['stored']:,} records stored, {counts['duplicates']:,} there already")
    return 0
