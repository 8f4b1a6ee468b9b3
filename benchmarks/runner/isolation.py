"""Measures a row in a process of its own, so that no crash or setting reaches the next row."""

import contextlib
import multiprocessing
import os
import signal
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection

from targets import Figure

from runner.rows import Row

_ENDINGS = {signal.SIGINT, signal.SIGTERM}


class RowError(Exception):
    """The row ended without its figures."""


def measure_in_child(row: Row) -> Sequence[Figure]:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(row, writer))
    # Python drops an interrupt that arrives within the handlers of a fork.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    child.start()
    writer.close()
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)
        answer = reader.recv()
    except EOFError:
        child.join()
        raise RowError(f"its process ended with status {child.exitcode}") from None
    except KeyboardInterrupt:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGINT)
        raise
    finally:
        child.join()
        reader.close()
    if isinstance(answer, RowError):
        raise answer
    return answer


def _measure(row: Row, writer: Connection) -> None:
    # It hears of Ctrl-C once, from the runner. A second signal would cut its clean-up short.
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)
        try:
            writer.send(row.measure())
        except Exception as error:
            traceback.print_exc()
            writer.send(RowError(f"{type(error).__name__}: {error}"))
