"""The index's tables, and how values go into them and come back.

A value that is not a number is kept once, as JSON in `shared`. Other tables hold its digest.
"""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import pydantic

from trainmark.results.summary import Summary

SUMMARY_TYPES: dict[str, Any] = {each.name: each.type for each in dataclasses.fields(Summary)}
SHARED_FIELDS = [
    name
    for name, kind in SUMMARY_TYPES.items()
    if name != "id" and kind not in (bool, int, float, float | None)
]
SUMMARY_COLUMNS = ", ".join(f'"{name}"' for name in SUMMARY_TYPES)
# The columns of each table that hold a key of `shared`.
SHARING = {
    "files": ["run_id", "label", "model", "framework", "hosts", "status", "case"],
    "results": ["model", "framework", *SHARED_FIELDS],
}

# While the files' stamps have the digest in `listing`, no row needs to be checked by itself.
# `files` has a row for each file that holds a record. Of the copies of one, the first `counts`.
# Its `case` is set only where the filter of secrets changes it, which takes the whole run to know.
# A `run_id` has no declared type anywhere, since a join of unlike types would use no index.
SCHEMA = f"""
CREATE TABLE listing (digest);
CREATE TABLE damaged (place);
CREATE TABLE shared (key INTEGER PRIMARY KEY, json);
CREATE TABLE files (
    place, stamp, id, run_id, series, counts,
    time, label, model, framework, hosts, status, "case"
);
CREATE TABLE runs (run_id PRIMARY KEY, began) WITHOUT ROWID;
CREATE TABLE results (position, model, framework, {SUMMARY_COLUMNS});
CREATE INDEX files_by_id ON files (id);
CREATE INDEX files_by_run ON files (run_id);
CREATE INDEX files_by_series ON files (series);
CREATE INDEX runs_in_order ON runs (began);
CREATE INDEX results_in_order ON results (run_id, position);
"""


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def encoded(value: object) -> tuple[int, str]:
    """Its key in `shared`, and its JSON."""
    return _encoded_text(value) if isinstance(value, str | None) else _encoded(value)


def key_of(value: object) -> int:
    return encoded(value)[0]


def decoded(text: str, kind: Any) -> Any:
    value = json.loads(text)
    return value if isinstance(value, str | None) else _adapter(kind).validate_python(value)


def _encoded(value: object) -> tuple[int, str]:
    text = json.dumps(value, default=_fields, separators=(",", ":"))
    return digest(text.encode()), text


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}


_encoded_text = functools.lru_cache(1024)(_encoded)


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)
