"""`trainmark.report`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from trainmark.api.files import write_file
from trainmark.api.keyword_types import ReportKeywords
from trainmark.api.keywords import AnyPath, read_keywords, with_flags_as_keywords
from trainmark.api.notices import warn
from trainmark.api.stored import nothing_chosen, results_folder, selection_of
from trainmark.errors import InputError
from trainmark.options.commands import ReportOptions
from trainmark.reporting.html.page import report_page
from trainmark.results.selection import select
from trainmark.results.store import Store


@with_flags_as_keywords
def report(
    folder: AnyPath | None = None,
    *,
    output: AnyPath | None = None,
    label: str | None = None,
    framework: str | Sequence[str] | None = None,
    last: int | str | None = None,
    **options: Unpack[ReportKeywords],
) -> Path:
    """Write stored results as one HTML file that works offline, and return its path."""
    chosen = {"folder": folder, "label": label, "framework": framework, "last": last}
    own, given = read_keywords("report", {**chosen, "output": output, **options})
    if own.output == "-":
        raise InputError("trainmark.report prints nothing, so 'output' must name a file.")
    write_file(perform(own, given, warn), own.output)
    return Path(own.output).expanduser()


def perform(own: ReportOptions, given: Mapping[str, Any], on_damage: Callable[[str], None]) -> str:
    """The page."""
    folder = results_folder(own, given)
    if not (results := select(Store(folder), selection_of(own), on_damage)):
        raise InputError(nothing_chosen(own, folder))
    return report_page(results)
