"""`--error`, with real workers."""

import pytest

import trainmark
from support.commands import BRIEFLY

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_real_run_says_when_the_budget_ended_first_and_resumes():
    options = BRIEFLY | {"framework": "numpy", "budget": "1s"}
    (result,) = trainmark.run("lenet", error=0.001, **options)
    assert (result.status, result.repeats, result.error_reached) == ("ok", 5, False)
    assert any("the --budget ended before --error 0.001" in each for each in result.warnings)
    assert trainmark.load()[0].to_dict() == result.to_dict()
    (resumed,) = trainmark.run("lenet", error=0.001, resume=True, **options)
    assert (resumed.repeats, resumed.run_id) == (6, result.run_id)
