import linecache
from pathlib import Path

import pytest

from trainmark.attribution.lines import line_shares, waiting_for_input
from trainmark.attribution.phases import phases_of
from trainmark.attribution.stacks import Frame
from trainmark.backends.breakdown import Rule

RULES = (
    *(Rule(phase, phase) for phase in ("input", "forward", "backward", "update", "communication")),
    Rule("other", "closure"),
)
# Each line ends in the phase that it is in. A star marks a call of the framework.
LOOP = """\
for batch in loader:  # *input
    log(batch)  # other
    out = model(batch)  # *forward
    loss = (out - weights).square().mean()  # forward
    loss.backward()  # *backward
    for each in model.parameters():  # update
        if each.ndim:  # update
            time.sleep(1)  # update
    print(loss.item())  # other
"""


def library(module, function="call"):
    return Frame(module, function, f"{module}.py", 1)


def own(line, function="main", **fields):
    return Frame("__main__", function, str(Path("train.py").absolute()), line, True, **fields)


def phase_of(*frames):
    return phases_of([frames], RULES)[frames]


@pytest.mark.parametrize("sampled", [range(1, 10), range(6, 10)])
def test_lines_outside_the_framework_take_their_phase_from_their_place(sampled):
    Path("train.py").write_text(LOOP)
    linecache.clearcache()
    expected = {}
    for number in sampled:
        phase = LOOP.splitlines()[number - 1].partition("# ")[2]
        called = [library(phase[1:])] if phase[0] == "*" else []
        expected[own(number), *called] = phase.lstrip("*")
    assert phases_of(expected, RULES) == expected


@pytest.mark.parametrize(
    ("modules", "phase"),
    [
        ("update closure forward", "forward"),
        ("update closure backward", "backward"),
        ("update closure", "other"),
        ("input forward", "input"),
        ("backward forward", "backward"),
        ("forward communication update", "communication"),
    ],
)
def test_the_phase_of_one_that_calls_another(modules, phase):
    assert phase_of(own(1), *map(library, modules.split())) == phase


def test_a_name_gives_the_phase_of_code_that_the_framework_does_not_call():
    assert phase_of(own(1), own(9, "get_batch")) == "input"
    assert phase_of(own(1), own(9, "rows", is_generator=True)) == "input"
    assert phase_of(own(1), own(9, "sgd_step")) == "update"
    assert phase_of(own(1), own(9, "on_train_batch_end")) == "other"
    assert phase_of(own(1), library("forward"), own(9, "__getitem__")) == "forward"


def test_a_name_says_nothing_of_a_function_that_holds_other_phases():
    plain, backward = (own(1), own(9, "update")), (own(1), own(8, "update"), library("backward"))
    assert phases_of([plain, backward], RULES)[plain] == "other"


def test_a_wait_for_a_loader_goes_to_the_lines_that_it_runs():
    waits = (own(1), library("input"), library("selectors", "select"))
    collates = (own(1), library("input"))
    computes = (own(2), own(7, "forward"), own(7, "<listcomp>"), library("forward"))
    stacks = {waits: 0.6, collates: 0.1, computes: 0.3}
    waiting = waiting_for_input(phases_of(stacks, RULES), {})
    loading = [((own(20, "__getitem__"),), 3.0), ((library("input"),), 1.0)]
    lines = line_shares(stacks, waiting, loading)
    assert [(each.line, each.function, round(each.share, 9)) for each in lines] == [
        (20, "__getitem__", 0.45),
        (7, "forward", 0.3),
        (1, "main", 0.25),
    ]
