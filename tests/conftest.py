import os

import pytest
from hypothesis import settings

from support import commands

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Tests run side by side, where OpenMP threads that spin while idle would starve each other.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", KMP_BLOCKTIME="0")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def background():
    """Starts the command, and ends it and its descendants if the test did not."""
    started = []

    def start(*arguments):
        started.append(commands.Background(*arguments))
        return started[-1]

    yield start
    for command in started:
        command.clean_up()
