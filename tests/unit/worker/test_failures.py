"""Whose code an error is blamed on."""

import dataclasses
import json
from pathlib import Path

import pytest

from trainmark.backends.native import check_loss
from trainmark.models.own import OwnFunction
from trainmark.worker.failures import as_failure


def reason_for(call, *arguments):
    with pytest.raises(Exception) as raised:
        call(*arguments)
    # In a worker, the outermost frame is trainmark's and not a test's.
    error = raised.value.with_traceback(raised.value.__traceback__.tb_next)
    return as_failure(error, None, runs_own_code=True).reason


def own(source):
    Path("blamed.py").write_text(source)
    return lambda: OwnFunction("blamed.py:net").call({})


def test_trainmarks_own_error_is_not_blamed_on_the_model():
    shape_alone = dataclasses.make_dataclass("Loss", ["shape"])(())
    reason = reason_for(check_loss, "loss", shape_alone)
    assert reason.startswith(
        "trainmark's own code raised an error, at trainmark/backends/native.py"
    )
    assert "AttributeError" in reason


def test_a_librarys_error_is_not_blamed_on_a_model_that_did_not_call_it():
    assert reason_for(json.loads, "{").startswith("Python raised an error in a call that trainmark")


@pytest.mark.parametrize(
    "source",
    [
        "def net(): return 1 / 0",
        "import json\ndef net(): return json.loads('{')",
        "from trainmark.layers import Dense\ndef net(): return Dense()",
        "def net(: pass",
    ],
)
def test_an_error_under_the_users_code_shows_their_traceback(source, monkeypatch):
    monkeypatch.syspath_prepend(".")
    reason = reason_for(own(source))
    assert reason.startswith("the model raised an error:\n")
    assert "blamed.py" in reason
    assert "own.py" not in reason
