from hypothesis import given
from hypothesis import strategies as st

from trainmark.backends.hooks import Interlude
from trainmark.hooks.interludes import seconds_of, within
from trainmark.launch.session import common_window
from trainmark.schema.record import Window
from trainmark.worker.protocol import Trained

SPANS = st.tuples(
    st.sampled_from(["evaluation", "checkpoint"]), st.integers(0, 30), st.integers(0, 9)
)


def window(seconds, samples=10, **fields):
    return Window(steps=1, samples=samples, seconds=seconds, cpu_seconds=None, **fields)


@given(st.lists(SPANS, max_size=8))
def test_each_second_of_a_window_is_set_aside_once_at_most(spans):
    found = within([Interlude(kind, start, start + n) for kind, start, n in spans], 5, 25)
    covered = {
        wanted: {s for kind, start, n in spans for s in range(start, start + n) if kind == wanted}
        for wanted in ("evaluation", "checkpoint")
    }
    inside = set(range(5, 25))
    assert seconds_of(found, "checkpoint") == len(covered["checkpoint"] & inside)
    assert seconds_of(found, "evaluation") == len(
        covered["evaluation"] & inside - covered["checkpoint"]
    )


def test_the_wait_for_a_rank_that_saves_is_no_training_time():
    both = common_window([window(9.0), window(2.0, checkpoint_seconds=7.0)])
    assert (both.samples, both.seconds, both.checkpoint_seconds) == (20, 2.0, 7.0)


def test_one_rank_that_cannot_count_leaves_the_window_uncounted():
    assert common_window([window(1.0), window(1.0, samples=None)]).samples is None


def test_sensors_are_read_only_while_it_trains():
    part = Trained(window(3.0, evaluation_seconds=5.0), 3.0, 100.0, interludes=((101.0, 106.0),))
    assert part.spans == [(100.0, 101.0), (106.0, 108.0)]
