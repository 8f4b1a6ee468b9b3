"""Which seconds of a window count as a stall. A sound window has 10 steps, and lasts 0.5 s."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.records import record, window
from trainmark.measuring.stalls import with_stalls
from trainmark.results.quality import disturbances, quality_warnings
from trainmark.sensors.pauses import Pause

WARMUP = (window(5.0), window(0.2, 4))
SOUND = window(0.5, 10)


def slow(seconds, **fields):
    return replace(SOUND, seconds=seconds, **fields)


def lost(windows, pause=None, warmup=WARMUP):
    """The pause is in the last window."""
    pauses = {len(windows) - 1: pause} if pause else {}
    return sum(each.stalled_seconds for each in with_stalls(warmup, windows, pauses))


def test_the_warning_gives_the_seconds_lost_and_the_rate_without_them():
    windows = with_stalls(WARMUP, [*[SOUND] * 5, slow(12.5)], {5: Pause(certain=11.95)})
    (warning,) = quality_warnings(record(windows=windows))
    assert "stood still for 12.0 s of the 15.0 s timed" in warning
    assert "about 200 samples/s" in warning
    assert [each.seconds for each in windows] == [*[0.5] * 5, 12.5]
    assert disturbances([record(0.5), record(windows=windows, repeat=1)]) == [
        f"repeat 2: {warning}"
    ]


def test_a_pause_that_barely_moves_the_rate_gets_no_warning():
    windows = with_stalls(WARMUP, [*[SOUND] * 99, slow(0.8)], {99: Pause(certain=0.3)})
    assert quality_warnings(record(windows=windows)) == []


@pytest.mark.parametrize(
    ("windows", "pause", "seconds"),
    [
        ([SOUND, slow(0.8)], Pause(certain=0.25), 0.3),
        # A virtual machine charged its pause to the worker.
        ([slow(12.5, cpu_seconds=12.5)], Pause(possible=11.95), 12),
        # Nobody saw it, and the CPU time did not grow.
        ([slow(12.5)], None, 12),
        ([SOUND, slow(2.0), SOUND], None, 1.5),
    ],
)
def test_a_stall_is_measured(windows, pause, seconds):
    assert lost(windows, pause) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("windows", "pause"),
    [
        pytest.param([SOUND, slow(5, cpu_seconds=5)], None, id="longer sequences"),
        pytest.param([SOUND, slow(5, samples=1000)], None, id="larger batches"),
        pytest.param([SOUND, slow(12.5, input_wait_seconds=12)], None, id="an epoch's start"),
        pytest.param([SOUND, slow(12.5, compilations=1)], None, id="compiling"),
        pytest.param([slow(3), SOUND, slow(3.2), SOUND], None, id="the model's own habit"),
        pytest.param([SOUND, SOUND], Pause(possible=0.4), id="a sensor hung"),
    ],
)
def test_steps_that_truly_vary_are_no_stall(windows, pause):
    assert lost(windows, pause) == 0


def test_steps_that_leave_the_cpu_idle_may_vary_by_seconds():
    idle = replace(SOUND, cpu_seconds=0.01)
    assert lost([idle, replace(idle, seconds=3)], warmup=(idle, idle)) == 0
    assert lost([idle, replace(idle, seconds=12.5)], warmup=(idle, idle)) == pytest.approx(12)


@given(st.lists(st.tuples(st.floats(1e-3, 100), *[st.floats(0, 0.5)] * 2), min_size=1))
def test_no_window_is_dropped_or_loses_all_its_time(drawn):
    windows = [slow(seconds) for seconds, _, _ in drawn]
    pauses = {n: Pause(seconds * a, seconds * b) for n, (seconds, a, b) in enumerate(drawn)}
    found = with_stalls(WARMUP, windows, pauses)
    assert [replace(each, stalled_seconds=0) for each in found] == windows
    assert all(0 <= each.stalled_seconds < each.seconds for each in found)
