"""Functions marked `in_jax` run in a child process, so that the tests' own never imports JAX."""

import functools
import os
import pickle
import subprocess
import sys
import traceback

from support.commands import ROOT


class Child:
    def __init__(self, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("XLA_", "JAX_"))}
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "tests")]))
        ours = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1", "PYTHONPATH": path}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=inherited | ours | variables,
        )

    def ask(self, function, *arguments, **options):
        pickle.dump((function, arguments, options), self._process.stdin)
        self._process.stdin.flush()

    def answer(self):
        result, error = pickle.load(self._process.stdout)
        assert not error, error
        return result

    def __enter__(self):
        return self

    def __exit__(self, *_details):
        self._process.kill()
        self._process.communicate()


def in_jax(function):
    @functools.wraps(function)
    def call(child, *arguments, **options):
        child.ask(call, *arguments, **options)
        return child.answer()

    return call


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        function, arguments, options = pickle.load(sys.stdin.buffer)
        try:
            reply = function.__wrapped__(*arguments, **options), None
        except Exception:
            reply = None, traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()
