"""The turns of two scripts, which may overshoot a window and have few steps to give."""

from hypothesis import given
from hypothesis import strategies as st

from support.records import window
from trainmark.measuring.turns import alternate_until


class Script:
    def __init__(self, name, turns, steps_at_once=1):
        self.name, self.turns, self.at_once = name, turns, steps_at_once
        self.steps, self.suspended, self.rival = 0, True, None

    def suspend(self, suspended):
        self.suspended = suspended

    def train(self, steps):
        assert steps > 0 and not self.suspended and self.rival.suspended
        made = steps + -steps % self.at_once
        self.steps += made
        self.turns.append(f"{self.name}{made}")
        return window(1.0, made)


def raced(steps, rounds, steps_at_once=1):
    turns = []
    a, b = Script("A", turns), Script("B", turns, steps_at_once)
    a.rival, b.rival = b, a
    alternate_until([a, b], steps, rounds)
    return a, b, " ".join(turns)


def test_a_turn_that_ran_long_shortens_the_next():
    assert raced(12, 2, steps_at_once=4)[2] == "A3 B4 B4 A3 A3 B4 A3"


@given(st.integers(1, 300), st.integers(1, 20), st.integers(1, 16))
def test_no_script_is_asked_for_more_steps_than_are_wanted(steps, rounds, steps_at_once):
    a, b, _ = raced(steps, rounds, steps_at_once)
    assert a.steps == steps <= b.steps < steps + steps_at_once
    assert not (a.suspended or b.suspended)
