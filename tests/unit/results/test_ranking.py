"""`relative`, and the sentence under a table."""

import csv
import io
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from support.commands import ROOT
from support.in_process import cli, cli_json
from support.records import record, store_case
from trainmark.results.ranking import relative_rates
from trainmark.schema.record import Group


def store(rates_by_framework, apart=None, **fields):
    for position, (framework, rates) in enumerate(rates_by_framework.items()):
        case = {"framework": framework, **fields.get("case", {})}
        store_case(
            "r",
            rates,
            **fields | {"case": case},
            position=position,
            groups=Group(id="", apart=apart),
        )


def relatives():
    return {each.case.framework: each.relative for each in trainmark.load("r")}


def last_lines(count=1):
    return cli("show", "r").stdout.splitlines()[-count:]


def test_drift_that_falls_on_both_cancels():
    store({"jax": [40, 80, 160], "torch": [50, 100, 200]})
    jax, torch = relatives().values()
    assert (jax.value, jax.low, jax.high) == pytest.approx((0.8, 0.8, 0.8))
    assert (torch.value, torch.low, torch.high) == (1, 1, 1)
    assert last_lines() == ["torch is fastest, 25% ahead of jax (95% interval 25% to 25%)."]


def test_the_interval_is_students_over_the_groups_and_not_over_their_turns():
    store({"torch": [100] * 3, "jax": [50 / math.exp(0.1), 50, 50 * math.exp(0.1)]})
    jax = relatives()["jax"]
    # A deviation of 0.1 in 3 groups, whose t is 4.303.
    assert jax.high / jax.value == pytest.approx(math.exp(4.303 * 0.1 / math.sqrt(3)), rel=1e-4)
    torch, slower = trainmark.load("r")
    assert jax.value == pytest.approx(slower.throughput.value / torch.throughput.value)


def test_cases_that_noise_could_have_ordered_are_said_to_be_level():
    store(
        {
            "torch": [100, 104, 99],
            "tensorflow": [102, 97, 98],
            "jax": [40, 41, 39],
            "paddle": [41, 39, 39],
        }
    )
    found = relatives()
    assert found["torch"].low < 1 < found["tensorflow"].high
    (line,) = last_lines()
    assert line.startswith("torch cannot be told apart from tensorflow. It came out fastest, 2% ")
    assert "and 2.52 times as fast as jax" in line
    assert line.endswith("These repeats cannot tell jax from paddle.")


def test_the_report_allows_for_luck_as_the_table_does():
    store({"torch": [1000, 1000], "tensorflow": [905, 896], "jax": [500, 502]})
    assert "torch cannot be told apart from tensorflow" in last_lines()[0]
    cli("report", "r", "--output=page.html")
    assert "too noisy to tell" in Path("page.html").read_text()


def test_one_repeat_gives_a_ratio_but_no_rank():
    store({"torch": [100], "jax": [50]})
    assert [(each.value, each.low) for each in relatives().values()] == [(1, None), (0.5, None)]
    assert last_lines()[0].endswith("2.00 times as fast as jax, but one repeat cannot rank them.")


def test_whole_processes_are_owned_up_to():
    store({"torch": [100, 100], "jax": [50, 50]}, apart="they are large")
    assert last_lines(2)[0] == "Whole processes alternated, since they are large."
    assert {each["apart_reason"] for each in cli_json("show", "r")[1]} == {"they are large"}


def test_a_case_that_a_resumed_run_added_shares_no_drift():
    store({"torch": [50, 100, 200]})
    store_case("r", [40, 80, 160], case={"framework": "jax"}, groups=Group(id="later"))
    assert relatives()["jax"].high > 2
    assert last_lines(2)[0] == "jax ran at other times than torch, so drift may be in the ratio."


def test_repeats_that_a_rival_lacks_do_not_count():
    store({"torch": [100, 100, 10], "jax": [50, 50]})
    assert (relatives()["torch"].value, relatives()["jax"].value) == (1, pytest.approx(0.5))


@pytest.mark.parametrize(
    "other", [{"model": "resnet20"}, {"input_only": True}, {"set": {"a": "1"}}]
)
def test_other_work_is_not_ranked(other):
    store({"torch": [100, 100]})
    store({"jax": [50, 50]}, case=other)
    assert [each.value for each in relatives().values()] == [1, 1]
    assert "fastest" not in cli("show", "r").stdout


def test_a_filter_does_not_crown_another_case():
    store({"torch": [100, 100], "jax": [50, 50], "paddle": [25, 25]})
    shown = cli("show", "r", "--framework=jax,paddle").stdout
    assert "0.50x (0.50-0.50)" in shown and "fastest" not in shown


def test_csv_has_the_ratio_and_its_bounds():
    store({"torch": [100, 100], "jax": [50, 50]})
    _, row = csv.DictReader(io.StringIO(cli("export", "--format=csv", "--results=r").stdout))
    assert [float(row[f"relative{end}"]) for end in ("", "_low", "_high")] == [0.5] * 3


def test_results_of_the_first_release_show_without_it():
    status, results = cli_json("show", ROOT / "tests/fixtures/format-1")
    assert status == 0 and [each["relative"] for each in results] == [None] * len(results)
    assert "1.00x" in cli("show", ROOT / "tests/fixtures/format-1").stdout


@given(st.lists(st.lists(st.floats(1, 1e4), min_size=3, max_size=3), min_size=1, max_size=5))
def test_each_ratio_lies_in_its_interval_and_none_is_above_one(rates):
    cases = [[record(10 / r, group=Group(id=str(n))) for n, r in enumerate(each)] for each in rates]
    found = relative_rates(cases)
    assert max(each.value for each in found) == pytest.approx(1)
    assert all(each.low <= each.value <= each.high for each in found)
