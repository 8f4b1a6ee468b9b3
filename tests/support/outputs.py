"""Results with chosen figures, and the tables of each output as rows of {heading: cell}."""

import csv
import html
import io
import json
import re
from dataclasses import replace

from support.records import CASE, HOST, WORK, record
from trainmark.reporting.console import make_console
from trainmark.reporting.exports.tables import as_csv, as_markdown
from trainmark.reporting.html.charts import Bar
from trainmark.reporting.html.page import report_page
from trainmark.reporting.results import print_results
from trainmark.results.result import assemble


def result(rate=100, case=None, **fields):
    """Of one repeat at that rate. `case` holds what differs from the usual one."""
    chosen = replace(CASE, **case or {})
    (found,) = assemble([record(10 / rate, case=chosen, environment=HOST, workload=WORK)])
    return replace(found, **fields)


def printed(print_it, *arguments):
    text = io.StringIO()
    print_it(make_console(text), *arguments)
    return text.getvalue()


def grids(text):
    """Each table that the text has, as its rows."""
    lines, found = [re.split(r" {2,}", line.strip()) for line in text.splitlines()], []
    for number, line in enumerate(lines):
        if set(line[0]) in ({"─"}, {"-"}):
            headings = lines[number - 1]
            found.append([])
            for cells in lines[number + 1 :]:
                if len(cells) != len(headings):
                    break
                found[-1].append(dict(zip(headings, cells, strict=True)))
    return found


def terminal_rows(results):
    """A row for each case, with its cells from all the tables."""
    rows = {}
    for grid in grids(printed(print_results, results)):
        for row in grid:
            rows.setdefault(row["Case"], {}).update(row)
    return list(rows.values())


def csv_rows(results):
    return list(csv.DictReader(io.StringIO(as_csv(results))))


def markdown_rows(results):
    headings, _, *rows = (line[2:-2].split(" | ") for line in as_markdown(results).splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def _page_data(page):
    return list(map(json.loads, re.findall(r'"application/json"[^>]*>(.*?)</script>', page)))


def html_rows(results):
    """In the order of the results, though the page has the newest first."""
    columns = _page_data(report_page(results, with_library=False))[-1]["columns"]
    rows = zip(*(column["cells"] for column in columns), strict=True)
    headings = [column["heading"] for column in columns]
    return [{h: cell or "-" for h, cell in zip(headings, row, strict=True)} for row in rows][::-1]


def html_section(page, anchor):
    return page.partition(f'<section id="{anchor}"')[2].partition("</section>")[0]


def html_chart(results, anchor):
    """The first of that section."""
    return _page_data(html_section(report_page(results, with_library=False), anchor))[0]


def html_bars(results):
    """The figures on each chart's bars, by what they are of."""
    page = report_page(results, with_library=False)
    captions = map(html.unescape, re.findall(r'</h3> <span class="quiet">([^<]*)', page))
    return {
        caption.partition(";")[0]: [Bar(*each).text for each in chart["bars"]]
        for caption, chart in zip(captions, _page_data(page)[:-1], strict=True)
        if "bars" in chart
    }
