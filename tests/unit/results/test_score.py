"""A machine's score, what it costs, and two machines side by side."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

import trainmark
from support.in_process import cli
from support.records import CASE, HOST, command_case, record, store_case, window
from trainmark.results.result import assemble
from trainmark.results.store import Store
from trainmark.schema.readings import HostReading
from trainmark.schema.record import Group, SuiteRow

ROW = SuiteRow(name="standard", version=1, scored=True)
# TFLOP/s. Their geometric mean is 2.
WORKLOADS = {"resnet50": 1, "vit-s16": 2, "llama-135m": 4}


def store(
    folder, speeds=(1, 1, 1), workloads=WORKLOADS, run="run", case=None, watts=None, **fields
):
    Store(folder).prepare()
    for position, (model, teraflops) in enumerate(workloads.items()):
        chosen = replace(CASE, model=model, **case or {})
        for number, speed in enumerate(speeds):
            timed = window(1 / speed, flops=teraflops * 10**12, tokens=1000)
            energy = HostReading(host="a", seconds=1 / speed, cpu_joules=watts and watts / speed)
            facts = {"run_id": run, "series": f"{run}{chosen}", "position": position}
            facts |= {"repeat": number, "repeats": len(speeds), "case": chosen, "suite": ROW}
            facts |= {"windows": (replace(timed, samples=chosen.global_batch_size),)}
            facts |= {"environment": HOST, "sensors": (energy,)}
            Store(folder).save(record(**facts | fields))


def as_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def test_the_score_is_the_geometric_mean_with_an_interval_over_rounds():
    store("r", speeds=(math.exp(-0.01), 1, math.exp(0.01)))
    score = as_json("show", "r")["score"]
    assert (score["unit"], score["suite"], score["version"]) == ("TFLOP/s", "standard", 1)
    assert score["value"] == pytest.approx(2, rel=1e-4)
    # Three rounds, and not nine processes: t is 4.303.
    assert score["high"] / score["value"] == pytest.approx(math.exp(0.04303 / 3**0.5), rel=1e-5)
    assert trainmark.load("r").score.value == score["value"]
    shown = cli("show", "r").stdout
    assert "Score: 2.00 TFLOP/s, 95% interval 1.95-2.05" in shown
    assert all(model in shown for model in WORKLOADS)
    assert "Score: 2.00 TFLOP/s" in cli("export", "r", "--format=markdown").stdout


def test_the_one_device_rows_give_the_scaling_efficiency_and_no_more():
    store("r", case={"device": "gpu"}, suite=replace(ROW, scored=False))
    eight = {"device": "gpu", "devices": 8, "global_batch_size": 80}
    sixfold = {model: 8 * teraflops for model, teraflops in WORKLOADS.items()}
    store("r", (0.75,) * 3, sixfold, case=eight, price=2.0)
    score = trainmark.load("r").score
    assert (score.value, score.scaling_efficiency) == pytest.approx((12, 0.75))
    assert score.flops_per_dollar == pytest.approx(12e12 * 3600 / 16)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ({"status": "oom", "reason": "no room"}, "llama-135m ended as oom"),
        ({"suite": replace(ROW, changed=("--seq-len",))}, "--seq-len changed the suite's work"),
        ({"suite": replace(ROW, scored=False)}, "it needs all 3 workloads on all devices"),
        ({"suite": replace(ROW, version=2)}, "it was resumed with other options"),
        ({"environment": replace(HOST, cpu="Another")}, "on other hardware"),
    ],
)
def test_it_is_never_a_mean_of_the_rest_nor_an_older_runs(last, reason):
    store("r", run="earlier")
    store("r", workloads={"resnet50": 1, "vit-s16": 2})
    store("r", workloads={"llama-135m": 4}, **last)
    document, results = as_json("show", "r"), trainmark.load("r")
    assert document["score"] is results.score is None
    assert reason in document["score_reason"] == results.score_reason
    assert f"No score: {results.score_reason}." in cli("show", "r").stdout


def test_a_run_that_was_resumed_at_another_price_has_no_work_per_dollar():
    store("r", workloads={"resnet50": 1, "vit-s16": 2}, price=0.1)
    store("r", workloads={"llama-135m": 4}, price=10.0)
    assert trainmark.load("r").score.flops_per_dollar is None


def test_other_runs_have_no_score_and_do_not_hide_one():
    store_case("r", [10])
    assert (as_json("show", "r")["score"], trainmark.load("r").score) == (None, None)
    store("r", run="standard")
    store_case("r", [10], run="later")
    assert trainmark.load("r").score.value == pytest.approx(2)


def test_two_machines_are_set_side_by_side():
    store("a", price=1.0, watts=100)
    store(
        "b",
        (3, 3, 3),
        price=6.0,
        watts=200,
        environment=replace(HOST, host="<b>", cpu="B CPU"),
        run="b",
    )
    document = as_json("compare", "a", "b")
    for found in (document["score"], *document["results"]):
        gains = found["ratio"]["value"], found["per_dollar"], found["per_joule"]
        assert gains == pytest.approx((3, 0.5, 1.5))
    for flags in ((), ("--markdown",)):
        said = cli("compare", "a", "b", *flags).stdout
        assert "0.50 times its work per dollar and 1.50 times its work per joule" in said
        assert "PFLOP per dollar" in said and "Work per joule" in said
    cli("report", ".", "--output=page.html")
    section = Path("page.html").read_text().partition('id="scores"')[2].partition("</section>")[0]
    assert section.index("&lt;b&gt;") < section.index("node-a") and "0.33x" in section
    # 2 TFLOP/s for an hour, at a dollar.
    assert ">7.20<" in section


@pytest.mark.parametrize("other", [{"suite": replace(ROW, version=2)}, {"case": {"device": "gpu"}}])
def test_scores_of_other_sizes_or_versions_are_not_compared(other):
    store("a")
    store("b", run="b", **other)
    found = as_json("compare", "a", "b")["score"]
    assert found["ratio"] is None and "is other work than" in found["reason"]
    cli("report", ".", "--output=page.html")
    assert Path("page.html").read_text().count("<h3>standard version") == 2


@pytest.mark.parametrize(
    ("case", "dollars"),
    [
        ({}, 3.6),
        ({"devices": 4}, 3.6),
        ({"devices": 4, "nodes": 2}, 7.2),
        ({"device": "gpu", "devices": 4, "nodes": 2}, 28.8),
        ({"device": "gpu", "devices": 4, "tensor_parallel": 4}, 14.4),
    ],
)
def test_the_price_is_of_each_gpu_or_else_of_each_host(case, dollars):
    timed = (window(0.01, tokens=4000),)
    (result,) = assemble([record(case=replace(CASE, **case), windows=timed, price=3.6)])
    # A million samples take 1,000 s, and a million tokens 2.5 s.
    assert result.cost_per_million_samples == pytest.approx(dollars / 3.6)
    assert result.cost_per_million_tokens == pytest.approx(dollars / 3.6 / 400)


def test_steps_that_hold_unknown_samples_have_no_cost():
    timed = (replace(window(1.0), samples=None),)
    (result,) = assemble([record(case=command_case(None), windows=timed, price=1.0)])
    assert result.throughput and result.cost_per_million_samples is None


def test_a_cost_of_less_than_a_cent_keeps_its_digits():
    store_case("r", [8000], price=0.1, groups=Group(id=""))
    assert "$0.00347" in cli("show", "r").stdout


@pytest.mark.parametrize("price", ["0", "-1", "nan", "inf", "2,50", "free", "1e-300"])
def test_a_price_that_is_none_is_refused(price):
    finished = cli("run", "lenet", f"--price={price}", "--dry-run")
    assert finished.returncode == 2 and "such as 2.50" in finished.stderr
