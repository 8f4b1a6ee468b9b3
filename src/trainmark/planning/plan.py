"""From a suite to the list of cases, with every input checked before any work."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from trainmark.backends.catalog import FRAMEWORKS, is_installed, refusal
from trainmark.data.check import check_dataset
from trainmark.data.dataset import Dataset
from trainmark.errors import InputError
from trainmark.launch.fleet import Fleet, local_fleet
from trainmark.launch.links import LocalLink
from trainmark.models.model import Recipe
from trainmark.models.own import is_own, read_source
from trainmark.options.declarations import Options, Tests
from trainmark.planning.cases import Target, find_target, sweep_cases
from trainmark.planning.subjects import check_sizes_apply, describe_model, fit_dataset
from trainmark.planning.suite import PluginCase, Suite, single_sweep
from trainmark.planning.topology import Topology, place_ranks
from trainmark.schema.case import SYNTHETIC, Case
from trainmark.schema.record import Goal, Record, Workload
from trainmark.worker.protocol import ModelInfo
from trainmark.worker.setup import describe_workload, make_tree

MOST_CASES = 10_000
_SMALLEST_PILOT, _BUDGET_SECONDS = 5, 600.0


@dataclass(frozen=True, kw_only=True)
class Planned:
    case: Case
    python: str
    topology: Topology
    recipe: Recipe
    # An own model's file, for hosts that lack it.
    source: str | None = None
    # None for a native model, and in a dry run on real data, which is not opened.
    dataset: Dataset | None = None
    # None also for an own model, which only a worker can build.
    workload: Workload | None = None
    # Why the case is unsupported, or why its hosts cannot run it, where that is known already.
    refusal: str | None = None
    fault: str | None = None
    warnings: tuple[str, ...] = ()
    automatic: tuple[str, ...] = ()
    has_loader: bool = False
    # For its workers, unless the user has set them.
    variables: tuple[tuple[str, str], ...] = ()
    repeats: int = 1
    # Decides the repeats, where there is one.
    goal: Goal | None = None
    memory_cap: int | None = None
    # Without the tunings that cost memory.
    low_memory: bool = False
    tests: Tests = "last"
    # Its entry's place in the suite.
    entry: int = 0
    plugin: Callable[[Record], Record] | None = None

    @property
    def launch_key(self) -> object:
        """Equal for cases whose processes start alike."""
        case = self.case
        alike = case.framework, case.device, case.threads, case.tuning, case.strategy
        required = tuple(FRAMEWORKS[case.framework].required_variables(case).items())
        return *alike, required, self.variables, self.topology

    def with_low_memory(self) -> "Planned":
        warning = "it ran out of memory, so it ran again without the tunings that cost memory"
        return replace(self, low_memory=True, warnings=(*self.warnings, warning))


def make_plan(options: Options, fleet: Fleet | None = None) -> list[Planned]:
    return plan_suite(single_sweep(options), fleet)


def plan_suite(suite: Suite, fleet: Fleet | None = None) -> list[Planned]:
    check_size(sum(count_cases(entry.sweep) for entry in suite.entries))
    planner = _Planner(fleet or local_fleet(), suite.excludes)
    plan: dict[Case, Planned] = {}
    for number, entry in enumerate(suite.entries):
        try:
            for planned in planner.plan(entry.sweep):
                plan.setdefault(planned.case, replace(planned, entry=number))
        except InputError as error:
            raise InputError(f"{entry.origin}: {error}" if entry.origin else str(error)) from None
    if not plan:
        raise InputError("the exclusions leave no case to run.")
    return list(plan.values())


def count_cases(sweep: Options | PluginCase) -> int:
    if isinstance(sweep, PluginCase):
        return 1
    axes = (
        *(sweep.models, chosen_frameworks(sweep), sweep.devices, sweep.nodes),
        *(sweep.batch_size, sweep.global_batch_size, sweep.precision),
        *(sweep.compile, sweep.layout, sweep.mode, sweep.strategy),
    )
    return math.prod(len(axis) or 1 for axis in axes)


def check_size(count: int, where: str = "these lists make") -> None:
    if count > MOST_CASES:
        raise InputError(f"{where} {count:,} cases, and the limit is {MOST_CASES:,}.")


def chosen_frameworks(options: Options) -> list[str]:
    """Those named, or else all that are at hand. With none at hand all four, so each says why."""
    if options.framework:
        return list(options.framework)
    at_hand = [name for name in FRAMEWORKS if name in options.python or is_installed(name)]
    return at_hand or list(FRAMEWORKS)


class _Planner:
    """Remembers what is slow to find out, from one entry to the next."""

    def __init__(self, fleet: Fleet, excludes: Callable[[Case], bool]) -> None:
        self._fleet, self._excludes = fleet, excludes
        self._dataset_at = functools.cache(check_dataset)
        self._targets: dict[object, Target] = {}
        self._workloads: dict[object, Workload] = {}

    def plan(self, sweep: Options | PluginCase) -> Iterator[Planned]:
        if isinstance(sweep, Options):
            return self._plan_sweep(sweep)
        planned = Planned(
            case=sweep.case,
            python="",
            topology=Topology(()),
            recipe=sweep.recipe,
            refusal=sweep.refusal,
            plugin=sweep.measure,
        )
        return iter([planned])

    def _plan_sweep(self, options: Options) -> Iterator[Planned]:
        if all(isinstance(link, LocalLink) for link in self._fleet.links):
            _check_interpreters(options)
        infos = [describe_model(name, options, self._fleet.links[0]) for name in options.models]
        if not options.rules.shares_sizes:
            check_sizes_apply(infos, options)
        real_data = options.data != SYNTHETIC
        found = None
        if real_data and not options.dry_run and not all(info.framework for info in infos):
            found = self._dataset_at(Path(options.data))
        for info in infos:
            dataset = None
            if not info.framework and (found or not real_data):
                dataset = fit_dataset(info.recipe, found, options)
            if options.input_only and not (info.has_loader if info.framework else real_data):
                raise InputError(f"--input-only needs real data, and {info.recipe.name} has none.")
            native_only = info.framework and not options.framework
            for framework in [info.framework] if native_only else chosen_frameworks(options):
                target = self._target(str(framework), options)
                for case in sweep_cases(info, target, options, self._fleet):
                    if not self._excludes(case):
                        yield self._plan_case(case, options, info, dataset, target)

    def _target(self, framework: str, options: Options) -> Target:
        key = (framework, options.device, options.device_ids, "all" in options.devices)
        if key not in self._targets:
            self._targets[key] = find_target(framework, options, self._fleet)
        return self._targets[key]

    def _plan_case(
        self, case: Case, options: Options, info: ModelInfo, dataset: Dataset | None, target: Target
    ) -> Planned:
        workload, warnings, rules = None, target.warnings, options.rules
        if dataset:
            if rules.epoch_steps:
                longest = rules.epoch_steps * case.global_batch_size
                size = longest if dataset.is_synthetic else min(longest, dataset.samples("train"))
                case = replace(case, epoch_size=size)
            _check_epoch(case, dataset)
            _check_target(case, dataset)
            workload = self._workload(case, info.recipe, dataset)
            is_tested = case.epochs and rules.tests != "never" and not case.input_only
            if is_tested and not (dataset.is_synthetic or dataset.samples("test")):
                warnings += (f"{dataset.path} has no test data, so there is no accuracy",)
        reason = refusal(case)
        if info.framework not in (None, case.framework):
            reason = f"{case.model} is a {info.framework} model"
        elif case.layout and info.framework:
            reason = reason or "a native model keeps its own layout"
        elif case.servers and info.has_optimizer:
            reason = reason or "parameter servers cannot run a model's own optimizer or step"
        tuned = FRAMEWORKS[case.framework].case_variables(case, info.recipe.task)
        return Planned(
            case=case,
            python=target.python,
            topology=place_ranks(case, self._fleet, options.interface, options.ports),
            recipe=info.recipe,
            source=read_source(case.model),
            dataset=dataset,
            workload=workload,
            refusal=reason,
            warnings=warnings,
            automatic=_automatic_fields(options),
            has_loader=info.has_loader,
            variables=tuple(tuned.items()) if case.tuning else (),
            repeats=options.repeats,
            goal=_goal(options),
            memory_cap=options.memory_cap,
            tests=rules.tests,
        )

    def _workload(self, case: Case, recipe: Recipe, dataset: Dataset) -> Workload | None:
        if is_own(case.model):
            return None
        key = (case.model, dataset.input_shape, dataset.classes, dataset.format)
        if key not in self._workloads:
            tree = make_tree(case, recipe, dataset)
            self._workloads[key] = describe_workload(recipe, tree, dataset)
        return self._workloads[key]


def _goal(options: Options) -> Goal | None:
    if not options.error:
        return None
    return Goal(
        error=options.error,
        pilot=max(_SMALLEST_PILOT, options.repeats),
        budget_seconds=options.budget or _BUDGET_SECONDS,
    )


def _automatic_fields(options: Options) -> tuple[str, ...]:
    is_automatic = {
        "threads": not options.threads,
        "device": options.device == "auto" and not options.device_ids,
        "batch_size": not (options.batch_size or options.global_batch_size),
    }
    return tuple(name for name, holds in is_automatic.items() if holds)


def _check_interpreters(options: Options) -> None:
    for framework, python in options.python.items():
        if not options.dry_run and not (Path(python).is_file() and os.access(python, os.X_OK)):
            raise InputError(f"--python {framework}: {python} is not a Python interpreter.")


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
    if dataset.is_synthetic and (case.epoch_size or not case.epochs):
        available = case.epoch_size or case.global_batch_size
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
