"""Steps in a series of logarithms."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainmark.results.change_points import SMALLEST_STEP, find_steps, last_drop

seeded = settings(derandomize=True, deadline=None, max_examples=100)


def logs(*stretches):
    return [math.log(rate) for rate, count in stretches for _ in range(count)]


def found(*stretches):
    return [(each.index, round(each.ratio.value, 6)) for each in find_steps(logs(*stretches))]


def test_a_step_has_its_place_its_levels_and_an_interval():
    (step,) = find_steps(logs((1000, 60), (850, 30)))
    assert (step.earliest, step.index, step.latest) == (60, 60, 60)
    assert (step.before, step.after) == pytest.approx((1000, 850))
    assert 0.84 < step.ratio.low < 0.85 < step.ratio.high < 0.86


@pytest.mark.parametrize(
    ("stretches", "steps"),
    [
        ([(100, 40), (80, 5), (100, 40)], [(40, 0.8), (45, 1.25)]),
        ([(100, 20), (90, 20), (72, 20), (144, 20)], [(20, 0.9), (40, 0.8), (60, 2)]),
        ([(100, 30), (10, 1), (100, 9), (85, 30)], [(40, 0.85)]),
        ([(100, 1), (80, 2)], [(1, 0.8)]),
        ([(100, 50), (98, 50)], []),
        ([(100, 1), (50, 1)], []),
    ],
)
def test_steps(stretches, steps):
    assert found(*stretches) == steps


@pytest.mark.parametrize("count", [3, 4, 5, 10, 100])
@pytest.mark.parametrize("bad", [95, 85, 50, 1])
def test_one_bad_night_is_no_change_wherever_it_falls(count, bad):
    for place in {0, 1, 2, count // 2, count - 2, count - 1}:
        assert found((100, place), (bad, 1), (100, count - place - 1)) == []


def test_bad_nights_with_a_sound_one_between_them_are_no_change():
    assert found((100, 20), (50, 1), (100, 1), (50, 1), (100, 20)) == []
    assert found((100, 20), (50, 1), (100, 1), (50, 1)) == []


def test_repeats_that_disagree_raise_the_bar_for_a_short_history():
    values = logs((100, 2), (80, 2))
    assert (len(find_steps(values)), len(find_steps(values, own_error=0.15))) == (1, 0)


def test_a_hint_decides_between_places_that_fit_alike_but_moves_no_clear_step():
    unclear = logs((100, 30), (94.5, 1), (90, 30))
    clear = logs((100, 30), (90, 31))
    at = {place: [60.0 if n == place else 1.0 for n in range(61)] for place in (30, 31, 35)}
    assert [find_steps(unclear, hints=at[place])[0].index for place in (30, 31)] == [30, 31]
    assert find_steps(clear, hints=at[35])[0].index == 30


def test_only_a_last_value_far_below_the_others_is_a_drop():
    assert last_drop(logs((100, 9), (70, 1))) == pytest.approx(0.3)
    for stretches in ([(100, 9), (97, 1)], [(100, 9), (150, 1)], [(100, 9), (70, 2)], [(70, 1)]):
        assert last_drop(logs(*stretches)) is None


@seeded
@given(st.lists(st.tuples(st.floats(1e-6, 1e9), st.integers(1, 6)), max_size=12))
def test_any_series_gives_steps_in_order_each_beyond_its_noise(stretches):
    values = logs(*stretches)
    steps = find_steps(values, hints=[1.0 + n % 7 for n in range(len(values))])
    assert all(a.index < b.index for a, b in itertools.pairwise(steps))
    for each in steps:
        assert 0 < each.earliest <= each.index <= each.latest < len(values)
        assert each.ratio.value == pytest.approx(each.after / each.before)
        assert abs(each.ratio.value - 1) >= SMALLEST_STEP
        assert not each.ratio.low <= 1 <= each.ratio.high
