"""Checks the records that clients send, and stores them."""

import dataclasses
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from fastapi import HTTPException

from trainmark.errors import InputError
from trainmark.reporting.html.page import report_page
from trainmark.results.result import assemble
from trainmark.results.secrets import documents_without_secrets, without_secrets
from trainmark.results.store import Store, parse_record
from trainmark.schema.record import Record
from trainmark.server.dlbench_form import record_of_form


def pushed(body: bytes) -> list[Any]:
    content = json.loads(body)
    if isinstance(content, dict):
        content = content.get("records", [content])
    if not isinstance(content, list):
        raise ValueError("send a record, or a list of them")
    return content


def posted(body: bytes) -> list[Any]:
    return [dataclasses.asdict(record_of_form(body))]


def add(store: Store, read: Callable[[bytes], list[Any]], body: bytes) -> dict[str, Any]:
    """All are checked before any is stored. Fields that a later trainmark adds are kept."""
    try:
        sent = _parsed(read(body))
        # An older client sends its secrets along.
        texts = list(map(_text, documents_without_secrets(sent)))
        records = [_checked(parse_record(text.encode())) for text in texts]
    except (ValueError, RecursionError, ArithmeticError) as error:
        is_syntax = isinstance(error, json.JSONDecodeError | UnicodeDecodeError | RecursionError)
        raise InputError(f"it is not valid JSON ({error})" if is_syntax else str(error)) from None
    counts: Counter[str] = Counter(stored=0, duplicates=0)
    conflicts = []
    try:
        for record, text in zip(records, texts, strict=True):
            if store.add(record.id, text):
                counts["stored"] += 1
            elif _holds(store, record):
                counts["duplicates"] += 1
            else:
                conflicts.append(record.id)
    except OSError as error:
        cause = error.strerror if store.folder.is_dir() else "that folder is gone"
        raise HTTPException(507, f"cannot store it in {store.folder}: {cause}") from None
    return {**counts, "conflicts": conflicts}


def _parsed(documents: list[Any]) -> list[tuple[Record, Any]]:
    found = []
    for number, each in enumerate(documents, 1):
        try:
            found.append((parse_record(_text(each).encode()), each))
        except ValueError as error:
            raise ValueError(f"record {number} of {len(documents)}: {error}") from None
    return found


def _text(document: Any) -> str:
    return json.dumps(document, indent=1, allow_nan=False)


def _checked(record: Record) -> Record:
    """One that could not be shown would take the whole report down with it."""
    (result,) = assemble([record])
    json.dumps(result.to_dict(), allow_nan=False)
    report_page([result], with_library=False)
    return record


def _holds(store: Store, record: Record) -> bool:
    try:
        held = parse_record(store.path_of(record.id).read_bytes())
    except ValueError:
        return False
    found = without_secrets(held)
    # The number that tells it from a case with another secret cannot be known from one record.
    return (
        found if found.case == held.case else dataclasses.replace(found, case=record.case)
    ) == record
