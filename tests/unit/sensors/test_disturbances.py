"""What a sampler makes of stopped workers, of its own silence, and of other work."""

from pathlib import Path

import pytest

from support.sensors import Clock
from trainmark.sensors import load
from trainmark.sensors.pauses import PauseWatch


def watch(*looks):
    """Each look is its time, the worker's CPU time, its state, and when the sensors were done."""
    clock, usage = Clock(), [load.Usage(frozenset(), 0, 0)]
    pauses = PauseWatch([1], 0.1, clock, lambda _: usage[-1])
    for clock.now, cpu_seconds, state, done in looks:
        usage.append(load.Usage(frozenset(), cpu_seconds, 0, state == "T"))
        pauses.look(loader_stopped=state == "loader")
        clock.now = done or clock.now
        pauses.rest()
    found = pauses.during((0.0, 20.0))
    return pytest.approx((found.certain, found.possible)), pauses


@pytest.mark.parametrize(
    ("looks", "certain", "possible"),
    [
        ([(0.1, 0.1, "R", None), (0.25, 0.2, "R", None)], 0, 0),
        ([(0.1, 0.1, "R", None), (0.2, 0.1, "T", None), (0.3, 0.1, "T", None)], 0.2, 0),
        ([(12.1, 0.1, "R", None)], 12, 0),
        ([(12.1, 12.1, "R", None)], 0, 12),
        ([(0.1, 0, "S", 3.1), (3.2, 0, "S", None)], 0, 3),
        ([(0.1, 0, "loader", None)], 0, 0.1),
    ],
    ids=["running", "stopped", "all stopped", "charged for it", "a sensor hung", "a loader"],
)
def test_a_pause_is_certain_only_where_the_worker_did_not_run(looks, certain, possible):
    assert (certain, possible) == watch(*looks)[0]


def test_a_suspension_between_turns_is_in_neither_of_them():
    _, pauses = watch((0.05, 0, "S", None), (0.15, 0, "T", None), (0.2, 0, "S", None))
    assert [pauses.during(turn).certain for turn in [(0, 0.05), (0.2, 0.25)]] == [0, 0]


@pytest.mark.parametrize(
    ("others", "queued", "cores", "seconds", "crowded"),
    [
        pytest.param(0.5, 0.5, 1, 0.7, True, id="a rival on the only core"),
        pytest.param(0.5, 0, 1, 0.2, True, id="a kernel without schedstat"),
        pytest.param(0.2, 0.2, 1, 3, True, id="a rival that is often asleep"),
        pytest.param(0.5, 0.5, 64, 3, True, id="a rival of one thread in 64"),
        pytest.param(1, 0.01, 64, 3, False, id="work on a spare core"),
        pytest.param(0.02, 3, 2, 3, False, id="our own ranks share the cores"),
        pytest.param(0.6, 30, 64, 3, False, id="our own loaders, and the disk's threads"),
        pytest.param(0.5, 0.5, 2, 0.02, False, id="one tick"),
    ],
)
def test_other_work_counts_where_it_lowers_the_rate(others, queued, cores, seconds, crowded):
    assert load.is_crowded(others, queued, cores, seconds) == crowded


def test_the_wait_for_a_core_is_the_second_figure_of_schedstat():
    Path("proc/7/task/8").mkdir(parents=True)
    Path("proc/7/task/7").mkdir()
    Path("proc/7/task/8/schedstat").write_text("9000000000 1500000000 42\n")
    assert load.queue_seconds([7, 9], Path()) == {"8": 1.5}
