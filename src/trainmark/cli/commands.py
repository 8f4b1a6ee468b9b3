"""The commands that measure nothing and read no results: `list`, `doctor` and `data pack`."""

import dataclasses
from pathlib import Path
from typing import Any

from trainmark.cli.display import counting_display
from trainmark.cli.output import print_json
from trainmark.data.check import check_dataset
from trainmark.data.pack import pack as pack_dataset
from trainmark.experiments.doctor import diagnose
from trainmark.models.catalog import MODELS
from trainmark.models.weights import parameter_count
from trainmark.options.declarations import parse_options
from trainmark.options.values import parse_count
from trainmark.planning.suites.catalog import built_in_suites
from trainmark.reporting import tables
from trainmark.reporting.console import stdout_console
from trainmark.reporting.formatting import plural


def list_models(given: dict[str, Any], as_json: bool) -> int:
    models = [
        tables.ListedModel(
            name=model.name,
            summary=model.summary,
            task=model.task,
            input_shape=model.input_shape,
            classes=model.classes,
            parameters=parameter_count(model.build(model.input_shape, model.classes)),
            optimizer=model.optimizer,
            lr=model.lr,
            cpu_batch_size=model.cpu_batch_size,
            gpu_batch_size=model.gpu_batch_size,
        )
        for model in MODELS.values()
    ]
    if as_json:
        suites = [{"name": name, "summary": text} for name, text in built_in_suites().items()]
        print_json(models=[dataclasses.asdict(model) for model in models], suites=suites)
    else:
        tables.print_models(stdout_console(), models)
        tables.print_suites(stdout_console(), built_in_suites())
    return 0


def doctor(given: dict[str, Any], as_json: bool) -> int:
    options = parse_options(given)
    diagnosis = diagnose(options)
    if as_json:
        print_json(**dataclasses.asdict(diagnosis))
    else:
        tables.print_diagnosis(stdout_console(), diagnosis)
    working = {state.name for state in diagnosis.frameworks if state.version}
    named = {*options.framework, *options.python} & {state.name for state in diagnosis.frameworks}
    return 0 if working and named <= working else 1


def pack(given: dict[str, Any], as_json: bool) -> int:
    shards = parse_count("--shards", given["shards"], 1) if "shards" in given else None
    seed = parse_count("--seed", given.get("seed", 0), 0)
    dataset = check_dataset(Path(given["source"]).expanduser())
    with counting_display("Packing", dataset.count("train") + dataset.count("test")) as advance:
        packed = pack_dataset(
            dataset, Path(given["destination"]).expanduser(), shards, seed, advance
        )
    if as_json:
        print_json(**dataclasses.asdict(packed))
    else:
        print(
            f"{given['destination']}: {packed.train_samples:,} training samples in "
            f"{plural(packed.train_shards, 'shard')}, {packed.validation_samples:,} validation "
            f"samples in {plural(packed.validation_shards, 'shard')}"
        )
    return 0
