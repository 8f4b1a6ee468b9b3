"""What `explain` refuses and says, and what the other commands make of its records."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.explanations import breakdown, explained, explanation
from support.in_process import cli, cli_json
from support.records import store_case
from support.stores import saved
from trainmark.reporting.explanation import accounts_of
from trainmark.results.explained_difference import difference_of
from trainmark.results.history import histories
from trainmark.results.result import assemble
from trainmark.results.statistics import Estimate
from trainmark.results.store import Store
from trainmark.results.summary import summarise
from trainmark.schema.explanation import Advice, Ratio


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name what to explain"),
        (["--a=lenet"], "name what to explain"),
        (["lenet", "--budget=0"], "--budget"),
        (["lenet", "--epochs=1"], "No such option"),
        (["lenet", "--a=--budget 5"], "--budget holds for both sides"),
        (["lenet", "--b=--input-only"], "No such option"),
        (["--precision=bf16", "--", "python", "train.py"], "cannot apply to a command"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message):
    finished = cli("explain", *arguments)
    assert (finished.returncode, message in finished.stderr) == (2, True), finished.stderr


def account_of(found):
    (account,) = accounts_of(assemble([explained(found)]))
    return account


def test_the_answer_names_the_phase_the_line_and_only_a_gain_that_was_proven():
    advice = (
        Advice(change="luck", ratio=Ratio(3.0, 0.5, 18.0), verdict="inconclusive"),
        Advice(
            change="bf16", ratio=Ratio(1.5, 1.4, 1.6), verdict="faster", changes_mathematics=True
        ),
    )
    account = account_of(replace(explanation(breakdown([(7, 0.6)], input=0.62)), advice=advice))
    assert account.title == "lenet torch: 100 samples/s, 100 ms a step"
    assert account.answer == [
        "The largest part of the step is waiting for input: 62%. "
        "The costliest line is train.py:7 in main: 60%.",
        "With bf16, it trained 1.50x as fast. It changes the mathematics.",
    ]


@pytest.mark.parametrize(
    ("ratio", "more"), [(2.0, " A larger --budget may settle it for luck (2.00x)."), (0.9, "")]
)
def test_a_gain_that_is_unsettled_does_not_read_as_none(ratio, more):
    advice = (Advice(change="luck", ratio=Ratio(ratio, 0.5, 18.0), verdict="inconclusive"),)
    account = account_of(replace(explanation(breakdown(input=0.62)), advice=advice))
    assert account.answer[1] == f"No change that was tried proved faster.{more}"


def test_a_slow_rank_comes_first():
    account = account_of(explanation(breakdown(communication=0.7), breakdown(communication=0.1)))
    assert account.answer[0] == "Rank 1 is slow: the others spend 60% of the step waiting for it."


def test_fused_phases_are_said_to_be_so():
    found = explanation(breakdown(backward=1.0, fused=("backward", "update")))
    assert [row.name for row in account_of(found).sections[0].rows] == [
        "backward (fused with update by the compiler)",
        "update (fused with backward by the compiler)",
    ]


@pytest.mark.parametrize(
    ("ratio", "first", "second"),
    [
        (Estimate(0.5, 0.48, 0.52), "B is 50% slower than A", "in waiting for input (+100 ms)"),
        (Estimate(0.8, 0.5, 1.28), "The difference is within noise", "no cause is named"),
        (Estimate(1.0, 0.98, 1.02), "B is the same as A within 5%", "no cause is named"),
        (Estimate(0.5, None, None), "There is no verdict", "no cause is named"),
    ],
)
def test_a_cause_is_named_only_for_a_difference_beyond_noise(ratio, first, second):
    a, b = (explanation(breakdown(input=share, forward=1 - share)) for share in (0.2, 0.6))
    found = difference_of([explained(a)], [explained(b)], ratio, 4 if ratio.low else 1, 0.05)
    answer = account_of(replace(b, difference=found)).answer
    assert answer[0].startswith(first)
    assert second in answer[1]


def test_its_record_is_shown_and_reported_but_joins_no_history():
    hostile = "x = '</code><script>alert(1)</script>'"
    for folder in ("base", "new"):
        store_case(folder, [50, 50.1, 50.2], run=folder)
    saved("new", explained(explanation(breakdown([(1, 0.9)], forward=1.0), source={1: hostile})))
    assert [row["run_id"] for row in cli_json("show", "new")[1]] == ["new", "explained"]
    status, (compared,) = cli_json("compare", "base", "new")
    assert (status, compared["verdict"]) == (0, "same")
    assert "explained" not in cli("export", "new", "--last=1").stdout
    (history,) = histories(map(summarise, assemble(Store("new").read(pytest.fail))))
    assert [result.run_id for result in history.results] == ["new"]
    assert cli("report", "new", "--output=page.html").returncode == 0
    page = Path("page.html").read_text()
    assert "The largest part of the step is the forward pass: 100%." in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert(1)" not in page
