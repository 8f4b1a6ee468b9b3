"""`trainmark data pack`."""

import dataclasses
from pathlib import Path
from typing import Any

from trainmark.cli.display import counting_display
from trainmark.cli.output import print_json, tell
from trainmark.data.check import check_dataset
from trainmark.data.pack import pack
from trainmark.options.commands import PackOptions
from trainmark.reporting.formatting import plural
from trainmark.reporting.text import printable


def main(own: PackOptions, given: dict[str, Any]) -> int:
    dataset = check_dataset(Path(own.source).expanduser())
    for warning in dataset.warnings:
        tell(f"warning: {printable(warning)}")
    with counting_display("Packing", dataset.count("train") + dataset.count("test")) as advance:
        packed = pack(dataset, Path(own.destination).expanduser(), own.shards, own.seed, advance)
    if own.json:
        print_json(**dataclasses.asdict(packed))
    else:
        print(
            f"{own.destination}: {packed.train_samples:,} training samples in "
            f"{plural(packed.train_shards, 'shard')}, {packed.validation_samples:,} validation "
            f"samples in {plural(packed.validation_shards, 'shard')}"
        )
    return 0
