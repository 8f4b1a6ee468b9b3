"""Brings an index up to date with its store's files, a run at a time."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from trainmark.results.index import tables
from trainmark.results.index.tables import encoded, key_of
from trainmark.results.machine import hosts_of
from trainmark.results.result import Result, assemble
from trainmark.results.secrets import all_without_secrets
from trainmark.results.store import UNSETTLED, Place, Store
from trainmark.results.summary import seconds_of, summarise
from trainmark.schema.record import Record
from trainmark.schema.redaction import redact

Query = Callable[..., list[Any]]
# So many are read only once. The rest are read again when their run's turn comes.
_MOST_HELD = 1000


def linked_files(rows: Query, run: int) -> tuple[set[int], list[Place]]:
    """A run with any that share a series with it, and the files that count in them, in order."""
    runs, waiting, places = {run}, [run], []
    while waiting:
        each = waiting.pop()
        sharing = "SELECT DISTINCT run_id FROM files WHERE series IN"
        found = rows(f"{sharing} (SELECT series FROM files WHERE run_id = ?)", each)
        waiting += [other for (other,) in found if other not in runs]
        runs.update(waiting)
        places += rows("SELECT place FROM files WHERE run_id = ? AND counts", each)
    return runs, sorted(place for (place,) in places)


def record_or_error(store: Store, place: Place) -> Record | Exception:
    try:
        return store.open(place)[0]
    except (OSError, ValueError) as error:
        # Without its traceback, which would keep the file's content alive.
        return ValueError(str(error))


class Update:
    def __init__(self, store: Store, database: sqlite3.Connection) -> None:
        self._store, self._database = store, database
        # The files that hold no record. Why is never kept, since it may quote a secret or pass.
        self.damaged: dict[Place, Exception] = {}
        self._held: dict[Place, Record] = {}
        self._stale_runs: set[int] = set()

    def apply(self, stamps: dict[Place, int], digest: int) -> None:
        new, has_lost = dict(stamps), False
        stale = []
        for row, place, stamp in self._database.execute("SELECT rowid, place, stamp FROM files"):
            if stamp != UNSETTLED and new.get(place) == stamp:
                del new[place]
            else:
                stale.append(row)
                has_lost |= stamp != UNSETTLED or place not in stamps
        self._remove(stale)
        self._add(new)
        while self._stale_runs:
            self._summarise(self._stale_runs.pop())
        if has_lost:
            self._forget_unused()
        self._rows("DELETE FROM listing")
        self._rows("DELETE FROM damaged")
        if not self._rows("SELECT 1 FROM files WHERE stamp = ? LIMIT 1", UNSETTLED):
            self._rows("INSERT INTO listing VALUES (?)", digest)
            self._database.executemany("INSERT INTO damaged VALUES (?)", zip(self.damaged))

    def _forget_unused(self) -> None:
        """A record that was deleted leaves none of its text behind."""
        used = " UNION ".join(
            f'SELECT "{column}" FROM {table} WHERE "{column}" NOT NULL'
            for table, columns in tables.SHARING.items()
            for column in columns
        )
        self._rows(f"DELETE FROM shared WHERE key NOT IN ({used})")

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._database.execute(query, values).fetchall()

    def _read(self, place: Place) -> Record | None:
        found = self._held.pop(place, None) or record_or_error(self._store, place)
        if isinstance(found, Record):
            return found
        self.damaged[place] = found
        return None

    def _remove(self, rows: Iterable[int]) -> None:
        ids, series = set(), set()
        for row in rows:
            (found,) = self._rows("SELECT id, run_id, series FROM files WHERE rowid = ?", row)
            self._rows("DELETE FROM files WHERE rowid = ?", row)
            ids.add(found[0])
            self._stale_runs.add(found[1])
            series.add(found[2])
        for each in series:
            sharing = self._rows("SELECT DISTINCT run_id FROM files WHERE series = ?", each)
            self._stale_runs.update(run for (run,) in sharing)
        self._choose_copies(ids)

    def _add(self, stamps: dict[Place, int]) -> None:
        ids = set()
        for place, stamp in stamps.items():
            if record := self._read(place):
                if len(self._held) < _MOST_HELD:
                    self._held[place] = record
                ids.add(own := key_of(record.id))
                links = self._share(redact(record.run_id)), key_of(redact(record.series))
                columns = "files (place, stamp, id, run_id, series)"
                self._rows(f"INSERT INTO {columns} VALUES (?,?,?,?,?)", place, stamp, own, *links)
        self._choose_copies(ids)

    def _choose_copies(self, ids: Iterable[int]) -> None:
        for each in ids:
            copies = self._rows("SELECT rowid, run_id FROM files WHERE id = ? ORDER BY place", each)
            self._stale_runs.update(run for _, run in copies)
            if copies:
                self._rows("UPDATE files SET counts = rowid = ? WHERE id = ?", copies[0][0], each)

    def _summarise(self, run: int) -> None:
        runs, places = linked_files(self._rows, run)
        self._stale_runs -= runs
        rows: dict[Place, int] = {}
        for each in runs:
            self._rows("DELETE FROM results WHERE run_id = ?", each)
            self._rows("DELETE FROM runs WHERE run_id = ?", each)
            rows |= dict(self._rows("SELECT place, rowid FROM files WHERE run_id = ?", each))
        found = {place: record for place in places if (record := self._read(place))}
        found = {place: r for place, r in found.items() if key_of(redact(r.run_id)) in runs}
        for place in set(places) - found.keys():
            # It changed just now, or its disk failed. The next reading tries it again.
            self._rows("UPDATE files SET stamp = ? WHERE rowid = ?", UNSETTLED, rows[place])
        clean = all_without_secrets(list(found.values()))
        began: dict[str, bytes] = {}
        for (place, old), new in zip(found.items(), clean, strict=True):
            self._describe(rows[place], new, is_case_changed=new.case is not old.case)
            # As `assemble` orders runs: by their first record's date as text, and then its file.
            order = new.created.encode(errors="surrogatepass") + b"\0" + place
            began[new.run_id] = min(order, began.get(new.run_id, order))
        for run_id, order in began.items():
            self._rows("INSERT INTO runs VALUES (?, ?)", key_of(run_id), order)
        self._keep(assemble(clean))

    def _describe(self, row: int, record: Record, is_case_changed: bool) -> None:
        case = record.case
        facts = record.label, case.model, case.framework, hosts_of(record), record.status
        self._rows(
            "UPDATE files SET label = ?, model = ?, framework = ?, hosts = ?, status = ?,"
            ' "case" = ?, time = ? WHERE rowid = ?',
            *map(self._share, facts),
            self._share(case) if is_case_changed else None,
            seconds_of(record.created),
            row,
        )

    def _keep(self, results: Sequence[Result]) -> None:
        for position, result in enumerate(results):
            summary, case = summarise(result), result.case
            fields = {name: getattr(summary, name) for name in tables.SUMMARY_TYPES}
            fields |= {name: self._share(fields[name]) for name in tables.SHARED_FIELDS}
            row = position, self._share(case.model), self._share(case.framework), *fields.values()
            self._rows(f"INSERT INTO results VALUES ({','.join('?' * len(row))})", *row)

    def _share(self, value: object) -> int:
        key, text = encoded(value)
        self._rows("INSERT OR IGNORE INTO shared VALUES (?, ?)", key, text)
        return key
