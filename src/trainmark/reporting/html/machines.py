"""A card for each kind of hardware, with its hosts and its latest software."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trainmark.reporting import formatting
from trainmark.reporting.html.colours import Colours
from trainmark.results.history import History
from trainmark.results.machine import Machine
from trainmark.results.overview import Overview
from trainmark.results.standings import Entry
from trainmark.results.summary import Summary


@dataclass(frozen=True)
class MachineCard:
    name: str
    # None where colours stand for frameworks.
    colour: str | None
    facts: dict[str, str]
    # The latest first.
    hosts: list[str]


def machine_cards(
    overview: Overview, entries: Iterable[Entry], colours: Colours
) -> list[MachineCard]:
    """The one that was used last comes first."""
    histories: dict[Machine, list[History]] = {}
    for line in sorted(overview.histories, key=lambda each: -each.results[-1].time):
        if line.machine:
            histories.setdefault(line.machine, []).append(line)
    latest: dict[Machine | None, list[Entry]] = {}
    for each in sorted(entries, key=lambda each: each.summary.time):
        latest.setdefault(each.machine, []).append(each)
    cards = []
    for machine, lines in histories.items():
        results = [each for line in lines for each in reversed(line.results)]
        last, first = results[0], min((line.results[0] for line in lines), key=lambda r: r.time)
        dates = " to ".join(dict.fromkeys([first.date, last.date]))
        facts = {"CPU": " and ".join(dict.fromkeys(kind.processor for kind in machine.kinds))}
        facts |= _as_last_seen(machine, latest[machine]) if machine in latest else _as_failed(last)
        facts["Results"] = f"{len(results):,} ({dates})"
        groups = dict.fromkeys(each.hosts for each in results)
        hosts = list(dict.fromkeys(host for group in groups for host in group))
        name, colour = colours.machine_names[machine], colours.by_machine.get(machine)
        cards.append(MachineCard(name, colour, {k: v for k, v in facts.items() if v}, hosts))
    return cards


def _as_last_seen(machine: Machine, entries: Sequence[Entry]) -> dict[str, str]:
    """Each framework's worker knows only its own versions."""
    if not (seen := [each.result.environment for each in entries if each.result.environment]):
        return {}
    versions = {name: version for host in seen for name, version in host.versions.items()}
    gpus = Counter(seen[-1].gpus if any(kind.gpus for kind in machine.kinds) else ())
    return {
        "GPUs": ", ".join(f"{count} x {name}" for name, count in gpus.items()),
        "Memory": formatting.size(seen[-1].memory_bytes),
        "System": seen[-1].system,
        "Latest software": ", ".join(f"{name} {each}" for name, each in versions.items()),
    }


def _as_failed(last: Summary) -> dict[str, str]:
    """No whole result of it is read, since none has a number."""
    return {"Last tried with": ", ".join(f"{name} {value}" for name, value in last.facts)}
