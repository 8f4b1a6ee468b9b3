"""Verdicts, and the gate over stored results."""

import random
from dataclasses import replace

import pytest

from support.commands import cli, cli_json
from support.records import HOST, WORK, store_case, window
from trainmark.results.statistics import Estimate, estimate_ratio
from trainmark.results.verdicts import look, verdict

STEADY = [100, 100.5, 99.5]


def scaled(factor):
    return [factor * rate for rate in STEADY]


@pytest.mark.parametrize(
    ("value", "low", "high", "expected"),
    [
        (0.90, 0.82, 0.99, "slower"),
        (1.06, 1.01, 1.11, "faster"),
        (0.97, 0.96, 0.98, "same"),
        (0.96, 0.94, 0.98, "inconclusive"),
        (0.80, 0.60, 1.01, "inconclusive"),
        (0.50, None, None, "inconclusive"),
    ],
)
def test_a_verdict_needs_both_the_interval_and_the_threshold(value, low, high, expected):
    assert verdict(Estimate(value, low, high), 0.05) == expected


def test_a_ratios_interval_covers_the_truth_with_unequal_noise_and_counts():
    noise = random.Random(0)

    def repeats(rate, spread, count):
        return [[window(10 / rate * noise.lognormvariate(0, spread))] for _ in range(count)]

    ratios = [estimate_ratio(repeats(90, 0.08, 4), repeats(100, 0.03, 6)) for _ in range(2000)]
    assert 0.93 < sum(each.low < 0.9 < each.high for each in ratios) / len(ratios) < 0.97


@pytest.mark.parametrize(("truth", "spread"), [(1.0, 0.03), (1.0, 0.1), (0.95, 0.03), (0.9, 0.05)])
@pytest.mark.parametrize("cases", [1, 8])
def test_stopping_at_the_first_clear_verdict_keeps_the_coverage_of_all_cases(truth, spread, cases):
    noise = random.Random(1)

    def covers():
        ratios = []
        while True:
            ratios.append(truth * noise.lognormvariate(0, spread))
            found = look(ratios, cases, is_last := len(ratios) == 12)
            if found and (is_last or verdict(found, 0.05) != "inconclusive"):
                return found.low < truth < found.high

    tries = 2000 // cases
    covered = sum(all(covers() for _ in range(cases)) for _ in range(tries)) / tries
    assert 0.94 < covered < 1


@pytest.mark.parametrize(
    ("rates", "expected", "status"),
    [
        (STEADY, "same", 0),
        (scaled(1.2), "faster", 0),
        (scaled(0.9), "slower", 1),
        ([90, 100, 110], "inconclusive", 3),
        ([50], "inconclusive", 3),
    ],
)
def test_the_gates_exit_status_follows_its_verdict(rates, expected, status):
    store_case("base", STEADY)
    store_case("new", rates)
    found, (result,) = cli_json("compare", "base", "new")
    assert (found, result["verdict"]) == (status, expected)
    assert result["ratio"]["value"] == pytest.approx(
        len(rates) / sum(1 / r for r in rates) / 100, 1e-3
    )
    assert bool(result["observations_needed"]) == (rates == [90, 100, 110])


def test_a_missing_or_failed_case_fails_the_gate_and_a_new_one_does_not():
    for model in ("a", "b", "c"):
        store_case("base", STEADY, case={"model": model})
    store_case("new", STEADY, case={"model": "a"})
    store_case("new", [1], case={"model": "b"}, status="oom", reason="full")
    store_case("new", STEADY, case={"model": "d"})
    status, results = cli_json("compare", "base", "new")
    assert (status, [each["verdict"] for each in results]) == (1, ["same", "missing", "missing"])
    assert "d torch: new, so it has no base" in cli("compare", "base", "new").stdout


def test_cases_match_on_what_was_asked_and_other_hardware_is_inconclusive():
    store_case("base", STEADY, automatic=("threads",))
    other = replace(HOST, cpus=64, versions={"torch": "3.0"})
    store_case("new", scaled(0.5), case={"threads": 64}, automatic=("threads",), environment=other)
    status, (result,) = cli_json("compare", "base", "new")
    assert (status, result["verdict"]) == (3, "inconclusive")
    assert {"threads: 2 -> 64", "torch: 2.13.0 -> 3.0"} <= set(result["differences"])
    assert cli_json("compare", "base", "new", "--any-hardware")[1][0]["verdict"] == "slower"


def test_another_version_of_the_work_is_never_compared():
    store_case("base", STEADY)
    store_case("new", STEADY, workload=replace(WORK, version=2))
    status, (result,) = cli_json("compare", "base", "new", "--any-hardware")
    assert (status, result["ratio"]) == (3, None)


def test_each_side_is_its_latest_run_unless_a_label_or_more_runs_are_named():
    for number, factor in enumerate([0.5, 1.0, 2.0]):
        store_case("all", scaled(factor), run=f"run{number}", label=f"v{number}")
    store_case("new", STEADY)

    def outcome(*flags):
        (result,) = cli_json("compare", "all", *flags)[1]
        return result["verdict"], round(result["ratio"]["value"], 2)

    assert outcome("new") == ("slower", 0.5)
    assert outcome("all", "--base-label=v0", "--new-label=v1") == ("faster", 2)
    # Nine repeats would claim more than three runs so far apart can.
    (pooled,) = cli_json("compare", "all", "new", "--last=3")[1]
    assert pooled["ratio"]["high"] / pooled["ratio"]["value"] == pytest.approx(5.6, 0.02)
    assert cli("compare", "all", "new", "--label=absent").returncode == 2


def test_markdown_keeps_reasons_as_text():
    store_case("base", STEADY)
    store_case("new", [1], status="failed", reason="<img src=x> | [a](http://b) @team\n# title")
    said = cli("compare", "base", "new", "--markdown").stdout
    assert "| lenet torch | - | - | - | - | missing |" in said
    assert r"&lt;img src=x&gt; \| \[a\](http&#58;//b) &#64;team \# title" in said
