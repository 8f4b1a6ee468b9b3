import itertools
import json
import random
import signal
import sys
import time
from collections import Counter

import pytest

from trainmark.attribution.lines import own_frame
from trainmark.attribution.sampler import Sampler, Ticks
from trainmark.attribution.stacks import Stacks


@pytest.fixture
def alarm():
    """Frees the signal, which a test runner may be using."""
    handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    yield
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, *timer)


def nap_until_sampled(sampler):
    while len(sampler._taken) < 10:
        time.sleep(0.01)


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_sleep_is_sampled_and_the_scripts_state_is_left_alone(alarm, handler):
    signal.signal(signal.SIGALRM, handler)
    state = random.getstate()
    with Sampler() as sampler:
        nap_until_sampled(sampler)
    assert sampler.has_signal == (handler == signal.SIG_DFL)
    places = {
        (each.stack[-1].function, each.stack[-1].source.strip()) for each in sampler.samples()
    }
    assert ("nap_until_sampled", "time.sleep(0.01)") in places
    assert signal.getsignal(signal.SIGALRM) == handler
    assert (signal.getitimer(signal.ITIMER_REAL), random.getstate()) == ((0, 0), state)


@pytest.mark.parametrize("seed", range(12))
def test_short_lines_keep_their_share_beside_a_call_that_delays_the_signal(seed):
    draw = random.Random(seed)
    # The first case's step is exactly two intervals long.
    python, call = (0.002, 0.002) if seed == 0 else (draw.uniform(2e-4, 5e-3) for _ in range(2))
    ticks, taken = Ticks(100.0, 0.002), [(100.0, "")]
    while ticks.due < 120:
        steps, into = divmod(ticks.due - 100, python + call)
        place = "python" if into < python else "call"
        handled = ticks.due if place == "python" else 100 + (steps + 1) * (python + call)
        taken.append((ticks.pass_to(handled), place))
        assert ticks.due > handled
    seconds = Counter()
    for (start, _), (end, place) in itertools.pairwise(taken):
        seconds[place] += end - start
    assert seconds.total() == pytest.approx(20, abs=0.01)
    assert seconds["python"] / 20 == pytest.approx(python / (python + call), abs=0.02)


def test_a_line_is_the_innermost_of_the_users_own():
    stacks, caught = Stacks(), []
    json.dumps(object(), default=lambda _: caught.append(stacks.catch(sys._getframe(1))))
    stack = stacks.read(caught[0])
    assert stack[-1].module == "json.encoder"
    assert own_frame(stack).source.strip().startswith("json.dumps(")
    assert not any(frame.is_own for frame in stack if frame.module.startswith("_pytest"))
