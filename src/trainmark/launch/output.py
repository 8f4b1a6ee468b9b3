"""A process's output, cut down to its beginning and its end."""

HEAD_BYTES, TAIL_BYTES = 4 * 2**20, 2**20
KEPT = f"the first {HEAD_BYTES >> 20} MiB and the last {TAIL_BYTES >> 20} MiB"
READ_BYTES = 2**16


class CappedOutput:
    def __init__(self) -> None:
        self._allowed = HEAD_BYTES
        self._held = bytearray()
        self.left_out = 0

    def add(self, received: bytes) -> str | None:
        """The lines that may be passed on now, without their last newline."""
        self._held += received
        if self._allowed <= 0:
            surplus = max(0, len(self._held) - TAIL_BYTES)
            self.left_out += surplus
            del self._held[:surplus]
            return None
        # A line that never ends goes in pieces.
        end = self._held.rfind(b"\n") + 1 or len(self._held) * (len(self._held) > READ_BYTES)
        self._allowed -= end
        return self._take(end)

    def flush(self, then_allow: int = 0) -> str | None:
        """All that was held back, after a line that says how much was lost before it."""
        lost, self.left_out = self.left_out, 0
        self._allowed = max(self._allowed, then_allow)
        held = self._take(len(self._held))
        return f"[trainmark left out {lost:,} bytes of output here]\n{held}" if lost else held

    def _take(self, size: int) -> str | None:
        taken = self._held[:size]
        del self._held[:size]
        return taken.removesuffix(b"\n").decode(errors="replace") if taken else None
