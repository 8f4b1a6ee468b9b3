"""`trainmark data show`."""

from pathlib import Path
from typing import Any

from trainmark.cli.output import print_json
from trainmark.data.check import check_dataset
from trainmark.options.commands import DataShowOptions
from trainmark.reporting.console import print_lines, stdout_console
from trainmark.reporting.datasets import dataset_fields, dataset_lines


def main(own: DataShowOptions, given: dict[str, Any]) -> int:
    dataset = check_dataset(Path(own.path).expanduser())
    if own.json:
        print_json(**dataset_fields(dataset))
    else:
        print_lines(stdout_console(), dataset_lines(dataset))
    return 0
