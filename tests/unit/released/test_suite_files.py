"""The release's suite keys, their aliases and the sections."""

from pathlib import Path

import pytest

import trainmark
from support.released import lost_values, released

SUITES = released("suites")


@pytest.mark.parametrize("name", SUITES)
def test_a_suite_plans_the_same_cases(name):
    Path("hosts.txt").write_text("localhost\n")
    Path("suite.toml").write_text(SUITES[name]["text"])
    results = trainmark.run("suite.toml", dry_run=True)
    assert lost_values(SUITES[name]["cases"], [result.case for result in results]) == []
