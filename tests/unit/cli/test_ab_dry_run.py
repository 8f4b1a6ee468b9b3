from pathlib import Path

import pytest

from support.released import invoke, printed_json

RACE = ["ab", "lenet", "--framework=torch,paddle", "--device=cpu", "--b=--precision bf16"]


def test_a_dry_run_lists_the_pairs_and_writes_nothing():
    races = printed_json(*RACE, "--dry-run", "--json")["results"]
    sides = [[race[side]["case"]["precision"] for side in "ab"] for race in races]
    assert sides == [["fp32", "bf16"]] * 2
    assert [(race["verdict"], race["ratio"]) for race in races] == [("planned", None)] * 2
    assert races[0]["reason"] is None
    assert races[1]["reason"].startswith("will be unsupported: paddle has no bf16")
    printed = invoke(*RACE, "--dry-run")
    assert printed.status == 0
    assert "lenet torch cpu batch 128 fp32    lenet torch cpu batch 128 bf16" in printed.stdout
    assert not list(Path().iterdir())


@pytest.mark.parametrize("flag", ["--dry-run", "--post=http://127.0.0.1:1", "--budget=5", "--json"])
def test_an_option_of_the_whole_race_cannot_go_in_a_side(flag):
    printed = invoke("ab", "lenet", f"--a={flag}")
    assert printed.status == 2
    assert f"{flag.partition('=')[0]} holds for both sides" in printed.stderr


@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_a_dry_run_shows_what_differs_beyond_the_case(form):
    side = "--b=--python torch=/opt/new/python"
    printed = invoke("ab", "lenet", "--framework=torch", side, "--dry-run", *form)
    assert "python: none -" in printed.stdout
    assert "torch=/opt/new/python" in printed.stdout
    assert printed.stderr == ""


def test_sides_whose_options_make_no_difference_are_named():
    sides = ["--a=--compile off", "--b=--compile on"]
    said = invoke("ab", "lenet", "--framework=torch,jax", *sides, "--dry-run").stderr
    assert said.splitlines() == [
        "warning: A and B are the same case of lenet in jax, although their options differ."
    ]


def test_a_race_of_a_case_against_itself_needs_no_warning():
    assert invoke("ab", "lenet", "--framework=jax", "--dry-run").stderr == ""
