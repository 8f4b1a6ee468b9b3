"""The command, called in the test's own process: for messages and dry runs."""

import gc
import json
import signal
import subprocess

from typer.testing import CliRunner

from trainmark.cli.app import app


def cli(*arguments, **variables):
    words = list(map(str, arguments))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        ended = CliRunner().invoke(
            app, words, env=variables, catch_exceptions=False, prog_name="trainmark"
        )
    finally:
        # The command takes the process for its own.
        gc.unfreeze()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return subprocess.CompletedProcess(words, ended.exit_code, ended.stdout, ended.stderr)


def cli_json(*arguments, **variables):
    finished = cli(*arguments, "--json", **variables)
    return finished.returncode, json.loads(finished.stdout)["results"]
