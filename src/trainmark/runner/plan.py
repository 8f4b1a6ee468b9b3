"""From options to the list of cases, with every input checked before any work."""

import functools
import itertools
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trainmark.backends.catalog import FRAMEWORKS, is_installed
from trainmark.case import SYNTHETIC, Case, Device
from trainmark.data.dataset import Dataset, synthetic_dataset
from trainmark.data.formats import check_dataset
from trainmark.errors import CaseError, InputError
from trainmark.models.catalog import MODELS
from trainmark.models.model import Model
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.shapes import ShapeError, training_flops
from trainmark.models.weights import parameter_count
from trainmark.record import Workload
from trainmark.runner.options import Options
from trainmark.runner.session import probe
from trainmark.sensors.cpus import threads_per_rank
from trainmark.sensors.machine import has_gpu_driver

MOST_CASES = 10_000


@dataclass(frozen=True)
class Planned:
    case: Case
    python: str
    # Both None in a dry run on real data, which is not opened.
    dataset: Dataset | None
    workload: Workload | None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Target:
    """A framework, and the device that it will use."""

    framework: str
    python: str
    device: Device
    visible_devices: int
    warnings: tuple[str, ...] = ()


def make_plan(options: Options) -> list[Planned]:
    _check_size(options)
    real_data = None
    if options.data != SYNTHETIC and not options.dry_run:
        real_data = check_dataset(Path(options.data))
    targets = [_find_target(name, options) for name in chosen_frameworks(options)]
    plan = []
    for model in (MODELS[name] for name in options.models):
        dataset = real_data
        if options.data == SYNTHETIC:
            size = options.epoch_size or model.epoch_size
            dataset = synthetic_dataset(model.input_shape, model.classes, size)
        workload = _describe_workload(model, dataset) if dataset else None
        for target in targets:
            for case in dict.fromkeys(_cases(model, target, options)):
                if dataset:
                    _check_epoch(case, dataset)
                plan.append(Planned(case, target.python, dataset, workload, target.warnings))
    return plan


def chosen_frameworks(options: Options) -> list[str]:
    """Those named, or else all that are at hand. With none at hand all four, so each says why."""
    at_hand = [name for name in FRAMEWORKS if name in options.python or is_installed(name)]
    return list(options.framework or at_hand or FRAMEWORKS)


def _check_size(options: Options) -> None:
    axes = (options.models, chosen_frameworks(options), options.devices, options.precision)
    batches = options.batch_size or options.global_batch_size or (None,)
    count = math.prod(map(len, (*axes, batches, options.compile, options.mode, options.strategy)))
    if count > MOST_CASES:
        raise InputError(f"these lists make {count:,} cases, and the limit is {MOST_CASES:,}.")


def _find_target(framework: str, options: Options) -> _Target:
    python = options.python.get(framework, sys.executable)
    if not options.dry_run and not (Path(python).is_file() and os.access(python, os.X_OK)):
        raise InputError(f"--python {framework}: {python} is not a Python interpreter.")
    target = functools.partial(_Target, framework, python)
    if options.device_ids:
        return target("gpu", len(options.device_ids))
    if options.device == "cpu" or (options.device == "auto" and not has_gpu_driver()):
        return target("cpu", 1)
    if options.dry_run or (options.device == "gpu" and "all" not in options.devices):
        return target("gpu", 1)
    try:
        gpus = len(probe(framework, python, options.timeout).gpus)
    except CaseError:
        return target("gpu", 1)  # Its cases will meet the same fault, and record it.
    if gpus or options.device == "gpu":
        return target("gpu", max(gpus, 1))
    warning = f"this machine has a GPU driver, but {framework} finds no GPU, so it used the CPU"
    return target("cpu", 1, (warning,))


def _cases(model: Model, target: _Target, options: Options) -> Iterator[Case]:
    counts = [target.visible_devices if count == "all" else count for count in options.devices]
    default_batch = model.gpu_batch_size if target.device == "gpu" else model.cpu_batch_size
    optimizer = options.optimizer or model.optimizer
    default_lr = model.lr if optimizer == model.optimizer else OPTIMIZERS[optimizer].lr
    threads = options.threads or threads_per_rank(max(counts))
    for devices, batch, precision, compile_, mode, strategy in itertools.product(
        counts,
        options.global_batch_size or options.batch_size or (default_batch,),
        options.precision,
        options.compile,
        options.mode,
        options.strategy,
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
            device_ids=options.device_ids[:devices] if options.device_ids else None,
            batch_size=batch,
            global_batch_size=batch * devices,
            threads=threads,
            precision=precision,
            compile="on" if FRAMEWORKS[target.framework].always_compiles else compile_,
            mode=mode,
            strategy=strategy,
            data=options.data,
            optimizer=optimizer,
            lr=options.lr or default_lr,
            loss_scale=options.loss_scale if precision == "fp16" else None,
            seed=options.seed,
            tuning=not options.no_tuning,
            steps=options.steps,
            warmup=options.warmup,
            epochs=options.epochs,
            epoch_size=options.epoch_size,
            shuffle_buffer=options.shuffle_buffer,
        )
        yield _with_global_batch(case, batch) if options.global_batch_size else case


def _with_global_batch(case: Case, batch: int) -> Case:
    if batch % case.devices:
        raise InputError(
            f"--global-batch-size {batch} does not divide among {case.devices} devices."
        )
    return replace(
        case, batch_size=batch // case.devices, global_batch_size=batch, scaling="strong"
    )


def _describe_workload(model: Model, dataset: Dataset) -> Workload:
    try:
        network = model.build(dataset.input_shape, dataset.classes)
        flops = training_flops(network, dataset.input_shape)
    except ShapeError as error:
        shape = "x".join(map(str, dataset.input_shape))
        raise InputError(f"{model.name} cannot take inputs of {shape}: {error}.") from None
    return Workload(
        version=model.version,
        parameters=parameter_count(network),
        flops_per_sample=flops,
        input_shape=dataset.input_shape,
        classes=dataset.classes,
        data_format=dataset.format,
    )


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
