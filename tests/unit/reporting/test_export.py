import csv
import io
import json
from pathlib import Path

import pytest
from mlperf_logging.compliance_checker import mlp_parser

from support.in_process import cli
from support.records import store_case

HOSTILE = "=HYPERLINK(1) <b>|x\x1b[2J"


@pytest.fixture(autouse=True)
def stored(in_empty_folder):
    store_case("trainmark-results", [50, 50], run="older")
    store_case("trainmark-results", [99, 101], label=HOSTILE)
    store_case(
        "trainmark-results", [1], case={"framework": "jax"}, status="failed", reason="@crash"
    )


def export(name, *flags):
    finished = cli("export", f"--format={name}", *flags)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_csv_has_a_row_for_each_result_and_no_formula():
    rows = list(csv.DictReader(io.StringIO(export("csv"))))
    assert [row["throughput"] and round(float(row["throughput"])) for row in rows] == [50, 100, ""]
    assert (rows[1]["label"][:3], rows[2]["reason"]) == ("'=H", "'@crash")


def test_json_is_what_show_prints_and_can_go_to_a_file():
    assert export("json", "--output=a/b.json") == ""
    assert Path("a/b.json").read_text() == cli("show", "--json").stdout


def test_markdown_and_the_terminal_get_text_alone():
    assert r"=HYPERLINK(1) &lt;b&gt;\|x" in export("markdown")
    assert "\x1b" not in export("markdown") + cli("show").stdout


def test_trackers_get_the_latest_of_each_case_under_a_lasting_name():
    ((name, measures),) = json.loads(export("bencher")).items()
    rate = measures["throughput"]
    assert rate["lower_value"] < rate["value"] == pytest.approx(100, 1e-3)
    (entry,) = json.loads(export("github-action-benchmark", "--last=1", "--framework=torch"))
    assert (entry["name"], entry["unit"], entry["value"]) == (name, "samples/s", rate["value"])
    costs = json.loads(export("github-action-benchmark", "--metric=costs"))
    assert {each["unit"] for each in costs} == {"s", "bytes"}


def test_dllogger_lines_end_each_result_with_a_summary():
    lines = [json.loads(line.removeprefix("DLLL ")) for line in export("dllogger").splitlines()]
    assert all(isinstance(line[key], str) for line in lines for key in ("timestamp", "elapsedtime"))
    summaries = [line["data"]["train_throughput"] for line in lines if line.get("step") == []]
    assert summaries == pytest.approx([50, 100], 1e-3)


def test_mlperfs_own_parser_reads_the_lines():
    export("mlperf", "--output=log.txt")
    lines, errors = mlp_parser.parse_file("log.txt", "5.0.0")
    assert not errors
    ends = [line.value["metadata"]["status"] for line in lines if line.key == "run_stop"]
    assert ends == ["success"] * 4 + ["aborted"]


@pytest.mark.parametrize(
    "flag", ["--format=xls", "--label=absent", "--output=/proc/x", "--metric=costs"]
)
def test_a_bad_export_is_refused(flag):
    finished = cli("export", flag)
    assert (finished.returncode, finished.stdout) == (2, "")
