"""Proves equal work: each framework against the same NumPy reference."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from trainmark.errors import CaseError, InputError
from trainmark.models.catalog import MODELS
from trainmark.record import Environment
from trainmark.runner.options import Options
from trainmark.runner.plan import Planned, make_plan
from trainmark.runner.progress import Observer, Progress
from trainmark.runner.session import Session, open_session, program_for
from trainmark.worker import protocol
from trainmark.worker.protocol import Check

_BATCH_SIZE = 4
_SMALL_PARAMETERS = 20_000_000


@dataclass(frozen=True, kw_only=True)
class Verification:
    """Whether one framework does one model's work."""

    model: str
    framework: str
    device: str
    compile: str
    mode: str
    # The largest of the float64 errors; None if there is no finite one.
    max_relative_error: float | None
    passed: bool
    reason: str | None
    checks: tuple[Check, ...]

    def to_dict(self) -> dict[str, Any]:
        checks = [{**dataclasses.asdict(check), "passed": check.passed} for check in self.checks]
        return {**dataclasses.asdict(self), "checks": checks}


def verify_models(options: Options, observer: Observer) -> list[Verification]:
    models, batches = options.models or tuple(MODELS), options.batch_size or (_BATCH_SIZE,)
    everything = [
        planned
        for model in models
        for planned in make_plan(_small(replace(options, models=(model,), batch_size=batches)))
    ]
    for planned in everything:
        if not planned.dataset:
            raise InputError(f"{planned.case.model} is native, and only layers can be verified.")
    plan = [planned for planned in everything if not planned.refusal]
    if not plan:
        raise InputError(f"nothing to verify: {everything[0].refusal}.")
    found: dict[int, Verification] = {}
    for framework in dict.fromkeys(planned.case.framework for planned in plan):
        waiting = {n: p for n, p in enumerate(plan) if p.case.framework == framework}
        while waiting:
            observer.on_sweep(len(found), len(plan), None)
            for verification in _verify_while_fresh(list(waiting.values()), options, observer):
                position = min(waiting)
                del waiting[position]
                found[position] = verification
                observer.on_sweep(len(found), len(plan), None)
    return [found[position] for position in sorted(found)]


def _small(options: Options) -> Options:
    """For one model: the size option that applies to it, or else its own small size."""
    model = MODELS.get(options.models[0])
    if not model:
        return options
    if model.task == "images":
        return replace(options, image_size=options.image_size or model.verify_size, seq_len=None)
    return replace(options, seq_len=options.seq_len or model.verify_size, image_size=None)


def _verify_while_fresh(
    plan: list[Planned], options: Options, observer: Observer
) -> Iterator[Verification]:
    """A worker serves many small models, which saves an import each, but ends after a failure."""
    current = plan[0]
    program = program_for(current.case, current.python)
    try:
        with open_session(program, None, options.timeout) as session:
            _enter(session, current, "start-up", observer)
            session.ask(protocol.Load(current.case.framework, current.case.tuning), Environment)
            for current in plan:
                assert current.dataset
                _enter(session, current, "verification", observer)
                command = protocol.Verify(current.case, current.recipe, current.dataset)
                yield _verification(current, session.ask(command, protocol.Verified).checks)
                # Frameworks keep much of a finished model in memory.
                if not current.workload or current.workload.parameters > _SMALL_PARAMETERS:
                    return
    except CaseError as error:
        yield _verification(current, (), error.reason)


def _enter(session: Session, planned: Planned, phase: str, observer: Observer) -> None:
    session.phase = phase
    session.on_tick = lambda: observer.on_progress(Progress(case=planned.case, phase=phase))
    session.on_tick()


def _verification(
    planned: Planned, checks: tuple[Check, ...], reason: str | None = None
) -> Verification:
    errors = [check.error for check in checks if check.name.startswith("float64")]
    finite = [error for error in errors if error is not None]
    reason = reason or "; ".join(_describe(check) for check in checks if not check.passed) or None
    case = planned.case
    return Verification(
        model=case.model,
        framework=case.framework,
        device=case.device,
        compile=case.compile,
        mode=case.mode,
        max_relative_error=max(finite) if finite and finite == errors else None,
        passed=reason is None,
        reason=reason,
        checks=checks,
    )


def _describe(check: Check) -> str:
    if check.error is None:
        return f"{check.name}: not finite"
    where = f", most in {check.where}" if check.where else ""
    return f"{check.name}: off by {check.error:.1e} (limit {check.tolerance:g}){where}"
