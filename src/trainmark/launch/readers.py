"""What an agent makes of the bytes on each of its descriptors."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable

from trainmark.launch import messages
from trainmark.launch.output import READ_BYTES, CappedOutput

# They empty the largest pipe.
_LAST_READS = 16


class Reader(ABC):
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def pump(self) -> bool:
        """Handle what one read brings. False once there is no more."""
        try:
            received = os.read(self.descriptor, READ_BYTES)
        except (BlockingIOError, ConnectionError):
            return False
        self._take(received)
        return bool(received)

    def drain(self) -> None:
        """What an ended process left. A child of it may go on writing for ever."""
        os.set_blocking(self.descriptor, False)
        for _ in range(_LAST_READS):
            if not self.pump():
                return

    @abstractmethod
    def _take(self, received: bytes) -> None: ...


class LineReader(Reader):
    def __init__(self, descriptor: int, on_line: Callable[[bytes], None]) -> None:
        super().__init__(descriptor)
        self._on_line, self._unfinished = on_line, b""

    def _take(self, received: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + received).split(b"\n")
        for line in lines:
            self._on_line(line)


class OutputReader(Reader):
    """Capped here, so that neither the network nor the controller carries the rest."""

    def __init__(
        self, descriptor: int, worker: int, tell: Callable[[messages.Event], None]
    ) -> None:
        super().__init__(descriptor)
        self._worker, self._tell = worker, tell
        self._output = CappedOutput()

    def flush(self, then_allow: int = 0) -> None:
        self._relay(self._output.flush(then_allow))

    def _take(self, received: bytes) -> None:
        was_whole = not self._output.left_out
        self._relay(self._output.add(received))
        if was_whole and self._output.left_out:
            self._tell(messages.OutputCapped(self._worker))

    def _relay(self, text: str | None) -> None:
        if text is not None:
            self._tell(messages.Printed(self._worker, text))
