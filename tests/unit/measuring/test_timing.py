"""The timing loop and the runner's schedule, against a device with a fake clock."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import pytest

from support.records import CASE, record, window
from trainmark.errors import CaseError
from trainmark.launch.session import Session
from trainmark.measuring import schedule
from trainmark.measuring.repeat import Repeat
from trainmark.measuring.turns import alternate
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.planning.suite import TIMED_SECONDS
from trainmark.results.statistics import rate
from trainmark.schema.record import Memory
from trainmark.worker import protocol
from trainmark.worker.timing import Stopwatch, time_window


class QueueingDevice:
    """Returns from a step at once, and spends its time only when waited for."""

    trains, samples = True, 0

    def __init__(self, step_seconds, losses=None):
        self._step_seconds, self._losses = iter(step_seconds), losses or itertools.repeat(1.0)
        self.now, self.queued, self.issued, self.waits = 0.0, 0.0, 0, 0

    def train(self, steps):
        self.queued += sum(itertools.islice(self._step_seconds, steps))
        self.issued, self.samples = steps, self.samples + 10 * steps

    def wait(self):
        self.now, self.queued, self.waits = self.now + self.queued, 0.0, self.waits + 1

    def take_losses(self):
        self.now += 100.0
        return list(itertools.islice(self._losses, self.issued))

    def compilations(self):
        return 0

    def skipped_updates(self):
        return 0


class DeviceSession(Session):
    """Answers as a worker with this device would."""

    def __init__(self, device, **built):
        super().__init__(mock.Mock(trainers=1), None)
        self._device, self._built = device, protocol.Built(0, 0, **built)
        self.environments = [None]

    def _exchange(self, commands, kind, patience, on_tick):
        if kind is protocol.Trained:
            return [
                time_window(self._device, commands[0].steps, Stopwatch(lambda: self._device.now))
            ]
        answers = {
            protocol.Built: self._built,
            protocol.Inspected: protocol.Inspected({}, (), mock.sentinel.workload),
            protocol.Finished: protocol.Finished(
                Memory(peak_resident_bytes=1, peak_device_bytes=None)
            ),
        }
        return [answers.get(kind)]


def measure(step_seconds, shapes=1, prefetched=0, **case):
    blank = record(status="interrupted", warmup=(), case=replace(CASE, **case))
    (planned,) = make_plan(
        parse_options({"models": "lenet", "framework": "torch", "device": "cpu"})
    )
    session = DeviceSession(QueueingDevice(step_seconds), shapes=shapes, prefetched=prefetched)
    repeat = Repeat(blank, planned)
    with (
        mock.patch("trainmark.measuring.repeat.start_case", lambda *_: nullcontext(session)),
        mock.patch("trainmark.measuring.repeat.open_sampling"),
        mock.patch.object(Repeat, "read_sensors"),
        repeat.warmed_up(None, None),
    ):
        repeat.measure(case.get("steps"), TIMED_SECONDS)
    return repeat.record


def test_a_window_holds_its_own_queued_work_and_nothing_else():
    device = QueueingDevice(itertools.repeat(0.05))
    device.queued = 7.0
    timed = DeviceSession(device).train(20)
    assert timed.step_seconds == pytest.approx(0.05)
    assert (timed.samples, device.waits) == (200, 2)


def test_a_loss_that_is_not_finite_for_one_step_ends_the_case():
    device = QueueingDevice(itertools.repeat(0.05), iter([1.0, float("inf"), 1.0]))
    with pytest.raises(CaseError) as raised:
        DeviceSession(device).train(3)
    assert raised.value.status == "diverged"


def test_missing_steps_end_the_case():
    with pytest.raises(CaseError, match="2 steps ran where 3"):
        DeviceSession(QueueingDevice(itertools.repeat(0.05), iter([1.0, 1.0]))).train(3)


@pytest.mark.parametrize("slow_start", [[], [30.0, 20.0], [9.0, 0.8, 0.6, 0.4, 0.3, 0.2, 0.1]])
def test_slow_first_steps_leave_the_rate_unchanged(slow_start):
    measured = measure(itertools.chain(slow_start, itertools.repeat(0.05)))
    assert rate(measured.windows) == pytest.approx(200)
    assert measured.warmup[0].seconds == pytest.approx([*slow_start, 0.05][0])
    assert measured.warnings == ()


@pytest.mark.parametrize(("steps", "warmup"), [(1, 0), (7, 3), (1234, 55)])
def test_asked_step_counts_are_exact(steps, warmup):
    measured = measure(itertools.repeat(0.01), steps=steps, warmup=warmup)
    assert sum(each.steps for each in measured.windows) == steps
    assert sum(each.steps for each in measured.warmup) == 1 + warmup


def test_a_step_whose_time_grows_is_flagged():
    measured = measure(0.05 * 1.01**step for step in itertools.count())
    assert any(warning.startswith("drift: the step time rose") for warning in measured.warnings)


def test_warm_up_that_never_settles_ends_and_says_so():
    measured = measure(20 * 0.9**step for step in itertools.count())
    assert any("warm-up ran out of time" in warning for warning in measured.warnings)


def test_windows_hold_whole_rounds_of_the_batch_shapes():
    measured = measure(itertools.cycle([0.1, 0.2, 0.4, 0.9]), shapes=4)
    assert [each.step_seconds for each in measured.windows] == pytest.approx(
        [0.4] * len(measured.windows)
    )
    assert measured.warnings == ()


def test_timing_outlasts_a_loaders_queue_or_says_that_it_did_not():
    measured = measure(itertools.repeat(0.1), prefetched=16)
    assert sum(each.steps for each in measured.warmup) >= 32
    assert sum(each.steps for each in measured.windows) >= 160
    (warning,) = measure(itertools.repeat(0.1), prefetched=16, steps=20).warnings
    assert "decoded beforehand" in warning


def test_a_gpu_warms_up_and_is_timed_for_longer_and_compiling_does_not_count():
    on_cpu, on_gpu = (measure(itertools.repeat(0.01), device=each) for each in ("cpu", "gpu"))
    assert sum(each.seconds for each in on_cpu.warmup) < 1
    assert 5 <= sum(each.seconds for each in on_gpu.warmup) < 6
    assert sum(each.seconds for each in on_gpu.windows) == pytest.approx(9)
    compiled = [window(1.0), window(20.0, compilations=1), *[window(0.2)] * 5]
    assert schedule.Schedule(on_gpu=True).next_warmup_steps(compiled, None) > 0
    assert len(measure(itertools.repeat(0.01), device="gpu", warmup=0).warmup) == 1


def test_turns_go_abba_with_the_idle_side_suspended():
    awake, order = set(), []

    class Side(str):
        def suspend(self, suspended):
            (awake.discard if suspended else awake.add)(self)

        def train(self, steps):
            assert awake == {self}
            order.append(self)
            return window(float(len(order)), steps)

    first, second = alternate([Side("A"), Side("B")], steps=2, rounds=2)
    assert "".join(order) == "ABBAABBA"
    assert rate(first) == rate(second), "a steady drift cancels"
