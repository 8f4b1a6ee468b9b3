"""Which changes `explain` tries, in what order, and what it says of the others."""

import sys
import time
from dataclasses import replace

import pytest

from support.explanations import breakdown, explained, explanation
from support.records import HOST
from trainmark.experiments.advice import candidates, hints
from trainmark.experiments.budget import Budget, BudgetSpent
from trainmark.experiments.explain_races import Racing
from trainmark.measuring.progress import Observer
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.planning.suite import single_sweep

COMMAND = {"command": [sys.executable, "train.py"]}
LENET = {"models": "lenet", "framework": "torch", "device": "cpu", "threads": 2}
SEEN = {"framework": "torch", "threads": 2}


def offered(options, seen=SEEN, variables=None, **shares):
    """The candidates by their change, with the record that they were made for."""
    (planned,) = make_plan(parse_options(options))
    found = explanation(breakdown(**shares or {"input": 0.5, "forward": 0.5}))
    record = explained(
        found,
        case=replace(planned.case, **seen),
        settings={"loader_workers": 0, "compute_dtype": "float32", "compiler": "off"},
        environment=replace(HOST, variables=variables or {}),
    )
    return {each.advice.change: each for each in candidates(planned, record, found)}, record


def test_a_script_that_waits_for_input_has_its_loader_tried_first():
    found, _ = offered(COMMAND)
    assert [(name, each.advice.changes_mathematics) for name, each in found.items()] == [
        ("2 loader workers in place of 0", True),
        ("an allocator that keeps freed memory", False),
        ("1 thread in place of 2", False),
        ("bf16 precision", True),
        ("the compiler", False),
    ]
    assert all(each.planned for each in found.values())
    last = list(offered(COMMAND, input=0.01, forward=0.9)[0].values())[-1]
    assert (last.planned, last.advice.reason) == (
        None,
        "the step waits only 1% of its time for input",
    )


def test_a_record_that_is_as_before_shows_that_no_change_was_applied():
    found, unchanged = offered(COMMAND)
    assert all(each.unapplied(unchanged) for each in found.values())
    changed = replace(
        unchanged,
        case=replace(unchanged.case, threads=1),
        settings={"loader_workers": 2, "compute_dtype": "bfloat16", "compiler": "torch.compile"},
        environment=replace(
            HOST, variables=dict(found["an allocator that keeps freed memory"].planned.variables)
        ),
    )
    assert [each.unapplied(changed) for each in found.values()] == [None] * 5


def test_another_frameworks_script_gets_only_what_variables_can_do():
    found, _ = offered(COMMAND, SEEN | {"framework": "paddle"})
    assert [name for name, each in found.items() if each.planned] == [
        "an allocator that keeps freed memory",
        "1 thread in place of 2",
    ]
    assert found["bf16 precision"].advice.reason == "in paddle, that cannot be set from outside"


@pytest.mark.parametrize(
    ("options", "variables", "reason"),
    [
        (LENET, {}, "trainmark's tuning has set that already"),
        (COMMAND, {"MALLOC_TOP_PAD_": "1"}, "you have set MALLOC_TOP_PAD_ yourself"),
        (COMMAND, {"LD_PRELOAD": "libjemalloc.so"}, "LD_PRELOAD has replaced glibc's allocator"),
        (LENET | {"no_tuning": True}, {}, None),
    ],
)
def test_the_allocator_is_left_to_whoever_has_set_it(options, variables, reason):
    found = offered(options, variables=variables)[0]["an allocator that keeps freed memory"]
    assert (found.advice.reason, found.planned is None) == (reason, bool(reason))


def test_a_model_is_changed_by_one_option_and_never_to_what_it_has():
    found, record = offered(LENET | {"compile": "on"})
    assert {each.advice.how: each.planned.case for each in found.values() if each.planned} == {
        "--threads 1": replace(record.case, threads=1),
        "--precision bf16": replace(record.case, precision="bf16"),
    }


@pytest.mark.parametrize(
    ("operators", "shares", "changes"),
    [
        (0.3, {"forward": 0.2, "update": 0.6}, ["one update for all tensors at once"]),
        (0.3, {"forward": 0.8, "backward": 0.1}, ["less Python in the forward pass"]),
        # A frozen backbone.
        (0.85, {"forward": 0.8, "backward": 0.1}, []),
    ],
)
def test_a_hint_follows_from_the_breakdown_and_is_untried(operators, shares, changes):
    found = explanation(breakdown(operators=[("aten::mm", operators)], **shares))
    given = hints(explained(found), found)
    assert [(each.change, each.ratio, each.verdict) for each in given] == [
        (change, None, "untried") for change in changes
    ]


@pytest.mark.parametrize(("framework", "fused"), [("tensorflow", False), ("torch", True)])
def test_no_update_is_suggested_that_the_framework_lacks_or_the_case_has(framework, fused):
    found = explanation(breakdown(update=0.6))
    record = explained(found, settings={"fused_optimizer": fused})
    assert hints(replace(record, case=replace(record.case, framework=framework)), found) == []


def test_a_jax_script_is_not_told_to_compile_nor_of_threads_that_are_unknown():
    found, _ = offered(COMMAND, {"framework": "jax"})
    assert "the compiler" not in found
    assert [name for name in found if "thread" in name] == ["another number of threads"]


def test_no_race_starts_that_could_not_finish():
    # The tests of this folder fail if a process is started.
    waiting = [each for each in offered(LENET)[0].values() if each.planned]
    racing = Racing(single_sweep(parse_options(LENET)), Budget(600), 0.05, Observer())
    advice = list(racing.try_each(waiting[0].planned, waiting, pair_seconds=99, seconds=150))
    assert [(each.ratio, each.verdict) for each in advice] == [(None, "untried")] * 3
    assert advice[0].reason.startswith("a race needs 200 s, and the --budget had 1")


def test_the_budget_breaks_into_a_wait():
    with pytest.raises(BudgetSpent), Budget(600).enforced(0.01):
        time.sleep(600)
