"""Colours tell machines apart, or frameworks where there is one machine. page.css has the hues."""

import itertools
from collections.abc import Sequence

from trainmark.reporting.names import machine_names
from trainmark.results.history import History
from trainmark.results.machine import Machine
from trainmark.results.standings import Entry

_HUES = ("blue", "orange", "green", "purple", "gold", "teal", "pink", "olive")
_OF_FRAMEWORKS = {"torch": "orange", "tensorflow": "gold", "jax": "blue", "paddle": "green"}
_OTHER = "grey"


class Colours:
    def __init__(self, histories: Sequence[History]) -> None:
        measured = [each for each in histories if each.measured]
        machines = dict.fromkeys(each.machine for each in measured if each.machine)
        self.by_machine: dict[Machine | None, str] = {}
        if len(machines) > 1:
            self.by_machine.update(zip(machines, itertools.cycle(_HUES)))
        self.machine_names = machine_names(each.machine for each in histories)
        frameworks = {each.case.case.framework for each in measured}
        self._is_one_colour = len(machines) < 2 and len(frameworks) < 2

    def of(self, machine: Machine | None, framework: str) -> str:
        if self.by_machine:
            return self.by_machine.get(machine, _OTHER)
        return _OF_FRAMEWORKS.get(framework, _OTHER)

    def key(self, entries: Sequence[Entry]) -> dict[str, str]:
        """What each of their colours means."""
        places = [(each.machine, each.result.case.framework) for each in entries]
        return {
            self.machine_names[machine] if self.by_machine else name: self.of(machine, name)
            for machine, name in places
        }

    def line_styles(self, colours: Sequence[str]) -> list[tuple[str, int]]:
        """Lines of one colour differ by their patterns, unless no other hue has a meaning."""
        if self._is_one_colour:
            hues = list(dict.fromkeys([*colours[:1], *_HUES]))
            return [(hues[n % len(hues)], n // len(hues)) for n in range(len(colours))]
        counters = {each: itertools.count() for each in colours}
        return [(each, next(counters[each])) for each in colours]
