"""A process's peak of resident memory. Agents use this, so it needs only the standard library."""

import re
from pathlib import Path


def high_water_mark(pid: int | str = "self") -> int | None:
    """In bytes. None for a process that has exited, or where the kernel keeps no such figure."""
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    match = re.search(r"^VmHWM:\s*(\d+) kB", status, re.MULTILINE)
    return 1024 * int(match[1]) if match else None
