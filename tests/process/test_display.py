import contextlib
import os
import pty
import re
import subprocess

import pytest

from support.commands import BRIEF_FLAGS, TRAINMARK

pytestmark = pytest.mark.usefixtures("numpy_backend")

COLOUR = re.compile(r"\x1b\[(\d+;)*[349]\d[;m]")


def in_terminal(**variables):
    screen, terminal = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    process = subprocess.Popen(
        [TRAINMARK, "run", "lenet", "--framework=numpy", *BRIEF_FLAGS],
        env=inherited | {"TERM": "xterm", "COLUMNS": "80"} | variables,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    output = b""
    with process, contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            output += chunk
    os.close(screen)
    assert process.returncode == 0
    return output.decode()


def test_a_terminal_shows_live_progress_then_the_table():
    output = in_terminal()
    assert re.search(r"timing, step 3/3, [\d,.]+ samples/s, loss [\d.]+, 0:00 left", output)
    assert "\x1b[2K" in output, "redrawn in place"
    assert "95% interval" in output
    assert COLOUR.search(output)


def test_no_color_is_honoured():
    assert not COLOUR.search(in_terminal(NO_COLOR="1"))
