"""The stored results and records that a label, some frameworks or a number of runs choose."""

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any, Literal

from trainmark.errors import unknown_name
from trainmark.results.index.snapshot import Index, Snapshot
from trainmark.results.index.tables import SHARED_FIELDS, SUMMARY_COLUMNS, SUMMARY_TYPES, key_of
from trainmark.results.result import Result
from trainmark.results.secrets import document_without_secrets, without_secrets
from trainmark.results.store import Store
from trainmark.results.summary import Summary, summary_id
from trainmark.schema.case import Case
from trainmark.schema.redaction import redact

_Table = Literal["results", "files"]
_MOST_NAMED = 20


@dataclass(frozen=True, kw_only=True)
class Selection:
    label: str | None = None
    # Of each of these, an empty set chooses all.
    frameworks: frozenset[str] = frozenset()
    models: frozenset[str] = frozenset()
    hosts: frozenset[str] = frozenset()
    statuses: frozenset[str] = frozenset()
    runs: frozenset[str] = frozenset()
    # In seconds since 1970. Both ends are included.
    since: float | None = None
    until: float | None = None
    # Names that are no mistake in `frameworks`, even if no result has them.
    known_frameworks: tuple[str, ...] = ()
    # The latest so many runs, of those that the rest choose.
    last: int | None = None
    with_explained: bool = True


def select(store: Store, selection: Selection, warn: Callable[[str], None]) -> list[Result]:
    """Without their secrets, and the oldest run first. Only their own runs are read."""
    snapshot = Index(store, warn).current()
    if unknown := selection.frameworks.difference(selection.known_frameworks):
        present = Chosen(snapshot, replace(selection, frameworks=frozenset(), last=None))
        known = dict.fromkeys([*selection.known_frameworks, *present.values("framework")])
        for name in unknown - known.keys():
            raise unknown_name("--framework", name, known)
    return list(Chosen(snapshot, selection).results())


def label_advice(store: Store, label: str | None) -> str:
    """To follow a message that nothing was found. Empty unless no result has that label."""
    if label is None:
        return ""
    snapshot = Index(store, lambda _: None).current()
    advice = Chosen(snapshot, Selection(label=label)).why_none()
    return f" {advice}" if advice else ""


@dataclass(frozen=True)
class Chosen:
    """What a selection chooses. Only `results`, `whole` and `documents` read any record."""

    _snapshot: Snapshot
    _selection: Selection

    def count(self, table: _Table = "results") -> int:
        return int(self._rows(table, "count(*)")[0][0])

    def summaries(self) -> list[Summary]:
        """In the order of the results. Equal values are one object."""
        rows = self._rows("results", SUMMARY_COLUMNS, "ORDER BY began, position")
        columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
        for number, (name, kind) in enumerate(SUMMARY_TYPES.items() if rows else ()):
            if name in SHARED_FIELDS:
                values = {key: self._snapshot.value(key, kind) for key in set(columns[number])}
                columns[number] = map(values.__getitem__, columns[number])
            elif kind is bool:
                columns[number] = map(bool, columns[number])
        fields = (dict(zip(SUMMARY_TYPES, row, strict=True)) for row in zip(*columns, strict=True))
        return [Summary(**each) for each in fields]

    def results(self, part: slice = slice(None)) -> Iterator[Result]:
        """Only one run at a time is in memory."""
        return self._whole(self._rows("results", "run_id, id", "ORDER BY began, position")[part])

    def whole(self, summaries: Iterable[Summary]) -> Iterator[Result]:
        return self._whole([(key_of(each.run_id), each.id) for each in summaries])

    def documents(self, part: slice = slice(None)) -> Iterator[Any]:
        """The records' JSON without its secrets, in the order of their files."""
        new = None
        for place, case in self._rows("files", 'place, "case"', "ORDER BY place")[part]:
            if found := self._snapshot.open(place):
                old, content = found
                new = without_secrets(old, new)
                own = new if case is None else replace(new, case=self._snapshot.value(case, Case))
                yield document_without_secrets(json.loads(content), old, own)

    def values(self, column: str) -> list[Any]:
        """Each that the results have, the oldest first."""
        rows = self._rows("results", column, f"GROUP BY {column} ORDER BY min(began), position")
        return [self._snapshot.value(key, tuple[str, ...]) for (key,) in rows]

    def why_none(self) -> str | None:
        """Why nothing is chosen, with the names that there are. None if the store is empty."""
        asked, every = self._selection, Chosen(self._snapshot, Selection())
        if not every.count() and (skipped := self._snapshot.skipped):
            more = f", and {len(skipped) - 1:,} more" * bool(skipped[1:])
            return redact(f"No record can be read: {skipped[0]}{more}.")
        if not every.count() or self.count():
            return None
        for kind, column, names in (
            ("label", "label", () if asked.label is None else [asked.label]),
            ("model", "model", asked.models),
            ("framework", "framework", asked.frameworks),
            ("host", "hosts", asked.hosts),
            ("status", "status", asked.statuses),
            ("run", "run_id", asked.runs),
        ):
            found = every.values(column) if names else []
            known = dict.fromkeys(itertools.chain(*found) if kind == "host" else found)
            if names and not known.keys() & set(map(redact, names)):
                return _absence(kind, redact(min(names)), [n for n in known if n is not None])
        times = every._rows("results", "min(time), max(time)")[0]
        first, last = (datetime.fromtimestamp(each, UTC).date() for each in times)
        return f"No result passes all of these filters. There are results from {first} to {last}."

    def _whole(self, wanted: list[tuple[int, str]]) -> Iterator[Result]:
        ids: dict[int, set[str]] = {}
        for run, each in wanted:
            ids.setdefault(run, set()).add(each)
        for own, results in zip(ids.values(), self._snapshot.results_of(ids), strict=True):
            yield from (each for each in results if summary_id(each) in own)

    def _rows(self, table: _Table, columns: str, order: str = "") -> list[Any]:
        tests, values = self._tests(table)
        if count := self._selection.last:
            runs = f"SELECT 1 FROM {table} WHERE run_id = runs.run_id AND {tests}"
            last = f"SELECT began FROM runs WHERE EXISTS ({runs}) ORDER BY began DESC LIMIT ?"
            tests += f" AND began >= (SELECT min(began) FROM ({last}))"
            values = [*values, *values, min(count, 2**62)]
        query = f"SELECT {columns} FROM runs JOIN {table} USING (run_id) WHERE {tests} {order}"
        return self._snapshot.rows(query, *values)

    def _tests(self, table: _Table) -> tuple[str, list[object]]:
        """A user's text reaches SQLite only as a digest."""
        asked = self._selection
        results = "1" if asked.with_explained else "NOT is_explained"
        tests = ["counts" if table == "files" else results]
        for column, names in (
            ("label", () if asked.label is None else [asked.label]),
            ("model", asked.models),
            ("framework", asked.frameworks),
            ("status", asked.statuses),
            ("run_id", asked.runs),
        ):
            tests += [_among(column, [key_of(redact(name)) for name in names])] if names else []
        if asked.hosts:
            sets = self._snapshot.rows(f"SELECT DISTINCT hosts FROM {table} WHERE hosts NOT NULL")
            hosts = {key: self._snapshot.value(key, tuple[str, ...]) for (key,) in sets}
            tests += [_among("hosts", [k for k, v in hosts.items() if asked.hosts.intersection(v)])]
        times = {"time >= ?": asked.since, "time <= ?": asked.until}
        bounds = {test: time for test, time in times.items() if time is not None}
        return " AND ".join([*tests, *bounds]), [*bounds.values()]


def _among(column: str, keys: Collection[int]) -> str:
    # They may be more than the values that one statement can bind.
    return f"{column} IN ({', '.join(f'{key:d}' for key in keys)})"


def _absence(kind: str, name: str, known: list[str]) -> str:
    if not known:
        return f"No result has a {kind}."
    folded = {each.casefold(): each for each in known}
    guess = [f"Did you mean {folded[n]!r}?" for n in get_close_matches(name.casefold(), folded, 1)]
    which = f" the latest {_MOST_NAMED} of {len(known):,}" if known[_MOST_NAMED:] else ""
    choices = f"Choose from{which}: {', '.join(map(repr, known[-_MOST_NAMED:]))}."
    return " ".join([f"No result has the {kind} {name!r}.", *guess, choices])
