"""Mistakes in a user's model file, which a worker finds before any work."""

from pathlib import Path

import pytest

import trainmark
from support.commands import cli


def test_an_error_in_the_function_shows_the_users_traceback_before_any_work():
    Path("mine.py").write_text(
        "def helper():\n    return 1 / 0\n\ndef net():\n    return helper()\n"
    )
    finished = cli("run", "mine.py:net")
    assert finished.returncode == 2
    assert 'mine.py", line 5, in net' in finished.stderr
    assert "return 1 / 0" in finished.stderr
    assert finished.stderr.count("File ") == 2


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("def nett(): pass", {}, "Did you mean 'nett'"),
        ("def net(width): pass", {}, "missing a required argument: 'width'"),
        ("def net(): return 5", {}, "returned a int"),
        ("def net(): return {'model': 1, 'los': 2}", {}, "Did you mean 'loss'"),
        ("def net(): return {'model': 1, 'loss': 2}", {}, "one of 'batch' and 'loader'"),
        ("def net(): return {'model': 1, 'loss': 2, 'batch': 3}", {}, "belongs to none of"),
        ("def net(): return Dense(3, 2)", {}, "must say what its layers take"),
        ("def net(input_shape=(4, 4, 1)): return Dense(3, 2)", {}, "cannot take an input"),
        ("def net(input_shape=(4, 4, 1)): return Sequential(ReLU)", {}, "not a trainmark layer"),
        ("def net(): return Conv(1, 4, 3, padding='same')", {}, "(?s)line 2.*padding must be"),
        ("def net(input_shape=(1, 1, 1)): return Flatten()", {"classes": 5}, "cannot reach"),
        ("def net(: pass", {}, "SyntaxError"),
    ],
)
def test_a_mistake_in_a_model_file_is_explained(body, options, message):
    Path("mine.py").write_text(f"from trainmark.layers import *\n{body}\n")
    with pytest.raises(trainmark.InputError, match=message):
        trainmark.run("mine.py:net", **options)
