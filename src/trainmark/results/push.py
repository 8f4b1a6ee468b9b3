"""Sending records to a results server."""

import json
import os
import time
import urllib.parse
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trainmark.results.secrets import documents_without_secrets
from trainmark.results.store import as_document
from trainmark.schema.record import Record

RECORDS_ROUTE = "/api/records"
TOKEN_VARIABLE = "TRAINMARK_SERVER_TOKEN"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_BATCH_BYTES = 2**20
_ANSWER_SECONDS = 60
# Long enough in all for a server to be restarted.
_PAUSES = (0.25, 0.5, 1, 2, 4, 8)


class PushError(Exception):
    pass


def token_file() -> Path:
    return Path.home() / ".config/trainmark/server-token"


def push_records(url: str, records: Iterable[Record]) -> Counter[str]:
    stored = [(record, as_document(record)) for record in records]
    return push_documents(url, documents_without_secrets(stored))


def push_documents(url: str, filtered: Iterable[Any], token: str | None = None) -> Counter[str]:
    """Sends the JSON of records, whose secrets are already out.

    Gives how many were `stored`, and how many the server had already as `duplicates`.
    """
    documents = (json.dumps(each).encode() for each in filtered)
    parts = urllib.parse.urlsplit(url)
    path = parts.path.rstrip("/").removesuffix(RECORDS_ROUTE) + RECORDS_ROUTE
    counts: Counter[str] = Counter(stored=0, duplicates=0)
    refusals = []
    for batch in _batches(documents):
        body = b"[" + b",".join(batch) + b"]"
        answer = send(parts._replace(path=path).geturl(), body, "application/json", token)
        try:
            found = json.loads(answer)
            counts.update({name: int(found[name]) for name in ("stored", "duplicates")})
            refusals += list(map(str, found["conflicts"]))
        except (ValueError, LookupError, TypeError):
            raise PushError(f"{parts.netloc} answered, but is no trainmark server") from None
    if refusals:
        raise PushError(f"the server holds other records under the ids {', '.join(refusals[:5])}")
    return counts


def send(url: str, body: bytes, content_type: str, token: str | None = None) -> bytes:
    # These take a tenth of the time that `show` is allowed.
    import http.client
    import urllib.error
    import urllib.request

    class Unfollowed(urllib.request.HTTPRedirectHandler):
        """A redirect would hand the token to another host."""

        def redirect_request(self, *_details: Any, **_more: Any) -> None:
            return None

    parts = urllib.parse.urlsplit(url)
    is_local = parts.hostname in LOOPBACK_NAMES
    opener = urllib.request.build_opener(
        Unfollowed, urllib.request.ProxyHandler({} if is_local else None)
    )
    headers = {"Content-Type": content_type}
    if token := token or os.environ.get(TOKEN_VARIABLE) or (_own_token() if is_local else None):
        headers["Authorization"] = f"Bearer {urllib.parse.quote(token.strip())}"
    for pause in (*_PAUSES, 0):
        try:
            with opener.open(
                urllib.request.Request(url, body, headers), timeout=_ANSWER_SECONDS
            ) as answer:
                content = bytes(answer.read(_BATCH_BYTES))
                if answer.length and len(content) < _BATCH_BYTES:
                    raise http.client.IncompleteRead(content)
                return content
        except urllib.error.HTTPError as error:
            said = ascii(error.read(300).decode(errors="replace"))[1:-1]
            advice = f". Set {TOKEN_VARIABLE}" if error.code == 401 else ""
            cause = f"it answered {error.code}: {said}{advice}"
            if error.code < 500:
                break
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        time.sleep(pause)
    raise PushError(f"could not send to {parts.netloc}: {cause}")


def _own_token() -> str | None:
    try:
        return token_file().read_text()
    except (OSError, RuntimeError, UnicodeError):
        return None


def _batches(documents: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for document in documents:
        if batch and size + len(document) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(document)
        size += len(document)
    if batch:
        yield batch
