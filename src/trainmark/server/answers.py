"""What the reading routes answer: the report, and JSON of any length, a piece at a time."""

import functools
import html
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from fastapi.responses import HTMLResponse, StreamingResponse

from trainmark.errors import InputError
from trainmark.reporting.html.page import Paging, report_page
from trainmark.results.health_verdict import StoredVerdict, stored_verdicts
from trainmark.results.overview import Overview
from trainmark.results.score import latest_scoring
from trainmark.results.selection import Chosen
from trainmark.server.query import Query

_TABLE_ROWS, _MOST_TABLE_ROWS = 200, 5000
_PIECE_BYTES = 2**18


def report(chosen: Chosen, query: Query) -> HTMLResponse:
    """Its findings and charts are of all that is chosen. Its table is paged from the newest."""
    if (limit := query.limit or _TABLE_ROWS) > _MOST_TABLE_ROWS:
        raise InputError(f"the report's limit is {_MOST_TABLE_ROWS} at most. The JSON has none.")
    overview = _overview(chosen)
    if not (summaries := overview.summaries) and (reason := chosen.why_none()):
        return notice(200, "No results to show", reason, query.unfiltered())
    total = len(summaries)
    # A page beyond the end gives the last one.
    skipped = query.offset if query.offset < total else max(0, total - limit)
    ids = frozenset(each.id for each in summaries[::-1][skipped : skipped + limit])
    paging = Paging(
        ids=ids,
        skipped=skipped,
        total=total,
        newer=query.at(max(0, skipped - limit)) if skipped else None,
        older=query.at(skipped + limit) if skipped + limit < total else None,
    )
    runs = overview.needed_runs()
    results = list(chosen.whole(s for s in summaries if s.run_id in runs or s.id in ids))
    page = report_page(results, overview=overview, paging=paging if len(ids) < total else None)
    return HTMLResponse(page.encode(errors="replace"))


def notice(status: int, title: str, cause: str, way_back: str | None = None) -> HTMLResponse:
    link = f'<p><a href="{html.escape(way_back)}">Show all results</a></p>' if way_back else ""
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>trainmark: {title}</title>'
        '<body style="font: 1rem/1.5 system-ui, sans-serif; max-width: 45rem; margin: auto; '
        f'padding: 1rem; overflow-wrap: anywhere"><main><h1>{title}</h1>'
        f"<p>{html.escape(cause, quote=False)}</p>{link}</main></html>"
    )
    return HTMLResponse(page.encode(errors="replace"), status)


def results(chosen: Chosen, query: Query, route: str) -> StreamingResponse:
    """The score and the changes are of all that is chosen, since a page may cut a run in two."""
    summaries = (overview := _overview(chosen)).summaries
    scored = next((each.run_id for each in reversed(summaries) if each.is_scored), None)
    scoring = latest_scoring(list(chosen.whole(s for s in summaries if s.run_id == scored)))
    changes = [each.to_dict() for each in overview.changes]
    place = _place(chosen, query, route, len(summaries))
    verdicts: list[StoredVerdict] = []

    def rows() -> Iterator[dict[str, Any]]:
        for each in chosen.results(query.part):
            verdicts.extend(stored_verdicts([each]))
            yield each.to_dict()

    def fields() -> Iterator[tuple[str, object]]:
        yield from {"format": 1, "results": rows(), **scoring.to_dict()}.items()
        yield "health", (each.to_dict() for each in sorted(verdicts, key=lambda v: v.created))
        yield from {"changes": changes, **place}.items()

    return _streamed(fields())


def records(chosen: Chosen, query: Query, route: str) -> StreamingResponse:
    place = _place(chosen, query, route, chosen.count("files"))
    return _streamed({"format": 1, "records": chosen.documents(query.part), **place}.items())


@functools.lru_cache(1)
def _overview(chosen: Chosen) -> Overview:
    """Each page of one selection has the same. Any change in the folder makes another `chosen`."""
    return Overview(chosen.summaries())


def _place(chosen: Chosen, query: Query, route: str, total: int) -> dict[str, object]:
    end = query.part.stop or total
    page = {"total": total, "next": route + query.at(end) if end < total else None}
    reason = None if total else chosen.why_none()
    return {**({} if query.is_plain else page), **({"reason": reason} if reason else {})}


def _streamed(fields: Iterable[tuple[str, object]]) -> StreamingResponse:
    pieces = _joined(_texts(fields))
    # An error in the first can still be answered with its cause.
    return StreamingResponse(itertools.chain([next(pieces)], pieces), media_type="application/json")


def _texts(fields: Iterable[tuple[str, object]]) -> Iterator[str]:
    """As `json.dumps` would write that object, with a list for each iterator."""
    for number, (name, value) in enumerate(fields):
        yield f'{", " if number else "{"}"{name}": '
        if isinstance(value, Iterator):
            yield "["
            yield from (", " * bool(n) + json.dumps(item) for n, item in enumerate(value))
            yield "]"
        else:
            yield json.dumps(value)
    yield "}"


def _joined(texts: Iterable[str]) -> Iterator[bytes]:
    piece = bytearray()
    for text in texts:
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
        piece += text.encode()
    yield bytes(piece)
