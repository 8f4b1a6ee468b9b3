"""From a case back to the command that measures it."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from trainmark.options.declarations import OPTIONS, Options
from trainmark.options.for_commands import FOR_COMMANDS
from trainmark.options.option import Option
from trainmark.schema.case import Case

_BEYOND_THE_CASE = [
    each for each in OPTIONS.values() if not each.in_case and each.printed is not False
]


def flags_beyond_case(options: Options, case: Case) -> dict[str, str]:
    """What was asked of how and where the case is measured, as it would be typed."""
    own = replace(
        options,
        python={name: path for name, path in options.python.items() if name == case.framework},
        hosts=options.hosts[: case.nodes],
        server_hosts=options.server_hosts if case.servers else (),
    )
    return {
        each.name: each.to_text(value)
        for each in _BEYOND_THE_CASE
        if (value := getattr(own, each.name)) != each.default_value
    }


def command_for(case: Case, flags: Mapping[str, str]) -> str:
    """`flags` may come from anyone's record, so only the options that belong there are taken."""
    texts = {
        each.name: each.to_text(each.value_in(case))
        for each in OPTIONS.values()
        if each.in_case and not each.trailing and _is_printed(each, case)
    }
    texts |= {each.name: flags[each.name] for each in _BEYOND_THE_CASE if each.name in flags}
    if case.command:
        # Its case has the threads that were observed, and `flags` any that were asked for.
        texts["threads"] = flags.get("threads", "")
        texts = {name: text for name, text in texts.items() if text and name in FOR_COMMANDS}
    words = [word for name, text in texts.items() for word in _words(OPTIONS[name], text)]
    return shlex.join(
        ["trainmark", "run", *words, *(("--", *case.command) if case.command else ())]
    )


def _is_printed(option: Option, case: Case) -> bool:
    if option.printed is None:
        return not option.is_default_in(case)
    return option.printed(case) if callable(option.printed) else option.printed


def _words(option: Option, text: str) -> list[str]:
    if option.positional:
        return [text]
    return [option.flag] if option.is_switch else [option.flag, text]
