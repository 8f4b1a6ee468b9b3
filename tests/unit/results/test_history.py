"""The same case, the same machine and the latest."""

import random
from dataclasses import replace

import pytest

from support.nights import A100, H100, date_of, failed_start, night, overview_of
from support.records import WORK
from trainmark.schema.record import Code

MINUTE = 1 / 24 / 60


def lengths(*nights):
    return [len(each.results) for each in overview_of(*nights).histories]


def failures(*nights):
    return [(each.result.hosts, each.result.status) for each in overview_of(*nights).failures]


def fleet(number, rate_of, hosts=64):
    return [night(number + n * MINUTE, rate_of(n), host=f"node-{n}") for n in range(hosts)]


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ({"case": {"steps": 100, "warmup": 3}}, True),
        ({"host": "runner-2"}, True),
        ({"label": "after"}, True),
        ({"machine": {"memory_bytes": 2**34 - 4096, "system": "Linux 7"}}, True),
        ({"machine": {"versions": {"torch": "3"}, "variables": {"OMP_NUM_THREADS": "1"}}}, True),
        # A CUDA build sees the card that a CPU build does not.
        ({"machine": {"gpus": (H100,)}}, True),
        ({"code": Code(fingerprint="other")}, True),
        ({"data_fingerprint": "not recorded before"}, True),
        ({"machine": {"cpu": "Another CPU"}}, False),
        ({"machine": {"cpus": 4}}, False),
        ({"case": {"lr": 0.5}}, False),
        ({"case": {"precision": "bf16"}}, False),
        ({"flags": {"revision": "v1"}}, False),
        ({"workload": replace(WORK, version=2)}, False),
        ({"workload": replace(WORK, parameters=5)}, False),
    ],
)
def test_what_a_history_looks_past(other, is_same):
    assert lengths(night(0, 100), night(1, 100, **other)) == ([2] if is_same else [1, 1])


def test_a_gpu_swapped_under_one_host_name_makes_two_machines():
    found = overview_of(
        *(night(n, 100 + 100 * (n > 4), gpu=H100 if n > 4 else A100) for n in range(9))
    )
    rates = {each.machine.name: round(found.typical(each).rate) for each in found.current}
    assert (rates, found.changes) == ({A100: 100, H100: 200}, [])


def test_a_host_that_shows_more_of_its_cards_is_the_same_machine():
    assert lengths(night(0, 1, gpu=H100), night(1, 1, gpu=H100, machine={"gpus": (H100,) * 8})) == [
        2
    ]


@pytest.mark.parametrize("status", ["oom", "failed", "timeout", "diverged", "interrupted"])
@pytest.mark.parametrize("has_started", [True, False])
def test_a_failure_is_a_mark_that_hides_no_night(status, has_started):
    last = night(90, 1, status=status) if has_started else failed_start(90, status=status)
    found = overview_of(*(night(n, 100) for n in range(90)), last)
    (line,) = found.current
    assert (len(line.rounds), len(line.results), found.typical(line).date) == (90, 91, date_of(89))
    assert [each.result.status for each in found.failures] == [status]


@pytest.mark.parametrize("gpus", [(H100, H100), (H100, A100)])
def test_a_failure_at_start_up_stays_on_its_own_host(gpus):
    measured = night(0, 100, host="a", gpu=gpus[0]), night(1, 100, host="b", gpu=gpus[1])
    found = overview_of(*measured, failed_start(2, "a", case={"device": "gpu"}))
    (failure,) = found.failures
    assert (failure.result.hosts, failure.history.machine.name) == (("a",), H100)
    assert {hosts for each in found.current for hosts in each.latest} == {("a",), ("b",)}


def test_a_failure_that_names_no_host_is_put_on_none():
    measured = night(0, 100, host="a"), night(1, 100, host="b", machine={"cpus": 8})
    (failure,) = overview_of(*measured, failed_start(2, None)).failures
    assert (failure.result.hosts, failure.history.machine) == ((), None)
    assert failures(*measured, failed_start(2, None), night(3, 100, host="a")) == []


def test_a_failure_stands_until_its_own_host_measures_the_case_or_is_long_gone():
    failed = failed_start(0, "a")
    assert failures(failed, night(1, 100, host="b")) == [(("a",), "failed")]
    assert failures(failed, night(99, 100, host="a", case={"lr": 1})) == [(("a",), "failed")]
    assert failures(failed, night(1, 100, host="a", case={"steps": 5})) == []
    assert failures(failed, night(15, 100, host="b")) == []


def test_the_latest_is_by_the_clock_in_any_time_zone():
    earlier = night(0, 100, created="2026-01-02T08:00:00+09:00")
    later = night(1, 200, created="2026-01-01T23:30:00")
    found = overview_of(earlier, later)
    assert round(found.typical(found.current[0]).rate) == 200


def test_other_work_starts_a_history_of_its_own_and_is_no_change():
    smaller = {"workload": replace(WORK, parameters=5)}
    found = overview_of(*(night(n, 100) if n < 5 else night(n, 300, **smaller) for n in range(10)))
    assert [each.is_superseded for each in found.histories] == [True, False]
    assert (found.changes, list(found.changes_of_work())) == ([], [tuple(found.histories)])


def test_one_slow_node_of_64_is_seen_and_is_no_change():
    noise = random.Random(0)

    def rate(node):
        return (80 if node == 63 else 100) * noise.gauss(1, 0.02)

    found = overview_of(*(each for n in range(4) for each in fleet(n, rate)))
    (slow,) = found.slow_hosts
    assert (slow.result.hosts, slow.peers, found.changes) == (("node-63",), 63, [])
    assert found.shown(slow.history) == [found.typical(slow.history), slow.result]
    assert found.typical(slow.history).rate == pytest.approx(100, rel=0.02)


def test_one_bad_night_of_a_whole_fleet_is_no_change():
    found = overview_of(
        *(r for n in range(9) for r in fleet(n, lambda _, n=n: 100 - 40 * (n == 4), 8))
    )
    assert (found.changes, found.slow_hosts) == ([], [])


def test_one_of_two_hosts_that_slows_is_a_slow_host_and_no_change_of_both():
    def rate(number):
        return lambda node: 70 if node and number > 9 else 100

    found = overview_of(*(each for n in range(20) for each in fleet(n, rate(n), 2)))
    assert ([each.result.hosts for each in found.slow_hosts], found.changes) == ([("node-1",)], [])


def test_runners_with_new_names_have_one_history_and_none_is_blamed_for_a_change():
    found = overview_of(*(night(n, 100 if n < 25 else 80, host=f"runner-{n}") for n in range(30)))
    (line,), (change,) = found.histories, found.changes
    assert (len(line.rounds), change.created[:10], change.differences) == (30, date_of(25), ())
    assert (found.slow_hosts, found.needed_runs()) == ([], {"run-29-runner-29"})


def test_labels_split_a_history_only_where_they_take_turns():
    def tracks(labels, host=lambda n: "a"):
        nights = (night(n, 100, label=each, host=host(n)) for n, each in enumerate(labels))
        return {each.case.track: len(each.results) for each in overview_of(*nights).histories}

    assert tracks("aaabbb") == tracks("abcdef") == tracks("aabaaa") == {None: 6}
    assert tracks("ababab") == tracks("ababab", str) == {'"a"': 3, '"b"': 3}
    assert tracks("m1m2m3") == {'"m"': 3, "other labels": 3}
    assert tracks([None, "x"] * 3) == {"no label": 3, '"x"': 3}
    # These name the hosts, which must still be held to each other.
    assert tracks("ababab", lambda n: str(n % 2)) == {None: 6}


def slow_hosts_and_changes(*nights):
    found = overview_of(*nights)
    changes = [(each.created[:10], round(each.ratio.value, 2)) for each in found.changes]
    return sorted(each.result.hosts[0] for each in found.slow_hosts), changes


@pytest.mark.parametrize(("hosts", "slow"), [(8, 3), (8, 7), (2, 0), (2, 1)])
@pytest.mark.parametrize(("before", "after"), [(1, 0), (20, 0), (20, 2)])
def test_a_slow_node_that_is_measured_again_alone_is_still_only_a_slow_node(
    hosts, slow, before, after
):
    nights = [*range(before), *range(before, before + after)]
    usual = [r for n in nights for r in fleet(n, lambda node: 70 if node == slow else 100, hosts)]
    again = [night(before - 0.6 + n / 100, 70, host=f"node-{slow}") for n in range(3)]
    assert slow_hosts_and_changes(*usual, *again) == ([f"node-{slow}"], [])


@pytest.mark.parametrize("hours", [1, 5, 24])
def test_hosts_that_take_turns_change_only_together(hours):
    def runs(step):
        for n in range(160):
            when, host = n // 4 + n % 4 / 24 if hours == 1 else n * hours / 24, n % 4
            yield night(
                when, (80 if host in (1, 2) else 100) * (step if n >= 80 else 1), host=str(host)
            )

    assert slow_hosts_and_changes(*runs(1)) == (["1", "2"], [])
    slow, ((_, size),) = slow_hosts_and_changes(*runs(0.7))
    assert (slow, size) == (["1", "2"], pytest.approx(0.7, abs=0.01))


def test_a_host_that_takes_over_from_another_is_a_change():
    nights = (night(n, 100 if n < 20 else 70, host="ab"[n >= 20]) for n in range(23))
    assert slow_hosts_and_changes(*nights) == ([], [(date_of(20), 0.7)])


@pytest.mark.parametrize(("count", "start", "minutes"), [(150, 60, 20), (8, 5, 0.3)])
def test_containers_in_quick_succession_are_a_history(count, start, minutes):
    old = {"versions": {"torch": "2.12.1"}}
    found = overview_of(
        *(
            night(
                n * minutes * MINUTE,
                100 if n < start else 70,
                host=f"c{n}",
                machine=old if n < start else None,
            )
            for n in range(count)
        )
    )
    (change,) = found.changes
    assert (change.run_id[-len(f"c{start}") :], found.slow_hosts) == (f"c{start}", [])
    assert [each.name for each in change.differences] == ["torch"]
