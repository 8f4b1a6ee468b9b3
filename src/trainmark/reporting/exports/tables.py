"""CSV and Markdown: a row for each result."""

import csv
import io
from collections.abc import Sequence

from trainmark.reporting import formatting, labels
from trainmark.reporting.formatting import MISSING
from trainmark.reporting.text import markdown_table, spreadsheet_cell
from trainmark.results.result import Result

_FIGURES = (
    "status reason repeats samples step_seconds seconds_to_first_step flops_per_second "
    "tokens_per_second input_wait_share accuracy perplexity parameters peak_resident_bytes "
    "peak_device_bytes peak_device_used_bytes peak_flops_per_second peak_share compile_seconds"
)


def as_csv(results: Sequence[Result]) -> str:
    text = io.StringIO()
    rows = [_row(result) for result in results]
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: spreadsheet_cell(value) for name, value in r.items()} for r in rows)
    return text.getvalue()


def _row(result: Result) -> dict[str, object]:
    rate, host, gain = result.throughput, result.environment, result.scaling_efficiency
    return {
        "run_id": result.run_id,
        "created": result.created,
        "label": result.label,
        "host": host and host.host,
        **vars(result.case),
        "device_ids": " ".join(map(str, result.case.device_ids or ())),
        "throughput": rate and rate.value,
        "throughput_low": rate and rate.low,
        "throughput_high": rate and rate.high,
        **{name: getattr(result, name) for name in _FIGURES.split()},
        "scaling_efficiency": gain and gain.value,
        "first_loss": result.loss.first,
        "last_loss": result.loss.last,
        "mean_watts": result.power.mean_watts,
        "joules_per_sample": result.power.joules_per_sample,
        "framework_version": host and host.versions.get(result.case.framework),
        "warnings": "; ".join(result.warnings),
    }


def as_markdown(results: Sequence[Result]) -> str:
    headings = ["Case", "Samples/s", "95% interval", "Step", "Memory", "Label", "Notes"]
    names = labels.full_names([result.case for result in results])
    rows = [
        [
            name,
            formatting.number(result.throughput.value) if result.throughput else result.status,
            formatting.interval(result.throughput) if result.throughput else MISSING,
            formatting.duration(result.step_seconds),
            formatting.size(result.peak_device_bytes or result.peak_resident_bytes),
            result.label or "",
            result.reason or "; ".join(result.warnings),
        ]
        for name, result in zip(names, results, strict=True)
    ]
    return markdown_table(headings, rows)
