import json
import random
import signal
import sys
import time

import pytest

from trainmark.attribution.lines import own_frame
from trainmark.attribution.sampler import Sampler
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


def test_a_line_is_the_innermost_of_the_users_own():
    stacks, caught = Stacks(), []
    json.dumps(object(), default=lambda _: caught.append(stacks.catch(sys._getframe(1))))
    stack = stacks.read(caught[0])
    assert stack[-1].module == "json.encoder"
    assert own_frame(stack).source.strip().startswith("json.dumps(")
    assert not any(frame.is_own for frame in stack if frame.module.startswith("_pytest"))
