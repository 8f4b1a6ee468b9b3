"""Which process of a group is at fault, and how to say so."""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainmark.backends.out_of_memory import says_out_of_memory
from trainmark.errors import CaseError
from trainmark.launch.host import AGENT_LOST
from trainmark.launch.messages import Exited

_TOP_FRAME = re.compile(r'most recent call first\):\nFile "(.*)", line (\d+)')
_MOST_NAMED = 4


@dataclass(frozen=True)
class RankState:
    name: str
    log: Path | None
    last_lines: list[str]
    exit: Exited | None


def for_death(dead: Sequence[RankState], phase: str) -> CaseError:
    """Given in the order of their deaths. Engines abort when a peer dies, so aborts come last."""
    first = min(dead, key=lambda each: each.exit is not None and each.exit.code == -signal.SIGABRT)
    assert first.exit
    name, code, lines = first.name, first.exit.code, first.last_lines
    aborted = code in (-signal.SIGABRT, -signal.SIGSEGV) or 0 < code < AGENT_LOST
    if first.exit.killed_for_memory or (aborted and any(map(says_out_of_memory, lines[-40:]))):
        reason = f"{name} ran out of memory during {phase}; try a smaller --batch-size"
        return CaseError("oom", reason, first.log)
    if code == AGENT_LOST:
        reason = f"lost the agent of {name} during {phase}"
    elif code < 0:
        reason = f"{name} was killed by {signal_name(-code)} during {phase}"
    else:
        last_words = f": {lines[-1]}" if lines else ""
        reason = f"{name} exited with status {code} during {phase}{last_words}"
    return CaseError("failed", reason, first.log)


def for_stall(suspects: Sequence[RankState], patience: float, phase: str) -> CaseError:
    """When one rank sticks, the others wait for it too, so each is named with where it stands."""
    by_place: dict[str, list[RankState]] = {}
    for suspect in suspects:
        by_place.setdefault(_place(suspect), []).append(suspect)
    # Those that wait stand in the framework, and are usually the many.
    order = sorted(by_place, key=lambda place: (len(by_place[place]), "-packages/" in place))
    names = [suspect.name for place in order for suspect in by_place[place]]
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    first = by_place[order[0]][0]
    apart = f"{first.name} stands apart, at {order[0]}. " if order[1:] and order[0] else ""
    return CaseError(
        "timeout",
        f"{', '.join(names[:_MOST_NAMED])}{more} made no progress for {patience:g} s during "
        f"{phase}. {apart}If it is only slow, raise --timeout",
        first.log,
    )


def _place(state: RankState) -> str:
    """Of the main thread, whose stack is printed last."""
    frames = _TOP_FRAME.findall("\n".join(state.last_lines))
    return ":".join(frames[-1]) if frames else ""


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
