"""The sentences that lead the report, and those that `show` prints."""

import random
from dataclasses import replace

import pytest

from support.in_process import cli
from support.nights import A100, H100, date_of, night, results_of
from support.records import WORK
from support.released import printed_json
from support.stores import saved
from trainmark.reporting.findings import findings
from trainmark.results.overview import Overview
from trainmark.results.summary import summarise, summary_id
from trainmark.schema.record import Code

JAX = {"framework": "jax"}
OLD = {"versions": {"torch": "2.12.1"}}


def said(*nights):
    """From only the runs that the overview asks for, as the server has them."""
    results = results_of(*nights)
    overview = Overview(list(map(summarise, results)))
    needed = overview.needed_runs()
    whole = {summary_id(each): each for each in results if each.run_id in needed}
    return [f"{each.subject}: {each.text}" for each in findings(overview, whole)]


def upgrade(noise=0.0, count=90):
    rng = random.Random(0)
    return [
        night(n, (1000 if n < 60 else 850) * rng.gauss(1, noise), machine=OLD if n < 60 else None)
        for n in range(count)
    ]


def test_a_slowdown_leads_with_its_date_its_size_and_the_upgrade():
    assert said(*upgrade())[0] == (
        "lenet torch: 15% slower since 2026-03-02, when torch went from 2.12.1 to 2.13.0. "
        "The rate went from 1,000 to 850 samples/s (95% interval 14.8% to 15.2% slower)."
    )
    assert "slower since 2026-03-02, when torch went from 2.12.1" in said(*upgrade(0.03))[0]


def test_show_prints_the_changes_and_has_them_in_its_json():
    saved("r", *(each for records in upgrade(count=64)[50:] for each in records))
    assert "lenet torch: 15% slower since 2026-03-02, when torch" in cli("show", "r").stdout
    (change,) = printed_json("show", "r", "--json")["changes"]
    assert (change["verdict"], change["created"][:10]) == ("slower", "2026-03-02")
    assert change["ratio"]["low"] < 0.85 == pytest.approx(change["ratio"]["value"])
    assert change["differences"] == [{"name": "torch", "before": "2.12.1", "after": "2.13.0"}]
    assert "What changed" not in cli("show", "r", "--last=4").stdout


def test_show_names_a_slow_host():
    saved("r", *night(0, 100, host="a"), *night(0.001, 70, host="[red]b"))
    assert "[red]b is 30% slower than the other host of equal hardware" in cli("show", "r").stdout


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (
            {"machine": {"versions": {"driver": "550.54"}}},
            {"machine": {"versions": {"driver": "570.86"}}},
            "when driver went from 550.54 to 570.86.",
        ),
        ({}, {"machine": {"variables": {"NCCL_ALGO": "Ring"}}}, "when NCCL_ALGO became Ring."),
        ({"machine": {"variables": {"OMP_PLACES": "x"}}}, {}, "when OMP_PLACES was no longer x."),
        ({}, {"host": "node-b"}, "when the host went from node-a to node-b."),
        ({"case": {"steps": 50}}, {"case": {"steps": 100}}, "when --steps went from 50 to 100."),
        ({}, {}, "Nothing that is recorded differed at that point."),
    ],
)
def test_a_change_says_what_differed(before, after, cause):
    nights = [night(n, 100, **before) if n < 6 else night(n, 80, **after) for n in range(12)]
    assert cause in said(*nights)[0]


def test_of_a_commit_each_night_the_two_at_the_change_are_named():
    def at(n):
        return {
            "code": Code(commit=f"{n:08}cafe", dirty=False, fingerprint=str(n)),
            "label": str(n),
        }

    change, standing = said(*(night(n, 100 if n < 12 else 80, **at(n)) for n in range(20)))
    assert ", when the commit went from 00000011 to 00000012. " in change
    assert standing == "lenet: torch trains 80.0 samples/s."


def test_a_slowdown_that_stands_comes_before_gains_and_what_is_over():
    rates = {"mended": (100, 70, 100), "gained": (100, 100, 150), "slowed": (100, 90, 90)}
    nights = [
        night(n, levels[n // 10], case={"model": model})
        for model, levels in rates.items()
        for n in range(30)
    ]
    assert [each.split(".")[0] for each in said(*nights)[:4]] == [
        f"slowed torch: 10% slower since {date_of(10)}",
        f"mended torch: 43% faster since {date_of(20)}",
        f"gained torch: 50% faster since {date_of(20)}",
        f"mended torch: 30% slower from {date_of(10)} until {date_of(20)}",
    ]


def test_an_old_run_of_fewer_steps_is_the_same_case_which_regressed():
    newer = [night(n, 80, case={"steps": 100}) for n in (30, 31)]
    change, standing = said(night(0, 100, case={"steps": 50}), *newer)
    assert f"20% slower since {date_of(30)}, when --steps went from 50 to 100" in change
    assert standing == "lenet: torch trains 80.0 samples/s."


def test_a_last_bad_night_is_mentioned_and_is_no_change():
    low, _ = said(*(night(n, 100 if n < 9 else 60) for n in range(10)))
    assert f"Its latest result, of {date_of(9)}, is 40% below those before it." in low


def test_runners_of_equal_hardware_are_not_ranked():
    assert said(*(night(n, 100 + n % 2, host=f"runner-{n}") for n in range(30))) == [
        "lenet: torch trains 101 samples/s, and has run on 30 hosts of equal hardware."
    ]


def test_two_labels_are_compared():
    found = said(night(0, 100, label="before", machine=OLD), night(0.01, 125, label="after"))[0]
    assert '"after" is 25% faster than "before": 125 against 100 samples/s.' in found
    assert "beyond noise" in found
    assert "torch went from 2.12.1 to 2.13.0" in found


def test_two_jobs_that_alternate_have_a_history_each():
    stable = [night(n, 100, label="stable") for n in range(20)]
    preview = [night(n + 0.1, 140 if n < 15 else 120, label="preview") for n in range(20)]
    change, labels, ranking = said(*stable, *preview)
    assert '"preview" is 20% faster than "stable"' in labels
    assert change.startswith(f'lenet torch, "preview": 14% slower since {date_of(15)}')
    assert '"preview" is fastest at 120 samples/s, 20% ahead of torch, "stable"' in ranking


@pytest.mark.parametrize(
    ("rate", "spread", "verdict"),
    [
        (286, 0.4, "is fastest at 286 samples/s, 2.86 times as fast as torch. That is too noisy"),
        (286, 0.4, "repeats of each would settle it."),
        (150, 0.002, "50% ahead of torch. The lead is beyond noise"),
        (100.1, 0.002, "They are level: within 5% of each other"),
    ],
)
def test_a_lead_is_level_only_if_its_interval_is_narrow(rate, spread, verdict):
    (found,) = said(night(0, 100, spread=spread), night(0, rate, spread=spread, case=JAX))
    assert verdict in found
    assert ("level" in found) == ("level" in verdict)


def test_a_ranking_has_the_winners_warning_and_the_dates_that_differ():
    (found,) = said(night(0, 100), night(40, 150, case=JAX, warnings=("the GPU was throttled",)))
    assert "jax has a warning: the GPU was throttled." in found
    assert f"They were measured on {date_of(40)} and {date_of(0)}." in found


def test_two_machines_are_compared_on_one_case_and_named_by_their_gpus():
    on = {"a": {"gpu": A100, "host": "a"}, "h": {"gpu": H100, "host": "h"}}
    machines, ranking = said(
        night(0, 100, **on["a"], case={"threads": 8}),
        night(0, 180, **on["h"]),
        night(0, 900, **on["h"], case=JAX),
    )
    assert (
        f"{H100} is the fastest machine for torch, at 180 samples/s, 80% ahead of {A100}"
        in machines
    )
    assert ranking.startswith(f"lenet on {H100}: jax is fastest at 900 samples/s, 5.00 times")


def test_a_gpu_against_a_cpu_is_a_multiple_and_unlike_cases_are_named():
    (found,) = said(night(0, 10), night(0, 9900, gpu=H100, host="h", case=JAX))
    assert f"{H100} with jax is the fastest machine, at 9,900 samples/s, 990 times as fast" in found
    assert "No case has run on all" in found


def test_equal_gpus_on_other_processors_are_told_apart():
    (found,) = said(night(0, 100, gpu=H100), night(1, 150, gpu=H100, machine={"cpus": 64}))
    assert f"{H100} with A CPU, 64 cores is the fastest" in found
    assert f"ahead of {H100} with A CPU, 2 cores" in found


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"lr": 0.5}, "lr 0.5"),
        ({"loss_scale": 8}, "loss scale 8"),
        ({"shuffle_buffer": 9}, "buffer 9"),
    ],
)
def test_cases_that_differ_in_a_minor_option_are_named_by_it(other, words):
    assert f"{words} is fastest" in said(night(0, 100), night(0, 150, case=other))[0]


def test_a_change_of_the_work_is_said():
    found = said(night(0, 100), night(1, 50, workload=replace(WORK, parameters=70_000)))[0]
    assert f"changed on {date_of(1)}, when the parameter count went from 33,580 to 70,000" in found


def test_a_slow_node_that_was_measured_last_does_not_stand_for_its_hardware():
    slow, standing = said(*(night(n / 10, 60 if n == 9 else 100, host=f"n{n}") for n in range(10)))
    assert "n9 is 40% slower than the median of 10 hosts of equal hardware" in slow
    assert "torch trains 100 samples/s" in standing


def test_a_host_that_is_slow_in_several_cases_is_named_once():
    rates = [("a", {}, 100), ("a", JAX, 100), ("b", {}, 80), ("b", JAX, 50)]
    slow, _ = said(*(night(0, rate, host=host, case=case) for host, case, rate in rates))
    assert slow.startswith("lenet jax: b is 50% slower")
    assert slow.endswith("It is slow in 1 other case too.")


def test_a_change_between_runs_of_one_day_has_its_time():
    found = said(*(night(n / 24, 100 if n < 5 else 70) for n in range(9)))[0]
    assert "30% slower since 2026-01-01 07:00 UTC." in found


@pytest.mark.parametrize("later", [735, 600])
def test_a_slowdown_stands_until_the_rate_is_back(later):
    found = said(*(night(n, (1000, 700, later)[n // 30]) for n in range(90)))
    (first,) = (each for each in found[:2] if "30% slower" in each)
    assert f"30% slower since {date_of(30)}" in first
    assert f"After later changes it is {later}." in first
    assert "slower" in found[0]


def test_a_slow_host_says_what_it_has_that_the_others_lack():
    slow, _ = said(
        night(0, 100, host="a", machine=OLD),
        night(0, 80, host="b"),
        night(0, 100, host="c", machine=OLD),
    )
    assert "b is 20% slower" in slow and "It differs in torch (2.13.0, not 2.12.1)." in slow


def test_labels_in_two_containers_are_compared_and_no_host_is_blamed():
    pair = night(0, 100, host="1f", label="before"), night(0.001, 70, host="2e", label="after")
    labels, standing = said(*pair)
    assert '"after" is 30% slower than "before"' in labels
    assert f"Both were measured on {date_of(0)}." in labels
    assert "trains 70.0" in standing


@pytest.mark.parametrize("earlier", [["before", "after"] * 2, ["a", "b", "c", "d"]])
def test_the_latest_labels_are_compared_whatever_came_before(earlier):
    nights = [
        night(n, 90 if label == "after" else 100, label=label, code=Code(fingerprint=str(n)))
        for n, label in enumerate([*earlier, "before", "after"])
    ]
    assert any('"after" is 10% slower than "before"' in each for each in said(*nights))


def test_a_slowdown_of_a_card_that_is_long_gone_comes_last():
    gone = [night(n, 100 if n < 10 else 80, gpu=A100) for n in range(20)]
    present = [night(300 + n, 200 if n < 10 else 240, gpu=H100) for n in range(20)]
    gain, old, *_ = said(*gone, *present)
    assert "20% faster" in gain
    assert old.endswith(f"It was last measured on {date_of(19)}.")
