"""An index as it is at one moment, which is how every reader gets it."""

import array
import contextlib
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from trainmark.results.index import file, tables
from trainmark.results.index.update import Update, linked_files, record_or_error
from trainmark.results.result import Result, assemble
from trainmark.results.secrets import all_without_secrets
from trainmark.results.store import Place, Store
from trainmark.schema.record import Record

Warn = Callable[[str], None]
_DEFINITIONS = "SELECT sql FROM sqlite_master"


class Snapshot:
    """Its tables never change, so a slow reader holds nobody up."""

    def __init__(self, store: Store, database: sqlite3.Connection, warn: Warn) -> None:
        self.store, self._database, self._warn = store, database, warn
        self._lock = threading.Lock()
        # The warnings about what the latest reading skipped.
        self.skipped: list[str] = []
        weakref.finalize(self, database.close)

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def copy(self) -> sqlite3.Connection:
        with self._lock:
            return file.in_memory(self._database)

    def value(self, key: int, kind: Any = str) -> Any:
        return tables.decoded(self.rows("SELECT json FROM shared WHERE key = ?", key)[0][0], kind)

    def open(self, place: Place) -> tuple[Record, bytes] | None:
        """None, with a warning, if it can no longer be read."""
        try:
            return self.store.open(place)
        except (OSError, ValueError) as error:
            self.store.skip(place, error, self._warn)
            return None

    def results_of(self, runs: Iterable[int]) -> Iterator[list[Result]]:
        """From their records. A result's figures depend on its whole run, and so may its name."""
        linked: set[int] = set()
        for run in runs:
            if run not in linked:
                linked, places = linked_files(self.rows, run)
                records = [found[0] for place in places if (found := self.open(place))]
                results = assemble(all_without_secrets(records))
            yield [each for each in results if tables.key_of(each.run_id) == run]


class Index:
    """Keep one for as long as a store is read: it is then quick where it cannot be saved too."""

    def __init__(self, store: Store, warn: Warn) -> None:
        self._store, self._warn = store, warn
        self._lock = threading.Lock()
        self._last: Snapshot | None = None

    def current(self) -> Snapshot:
        """Checked against every file's stamp. It warns of what a plain reading would skip."""
        with self._lock:
            skipped: dict[Place, Exception] = {}
            stamps = self._store.stamps(skipped.__setitem__)
            last = self._last or self._stored()
            damaged = self._damaged(last, digest := _digest(stamps))
            if damaged is None:
                last, damaged = self._updated(last, stamps, digest)
            skipped |= damaged
            self._last, self._store.unreadable = last, []
            messages: list[str] = []
            for place in sorted(skipped):
                self._store.skip(place, skipped[place], messages.append)
                self._warn(messages[-1])
            last.skipped = messages
            return last

    def _stored(self) -> Snapshot:
        (empty := file.in_memory()).executescript(tables.SCHEMA)
        new = Snapshot(self._store, empty, self._warn)
        if database := file.load(self._store.folder):
            found = Snapshot(self._store, database, self._warn)
            with contextlib.suppress(sqlite3.Error):
                # So no trigger or view of anyone else's is ever run.
                if found.rows(_DEFINITIONS) == new.rows(_DEFINITIONS):
                    return found
        return new

    def _damaged(self, last: Snapshot, digest: int) -> dict[Place, Exception] | None:
        """None unless all the files are as they were. One that held no record is tried again."""
        if last.rows("SELECT digest FROM listing") != [(digest,)]:
            return None
        found = {}
        for (place,) in last.rows("SELECT place FROM damaged"):
            if isinstance(outcome := record_or_error(self._store, place), Record):
                return None
            found[place] = outcome
        return found

    def _updated(
        self, last: Snapshot, stamps: dict[Place, int], digest: int
    ) -> tuple[Snapshot, dict[Place, Exception]]:
        found = Snapshot(self._store, database := last.copy(), self._warn)
        (update := Update(self._store, database)).apply(stamps, digest)
        database.commit()
        # A folder that was named by mistake is left as it is.
        if any(each.rows("SELECT 1 FROM files LIMIT 1") for each in (last, found)):
            file.save(self._store.folder, database)
        return found, update.damaged


def _digest(stamps: dict[Place, int]) -> int:
    return tables.digest(b"\0".join(stamps) + array.array("q", stamps.values()).tobytes())
