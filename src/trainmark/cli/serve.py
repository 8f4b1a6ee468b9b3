"""`trainmark serve`."""

from typing import Any

from trainmark.api.stored import results_folder
from trainmark.cli.output import tell
from trainmark.options.commands import ServeOptions
from trainmark.results.store import Store
from trainmark.server.listening import listen


def main(own: ServeOptions, given: dict[str, Any]) -> int:
    store = Store(results_folder(own, given))
    store.prepare()
    listen(store, own.host, own.port, own.token, tell)
    return 0
