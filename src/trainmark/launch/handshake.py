"""Two tasks prove to each other that they hold one token, which itself never travels."""

import hmac
import json
import os
import secrets
import socket
from pathlib import Path
from typing import Any

from trainmark.errors import InputError
from trainmark.launch.tokens import read_or_make_token

_SECONDS = 5
_LONGEST_LINE = 1024


class StrangerError(Exception):
    """The other end does not hold the token."""


def find_token(from_launcher: str | None) -> str:
    """Failing a better source, a file in the home folder, which most clusters share."""
    if token := os.environ.get("TRAINMARK_TOKEN") or from_launcher:
        return token
    try:
        return read_or_make_token(Path.home() / ".config/trainmark/token")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"the ranks need a shared token ({error}). Give them all TRAINMARK_TOKEN."
        ) from None


def admit(connection: socket.socket, key: str) -> int:
    """The listener's side. Gives the caller's task number."""
    connection.settimeout(_SECONDS)
    challenge = secrets.token_hex(16)
    try:
        send(connection, [challenge])
        task, their_challenge, proof = receive(connection)
        if not hmac.compare_digest(proof, _proof(key, "caller", challenge, task)):
            send(connection, [""])
            raise StrangerError
        send(connection, [_proof(key, "listener", their_challenge, task)])
        return int(task)
    except (OSError, ValueError, TypeError):
        raise StrangerError from None


def call(connection: socket.socket, key: str, task: int) -> None:
    """The caller's side. An agent runs what it is told, so the listener must prove itself too."""
    challenge = secrets.token_hex(16)
    try:
        (their_challenge,) = receive(connection)
        send(connection, [task, challenge, _proof(key, "caller", their_challenge, task)])
        (proof,) = receive(connection)
        if not hmac.compare_digest(proof, _proof(key, "listener", challenge, task)):
            raise StrangerError
    except (ValueError, TypeError):
        raise StrangerError from None


def send(connection: socket.socket, values: list[Any]) -> None:
    connection.sendall(json.dumps(values).encode() + b"\n")


def receive(connection: socket.socket) -> Any:
    """A byte at a time, since what follows the line belongs to another reader."""
    line = b""
    while not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
        if not (byte := connection.recv(1)):
            raise ConnectionResetError("the connection was closed")
        line += byte
    try:
        return json.loads(line)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _proof(key: str, *said: object) -> str:
    return hmac.new(os.fsencode(key), json.dumps(said).encode(), "sha256").hexdigest()
