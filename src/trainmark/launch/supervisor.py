"""Runs another program with its output capped, and ends all that it starts.

That takes a process of its own: adopting orphans would change a user's program that calls us.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from trainmark.boot import signal_on_parent_death
from trainmark.launch.messages import BOOT_SCRIPT
from trainmark.launch.orphans import GRACE_SECONDS, Orphans
from trainmark.launch.output import CappedOutput
from trainmark.launch.readers import Reader
from trainmark.launch.short_tmpdir import short_tmpdir

_CHECK_SECONDS = 0.05


@dataclass(frozen=True)
class Ended:
    code: int
    stdout: str = ""
    stderr: str = ""
    left_out_bytes: int = 0


def supervise(command: Sequence[str], folder: Path, timeout: float | None) -> Ended:
    """Raises `TimeoutError`. However it ends, no process of the command is left."""
    words = [sys.executable, "-I", "-S", str(BOOT_SCRIPT), "supervisor", *command]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        words, cwd=folder, stdin=pipe, stdout=pipe, start_new_session=True
    ) as own:
        assert own.stdin and own.stdout
        try:
            if not select.select([own.stdout], [], [], timeout)[0]:
                raise TimeoutError
            answer = own.stdout.read()
        finally:
            # That tells it to stop. On Ctrl-C, leaving the block would not wait for it.
            own.stdin.close()
            own.stdout.close()
            own.wait()
    return Ended(**json.loads(answer)) if answer.strip() else Ended(own.returncode)


class _Kept(Reader):
    def __init__(self) -> None:
        readable, self.writable = os.pipe()
        super().__init__(readable)
        self.capped = CappedOutput()
        self._parts: list[str] = []

    def text(self) -> str:
        return "\n".join(filter(None, [*self._parts, self.capped.flush()]))

    def _take(self, received: bytes) -> None:
        if lines := self.capped.add(received):
            self._parts.append(lines)


def _run(command: Sequence[str], variables: dict[str, str], orphans: Orphans) -> Ended | None:
    """None if the controller has stopped waiting."""
    out, err = _Kept(), _Kept()
    streams = {each.descriptor: each for each in (out, err)}
    process = subprocess.Popen(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=out.writable,
        stderr=err.writable,
        start_new_session=True,
        preexec_fn=lambda: signal_on_parent_death(signal.SIGKILL),
    )
    while process.poll() is None:
        orphans.reap({process.pid})
        for ready in select.select([sys.stdin.fileno(), *streams], [], [], _CHECK_SECONDS)[0]:
            if ready not in streams:
                return None
            streams[ready].pump()
    # The command has ended, so what follows no longer counts against its time.
    os.write(sys.stdout.fileno(), b"\n")
    out.drain()
    err.drain()
    orphans.end(grace=GRACE_SECONDS)
    left_out = out.capped.left_out + err.capped.left_out
    return Ended(process.returncode, out.text(), err.text(), left_out)


def main(*command: str) -> None:
    # A scheduler signals every process of a job. The controller then closes the input.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    orphans = Orphans()
    with short_tmpdir() as variables, contextlib.suppress(BrokenPipeError):
        try:
            ended = _run(command, variables, orphans)
        finally:
            orphans.end()
        if ended:
            with open(sys.stdout.fileno(), "w", closefd=False) as answer:
                json.dump(asdict(ended), answer)
