"""`trainmark report`."""

from typing import Any

from trainmark.api.report import perform
from trainmark.cli.output import tell, write_text
from trainmark.cli.stored import warn
from trainmark.options.commands import ReportOptions


def main(own: ReportOptions, given: dict[str, Any]) -> int:
    write_text(perform(own, given, warn), own.output)
    tell(f"Wrote {own.output}")
    return 0
