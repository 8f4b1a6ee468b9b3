"""What the front ends share: old flags, and trainmark's own options that replace them."""

import argparse
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, TextIO

from trainmark.errors import InputError
from trainmark.measuring.progress import Observer
from trainmark.options.declarations import EntryRules, Options
from trainmark.options.overriding import overridden
from trainmark.options.parsing import checked_options, parse_values
from trainmark.planning.plan import count_cases
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Entry, Suite
from trainmark.schema.case import SYNTHETIC

_TRUTHS = {"true": True, "t": True, "yes": True, "1": True}
_TRUTHS |= {"false": False, "f": False, "no": False, "0": False, "": False}


class OldFlags(argparse.ArgumentParser):
    """Tells a flag that was given from one that has its default."""

    def __init__(self, tool: str, abbreviates: bool) -> None:
        super().__init__(f"trainmark compat {tool}", allow_abbrev=abbreviates)
        self.defaults: dict[str, Any] = {}

    def flag(self, *names: str, default: Any = None, **settings: Any) -> None:
        if "action" not in settings:
            settings.setdefault("type", str if default is None else type(default))
            settings["help"] = f"default: {default}"
        action = self.add_argument(*names, default=argparse.SUPPRESS, **settings)
        self.defaults.setdefault(action.dest, default)

    def switch(self, *names: str) -> None:
        self.flag(*names, default=False, action="store_true")

    def read(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """Every flag's value, and those that were given."""
        given = vars(self.parse_args(arguments))
        return argparse.Namespace(**self.defaults | given), given

    def error(self, message: str) -> NoReturn:
        advice = " trainmark's own options go before the tool's name." * ("unrecognized" in message)
        raise InputError(f"{self.prog.split()[-1]}: {message}.{advice}")


def truth(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither True nor False")
    return _TRUTHS[text.lower()]


def natural(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def positive(text: str) -> int:
    if not natural(text):
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


class FrontEnd(Observer, ABC):
    """`own` holds trainmark's own options, parsed."""

    def __init__(self, arguments: Sequence[str], own: Mapping[str, Any], output: TextIO) -> None:
        self._own, self._output = dict(own), output
        self._wanted_gpu = False
        self.notices: list[str] = []
        self.plan: Sequence[Planned] = ()
        # Set if something other than a case has failed.
        self.failed = False
        self.suite = self._translate(arguments)

    @abstractmethod
    def _translate(self, arguments: Sequence[str]) -> Suite: ...

    def begin(self) -> None:
        """Print what comes before the first case."""

    def on_plan(self, plan: Sequence[Planned]) -> None:
        self.plan = plan
        if self._wanted_gpu and plan[0].case.device == "cpu":
            self.notices.append("the old tool would take a GPU. There is none, so the CPU is used.")
        if not self.suite.options.dry_run:
            self.begin()

    def say(self, *lines: str) -> None:
        print(*lines, sep="\n", file=self._output, flush=True)

    def _options(self, said: dict[str, Any], rules: EntryRules | None = None) -> Options:
        values = parse_values({"repeats": 1, **said})
        if "steps" in self._own and values.get("warmup", 0) > self._own["steps"]:
            values["warmup"] = self._own["steps"]
            self._notify(f"the warm-up is cut to {values['warmup']} steps, because of --steps.")
        options = checked_options(overridden(values, self._own, self._notify_of_old_setting))
        self._wanted_gpu = options.device == "auto"
        return replace(options, rules=rules or EntryRules())

    def _notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def _notify_of_old_setting(self, notice: str) -> None:
        self._notify(f"of the old tool's settings, {notice}")

    def _one_case(self, options: Options, **settings: Any) -> Suite:
        if count_cases(options) > 1:
            raise InputError("this tool runs one case, so no option can be a list.")
        return Suite(options=options, entries=(Entry(options),), **settings)

    def _note_synthetic(self, options: Options) -> None:
        if options.data == SYNTHETIC and "data" not in self._own:
            self.notices.append("no data is given and none is downloaded, so it is synthetic.")

    def _report(self, given: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
        """`reasons` has each reason under the names of the flags that it covers."""
        for names, reason in reasons.items():
            if found := [f"--{name}" for name in names.split() if name in given]:
                self.notices.append(f"not honoured: {', '.join(found)}. {reason}.")

    def _refuse(self, given: Mapping[str, Any], names: str, reason: str) -> None:
        if found := [f"--{name}" for name in names.split() if given.get(name)]:
            raise InputError(f"{', '.join(found)} cannot be honoured: {reason}.")
