"""From options to the list of cases, with every input checked before any work."""

import functools
import itertools
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trainmark.backends.catalog import FRAMEWORKS, is_installed, refusal
from trainmark.case import SYNTHETIC, Case, Device, Strategy
from trainmark.data.check import check_dataset
from trainmark.data.dataset import Dataset
from trainmark.errors import CaseError, InputError
from trainmark.launch.fleet import Fleet, local_fleet
from trainmark.launch.links import LocalLink
from trainmark.models.model import Recipe
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.own import is_own, read_source
from trainmark.record import Workload
from trainmark.runner.hosts import device_counts, node_counts
from trainmark.runner.layout import Layout, lay_out, threads_per_replica
from trainmark.runner.options import Options
from trainmark.runner.session import probe
from trainmark.runner.subjects import check_sizes_apply, find_card, fit_dataset
from trainmark.worker.protocol import Card
from trainmark.worker.setup import describe_workload, make_tree

MOST_CASES = 10_000
# How long --target-accuracy trains for at most, unless --epochs says.
MOST_EPOCHS = 30


@dataclass(frozen=True)
class Planned:
    case: Case
    python: str
    layout: Layout
    recipe: Recipe
    # An own model's file, for hosts that lack it.
    source: str | None
    # None for a native model, and in a dry run on real data, which is not opened.
    dataset: Dataset | None
    # None also for an own model, which only a worker can build.
    workload: Workload | None
    # Why the case is unsupported, where that is known already.
    refusal: str | None
    warnings: tuple[str, ...] = ()
    # Why its hosts cannot run it, where that is known already.
    fault: str | None = None

    @property
    def launch_key(self) -> object:
        """Equal for cases whose processes start alike."""
        case = self.case
        return case.framework, case.device, case.threads, case.tuning, case.strategy, self.layout


@dataclass(frozen=True)
class _Target:
    """A framework, and the device that it will use."""

    framework: str
    python: str
    device: Device
    visible_devices: int
    warnings: tuple[str, ...] = ()


def make_plan(options: Options, fleet: Fleet | None = None) -> list[Planned]:
    fleet = fleet or local_fleet()
    _check_size(options)
    if all(isinstance(link, LocalLink) for link in fleet.links):
        _check_interpreters(options)
    cards = [find_card(name, options, fleet.nodes[0].links[0]) for name in options.models]
    check_sizes_apply(cards, options)
    real_data = options.data != SYNTHETIC
    found = None
    if real_data and not options.dry_run and not all(card.framework for card in cards):
        found = check_dataset(Path(options.data))
    target_of = functools.cache(lambda framework: _find_target(framework, options, fleet))
    plan = []
    for card in cards:
        dataset = None
        if not card.framework and (found or not real_data):
            dataset = fit_dataset(card.recipe, found, options)
        if options.input_only and not (card.has_loader if card.framework else real_data):
            raise InputError(f"--input-only needs real data, and {card.recipe.name} has none.")
        native_only = card.framework and not options.framework
        for framework in [card.framework] if native_only else chosen_frameworks(options):
            target = target_of(framework)
            for case in dict.fromkeys(_cases(card, target, options, fleet)):
                layout = lay_out(case, fleet, options.interface, options.ports)
                plan.append(_plan_case(case, layout, card, dataset, target))
    return plan


def _plan_case(
    case: Case, layout: Layout, card: Card, dataset: Dataset | None, target: _Target
) -> Planned:
    workload, warnings = None, target.warnings
    if dataset:
        _check_epoch(case, dataset)
        _check_target(case, dataset)
        if not is_own(case.model):
            workload = describe_workload(
                card.recipe, make_tree(case, card.recipe, dataset), dataset
            )
        if case.epochs and not (dataset.is_synthetic or dataset.samples("test") or case.input_only):
            warnings += (f"{dataset.path} has no test data, so there is no accuracy",)
    reason = refusal(case)
    if card.framework not in (None, case.framework):
        reason = f"{case.model} is a {card.framework} model"
    elif case.servers and card.has_optimizer:
        reason = reason or "parameter servers cannot run a model's own optimizer or step"
    source = read_source(case.model)
    return Planned(
        case, target.python, layout, card.recipe, source, dataset, workload, reason, warnings
    )


def chosen_frameworks(options: Options) -> list[str]:
    """Those named, or else all that are at hand. With none at hand all four, so each says why."""
    at_hand = [name for name in FRAMEWORKS if name in options.python or is_installed(name)]
    return list(options.framework or at_hand or FRAMEWORKS)


def _check_size(options: Options) -> None:
    axes = (
        *(options.models, chosen_frameworks(options), options.devices, options.nodes),
        *(options.batch_size, options.global_batch_size, options.precision),
        *(options.compile, options.mode, options.strategy),
    )
    count = math.prod(len(axis) or 1 for axis in axes)
    if count > MOST_CASES:
        raise InputError(f"these lists make {count:,} cases, and the limit is {MOST_CASES:,}.")


def _check_interpreters(options: Options) -> None:
    for framework, python in options.python.items():
        if not options.dry_run and not (Path(python).is_file() and os.access(python, os.X_OK)):
            raise InputError(f"--python {framework}: {python} is not a Python interpreter.")


def _find_target(framework: str, options: Options, fleet: Fleet) -> _Target:
    """The first host speaks for all."""
    link = fleet.nodes[0].links[0]
    python = options.python.get(framework, sys.executable)
    target = functools.partial(_Target, framework, python)
    if options.device_ids:
        return target("gpu", len(options.device_ids))
    if options.device == "cpu" or (options.device == "auto" and not link.survey.gpu_driver):
        return target("cpu", 1)
    if options.dry_run or (options.device == "gpu" and "all" not in options.devices):
        return target("gpu", 1)
    try:
        gpus = len(probe(framework, python, options.timeout, link).gpus)
    except CaseError:
        return target("gpu", 1)  # Its cases will meet the same fault, and record it.
    if gpus or options.device == "gpu":
        return target("gpu", max(gpus, 1))
    warning = f"this machine has a GPU driver, but {framework} finds no GPU, so it used the CPU"
    return target("cpu", 1, (warning,))


def _cases(card: Card, target: _Target, options: Options, fleet: Fleet) -> Iterator[Case]:
    model, native = card.recipe, card.framework is not None
    counts = device_counts(options, fleet, target.visible_devices)
    host_counts, servers = node_counts(options, fleet), _servers(options, fleet)
    default_batch = model.gpu_batch_size if target.device == "gpu" else model.cpu_batch_size
    optimizer = options.optimizer or model.optimizer
    default_lr = model.lr if optimizer == model.optimizer else OPTIMIZERS[optimizer].lr
    threads = options.threads or threads_per_replica(fleet.nodes[: max(host_counts)], max(counts))
    for nodes, devices, batch, precision, compile_, mode, strategy in itertools.product(
        host_counts,
        counts,
        options.global_batch_size or options.batch_size or (default_batch,),
        options.precision,
        options.compile,
        options.mode,
        servers,
    ):
        if options.device_ids and len(options.device_ids) < devices:
            raise InputError(f"--devices {devices} needs that many --device-ids.")
        if options.device_ids and len(options.device_ids) > max(counts):
            raise InputError(f"--device-ids names more GPUs than --devices {max(counts)} uses.")
        case = Case(
            model=model.name,
            framework=target.framework,
            device=target.device,
            devices=devices,
            nodes=nodes,
            device_ids=options.device_ids[:devices] if options.device_ids else None,
            batch_size=batch,
            global_batch_size=batch * devices * nodes,
            threads=threads,
            precision=precision,
            compile="on" if FRAMEWORKS[target.framework].always_compiles else compile_,
            mode=mode,
            strategy=strategy,
            servers=servers[strategy],
            data=options.data,
            optimizer="own" if card.has_optimizer else optimizer,
            lr=None if card.has_optimizer else options.lr or default_lr,
            loss_scale=options.loss_scale if precision == "fp16" else None,
            seed=options.seed,
            tuning=not options.no_tuning,
            steps=options.steps,
            warmup=options.warmup,
            epochs=options.epochs or (MOST_EPOCHS if options.target_accuracy else None),
            target_accuracy=options.target_accuracy,
            input_only=options.input_only,
            classes=options.classes,
            image_size=options.image_size if native or model.task == "images" else None,
            seq_len=options.seq_len if native or model.task != "images" else None,
            epoch_size=options.epoch_size,
            shuffle_buffer=options.shuffle_buffer,
        )
        yield _with_global_batch(case, batch) if options.global_batch_size else case


def _servers(options: Options, fleet: Fleet) -> dict[Strategy, int]:
    """How many each strategy of the sweep has."""
    strategies = options.strategy or (fleet.strategy,)
    if (options.servers or options.server_hosts) and strategies == ("allreduce",):
        raise InputError("parameter servers need --strategy ps or ps-async.")
    count = options.servers or len(fleet.servers) or 1
    return {strategy: 0 if strategy == "allreduce" else count for strategy in strategies}


def _with_global_batch(case: Case, batch: int) -> Case:
    if batch % case.replicas:
        raise InputError(
            f"--global-batch-size {batch} does not divide among {case.replicas} devices."
        )
    return replace(
        case, batch_size=batch // case.replicas, global_batch_size=batch, scaling="strong"
    )


def _check_target(case: Case, dataset: Dataset) -> None:
    if case.target_accuracy is None:
        return
    if not dataset.samples("test"):
        raise InputError(f"--target-accuracy needs test data, and {dataset.path} has none.")
    if dataset.predicts_words and case.target_accuracy <= 1:
        raise InputError(f"for {case.model}, --target-accuracy is a perplexity, which is above 1.")
    if not dataset.predicts_words and case.target_accuracy > 1:
        raise InputError("--target-accuracy is a fraction: 0.9 means 90%.")


def _check_epoch(case: Case, dataset: Dataset) -> None:
    available = dataset.samples("train")
    if dataset.is_synthetic and not case.epochs:
        return
    if case.epoch_size and case.epoch_size > available:
        raise InputError(
            f"--epoch-size {case.epoch_size} is more than the {available:,} training samples "
            f"of {dataset.path}."
        )
    size = case.epoch_size or available
    if case.global_batch_size > size:
        raise InputError(
            f"a batch of {case.global_batch_size} is more than the {size:,} samples of an epoch. "
            "Give a smaller --batch-size."
        )
