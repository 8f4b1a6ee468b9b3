import contextlib
import os
import pty
import re
import subprocess

import pytest

from support.commands import BRIEF_FLAGS, TRAINMARK
from trainmark.reporting import formatting

COLOUR = re.compile(r"\x1b\[(\d+;)*[349]\d[;m]")


def in_terminal(**variables):
    screen, terminal = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    process = subprocess.Popen(
        [TRAINMARK, "run", "lenet", "--framework=paddle", *BRIEF_FLAGS],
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


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (formatting.number(12345.6), "12,346"),
        (formatting.number(99.96), "100"),
        (formatting.number(3.1), "3.10"),
        (formatting.duration(0.0421), "42.1 ms"),
        (formatting.duration(0.9999), "1.0 s"),
        (formatting.clock(3725), "1:02:05"),
        (formatting.size(3 * 2**29), "1.5 GiB"),
        (formatting.size(None), "-"),
    ],
)
def test_figures_read_naturally(shown, expected):
    assert shown == expected
