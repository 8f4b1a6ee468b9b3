"""The list that `run` and `load` return: as a list, as a table and as a DataFrame."""

import csv
import io
import pickle
import re
import sys
from xml.etree import ElementTree

import pytest

import trainmark
from support.in_process import cli
from support.records import store_case
from support.released import RECORDS

HOSTILE = "=<script>alert('$x$')</script> & co"


@pytest.fixture
def results():
    store_case("all", [100, 100], "first", label=HOSTILE)
    store_case("all", [50, 50], "first", {"framework": "jax"}, label=HOSTILE)
    store_case("all", [1], "second", status="oom", reason="<b>no room</b>", windows=())
    return trainmark.load("all")


def table_of(results):
    """Parsing it as XML also shows that it is well formed."""
    page = ElementTree.fromstring(results._repr_html_())
    headings, *rows = ([cell.text or "" for cell in row] for row in page.iter("tr"))
    return [dict(zip(headings, row, strict=True)) for row in rows], page


def test_it_is_still_a_list(results):
    assert isinstance(results, list) and results == list(results)
    assert repr(results) == repr(list(results))
    assert results[1:] == [results[1], results[-1]]
    for made in (results[:], results[:1] + results[1:], pickle.loads(pickle.dumps(results))):
        assert made == results and isinstance(made, trainmark.Results)


def test_its_table_has_the_figures_and_keeps_a_users_text_as_text(results):
    rows, page = table_of(results)
    assert [(row["Case"], row["Samples/s"], row["Label"]) for row in rows] == [
        ("lenet torch", "100", HOSTILE),
        ("lenet jax", "50.0", HOSTILE),
        ("lenet torch", "oom", ""),
    ]
    assert "<b>no room</b>" in "".join(page.itertext())
    assert not {"script", "b"} & {each.tag for each in page.iter()}
    assert not re.search("color(?!: inherit)|background", results._repr_html_())


def test_a_huge_list_shows_its_end_and_says_so(results):
    huge = trainmark.Results(results * 2000)
    rows, page = table_of(huge)
    assert (len(rows), rows[-1]["Samples/s"]) == (50, "oom")
    assert "The last 50 of 6,000 results" in "".join(page.itertext())
    assert len(huge._text().splitlines()) < 100


def test_a_rank_counts_the_cases_that_are_not_shown():
    for batch in range(1, 53):
        store_case("all", [400 if batch == 1 else 100], case={"batch_size": batch}, position=batch)
    rows, _ = table_of(trainmark.load("all"))
    assert {row["vs best"] for row in rows} == {"0.25x"}


def test_the_text_form_is_plain_where_a_kernel_forces_colours(results, monkeypatch):
    from IPython.lib.pretty import pretty

    monkeypatch.setenv("FORCE_COLOR", "1")
    assert re.search(r"^lenet jax, .* 50\.0 ", pretty(results), re.MULTILINE)
    assert "\x1b" not in pretty(results)
    assert pretty(results[:0]) == "No results."
    assert "No results." in results[:0]._repr_html_()


@pytest.mark.parametrize("kind", RECORDS)
def test_the_frame_has_the_columns_and_the_values_of_the_csv(kind):
    results = trainmark.load(RECORDS[kind])
    frame = results.to_pandas()
    rows = list(csv.DictReader(io.StringIO(cli("export", RECORDS[kind]).stdout)))
    assert list(frame.columns) == list(rows[0])
    for name in ("throughput", "throughput_low", "batch_size", "mfu", "steps", "samples", "lr"):
        assert frame[name].dtype.kind in "if"
        expected = [float(row[name] or "nan") for row in rows]
        assert list(frame[name]) == pytest.approx(expected, nan_ok=True)
    assert len(table_of(results)[0]) == len(results)


def test_the_frame_holds_text_as_it_is(results):
    frame = results.to_pandas()
    assert list(frame["label"][:2]) == [HOSTILE] * 2
    assert frame["throughput"].sum() == pytest.approx(150)
    assert list(results[:0].to_pandas().columns) == list(frame.columns)


def test_a_dry_run_shows_no_secret():
    planned = trainmark.run(command=["env", "train.py", "--api-key", "s3cret"], dry_run=True)
    planned += trainmark.run(command=["env", "train.py"], dry_run=True)
    assert "--api-key ***" in planned._repr_html_()
    assert table_of(planned)[0][0]["Status"] == "planned"
    assert planned.to_pandas()["command"][0].startswith("env train.py --api-key")
    shown = [planned._repr_html_(), planned.to_pandas().to_csv(), str(planned.to_dict())]
    assert "s3cret" not in "".join(shown)


def test_without_pandas_the_message_names_the_extra(results, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="'pandas' extra"):
        results.to_pandas()
    assert table_of(results)[0]
