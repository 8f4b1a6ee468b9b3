"""How the two sides of a comparison differ, beyond their rates."""

import statistics
from collections.abc import Mapping, Sequence

from trainmark.results.cost import cost_per_million, dollars_per_hour
from trainmark.results.machine import environments
from trainmark.results.power import power
from trainmark.results.secrets import without_secrets
from trainmark.results.statistics import rate, rate_unit, total_samples
from trainmark.results.verdicts import Side
from trainmark.schema.case import Case
from trainmark.schema.command import command_text
from trainmark.schema.record import Environment, Record


def describe_side(case: Case, records: Sequence[Record]) -> Side:
    measured = [record for record in records if record.status == "ok"]
    firsts = [record.warmup[0] for record in measured if record.warmup]
    # Later repeats find their compiled code in a cache.
    firsts = firsts[:1] if case.compile == "on" else firsts
    memories = [record.memory for record in measured if record.memory]
    peaks = [each.peak_bytes for each in memories]
    on_device = [m.peak_device_bytes for m in memories if m.peak_device_bytes is not None]
    windows = [window for record in measured for window in record.windows]
    samples_per_second = rate(windows) if windows and total_samples(windows) else None
    hourly = dollars_per_hour(measured[-1]) if measured else None
    return Side(
        # A command's records know more of it than its plan did.
        case=measured[0].case if measured and case.command else case,
        rate=rate(windows) if measured else None,
        unit=rate_unit(windows),
        first_loss=firsts[0].first_loss if firsts else None,
        peak_memory_bytes=max(peaks, default=None),
        first_step_seconds=statistics.median(w.seconds for w in firsts) if firsts else None,
        peak_resident_bytes=max((each.peak_resident_bytes for each in memories), default=None),
        peak_device_bytes=max(on_device, default=None),
        cost_per_million_samples=cost_per_million(hourly, samples_per_second),
        joules_per_sample=power(measured).joules_per_sample if measured else None,
    )


def differences(a: Record, b: Record) -> tuple[str, ...]:
    plain = {"revision": "working tree"}
    return changes(plain | _facts(without_secrets(a)), plain | _facts(without_secrets(b)))


def case_facts(case: Case) -> dict[str, object]:
    worded = {"set": None, "command": case.command and command_text(case.command)}
    return case.stated() | worded | {f"set {k}": v for k, v in (case.set or {}).items()}


def changes(a: Mapping[str, object], b: Mapping[str, object]) -> tuple[str, ...]:
    first, second = ({k: v for k, v in each.items() if v is not None} for each in (a, b))
    names = dict.fromkeys([*first, *second])
    return tuple(
        f"{name}: {first.get(name, 'none')} -> {second.get(name, 'none')}"
        for name in names
        if first.get(name) != second.get(name)
    )


def _facts(record: Record) -> dict[str, object]:
    facts = case_facts(record.case) | {"price": record.price}
    if revision := record.flags.get("revision"):
        commit = record.code and record.code.commit
        facts["revision"] = f"{revision} ({commit:.8})" if commit else revision
    for number, host in enumerate(environments(record)):
        prefix = f"host {number + 1}, " if number else ""
        facts |= {prefix + name: value for name, value in _host_facts(host).items()}
    return facts


def _host_facts(host: Environment) -> dict[str, object]:
    machine = {"host": host.host, "system": host.system, "cpu": host.cpu, "cores": host.cpus}
    gpus = {"gpus": ", ".join(host.gpus)} if host.gpus else {}
    return {**machine, **gpus, "interpreter": host.python, **host.versions, **host.variables}
