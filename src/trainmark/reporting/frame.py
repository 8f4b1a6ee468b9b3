"""Results as a pandas DataFrame, with the columns of the CSV export."""

import functools
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, get_args

from trainmark.reporting.exports.tables import csv_rows
from trainmark.results.figure import Shown
from trainmark.results.metrics import shown_in
from trainmark.results.result import Result
from trainmark.results.secrets import stored_case
from trainmark.schema.case import Case
from trainmark.schema.redaction import redacted

if TYPE_CHECKING:
    import pandas


def as_frame(results: Sequence[Result]) -> "pandas.DataFrame":
    try:
        import pandas
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "to_pandas() needs pandas. Install trainmark's 'pandas' extra, or pandas itself.",
            name="pandas",
        ) from None
    # A dry run's cases, and those of old records, still have their secrets.
    stored = functools.cache(stored_case)
    names, rows = csv_rows([replace(each, case=stored(each.case)) for each in results])
    frame = pandas.DataFrame(redacted([[row[n] for n in names] for row in rows]), columns=names)
    # A figure that no result has is still a number: NaN.
    lacking = [name for name in _numeric_columns() if name in names and frame[name].isna().all()]
    return frame.astype(dict.fromkeys(lacking, float))


def _numeric_columns() -> set[str]:
    figures = {each.name + end for each in shown_in(Shown.CSV) for end in ("", "_low", "_high")}
    return figures | {
        each.name
        for each in (*fields(Case), *fields(Result))
        if {int, float} & {each.type, *get_args(each.type)}
    }
