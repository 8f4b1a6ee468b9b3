"""Starts the server, with its token."""

import ipaddress
import os
import socket
from collections.abc import Callable

import uvicorn

from trainmark.errors import InputError
from trainmark.launch.tokens import read_or_make_token
from trainmark.results.push import TOKEN_VARIABLE, token_file
from trainmark.results.store import Store
from trainmark.server.routes import make_app


def listen(
    store: Store, host: str, port: int, token: str | None, tell: Callable[[str], None]
) -> None:
    token, source = (token or os.environ.get(TOKEN_VARIABLE, "")).strip(), "the token that you gave"
    try:
        if not token:
            token, source = read_or_make_token(token_file()), f"the token in {token_file()}"
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot keep a token ({error}). Set {TOKEN_VARIABLE}.") from None
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, TypeError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error}. See --host and --port."
        ) from None
    address, port = listener.getsockname()[:2]
    is_private = ipaddress.ip_address(address).is_loopback
    place = f"[{address}]" if ":" in address else address
    tell(f"Serving {store.folder} at http://{place}:{port}")
    tell(f"{'Writing needs' if is_private else 'Reading and writing need'} {source}.")
    app = make_app(store, token, is_private, tell)
    # The access log would hold a token that is given in the address.
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])
