"""What each command does with its options. Each returns the exit status."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainmark.analysis.results import Result, assemble
from trainmark.cli import tables
from trainmark.cli.app import INTERRUPTED
from trainmark.cli.display import counting_display, progress_display
from trainmark.cli.output import print_json, tell
from trainmark.data.check import check_dataset
from trainmark.data.pack import pack as pack_dataset
from trainmark.errors import InputError
from trainmark.models.catalog import MODELS
from trainmark.models.weights import parameter_count
from trainmark.report.console import stdout_console
from trainmark.report.formatting import plural
from trainmark.report.results import print_results
from trainmark.runner.doctor import diagnose
from trainmark.runner.options import parse_count, parse_options
from trainmark.runner.sweep import run_sweep
from trainmark.runner.verify import verify_models
from trainmark.store import Store


def run(given: dict[str, Any], as_json: bool) -> int:
    options = parse_options(given)
    with progress_display() as display:
        outcome = run_sweep(options, display)
    if outcome is None:
        return 0
    if not options.dry_run and not as_json:
        tell("")
    _print_results(outcome.results, as_json)
    if outcome.interrupted:
        tell(f"Interrupted. Finished repeats are in {options.results}; --resume runs the rest.")
        return INTERRUPTED
    if not options.dry_run and outcome.all_saved:
        tell(f"\nSaved in {options.results}")
    statuses = {result.status for result in outcome.results} - {"unsupported"}
    return 0 if statuses in ({"ok"}, {"planned"}) and outcome.all_saved else 1


def verify(given: dict[str, Any], as_json: bool) -> int:
    options = parse_options(given)
    with progress_display() as display:
        verifications = verify_models(options, display)
    if verifications is None:
        return 0
    if as_json:
        print_json(results=[verification.to_dict() for verification in verifications])
    else:
        tables.print_verifications(stdout_console(), verifications)
    return 0 if all(verification.passed for verification in verifications) else 1


def show(given: dict[str, Any], as_json: bool) -> int:
    if "folder" in given:
        if "results" in given:
            raise InputError("name the folder once: as DIR or with --results.")
        given["results"] = given.pop("folder")
    options = parse_options(given)
    records = Store(options.results).read(lambda message: tell(f"warning: {message}"))
    results = [
        result
        for result in assemble(records)
        if options.label in (None, result.label)
        and (not options.framework or result.case.framework in options.framework)
    ]
    if not results:
        tell(f"No {'matching ' if records else ''}results in {options.results}.")
    _print_results(results, as_json)
    return 0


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
        print_json(models=[dataclasses.asdict(model) for model in models])
    else:
        tables.print_models(stdout_console(), models)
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


def _print_results(results: Sequence[Result], as_json: bool) -> None:
    if as_json:
        print_json(results=[result.to_dict() for result in results])
    else:
        print_results(stdout_console(), results)
