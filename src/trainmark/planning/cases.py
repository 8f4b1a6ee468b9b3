"""The cases that a sweep's lists make, for one model in one framework."""

import functools
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.errors import CaseError, InputError
from trainmark.launch.fleet import Fleet
from trainmark.launch.session import probe
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.options.declarations import Options
from trainmark.planning.hosts import device_counts, node_counts
from trainmark.planning.topology import threads_per_replica
from trainmark.schema.case import Case, Device
from trainmark.schema.traits import Strategy
from trainmark.worker.protocol import ModelInfo

# How long --target-accuracy trains for at most, unless --epochs says.
MOST_EPOCHS = 30


@dataclass(frozen=True)
class Target:
    """A framework, and the device that it will use."""

    framework: str
    python: str
    device: Device
    visible_devices: int
    warnings: tuple[str, ...] = ()
    has_tf32: bool = False


def find_target(framework: str, options: Options, fleet: Fleet) -> Target:
    """The first host speaks for all."""
    link = fleet.nodes[0].links[0]
    python = options.python.get(framework, sys.executable)
    target = functools.partial(Target, framework, python)
    asks_more = "all" in (*options.devices, fleet.devices) or options.rules.prefers_tf32
    if options.device_ids and (options.dry_run or not options.rules.prefers_tf32):
        return target("gpu", len(options.device_ids))
    if options.device == "cpu" or (
        options.device == "auto" and not options.device_ids and not link.survey.gpu_driver
    ):
        return target("cpu", 1)
    if options.dry_run or (options.device == "gpu" and not asks_more):
        return target("gpu", 1)
    try:
        found = probe(framework, python, options.timeout, link)
    except CaseError:
        return target("gpu", 1)  # Its cases will meet the same fault, and record it.
    if found.gpus or options.device == "gpu" or options.device_ids:
        return target("gpu", len(options.device_ids or found.gpus) or 1, has_tf32=found.tf32)
    warning = f"this machine has a GPU driver, but {framework} finds no GPU, so it used the CPU"
    return target("cpu", 1, (warning,))


def sweep_cases(info: ModelInfo, target: Target, options: Options, fleet: Fleet) -> Iterator[Case]:
    model, native = info.recipe, info.framework is not None
    counts = device_counts(options, fleet, target.visible_devices)
    host_counts, servers = node_counts(options, fleet), _servers(options, fleet)
    default_batch = model.gpu_batch_size if target.device == "gpu" else model.cpu_batch_size
    optimizer = options.optimizer or model.optimizer
    default_lr = model.lr if optimizer == model.optimizer else OPTIMIZERS[optimizer].lr
    upgrades = options.rules.prefers_tf32 and target.has_tf32
    threads = options.threads or threads_per_replica(fleet.nodes[: max(host_counts)], max(counts))
    for nodes, devices, batch, precision, compile_, layout, mode, strategy in itertools.product(
        host_counts,
        counts,
        options.global_batch_size or options.batch_size or (default_batch,),
        ["tf32" if upgrades and each == "fp32" else each for each in options.precision],
        options.compile,
        options.layout if options.layout and (native or model.task == "images") else (None,),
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
            layout=layout,
            mode=mode,
            strategy=strategy,
            servers=servers[strategy],
            data=options.data,
            optimizer="own" if info.has_optimizer else optimizer,
            lr=None if info.has_optimizer else options.lr or default_lr,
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
