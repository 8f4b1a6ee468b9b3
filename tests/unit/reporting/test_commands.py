"""What the outputs say of a user's command: its unit, and nothing that was not observed."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import trainmark
from support.outputs import (
    csv_rows,
    html_bars,
    html_chart,
    html_rows,
    markdown_rows,
    printed,
    terminal_rows,
)
from support.records import WORK, command_case, record, store_case, window
from support.released import invoke, printed_json
from trainmark.reporting.command import reproducing_command
from trainmark.reporting.exports import logs, trackers
from trainmark.reporting.html.page import report_page
from trainmark.reporting.results import print_results
from trainmark.results.history import histories
from trainmark.results.power import power
from trainmark.results.result import assemble
from trainmark.results.summary import summarise
from trainmark.schema.command import as_asked
from trainmark.schema.readings import HostReading

OWN = replace(WORK, flops_per_sample=None, input_shape=None, classes=None, data_format="own")
RATES = [100, 100.1, 99.9]


def store(folder, case, run="run", **fields):
    store_case(folder, RATES, run, case=vars(case), **{"format": 2, "workload": OWN} | fields)


def test_each_rate_stands_under_its_own_unit():
    for position, samples in enumerate([10, None]):
        store("r", command_case(samples, set={"n": str(position)}), position=position)
    results = trainmark.load("r")
    for rows in (terminal_rows(results), markdown_rows(results), html_rows(results)):
        assert [(row["Samples/s"], row["Steps/s"]) for row in rows] == [("100", "-"), ("-", "100")]
    found = [(row["throughput_unit"], row["samples"]) for row in csv_rows(results)]
    assert found == [("samples/s", "90"), ("steps/s", "")]
    assert {"samples/s", "steps/s"} <= html_bars(results).keys()


def test_no_output_calls_steps_samples():
    store("r", command_case(None))
    results = trainmark.load("r")
    exports = trackers.as_bencher, trackers.as_github_throughput, logs.as_mlperf
    summary = logs.as_dllogger(results).splitlines()[-2:]
    texts = [printed(print_results, results), report_page(results, False), "".join(summary)]
    for text in (*texts, *(export(results) for export in exports)):
        assert re.search("steps(/s|.per.second)", text, re.IGNORECASE)
        assert not re.search('samples[/_][sc]|throughput"|total_ips', text, re.IGNORECASE)


def test_energy_is_not_shared_among_uncounted_samples():
    sensors = (HostReading(host="a", seconds=2.0, cpu_joules=50.0),)
    found = power([record(windows=(replace(window(2.0), samples=None),), sensors=sensors)])
    assert (found.mean_watts, found.joules_per_sample) == (25, None)
    unseen = power([record(2.0, case=as_asked(command_case()), sensors=sensors)])
    assert (unseen.mean_watts, "not known" in unseen.reason) == (None, True)


@pytest.mark.parametrize("case", [command_case(None), as_asked(command_case())])
def test_no_output_states_a_stand_in(case):
    store("r", case, workload=replace(OWN, parameters=0))
    formats = ("csv", "markdown", "bencher", "dllogger", "mlperf")
    texts = [invoke("export", "r", f"--format={each}").stdout for each in formats]
    texts += [invoke(*each, "r").stdout for each in (["show"], ["compare", "r", "--json"])]
    texts += [
        json.dumps(html_rows(trainmark.load("r"))),
        next(Path("r").glob("*.json")).read_text(),
    ]
    for text in texts:
        assert not re.search(r'fp32|synthetic|batch 1|seed 0|\b0 (param|thread)|"seed": 0', text)
    (found,) = printed_json("show", "r", "--json")["results"]
    assert found["case"]["batch_size"] is found["parameters"] is None
    assert found["workload"]["parameters"] is None
    assert trainmark.load("r")[0].case == case


def test_the_heading_and_the_report_show_the_command_without_its_secrets():
    command = ("python", "train.py", "--hf_token", "s3cret-value", "a b")
    store("r", command_case(command=command, steps=5), flags={"revision": "main"})
    shown = "python train.py --hf_token *** 'a b'"
    assert invoke("show", "r").stdout.startswith(f"{shown}: cpu, 2 threads, batch 10\n")
    page = invoke("report", "r", "--output=-").stdout
    assert ("--hf_token" in page, "s3cret" in page) == (True, False)
    again = shlex.split(reproducing_command(trainmark.load("r")[0]))
    assert again == ["trainmark", "run", "--steps", "5", "--revision", "main", "--", *command]


def test_evaluation_and_checkpoints_are_shown_apart_for_one_repeat():
    windows = [window(1.0, evaluation_seconds=s, checkpoint_seconds=s / 4) for s in (1.0, 3.0)]
    repeats = [record(case=command_case(), windows=(w,), repeat=n) for n, w in enumerate(windows)]
    (found,) = results = assemble(repeats)
    assert (found.throughput.value, found.evaluation_seconds, found.checkpoint_seconds) == (
        10,
        2,
        0.5,
    )
    (row,) = terminal_rows(results)
    assert (row["Evaluation"], row["Checkpoints"]) == ("2.0 s", "500 ms")


@pytest.mark.parametrize(
    ("case", "fields", "verdict", "reason"),
    [
        (replace(command_case(), threads=8), {}, "same", None),
        (command_case(20), {}, "inconclusive", "the batch size changed from 10 to 20"),
        (command_case(ranks=2), {}, "inconclusive", "the rank count changed from 1 to 2"),
        (command_case(), {"workload": replace(OWN, parameters=5)}, "inconclusive", "parameter"),
        (command_case(None), {}, "inconclusive", "samples/s cannot be set against one in steps/s"),
        (as_asked(command_case()), {"status": "failed"}, "missing", "the new side is failed"),
        (command_case(command=("python", "other.py")), {}, "missing", "lacks this case"),
    ],
)
def test_compare_pairs_by_what_was_asked(case, fields, verdict, reason):
    store("old", command_case())
    store("new", case, "later", **fields)
    (found,) = json.loads(invoke("compare", "old", "new", "--json").stdout)["results"]
    assert found["verdict"] == verdict
    assert reason in found["reason"] if reason else found["reason"] is None
    assert "steps/s" not in (reason or "") or found["ratio"] is None


def test_a_history_follows_the_request_and_charts_only_the_same_work():
    for run, samples in enumerate([10, None, 20, 10]):
        store("r", command_case(samples), f"run-{run}")
    results = trainmark.load("r")
    lines = histories(map(summarise, results))
    assert [len(each.results) for each in lines] == [2, 1, 1]
    assert len({each.case for each in lines}) == 1
    assert list(json.loads(trackers.as_bencher(results))) == ["train.py command python train.py"]
    (line,) = html_chart(results, "history")["lines"]
    assert len(line["y"]) == 2
