"""Which devices and links count as problems, given their rates."""

from dataclasses import replace

from trainmark.results.health import Baseline, DeviceHealth, LinkHealth, find_problems
from trainmark.schema.readings import GpuReading


def devices(*rates, **fields):
    return [
        DeviceHealth(host="a", device=number, alone=(100, 100), together=each, **fields)
        for number, each in enumerate(rates)
    ]


def test_an_outlier_must_be_slow_in_every_repeat_and_comes_with_its_state():
    hot = GpuReading(
        id="GPU-c", card="c", core_mhz=700, peak_celsius=91, throttled_by=("hardware thermal",)
    )
    assert not find_problems(devices((100, 100), (100, 100), (70, 99), gpu=hot), [], 0.1, None)
    assert not find_problems(devices((100, 100), (100, 100), (70, 70)), [], 0.1, None)
    (problem,) = find_problems(devices((100, 100), (100, 100), (70, 70), gpu=hot), [], 0.1, None)
    assert problem.message == (
        "device 2 on a is 30% slower than the others, together "
        "(GPU-c, 700 MHz, 91 C, throttled by hardware thermal)"
    )


def test_fading_in_a_soak_and_a_narrow_link_are_shortfalls():
    (fading,) = find_problems(devices((100, 100), endurance=(0.8,)), [], 0.1, None)
    assert "lost 20% of its rate" in fading.message
    link = LinkHealth(hosts=("a", "b"), ranks=2, bytes_per_second=1e9)
    base = Baseline(alone=100, together=100, devices=1, within=None, between=1e10)
    assert [each.kind for each in find_problems([], [link], 0.1, base)] == ["shortfall"]
    assert not find_problems([], [replace(link, bytes_per_second=9e9)], 0.1, base)
