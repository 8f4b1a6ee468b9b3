"""A verdict's way through a record to the terminal and the report."""

import json
from dataclasses import replace
from pathlib import Path

import trainmark
from support.in_process import cli
from support.records import CASE, record
from support.released import RECORDS
from trainmark.experiments.health_run import VerdictRecorder
from trainmark.measuring.progress import Observer
from trainmark.reporting.html.health import health_articles
from trainmark.results.health import Baseline
from trainmark.results.health_verdict import judge, stored_verdicts, to_store
from trainmark.schema.health import DeviceHealth, FloorCheck, LinkHealth


def verdict(*devices, case=CASE, links=(), baseline=None):
    found = judge(case, devices, links, (), threshold=0.1, baseline=baseline, is_seeded=True)
    return to_store(found, 0.1, bool(baseline))


def store(found, run="run", label=None):
    recorder = VerdictRecorder("results", Observer())
    for series in ("first", "second"):
        recorder.save(record(1.0, run_id=run, series=run + series, label=label))
    recorder.close(found)
    return trainmark.load("results")


def test_a_verdict_is_passed_only_if_everything_was_judged():
    floor = (FloorCheck(name="power limit", unit="W", value=700, passed=True),)
    cards = [DeviceHealth(host="a", device=n, losses=((2.0,),), floor=floor) for n in (0, 1)]
    on_gpus = {
        "case": replace(CASE, device="gpu"),
        "links": (LinkHealth(hosts=("a",), ranks=2, bytes_per_second=1e9),),
    }
    base = Baseline(alone=1, together=1, devices=2, within=1e9, between=None)
    assert verdict(*cards, **on_gpus, baseline=base).verdict == "passed"
    partial = verdict(*cards, **on_gpus)
    assert (partial.verdict, [each.check for each in partial.unjudged]) == (
        "partial",
        ["bandwidth"],
    )


def test_a_run_without_a_verdict_keeps_all_its_records():
    results = store(None)
    assert (len(results), stored_verdicts(results), health_articles(results)) == (2, [], [])
    assert stored_verdicts(trainmark.load(RECORDS["health"])) == []


def test_a_stored_verdict_has_no_secret_and_stays_text():
    host, failure = "<b>[red]\x1b[2J", "cannot read https://me:hunter2@example.org/data"
    results = store(verdict(DeviceHealth(host=host, device=0, failure=failure)))
    assert not any("hunter2" in file.read_text() for file in Path("results").glob("*.json"))
    (found,) = stored_verdicts(results)
    document = json.loads(json.dumps(found.to_dict()))
    assert (document["run_id"], document["verdict"], document["hosts"]) == ("run", "failed", [host])

    assert json.loads(cli("show", "results", "--json").stdout)["health"] == [document]
    shown = cli("show", "results").stdout
    assert "Failed, with 1 problem.\ndevice 0 on <b>[red]\ufffd[2J did not" in shown
    assert "Unjudged: the floor does not apply to a CPU" in shown

    cli("report", "results", "--output=page.html")
    page = Path("page.html").read_text().partition('id="health"')[2].partition("</section>")[0]
    assert "device 0 on &lt;b&gt;" in page and "<b>" not in page


def test_a_later_check_of_fewer_devices_hides_no_failure():
    sound = DeviceHealth(host="a", device=0)
    store(verdict(sound, DeviceHealth(host="a", device=1, failure="it hung")), "whole")
    articles = health_articles(store(verdict(sound), "part"))
    assert [each.verdict.verdict for each in articles] == ["failed", "partial"]


def test_the_report_gives_the_latest_verdict_on_each_set_of_hosts():
    for run, host in (("old", "a"), ("other", "b"), ("new", "a")):
        results = store(verdict(DeviceHealth(host=host, device=0)), run, f"build {run}")
    assert [each.run_id for each in stored_verdicts(results)] == ["old", "other", "new"]
    assert [each.verdict.run_id for each in health_articles(results)] == ["new", "other"]
