import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainmark.attribution.passes import Stretch
from trainmark.attribution.timeline import Span, overlay, shares
from trainmark.backends.breakdown import Event


def test_an_operator_has_only_its_own_time():
    events = [Event("linear", 1, 9), Event("addmm", 2, 7), Event(None, 7, 8), Event("copy", 3, 4)]
    found = overlay([Span(0, 10, "forward")], events)
    assert found.operators == {"linear": 2, "addmm": 4, "copy": 1}
    assert found.phases == {"forward": {"forward": 10}}


def test_operators_that_run_at_once_share_the_time():
    events = [Event("a", 0, 6, 1, "forward"), Event("b", 2, 8, 2, "backward")]
    found = overlay([Span(0, 10, "compiled")], events)
    assert found.operators == {"a": 4, "b": 4}
    assert found.phases == {"compiled": {"forward": 4, "backward": 4, "other": 2}}


def test_only_the_exchange_that_outlasts_the_backward_pass_is_communication():
    events = [Event("mm", 0, 4, 1), Event("all_reduce", 1, 10, 2, "communication")]
    found = overlay([Span(0, 10, "backward")], events)
    assert found.phases == {"backward": {"backward": 4, "communication": 6}}
    assert found.operators == {"mm": 4, "all_reduce": 6}


def test_a_loader_that_works_in_the_background_is_not_input():
    found = overlay([Span(0, 4, "other"), Span(4, 5, "compiled")], [Event("map", 0, 5, 1, "input")])
    assert found.phases == {"other": {"other": 4}, "compiled": {"input": 1}}
    assert found.operators == {"map": 1}


def test_a_gpus_kernel_is_in_the_phase_that_launched_it():
    spans = [Span(0, 1, "forward"), Span(1, 2, "backward"), Span(2, 10, "other")]
    events = [
        Event("gemm", 0.5, 3.5, "stream", launched=0.4, on_gpu=True),
        Event("wgrad", 3.5, 9.5, "stream", launched=1.5, on_gpu=True),
        Event("item", 2, 10, "host"),
    ]
    found = overlay(spans, events)
    sampled = {span.phase: span.end - span.start for span in spans}
    assert shares(sampled, found) == pytest.approx(
        {"forward": 0.35, "backward": 0.6, "other": 0.05}
    )
    assert found.operators == {"gemm": 3, "wgrad": 6, "item": 0.5}


def test_a_phase_that_the_profiler_slows_keeps_its_unprofiled_share():
    spans = [Span(0, 90, "update"), Span(90, 100, "backward")]
    traced = overlay(spans, [Event("all_reduce", 95, 100, 1, "communication")])
    found = shares({"update": 2, "backward": 6, "compiled": 2}, traced)
    expected = {"update": 0.2, "backward": 0.3, "communication": 0.3, "other": 0.2}
    assert found == pytest.approx(expected)


def test_an_evaluation_is_no_part_of_a_step():
    stretch = Stretch(steps=2, start=0, end=10, gaps=[(2, 5), (9, 10)])
    assert stretch.step_seconds == 3
    spans = [Span(*part, "forward") for part in stretch.training(-1, 11)]
    assert overlay(spans, [Event("mm", 1, 3), Event("argmax", 3, 5)]).operators == {"mm": 1}


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(-5, 25), st.integers(0, 10), st.integers(0, 2))))
def test_each_instant_is_counted_once(drawn):
    events = [Event("op", start, start + length, thread) for start, length, thread in drawn]
    found = overlay([Span(0, 7, "forward"), Span(9, 20, "compiled")], events)
    busy = {second for each in events for second in range(each.start, each.end)}
    assert found.seconds == pytest.approx(18)
    assert found.operators["op"] == pytest.approx(len(busy & {*range(7), *range(9, 20)}))
