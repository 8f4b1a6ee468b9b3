"""CSV and Markdown: a row for each result."""

import csv
import io
import shlex
from collections.abc import Sequence

from trainmark.options.assignments import assignments_text
from trainmark.reporting import labels
from trainmark.reporting.columns import columns
from trainmark.reporting.formatting import MISSING
from trainmark.reporting.scores import score_lines
from trainmark.reporting.text import markdown, markdown_table, spreadsheet_cell
from trainmark.results.figure import Metric, Shown, as_estimate, point
from trainmark.results.metrics import (
    CSV_ORDER,
    HOST_MEMORY,
    STEP,
    THROUGHPUT,
    THROUGHPUT_INTERVAL,
    shown_in,
)
from trainmark.results.result import Result
from trainmark.results.score import scorings

# Readers expect these columns even when every case has failed.
_ALWAYS_IN_MARKDOWN = (THROUGHPUT_INTERVAL, STEP, HOST_MEMORY)


def csv_rows(results: Sequence[Result]) -> tuple[list[str], list[dict[str, object]]]:
    """The names of the columns, and each result's values as they are."""
    metrics = shown_in(Shown.CSV)
    rows = [
        _facts(result) | _figures(result, metrics) | _case(result) | _revision(result)
        for result in results
    ]
    return list(dict.fromkeys([*CSV_ORDER.split(), *(rows[0] if rows else ())])), rows


def as_csv(results: Sequence[Result]) -> str:
    names, rows = csv_rows(results)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([spreadsheet_cell(row[name]) for name in names] for row in rows)
    return text.getvalue()


def _facts(result: Result) -> dict[str, object]:
    host = result.environment
    return {
        "run_id": result.run_id,
        "created": result.created,
        "label": result.label,
        "host": host and host.host,
        "status": result.status,
        "reason": result.reason,
        "repeats": result.repeats,
        "samples": result.samples,
        "throughput_unit": result.throughput and result.throughput.unit,
        "parameters": result.parameters,
        "framework_version": host and host.versions.get(result.case.framework),
        "warnings": "; ".join(result.warnings),
        "error_reached": result.error_reached,
        "peak_reason": result.peak_reason,
        "mfu_reason": result.mfu_reason,
        "estimated_reason": result.estimated_reason,
        "profile": result.profile,
        "dollars_per_hour": result.dollars_per_hour,
        "apart_reason": result.apart_reason,
    }


def _figures(result: Result, metrics: Sequence[Metric]) -> dict[str, object]:
    row: dict[str, object] = {}
    for metric in metrics:
        value = result.throughput if metric is THROUGHPUT else metric.read(result)
        row[metric.name] = point(value)
        if metric.has_interval:
            estimate = None if value is None else as_estimate(value)
            row[f"{metric.name}_low"] = estimate and estimate.low
            row[f"{metric.name}_high"] = estimate and estimate.high
    return row


def _case(result: Result) -> dict[str, object]:
    return {
        name: " ".join(map(str, value)) if isinstance(value, tuple) else value
        for name, value in result.case.stated().items()
    } | {
        "set": assignments_text(result.case.set or {}),
        "command": shlex.join(result.case.command or ()),
    }


def _revision(result: Result) -> dict[str, object]:
    code = result.code
    return {
        "revision": result.records[-1].flags.get("revision") if result.records else None,
        "code_commit": code and code.commit,
        "code_dirty": code and code.dirty,
        "code_fingerprint": code and code.fingerprint,
        "data_fingerprint": result.data_fingerprint,
    }


def as_markdown(results: Sequence[Result]) -> str:
    figures = columns(results, shown_in(Shown.MARKDOWN), _ALWAYS_IN_MARKDOWN)
    names = labels.full_names([result.case for result in results])
    rows = [
        [
            labels.with_phase(names[index], result),
            *(column.cells[index] or MISSING for column in figures),
            result.label or "",
            result.reason or "; ".join(result.warnings),
        ]
        for index, result in enumerate(results)
    ]
    table = markdown_table(["Case", *(c.metric.heading for c in figures), "Label", "Notes"], rows)
    scores = (". ".join(score_lines(each)) for each in scorings(results).values())
    return table + "".join(f"\n{markdown(line)}\n" for line in scores)
