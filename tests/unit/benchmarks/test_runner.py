"""Choosing, saving, resuming and summing up rows, all of them fakes."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import pytest
from runner.isolation import RowError
from runner.origin import Origin
from runner.outcomes import OutcomeFolder
from runner.rows import Aggregate, Form, Row, select
from runner.running import Runner
from runner.summary import exit_status, summary
from targets import Figure, Target

from trainmark.errors import InputError

HERE = Origin("a CPU, 2 cores", "code", "abc1234")
FOLDER = OutcomeFolder(Path("saved"))


def row(name, ratio=2.0, **more):
    def measure():
        if isinstance(ratio, BaseException):
            raise ratio
        interval = (ratio - 0.0625, ratio + 0.0625)
        return [Figure("ratio", "x", ratio, interval, Target(least=1), interval)]

    return Row(name, "2 pairs", measure, **more)


def total(*parts):
    def combine(saved):
        return [Figure("sum", "x", sum(figures[0].value for figures in saved.values()))]

    return Aggregate("a/total", "all", parts, combine)


def run(*rows, origin=HERE, resume=False):
    """The outcomes, and the names of the rows that were measured. Each takes 90 s."""
    measured = []

    def measure(row):
        measured.append(row.name)
        return row.measure()

    runner = Runner(FOLDER, resume, measure, lambda: origin, itertools.count(0, 90).__next__)
    return list(runner.run(rows)), measured


DECLARED = [
    row("a/x/1"),
    row("a/x/2", in_form=False),
    row("a/y/1", in_form=False),
    total("a/x/1"),
    row("ab"),
]


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        ([], ["a/x/1", "a/total", "ab"]),
        (["a"], ["a/x/1", "a/total"]),
        (["a/x/2"], ["a/x/2"]),
        (["a/y/"], ["a/y/1"]),
        (["a/total"], ["a/total"]),
        (["ab", "a/x/1", "ab"], ["a/x/1", "a/total", "ab"]),
    ],
)
def test_a_name_chooses_a_row_or_those_under_it(names, chosen):
    assert [each.name for each in select(DECLARED, names)] == chosen


def test_an_unknown_row_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'a/total'"):
        select(DECLARED, ["ab", "a/totl"])


def test_each_size_has_a_folder_of_its_own():
    forms = [Form(), Form(long=True), Form(long=True, pairs=6)]
    assert [(each.name, each.count(4, 12)) for each in forms] == [
        ("short", 4),
        ("long", 12),
        ("long-6-pairs", 6),
    ]


def test_a_saved_row_holds_its_figure_verdict_time_and_origin():
    (outcome,), _ = run(row("a/x", 0.5))
    saved = json.loads(Path("saved/a/x.json").read_text())
    assert (saved["verdict"], saved["seconds"]) == ("missed", 90)
    assert saved["origin"] == {"machine": "a CPU, 2 cores", "code": "code", "commit": "abc1234"}
    assert (saved["figures"][0]["value"], saved["figures"][0]["interval"]) == (
        0.5,
        [0.4375, 0.5625],
    )
    assert FOLDER.load("a/x") == outcome


def test_an_interruption_loses_only_the_row_in_progress():
    with pytest.raises(KeyboardInterrupt):
        run(row("first"), row("second", KeyboardInterrupt()), row("third"))
    outcomes, measured = run(row("first"), row("second"), row("third"), resume=True)
    assert measured == ["second", "third"]
    assert [each.seconds for each in outcomes] == [90, 90, 90]


def test_resuming_gives_a_miss_no_second_chance_but_retries_what_did_not_run():
    run(row("missed", 0.5), row("failed", RowError("no")), row("skipped", obstacle="no timm"))
    outcomes, _ = run(row("missed"), row("failed"), row("skipped"), resume=True)
    assert [each.verdict for each in outcomes] == ["missed", "met", "met"]


@pytest.mark.parametrize(
    ("origin", "resume", "measured"),
    [
        (HERE, False, ["a"]),
        (replace(HERE, code="other"), True, ["a"]),
        (replace(HERE, machine="other"), True, ["a"]),
        (replace(HERE, commit="only docs"), True, []),
    ],
)
def test_a_row_is_kept_only_when_resuming_the_same_code_and_machine(origin, resume, measured):
    run(row("a"))
    assert run(row("a"), origin=origin, resume=resume)[1] == measured


def test_a_damaged_file_is_named():
    run(row("a"))
    Path("saved/a.json").write_text('{"row": "a"}')
    with pytest.raises(InputError, match=r"saved/a\.json is damaged"):
        run(row("a"), resume=True)


def test_an_aggregate_joins_rows_that_ran_apart():
    run(row("a/1", 2))
    (_, joined), _ = run(row("a/2", 3), total("a/1", "a/2"))
    assert joined.figures[0].value == 5


@pytest.mark.parametrize(
    ("first", "origin"),
    [
        (row("a/1", RowError("no")), HERE),
        (row("a/1"), replace(HERE, code="older")),
        (row("b"), HERE),
    ],
)
def test_an_aggregate_is_never_judged_from_some_of_its_rows(first, origin):
    run(first, origin=origin)
    (_, joined), _ = run(row("a/2"), total("a/1", "a/2"))
    assert (joined.verdict, joined.figures) == ("skipped", ())
    assert "needs a/1," in joined.reason


@pytest.mark.parametrize(
    ("first", "verdict", "status"),
    [
        (row("a", 2), "met", 0),
        (row("a", 1), "inconclusive", 0),
        (row("a", 0.99), "inconclusive", 3),
        (row("a", 0.5), "missed", 1),
        (row("a", RowError("no")), "failed", 1),
        (row("a", RowError("it ran"), obstacle="no timm"), "skipped", 3),
        (Row("a", "", lambda: [Figure("size", "MB", 6)]), "measured", 0),
        (Row("a", "", lambda: [*row("", 2).measure(), *row("", 0.5).measure()]), "missed", 1),
    ],
)
def test_the_exit_status_follows_the_worst_row_and_no_row_stops_the_run(first, verdict, status):
    outcomes, _ = run(first, row("b"))
    assert [each.verdict for each in outcomes] == [verdict, "met"]
    assert exit_status(Form(), outcomes) == status


def test_the_long_form_must_prove_every_target():
    assert [exit_status(Form(long=True), run(row("a", each))[0]) for each in (1, 2)] == [3, 0]


def test_the_summary_is_markdown_with_the_summed_time():
    outcomes, _ = run(row("a", 2), row("b", 0.5625), row("c", RowError("one | two\nthree")))
    assert summary(Form(), outcomes).splitlines() == [
        "The short form, on a CPU, 2 cores, at abc1234.",
        "",
        "| Row | Figure | Measured (95% interval) | Target | Verdict |",
        "|---|---|---|---|---|",
        "| `a` | ratio | 2.00x (1.94 to 2.06) | at least 1x | met |",
        "| `b` | ratio | 0.562x (0.500 to 0.625) † | at least 1x | missed |",
        "",
        "| Row | Covers | Verdict | Seconds |",
        "|---|---|---|---|",
        "| `a` | 2 pairs | met | 90 |",
        "| `b` | 2 pairs | missed | 90 |",
        "| `c` | 2 pairs | failed: one &#124; two three | 90 |",
        "",
        "The rows took 4.5 minutes in all: 1 met, 1 missed, 1 failed.",
    ]
