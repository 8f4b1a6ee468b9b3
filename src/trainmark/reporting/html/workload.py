"""The latest results of one workload, as its charts name and colour them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from trainmark.reporting import labels
from trainmark.reporting.html.colours import Colours
from trainmark.reporting.names import case_names, entry_names, observed_places
from trainmark.results.standings import Entry
from trainmark.schema.case import Case


class Workload:
    def __init__(self, title: str, entries: Sequence[Entry], colours: Colours) -> None:
        """`entries` has the fastest first."""
        self.title, self.entries = title, entries
        self.unit = str(entries[0].summary.unit)
        self.names = dict(zip(entries, entry_names(entries), strict=True))
        self.colours = {e: colours.of(e.machine, e.result.case.framework) for e in entries}
        self.line_styles = colours.line_styles
        machines = {each.machine for each in entries}
        # Where there are several, the names have them.
        self._machine = colours.machine_names[machines.pop()] if len(machines) == 1 else ""
        self._machine_names = colours.machine_names

    def shared(self) -> str:
        """What its cases have in common, which their names leave out."""
        cases = [each.result.case for each in self.entries]
        hidden = labels.minor_facets(cases[0]).union(labels.varying_facets(cases), ["nodes"])
        words = [each for name, each in labels.facets(cases[0]).items() if name not in hidden]
        return ", ".join(filter(None, [self._machine, *words]))

    def curve_names(self, swept: Collection[str]) -> dict[Entry, str]:
        """Without a host, since the points of a curve may be from several."""
        names = case_names(observed_places(self.entries), swept)
        return {
            each: name if self._machine else f"{name} on {self._machine_names[each.machine]}"
            for each, name in zip(self.entries, names, strict=True)
        }

    def grouped(self, key: Callable[[Case], Case]) -> list[list[Entry]]:
        """On one machine. Its other hosts would put several points at one place."""
        groups: dict[object, list[Entry]] = {}
        for each in self.entries:
            if each.is_typical:
                same = replace(each.history.case, case=key(each.history.case.case))
                groups.setdefault((same, each.machine), []).append(each)
        return list(groups.values())
