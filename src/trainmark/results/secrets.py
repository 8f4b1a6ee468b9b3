"""Records as they may be stored, sent and compared. Old ones pass through the same filter."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from trainmark.schema.case import Case
from trainmark.schema.command_secrets import masked_case
from trainmark.schema.record import Environment, Record
from trainmark.schema.redaction import redact_parameter, redacted
from trainmark.schema.variables import split_variables


def stored_cases(plan: Iterable[Case]) -> dict[Case, Case]:
    """Each case of a run, as its records hold it.

    Cases that differ only in a secret would become one, so the later ones are numbered.
    """
    plain = {case: stored_case(case) for case in plan}
    # One that had no secret keeps its name, wherever it stands.
    counts = Counter(case for case, stored in plain.items() if stored == case)
    for case, stored in plain.items():
        if stored != case:
            counts[stored] += 1
            if counts[stored] > 1:
                plain[case] = redacted(case, mark=f" ({counts[stored]})")
    return plain


def stored_case(case: Case) -> Case:
    case = masked_case(case)
    if case.set:
        case = replace(case, set={name: redact_parameter(name, v) for name, v in case.set.items()})
    return redacted(case)


def without_secrets(record: Record, clean: Record | None = None) -> Record:
    """`clean` has been filtered. What the two share, which is most, is not searched again."""
    known = vars(clean) if clean else {}
    new = {name: value for name, value in vars(record).items() if value != known.get(name)}
    # In a list, so that a field's name is not taken for a secret's.
    found = dict(zip(new, redacted(list(new.values())), strict=True))
    if "case" in new and record.case.command:
        found["case"] = stored_case(record.case)
    if host := found.get("environment"):
        found["environment"] = _known_variables_only(host)
    if hosts := found.get("other_environments"):
        found["other_environments"] = tuple(map(_known_variables_only, hosts))
    changes = {name: value for name, value in found.items() if value != new[name]}
    return replace(record, **changes) if changes else record


def all_without_secrets(records: Sequence[Record]) -> list[Record]:
    """Also keeps the cases of each run apart, as `stored_cases` does."""
    found: list[Record] = []
    for record in records:
        found.append(without_secrets(record, found[-1] if found else None))
    pairs = list(zip(records, found, strict=True))
    runs = {old.run_id for old, new in pairs if old.case is not new.case}
    by_series: dict[str, dict[str, Case]] = defaultdict(dict)
    for record in sorted((r for r in records if r.run_id in runs), key=_place):
        by_series[record.run_id].setdefault(record.series, record.case)
    cases = {run: stored_cases(each.values()) for run, each in by_series.items()}
    return [
        new
        if old.case is new.case
        else replace(new, case=cases[old.run_id].get(old.case, new.case))
        for old, new in pairs
    ]


def documents_without_secrets(stored: Sequence[tuple[Record, Any]]) -> list[Any]:
    """Given each record with its JSON, whose fields of a later trainmark are kept."""
    clean = all_without_secrets([record for record, _ in stored])
    return [
        document_without_secrets(document, old, new)
        for (old, document), new in zip(stored, clean, strict=True)
    ]


def document_without_secrets(document: Any, old: Record, new: Record) -> Any:
    """`old` is its record, and `new` that record once filtered."""
    found = dict(redacted(document))
    if new.case != old.case:
        found["case"] = _updated(found["case"], old.case, new.case)
    if new.environment != old.environment:
        found["environment"] = _updated(found["environment"], old.environment, new.environment)
    if new.other_environments != old.other_environments:
        hosts = found["other_environments"], old.other_environments, new.other_environments
        found["other_environments"] = list(map(_updated, *hosts))
    return found


def _updated(document: dict[str, Any], old: Any, new: Any) -> dict[str, Any]:
    before = asdict(old)
    return document | {name: value for name, value in asdict(new).items() if value != before[name]}


def _place(record: Record) -> tuple[int, str]:
    return record.position, record.created


def _known_variables_only(host: Environment) -> Environment:
    variables, others = split_variables(host.variables, host.other_variables)
    if variables == host.variables:
        return host
    return replace(host, variables=variables, other_variables=others)
