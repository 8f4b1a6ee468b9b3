"""The arithmetic of `explain`: over ranks, and between two sides."""

from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.explanations import breakdown, explained, explanation
from support.records import window
from trainmark.results.explained_difference import difference_of, matched_lines, side_notes
from trainmark.results.statistics import Estimate
from trainmark.schema.explanation import SourceLine


def test_ranks_that_do_the_same_work_are_averaged():
    found = explanation(
        breakdown([(1, 0.4)], forward=0.6, communication=0.2),
        breakdown([(1, 0.2), (2, 0.1)], forward=0.5, communication=0.26),
    )
    assert found.slow_rank is None
    assert (found.shares.forward, found.shares.communication) == pytest.approx((0.55, 0.23))
    assert [(line.line, line.share) for line in found.lines] == [(1, pytest.approx(0.3)), (2, 0.05)]


def test_the_wait_for_a_slow_rank_leaves_out_the_exchange_itself():
    waiting = breakdown([(9, 0.8)], forward=0.3, communication=0.7)
    found = explanation(waiting, breakdown([(5, 0.6)], forward=0.3, communication=0.1), waiting)
    assert (found.slow_rank.rank, found.slow_rank.share) == (1, pytest.approx(0.6))
    assert [(line.line, line.share) for line in found.lines] == [(5, 0.6)]
    assert (found.shares.communication, found.slow_rank.shares.other) == pytest.approx((0.7, 0.6))


@given(st.lists(st.tuples(st.floats(0, 0.3), st.floats(0, 0.7)), min_size=1, max_size=5))
def test_the_shares_of_any_ranks_sum_to_one(ranks):
    found = explanation(*(breakdown(input=a, communication=b) for a, b in ranks))
    assert sum(asdict(found.shares).values()) == pytest.approx(1)


def test_a_secret_is_taken_out_of_a_line_before_the_line_is_cut():
    text = f"    {'x' * 150} = get('https://user:{'hunter2' * 9}@example.com/data')\n"
    (line,) = explanation(breakdown([(1, 1.0)]), source={1: text}).lines
    assert line.source.startswith("xxx")
    assert "hunter2" not in line.source


def sides(a, b, ratio, seconds=0.1, samples_of_b=10):
    windows = (replace(window(seconds / ratio * samples_of_b / 10), samples=samples_of_b),)
    records = [explained(explanation(a), seconds)], [explained(explanation(b), windows=windows)]
    return difference_of(*records, Estimate(ratio, ratio / 1.01, ratio * 1.01), 4, 0.05)


def test_a_phase_whose_share_fell_but_whose_time_did_not_is_no_cause():
    # 100 ms become 200 ms, and the forward pass takes 80 ms in both.
    found = sides(breakdown(input=0.2, forward=0.8), breakdown(input=0.6, forward=0.4), 0.5)
    assert (found.verdict, found.per) == ("slower", "step")
    assert [(cost.name, round(1000 * (cost.b - cost.a))) for cost in found.phases] == [
        ("input", 100),
        ("forward", 0),
    ]


def test_other_batch_sizes_are_compared_by_the_sample_with_the_saving_first():
    # 10 samples in 100 ms, and 40 in 250 ms: the update takes 50 ms in both.
    a, b = breakdown(forward=0.5, update=0.5), breakdown(forward=0.8, update=0.2)
    found = sides(a, b, 1.6, samples_of_b=40)
    assert (found.verdict, found.per) == ("faster", "sample")
    update, forward = found.phases
    assert (update.name, update.a, update.b) == ("update", 0.005, pytest.approx(0.00125))
    assert forward.a == pytest.approx(forward.b)


def test_operators_are_compared_only_where_both_sides_list_those_of_one_framework():
    listed = breakdown(operators=[("aten::mm", 0.5)], forward=1)
    assert [cost.name for cost in sides(listed, listed, 0.5).operators] == ["aten::mm"]
    assert sides(breakdown(forward=1), listed, 0.5).operators == ()
    a = explained(explanation(listed))
    b = replace(a, case=replace(a.case, framework="jax"))
    assert difference_of([a], [b], Estimate(0.5, 0.4, 0.6), 4, 0.05).operators == ()


def test_a_note_of_one_side_names_that_side():
    found = explanation(breakdown(forward=1))
    a = explained(replace(found, notes=("no profiler",)), warnings=("busy",))
    b = explained(found, warnings=("busy", "stalled"))
    assert side_notes(a, b) == ("in A, no profiler", "busy", "in B, stalled")


def test_lines_are_matched_by_their_text_when_an_edit_has_moved_them():
    def lines(*found):
        return [
            SourceLine("train.py", number, "main", share, text) for number, text, share in found
        ]

    a = lines((5, "loss.backward()", 0.5), (6, "time.sleep(0.01)", 0.3), (7, "log(loss)", 0.2))
    b = lines(
        (5, "x = augment(x)", 0.4), (6, "loss.backward()", 0.25), (7, "time.sleep(0.02)", 0.3)
    )
    assert [(cost.name, cost.a, cost.b, cost.earlier_source) for cost in matched_lines(a, b)] == [
        ("train.py:5 in main", 0.0, 0.4, ""),
        ("train.py:6 in main", 0.5, 0.25, ""),
        ("train.py:7 in main", 0.3, 0.3, "time.sleep(0.01)"),
        ("train.py:7 in main, of A", 0.2, 0.0, ""),
    ]


LINES = st.lists(
    st.builds(
        SourceLine,
        st.just("train.py"),
        st.integers(1, 4),
        st.sampled_from(["main", "forward"]),
        st.floats(0, 0.2),
        st.sampled_from(["", "x = f(x)", "x = g(x)", "y = f(x)", "step()"]),
    ),
    max_size=5,
)


@given(LINES, LINES)
def test_matching_neither_loses_nor_doubles_any_time(a, b):
    costs = list(matched_lines(a, b))
    assert sum(cost.a for cost in costs) == pytest.approx(sum(line.share for line in a))
    assert sum(cost.b for cost in costs) == pytest.approx(sum(line.share for line in b))
