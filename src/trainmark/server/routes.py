"""The live report, the records as JSON, and the ways to add some."""

import base64
import contextlib
import hmac
import json
import os
import urllib.parse
from collections.abc import Callable
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import Response

from trainmark.errors import InputError
from trainmark.results.index.snapshot import Index
from trainmark.results.push import LOOPBACK_NAMES, RECORDS_ROUTE
from trainmark.results.selection import Chosen
from trainmark.results.store import Store
from trainmark.schema.redaction import redact
from trainmark.server import adding, answers
from trainmark.server.query import Query, parse_query

LARGEST_REQUEST = 16 * 2**20
_LONGEST_CAUSE = 500


def make_app(store: Store, token: str, is_private: bool, warn: Callable[[str], None]) -> FastAPI:
    app = FastAPI(title="trainmark", openapi_url=None)
    app.add_middleware(GZipMiddleware, compresslevel=3)

    def may_write(request: Request) -> None:
        if not hmac.compare_digest(_offered_token(request), token.encode(errors="replace")):
            raise HTTPException(401, "this needs the token", {"WWW-Authenticate": "Basic"})

    def may_read(request: Request) -> None:
        # A web page can point a name of its own at loopback, but cannot send loopback's name.
        if not (is_private and request.url.hostname in LOOPBACK_NAMES):
            may_write(request)

    def asked(request: Request) -> tuple[Chosen, Query]:
        query = parse_query(request.query_params.multi_items())
        # It would read as an empty one, or as the client's mistake.
        os.scandir(store.folder).close()
        return Chosen(index.current(), query.selection), query

    async def add(request: Request, read: Callable[[bytes], list[Any]]) -> Response:
        return _json(await run_in_threadpool(adding.add, store, read, await _body(request)))

    index, reading, writing = Index(store, warn), [Depends(may_read)], [Depends(may_write)]

    @app.get("/", dependencies=reading)
    def report(request: Request) -> Response:
        return answers.report(*asked(request))

    @app.get("/api/results", dependencies=reading)
    def list_results(request: Request) -> Response:
        return answers.results(*asked(request), request.url.path)

    @app.get(RECORDS_ROUTE, dependencies=reading)
    def list_records(request: Request) -> Response:
        return answers.records(*asked(request), request.url.path)

    @app.post(RECORDS_ROUTE, dependencies=writing)
    async def add_records(request: Request) -> Response:
        return await add(request, adding.pushed)

    @app.post("/", dependencies=writing)
    @app.post("/api/dlbench", dependencies=writing)
    async def add_old_form(request: Request) -> Response:
        return await add(request, adding.posted)

    @app.exception_handler(InputError)
    def refuse(request: Request, error: InputError) -> Response:
        return _failure(request, 422, "This address cannot be answered", str(error))

    @app.exception_handler(OSError)
    def lack_the_store(request: Request, error: OSError) -> Response:
        cause = f"cannot read {error.filename or store.folder}: {error.strerror}"
        cause = cause if os.path.lexists(store.folder) else f"the folder {store.folder} is gone"
        warn(cause := f"{cause}. The server answers again once that is set right.")
        return _failure(request, 503, "The results cannot be read", cause)

    @app.exception_handler(Exception)
    def fail(request: Request, error: Exception) -> Response:
        cause = f"{type(error).__name__}: {error}. The server's output has the traceback."
        return _failure(request, 500, "trainmark failed", cause)

    return app


def _failure(request: Request, status: int, title: str, cause: str) -> Response:
    cause = redact(cause)[:_LONGEST_CAUSE]
    if (request.method, request.scope["path"]) == ("GET", "/"):
        return answers.notice(status, title, cause)
    return _json({"detail": cause}, status)


def _json(content: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _offered_token(request: Request) -> bytes:
    """As a bearer's, as a browser's password, or in the address, for dlbench has no login."""
    kind, _, value = request.headers.get("Authorization", "").partition(" ")
    if kind.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    if "token" in request.query_params:
        return request.query_params["token"].encode(errors="replace")
    return urllib.parse.unquote_to_bytes(value) if kind.lower() == "bearer" else b""


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_REQUEST:
            raise HTTPException(413, f"a request may have {LARGEST_REQUEST:,} bytes at most")
    return bytes(body)
