"""Every output shows what the table of metrics declares."""

import json
from dataclasses import dataclass, replace

import pytest

from support.outputs import (
    csv_rows,
    grids,
    html_bars,
    html_rows,
    markdown_rows,
    printed,
    result,
    terminal_rows,
)
from support.records import CASE, WORK, record
from trainmark.experiments.trials import Trial
from trainmark.experiments.tune import Tuning
from trainmark.reporting.comparisons import print_race
from trainmark.reporting.exports import logs, trackers
from trainmark.reporting.health import print_health
from trainmark.reporting.html.page import report_page
from trainmark.reporting.tuning import print_tuning
from trainmark.results import metrics
from trainmark.results.differences import describe_side
from trainmark.results.figure import Bars, Metric
from trainmark.results.health import DeviceHealth, Health, LinkHealth
from trainmark.results.result import Efficiency, Result, assemble
from trainmark.results.statistics import Estimate
from trainmark.results.verdicts import Comparison
from trainmark.schema.record import Memory, Phases

MIB = 2**20
each_table = pytest.mark.parametrize("rows_of", [terminal_rows, markdown_rows, html_rows])


def under(rows, heading):
    return [row.get(heading, "-") for row in rows]


@dataclass(frozen=True, kw_only=True)
class PricedResult(Result):
    cost: float | None = None


COST = Metric(
    name="cost",
    heading="Cost",
    unit="dollars",
    better="lower",
    format="{:.2f} USD",
    read=lambda result: result.cost,
)


def priced(monkeypatch, metric):
    monkeypatch.setattr(metrics, "METRICS", (*metrics.METRICS, metric))
    return [
        PricedResult(**vars(result()), cost=1.5),
        PricedResult(**vars(result(case={"framework": "jax"}))),
    ]


@each_table
def test_a_new_field_and_its_declaration_are_enough_for_a_column(monkeypatch, rows_of):
    assert under(rows_of(priced(monkeypatch, COST)), "Cost") == ["1.50 USD", "-"]


def test_a_new_figure_is_in_json_and_ends_the_csv_but_is_not_tracked(monkeypatch):
    results = priced(monkeypatch, COST)
    assert results[0].to_dict()["cost"] == 1.5
    rows = csv_rows(results)
    assert [row["cost"] for row in rows] == ["1.5", ""]
    assert list(rows[0]).index("cost") >= len(metrics.CSV_ORDER.split())
    assert "cost" not in trackers.as_bencher(results)


def test_a_declaration_can_ask_for_a_chart_trackers_and_a_log(monkeypatch):
    declared = replace(COST, chart=Bars("Money", "a price"), tracker="price", dllogger="usd")
    results = priced(monkeypatch, declared)[:1]
    assert html_bars(results)["a price"] == ["1.50 USD"]
    ((name, measures),) = json.loads(trackers.as_bencher(results)).items()
    assert measures["price"] == {"value": 1.5}
    cost = {"name": f"{name}: price", "unit": "dollars", "value": 1.5}
    assert cost in json.loads(trackers.as_github_costs(results))
    assert "price" not in trackers.as_github_throughput(results)
    summary = json.loads(logs.as_dllogger(results).splitlines()[-1].removeprefix("DLLL "))
    assert summary["data"] == {"train_throughput": 100, "usd": 1.5}


def test_no_two_figures_share_a_name_or_a_heading():
    figures = [*metrics.METRICS, metrics.FIRST_STEP_ALONE, metrics.BUS_BANDWIDTH]
    assert len({f.name for f in figures}) == len({f.heading for f in figures}) == len(figures)


def test_vs_best_never_ranks_training_against_reading_the_input():
    results = [
        result(rate, case={"framework": framework, "input_only": input_only})
        for rate, framework, input_only in [
            (100, "torch", False),
            (50, "jax", False),
            (1000, "torch", True),
            (4000, "jax", True),
        ]
    ]
    assert under(terminal_rows(results), "vs best") == ["1.00x", "0.50x", "0.25x", "1.00x"]


NATIVE = replace(WORK, flops_per_sample=None, input_shape=None, classes=None, data_format="own")


@pytest.mark.parametrize(
    ("size", "first", "second"),
    [
        ("image_size", WORK, replace(WORK, input_shape=(64, 64, 1))),
        ("seq_len", replace(WORK, input_shape=(28,)), replace(WORK, input_shape=(64,))),
        ("image_size", NATIVE, NATIVE),
        ("seq_len", NATIVE, NATIVE),
    ],
)
def test_vs_best_never_ranks_samples_of_different_sizes(size, first, second):
    results = [result(100, {size: 28}, workload=first), result(25, {size: 64}, workload=second)]
    assert under(terminal_rows(results), "vs best") == ["1.00x", "1.00x"]


def test_the_report_names_the_sizes_of_a_native_model():
    page = report_page([result(100, {"seq_len": n}, workload=NATIVE) for n in (28, 64)], False)
    assert all(f"lenet, length {n}, own data" in page for n in (28, 64))


@pytest.mark.parametrize("work", [WORK, NATIVE])
@pytest.mark.parametrize(
    "swept",
    [
        {"framework": "jax"},
        {"batch_size": 20, "global_batch_size": 20},
        {"precision": "bf16"},
        {"device": "gpu"},
        {"devices": 2, "global_batch_size": 20},
    ],
)
def test_vs_best_ranks_the_same_work_however_it_is_run(swept, work):
    results = [result(100, workload=work), result(25, swept, workload=work)]
    assert under(terminal_rows(results), "vs best") == ["1.00x", "0.25x"]


LEARNT = {
    "tokens_per_second": 3200.0,
    "accuracy": 0.9125,
    "perplexity": 81.26,
    "seconds_to_target": Estimate(42.0, 40.0, 44.1),
    "input_wait_share": 0.125,
}


@each_table
def test_tables_show_tokens_accuracy_perplexity_time_to_target_and_input_wait(rows_of):
    expected = {
        "Tokens/s": "3,200",
        "Accuracy": "91.25%",
        "Perplexity": "81.3",
        "To target": "42.0 s",
        "Input wait": "12.5%",
    }
    assert rows_of([result(**LEARNT)])[0].items() >= expected.items()
    assert not rows_of([result()])[0].keys() & expected.keys()


def test_the_report_charts_them_too():
    assert html_bars([result(**LEARNT)]) == {
        "samples/s": ["100"],
        "tokens/s": ["3,200"],
        "accuracy": ["91.25%"],
        "perplexity": ["81.3"],
        "time to the target, with 95% intervals": ["42.0 s"],
        "share of the timed seconds": ["12.5%"],
    }


@each_table
def test_a_figure_of_zero_is_shown(rows_of):
    assert under(rows_of([result(input_wait_share=0.0)]), "Input wait") == ["0.0%"]


@each_table
def test_a_case_without_a_rate_has_its_status_there(rows_of):
    failed = assemble([record(status="oom", reason="full")])
    assert under(rows_of(failed), "Samples/s") == ["oom"]
    both = [*failed, result(case={"framework": "jax"})]
    assert under(rows_of(both), "Samples/s") == ["oom", "100"]


def test_markdown_keeps_its_columns_when_no_case_has_a_rate():
    (row,) = markdown_rows(assemble([record(status="oom", reason="full")]))
    assert ",".join(row) == "Case,Samples/s,95% interval,Step,Host memory,Label,Notes"
    assert (row["95% interval"], row["Step"]) == ("-", "-")


def test_scaling_is_shown_under_its_kind_with_its_interval():
    two = {"devices": 2, "global_batch_size": 20}
    (row,) = terminal_rows([result(case=two, scaling_efficiency=Efficiency(0.9, 0.85, 0.95, 1))])
    assert (row["Batch"], row["Weak scaling"]) == ("2 x 10 = 20", "90% (85-95%)")


def with_memories():
    """On a GPU, on one whose framework does not report its memory, and on the CPU."""
    return [
        result(300, {"device": "gpu"}, peak_resident_bytes=700 * MIB, peak_device_bytes=64 * MIB),
        result(200, {"device": "gpu", "framework": "jax"}, peak_resident_bytes=800 * MIB),
        result(100, peak_resident_bytes=900 * MIB),
    ]


@each_table
def test_the_hosts_memory_never_stands_under_the_gpus_heading(rows_of):
    rows = rows_of(with_memories())
    assert under(rows, "GPU memory") == ["64 MiB", "-", "-"]
    assert under(rows, "Host memory") == ["700 MiB", "800 MiB", "900 MiB"]


def test_the_drivers_reading_of_a_gpu_is_told_from_the_allocators():
    (row,) = terminal_rows([result(peak_device_bytes=64 * MIB, peak_device_used_bytes=600 * MIB)])
    assert (row["GPU memory"], row["Used on whole GPU (driver)"]) == ("64 MiB", "600 MiB")


def test_each_memory_has_its_own_chart():
    bars = html_bars(with_memories())
    assert bars["peak GPU memory"] == ["64 MiB"]
    assert bars["peak host memory"] == ["700 MiB", "800 MiB", "900 MiB"]


def test_the_trackers_keep_their_one_memory():
    tracked = json.loads(trackers.as_bencher(with_memories())).values()
    assert [each["peak-memory-bytes"]["value"] / MIB for each in tracked] == [64, 800, 900]


def test_the_trackers_keep_the_names_of_cases_that_differ_in_steps():
    plain, counted = json.loads(trackers.as_bencher([result(), result(case={"steps": 5})]))
    name = "lenet torch cpu 1 host 1 device batch 10 fp32 adam lr 0.001 seed 0"
    assert (plain, counted) == (f"{name} ", f"{name} 5 steps")


@pytest.mark.parametrize("option", ["loss_scale", "warmup", "epoch_size", "shuffle_buffer"])
def test_the_trackers_keep_both_cases_and_the_name_of_the_one_at_the_default(option):
    (alone,) = json.loads(trackers.as_bencher([result()]))
    both = json.loads(trackers.as_bencher([result(100), result(50, {option: 8})]))
    assert [each["throughput"]["value"] for each in both.values()] == [100, 50]
    assert both[alone]["throughput"]["value"] == 100


def test_a_name_that_told_cases_apart_already_gains_no_words():
    cases = [{"steps": 5, "warmup": 1}, {"steps": 9, "warmup": 2}]
    (name,) = json.loads(trackers.as_bencher([result()]))
    found = json.loads(trackers.as_bencher([result(100, case) for case in cases]))
    assert list(found) == [f"{name} 5 steps", f"{name} 9 steps"]


@pytest.mark.parametrize(
    "cases",
    [
        [{"lr": 0.1}, {"lr": 0.10000001}],
        [{"target_accuracy": 0.9, "epochs": 5}, {"target_accuracy": 0.9, "epochs": 30}],
    ],
)
def test_the_trackers_keep_cases_whose_labels_are_alike(cases):
    assert len(json.loads(trackers.as_bencher([result(100, case) for case in cases]))) == 2


def test_the_reports_table_names_a_minor_option_only_where_it_differs():
    def options(*warmups):
        rows = html_rows([result(100, {"warmup": warmup}) for warmup in warmups])
        return [row["Case"].rpartition(", ")[2] for row in rows]

    assert options(1, 2) == ["warm-up 1", "warm-up 2"]
    assert options(1) == ["fp32"]


def race(*records):
    a, b = (describe_side(each.case, [each]) for each in records)
    found = Comparison(case=b.case, ratio=None, verdict="inconclusive", observations=1, a=a, b=b)
    (grid,) = grids(printed(print_race, found, 0.05))
    return found, {row["1 pair"]: (row["A"], row["B"]) for row in grid}


def test_ab_keeps_the_two_memories_apart_and_its_json_as_it_was():
    on_cpu = record(1, memory=Memory(peak_resident_bytes=900 * MIB, peak_device_bytes=None))
    on_gpu = record(
        1,
        case=replace(CASE, device="gpu"),
        memory=Memory(peak_resident_bytes=700 * MIB, peak_device_bytes=64 * MIB),
    )
    found, rows = race(on_cpu, on_gpu)
    assert rows["Host memory"] == ("900 MiB", "700 MiB")
    assert rows["GPU memory"] == ("-", "64 MiB")
    assert [found.to_dict()[side]["peak_memory_bytes"] / MIB for side in "ab"] == [900, 64]


def test_the_time_to_the_first_step_and_that_step_alone_have_their_own_headings():
    # Its first step took 5 s, and ended 12 s after the process started.
    measured = record(1, phases=Phases(to_first_step=12.0))
    found, rows = race(measured, measured)
    assert rows["1st step alone, with compilation"] == ("5.0 s", "5.0 s")
    assert found.to_dict()["a"]["first_step_seconds"] == 5
    for rows_of in (terminal_rows, html_rows):
        assert under(rows_of(assemble([measured])), "To 1st step") == ["12.0 s"]


def test_tune_keeps_the_two_memories_apart():
    trials = tuple(
        Trial(
            case=replace(CASE, device="gpu"),
            status="ok",
            reason=None,
            samples_per_second=1234.0,
            seconds=1,
            peak_memory_bytes=device or host,
            peak_resident_bytes=host,
            peak_device_bytes=device,
        )
        for host, device in [(700 * MIB, 64 * MIB), (800 * MIB, None)]
    )
    (rows,) = grids(printed(print_tuning, Tuning(case=CASE, status="ok", trials=trials), None, 0))
    assert under(rows, "Samples/s") == ["1,234", "1,234"]
    assert under(rows, "Host memory") == ["700 MiB", "800 MiB"]
    assert under(rows, "GPU memory") == ["64 MiB", "-"]


def test_health_shows_mean_rates_and_bandwidth():
    device = DeviceHealth(host="a", device=0, alone=(1000, 1400))
    link = LinkHealth(hosts=("a",), ranks=2, bytes_per_second=2.5e9, transport="gloo")
    health = Health(case=CASE, devices=(device,), links=(link,), problems=())
    (of_device,), (of_link,) = grids(printed(print_health, health))
    assert (of_device["Samples/s alone"], of_device["Together"]) == ("1,200", "-")
    assert (of_link["Bus bandwidth"], of_link["Samples/s"]) == ("2.5 GB/s", "-")


def test_a_split_and_accumulated_case_is_told_in_devices_and_micro_batches():
    split = {"devices": 2, "tensor_parallel": 2, "accumulate": 3, "global_batch_size": 30}
    found = [result(case=split, tokens_per_second=800.0, tokens_per_second_per_device=400.0)]
    assert terminal_rows(found)[0]["Tokens/s/device"] == "400"
    assert "Tokens/s/device" not in terminal_rows([result(tokens_per_second_per_device=8.0)])[0]
    assert "2 devices" in html_rows(found)[-1]["Case"]
    assert '"key": "gradient_accumulation_steps", "value": 3' in logs.as_mlperf(found)
