"""The report of a server, which has read only some results whole."""

import html
import re
from dataclasses import replace

from support.explanations import breakdown, explained, explanation
from support.nights import date_of, failed_start, night, results_of, scored_night
from support.outputs import html_bars, html_section, result
from support.records import HOST
from trainmark.reporting.html.page import Paging, report_page
from trainmark.results import overview as overviews
from trainmark.results.mfu import Mfu
from trainmark.results.summary import summarise, summary_id


def paged(results, start, count):
    overview = overviews.Overview(list(map(summarise, results)))
    ids, runs = frozenset(map(summary_id, results[::-1][start:][:count])), overview.needed_runs()
    read = [each for each in results if each.run_id in runs or summary_id(each) in ids]
    paging = Paging(ids, start, len(results), '?label="a"&offset=0', "?offset=9")
    return report_page(read, False, overview=overview, paging=paging)


def test_each_page_of_the_table_has_the_same_report_above_it():
    results = results_of(
        *(scored_night(n, 10 if n < 5 else 7) for n in range(10)),
        failed_start(3, "node-b"),
        night(2, 1, gpu="A GPU", host="node-c", status="oom", reason="full", windows=()),
    )
    whole = report_page(results, False).partition('<section id="results"')[0]
    assert f"32 results from 12 runs on 2 machines, {date_of(0)} to {date_of(9)}" in whole
    assert all(words in whole for words in ("30% slower", "2 cases failed", "7.00 TFLOP/s"))
    # Two rows are never a whole run of the suite.
    for start in (0, 7, 30):
        assert paged(results, start, 2).partition('<section id="results"')[0] == whole


def test_a_paged_table_says_what_it_holds_and_links_to_the_rest():
    table = html_section(paged(results_of(*(night(n, 100) for n in range(20))), 4, 5), "results")
    assert "results 5 to 9 of 20" in table
    links = list(map(html.unescape, re.findall(r'href="([^"]*)"', table)))
    assert links == ['?label="a"&offset=0#results', "?offset=9#results"]
    assert re.findall(r"2026-\d\d-\d\d", table) == [date_of(n) for n in range(15, 10, -1)]


def test_a_server_says_how_many_hosts_scores_it_left_unread(monkeypatch):
    monkeypatch.setattr(overviews, "_MOST_RUNS", 2)
    results = results_of(*(scored_night(n, 10, host=f"runner-{n}") for n in range(6)))
    assert "leaves out 4 older runs" in html_section(paged(results, 0, 1), "scores")
    assert "leaves out" not in report_page(results, False)


def test_mfu_and_cost_have_sections_that_say_which_cases_lack_them():
    rated = result(mfu=Mfu(0.412, 1e15, "a data sheet"), cost_per_million_samples=1.5)
    results = [rated, result(case={"framework": "jax"}, mfu_reason="its GPUs have no name")]
    bars, page = html_bars(results), report_page(results, False)
    assert bars["share of the data sheet's peak"] == ["41.2%"]
    assert bars["dollars per million samples"] == ["$1.50"]
    assert "jax: its GPUs have no name" in html_section(page, "mfu")
    assert "1 case has no such figure" in html_section(page, "cost")


def test_only_an_empty_report_says_that_nothing_was_measured():
    assert "Nothing has been measured yet" in report_page([], False)
    refused = report_page(results_of(failed_start(0, status="unsupported")), False)
    assert "1 case could not be run" in refused and "Nothing has been" not in refused


def scores_of(*nights):
    section = html_section(report_page(results_of(*nights), False), "scores")
    return re.findall(r'<td class="name">[^<]*</td><td class="figure">([^<]*)', section)


def test_an_old_builds_score_does_not_stand_but_two_labels_are_side_by_side():
    assert scores_of(*(scored_night(n, 20 - n, label=f"build-{n}") for n in range(8))) == ["13.0"]
    labelled = scored_night(0, 20, label="before"), scored_night(1, 12, label="after")
    assert scores_of(*labelled) == ["20.0", "12.0"]


def test_a_slow_host_that_was_scored_last_does_not_stand_for_its_machine():
    nights = [scored_night(0, 10, host=f"node-{n}") for n in range(3)]
    assert scores_of(*nights, scored_night(1, 5, host="slow"))[:2] == ["10.0", "5.00"]


def test_explanations_of_one_case_name_their_hosts():
    found = explanation(breakdown(forward=0.9))
    records = [explained(found, environment=replace(HOST, host=h), series=h) for h in ("n1", "n2")]
    section = html_section(report_page(results_of(records), False), "explanations")
    assert re.findall(r">(n\d) · A CPU", section) == ["n2", "n1"]


def test_one_case_that_fails_on_many_hosts_is_one_case():
    failures = (failed_start(0, f"node-{n}", status="oom") for n in range(5))
    assert "1 case failed on 5 hosts" in report_page(results_of(*failures), with_library=False)
