"""Names that tell stored results apart, across cases, machines and hosts."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from trainmark.reporting import labels
from trainmark.results.identity import SameCase
from trainmark.results.machine import Machine
from trainmark.results.naming import listed
from trainmark.results.standings import Entry
from trainmark.results.summary import CODE, COMMIT
from trainmark.schema.case import Case

UNKNOWN_MACHINE, UNKNOWN_HOST = "an unknown machine", "an unknown host"
_OF_THE_MACHINE = ("device", "threads")


def machine_names(machines: Iterable[Machine | None]) -> dict[Machine | None, str]:
    """By their GPUs, with their processors where those are what differs."""
    distinct = [each for each in dict.fromkeys(machines) if each]
    counts = Counter(each.name for each in distinct)
    names: dict[Machine | None, str] = {None: UNKNOWN_MACHINE}
    for each in distinct:
        names[each] = each.name if counts[each.name] == 1 else each.full_name
    return names


def hosts_name(hosts: Sequence[str]) -> str:
    return listed(hosts) or UNKNOWN_HOST


def case_names(
    places: Sequence[tuple[SameCase, Machine | None]], ignoring: Collection[str] = ()
) -> list[str]:
    """Of one model, without its name or their machines'."""
    by_machine: dict[Machine | None, dict[Case, None]] = {}
    for same, machine in places:
        by_machine.setdefault(machine, {})[same.case] = None
    every = [case for cases in by_machine.values() for case in cases]
    varying = (
        set(labels.varying_facets(every))
        .difference(_OF_THE_MACHINE)
        .union(*(labels.varying_facets(list(cases)) for cases in by_machine.values()))
    )
    return [
        ", ".join(
            filter(
                None,
                [
                    labels.case_name(same.case, varying - set(ignoring)),
                    same.phase and f"health, {same.phase}",
                    same.revision and f"revision {same.revision}",
                    same.track,
                ],
            )
        )
        for same, _ in places
    ]


def full_names(places: Sequence[tuple[SameCase, Machine | None]]) -> list[str]:
    """With the model's, and with the machine's if there are several."""
    by_model: dict[str, list[tuple[SameCase, Machine | None]]] = {}
    for place in dict.fromkeys(places):
        by_model.setdefault(labels.subject(place[0].case), []).append(place)
    machines = machine_names(machine for _, machine in places)
    names = {}
    for model, alike in by_model.items():
        # Its framework is what a command happened to use, and no part of its case.
        plain = [(replace(s, case=replace(s.case, framework="")), m) for s, m in alike]
        is_command = alike[0][0].case.command
        for place, name in zip(alike, case_names(plain if is_command else alike), strict=True):
            where = f" on {machines[place[1]]}" if len(machines) > 2 and place[1] else ""
            names[place] = f"{model} {name.strip(' ,')}".strip() + where
    return [names[place] for place in places]


def entry_names(entries: Sequence[Entry]) -> list[str]:
    """Within one workload. A machine or a host is named only where there are several."""
    machines = machine_names(each.machine for each in entries)
    hosts: dict[Machine | None, set[tuple[str, ...]]] = {}
    for each in entries:
        hosts.setdefault(each.machine, set()).add(each.summary.hosts[:1])
    names = []
    for each, name in zip(entries, case_names(observed_places(entries)), strict=True):
        where = [machines[each.machine]] * (len(hosts) > 1)
        where += [hosts_name(each.summary.hosts)] * (len(hosts[each.machine]) > 1)
        names.append(f"{name} on {', '.join(where)}" if where else name)
    return names


def observed_places(entries: Sequence[Entry]) -> list[tuple[SameCase, Machine | None]]:
    """A command is named by what it was seen to do."""
    return [
        (replace(each.history.case, case=each.result.case), each.machine)
        if each.result.case.command
        else (each.history.case, each.machine)
        for each in entries
    ]


def workload_titles(workloads: Sequence[Sequence[Entry]]) -> list[str]:
    firsts = [entries[0] for entries in workloads]
    models = Counter(labels.subject(each.result.case) for each in firsts)
    titles = [_title(each, models[labels.subject(each.result.case)] > 1) for each in firsts]
    counts = Counter(titles)
    return [
        title if counts[title] == 1 else ", ".join([title, *_revision(each)])
        for title, each in zip(titles, firsts, strict=True)
    ]


def _title(entry: Entry, is_shared: bool) -> str:
    first = entry.result
    work, words = first.workload, labels.facets(first.case)
    details = [words["input_only"], words["set"]]
    if first.case.command and is_shared:
        details += [words["step_function"], words["batch_size"]]
        details += [f"{first.parameters:,} parameters" if first.parameters else ""]
    elif work and is_shared:
        shape = "x".join(map(str, work.input_shape or ()))
        details += [shape] if shape else [words["image_size"], words["seq_len"]]
        details += [f"{work.data_format} data", f"{work.parameters:,} parameters"]
    return ", ".join(filter(None, [labels.subject(first.case), *details]))


def _revision(entry: Entry) -> list[str]:
    facts, result = dict(entry.summary.facts), entry.result
    words = [
        f"commit {facts[COMMIT]}" if COMMIT in facts else "",
        f"code {facts[CODE]}" if CODE in facts else "",
        f"data {result.data_fingerprint:.8}" if result.data_fingerprint else "",
    ]
    version = [f"version {result.workload.version}"] if result.workload else []
    return list(filter(None, words)) or version
