"""A case that ends before a worker can describe its host still says where it was."""

import platform
import sys

import pytest

import trainmark
from trainmark.results.overview import Overview
from trainmark.results.summary import summarise

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_command_that_never_trains_is_charged_to_this_host():
    trainmark.run(command=[sys.executable, "-c", "raise SystemExit(3)"])
    (result,) = trainmark.load()
    (failure,) = Overview([summarise(result)]).failures
    assert (result.environment, failure.result.hosts) == (None, (platform.node(),))
