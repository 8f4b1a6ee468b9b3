"""The little of a result that its history needs, so that years of them fit in memory."""

from dataclasses import dataclass
from datetime import UTC, datetime

from trainmark.errors import Status
from trainmark.results.identity import SameCase, same_case
from trainmark.results.machine import Machine, environments, hosts_of, machine_of
from trainmark.results.result import Result, measured_records
from trainmark.results.statistics import log_error, rate
from trainmark.results.work import OBSERVED_SETUP, work_facts
from trainmark.schema.record import Record

# Names with their values. Most results share theirs with many others.
Facts = tuple[tuple[str, str], ...]
COMMIT, CODE = "the commit", "the code's fingerprint"


@dataclass(slots=True, kw_only=True, eq=False)
class Summary:
    """It depends on its own records alone, so an index can keep it."""

    # `summary_id` of the whole result.
    id: str
    run_id: str
    # Of its last record, in seconds since 1970.
    time: float
    label: str | None
    case: SameCase
    # Empty, and None, where the records do not say.
    hosts: tuple[str, ...]
    machine: Machine | None
    status: Status
    reason: str | None
    # None without a number. The bounds are None for one repeat too.
    rate: float | None
    low: float | None
    high: float | None
    unit: str | None
    # The standard error of the rate's logarithm, or 0 for one repeat.
    error: float
    # Rates are compared only where these agree.
    work: Facts
    # What may explain a change of the rate.
    facts: Facts
    is_explained: bool
    is_scored: bool
    has_verdict: bool

    @property
    def moment(self) -> datetime:
        return datetime.fromtimestamp(self.time, UTC)

    @property
    def date(self) -> str:
        return self.moment.date().isoformat()


def summary_id(result: Result) -> str:
    return result.records[0].id


def seconds_of(created: str) -> float:
    """A time with no zone is in UTC."""
    moment = datetime.fromisoformat(created)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def summarise(result: Result) -> Summary:
    found, measured, last = result.throughput, measured_records(result), result.records[-1]
    # A repeat that failed early knows less than the one before it.
    told = next((each for each in result.records[::-1] if each.environment), last)
    told = measured[-1] if found else told
    return Summary(
        id=summary_id(result),
        run_id=last.run_id,
        time=seconds_of(last.created),
        label=result.label,
        case=same_case(told),
        hosts=hosts_of(told),
        machine=machine_of(told),
        status=result.status,
        reason=result.reason,
        rate=found.value if found else None,
        low=found.low if found else None,
        high=found.high if found else None,
        unit=found.unit if found else None,
        error=log_error([rate(each.windows) for each in measured]) if found else 0.0,
        work=(("the unit", found.unit), *work_facts(told).items()) if found else (),
        facts=tuple(_facts(told).items()),
        is_explained=result.explanation is not None,
        is_scored=last.suite is not None,
        has_verdict=any(each.health for each in result.records),
    )


def _facts(record: Record) -> dict[str, str]:
    case, found = record.case, _code(record)
    if hosts := environments(record):
        told = [each.versions | each.variables | {"the system": each.system} for each in hosts]
        found |= told[0]
        if told[1:]:
            for name in dict.fromkeys(name for each in told for name in each):
                found[name] = " and ".join(sorted({each.get(name, "unset") for each in told}))
    if case.command:
        stated, names = case.stated(), (*OBSERVED_SETUP, "global_batch_size")
        found |= {
            f"its {name.replace('_', ' ')}": str(stated[name])
            for name in names
            if stated[name] is not None
        }
    flags = {"--steps": case.steps, "--warmup": case.warmup}
    flags_as_typed = {"--memory-cap": record.flags.get("memory_cap")}
    return found | {k: str(v) for k, v in (flags | flags_as_typed).items() if v is not None}


def _code(record: Record) -> dict[str, str]:
    if not (code := record.code):
        return {}
    if not code.commit:
        return {CODE: code.fingerprint[:8]}
    return {COMMIT: code.commit[:8] + f" with edits {code.fingerprint[:8]}" * bool(code.dirty)}
