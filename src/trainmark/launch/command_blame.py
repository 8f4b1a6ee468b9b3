"""Why a user's command gave no number, with its last lines."""

import re
from dataclasses import dataclass

from trainmark.backends.out_of_memory import says_out_of_memory
from trainmark.errors import CaseError, Status
from trainmark.launch.blame import RankState, signal_name
from trainmark.launch.relay_messages import Ended, Leaving

SEVERAL_JOBS = (
    "several of its processes train, and not as the ranks of one job. Measure one at a time"
)
_SHOWN_LINES, _LONGEST_LINE = 10, 300
_ASKS_FOR_INPUT = re.compile(
    r"EOFError: EOF when reading a line|bdb\.BdbQuit|\(Pdb\)|/dev/tty|termios\.error"
    r"|api_key not configured \(no-tty\)|^EOFError$"
)
_RANK_TRACEBACK = re.compile(r"\[rank\d+\]: ")
_LAUNCHER_REPORT = re.compile(r"torch/distributed/elastic/multiprocessing/api\.py")


@dataclass
class Fate:
    """What is known of a command so far."""

    step_function: str | None
    # That it is known to have made.
    steps: int = 0
    # Which ranks have made an update, while others have not.
    missing: str | None = None
    leaving: Leaving | None = None
    ended: Ended | None = None
    killed_for_memory: bool = False


def for_end(state: RankState, fate: Fate, phase: str) -> CaseError:
    ended, leaving, lines = fate.ended, fate.leaving, _own_lines(state.last_lines)
    code = ended.code if ended else None
    if leaving and not leaving.error and not code:
        return _error("failed", _too_early(leaving.steps, phase), state)
    if fate.killed_for_memory or (code != 0 and any(map(says_out_of_memory, lines[-40:]))):
        return _error("oom", f"the command ran out of memory during {phase}", state)
    if any(map(_ASKS_FOR_INPUT.search, lines[-_SHOWN_LINES:])):
        reason = "the command waited for input, which nobody can give it. Pass that as a flag"
    elif code:
        how = f"exited with status {code}" if code > 0 else f"was killed by {signal_name(-code)}"
        when = f"during {phase}" if fate.steps else "before its first update"
        reason = f"the command {how} {when}"
    elif fate.steps:
        reason = f"the process that trained {'crashed' if leaving else 'ended'} during {phase}"
    elif ended and not ended.hooked:
        reason = _out_of_reach(ended)
    else:
        reason = f"the command ended, and never trained: {_no_update(fate)}"
    # The other ranks then fail too, and their lines come last.
    if leaving and leaving.error and not any(leaving.error in line for line in lines[-3:]):
        reason += f", at {leaving.error[:_LONGEST_LINE]}"
    return _error("failed", reason, state)


def for_stall(state: RankState, fate: Fate, patience: float, phase: str) -> CaseError:
    if fate.missing:
        what = f"{fate.missing} made an update in {patience:g} s. All must be on this host"
    elif fate.steps:
        what = f"the command made no progress for {patience:g} s during {phase}"
    else:
        what = f"the command had not trained after {patience:g} s: {_no_update(fate)}"
    return _error("timeout", f"{what}. If it is only slow, raise --timeout", state)


def _too_early(steps: int, phase: str) -> str:
    reason = f"the command ended too early, after {steps:,} step{'s' * (steps != 1)}, in {phase}. "
    if steps < 2:
        return f"{reason}Let it train for longer"
    warmup = (steps - 1) // 4
    return (
        f"{reason}Let it train for longer, or give --warmup {warmup} --steps {steps - 1 - warmup}"
    )


def _no_update(fate: Fate) -> str:
    if fate.step_function:
        return f"no function named {fate.step_function} was called"
    return (
        "no optimizer of PyTorch, Keras or Paddle made a step. For JAX, or an update written by "
        "hand, name the function that makes one with --step-function"
    )


def _out_of_reach(ended: Ended) -> str:
    if ended.too_old:
        return "the command's Python is older than 3.10, so its steps cannot be counted"
    return (
        "the command never trained in a Python that trainmark could reach. Its steps are counted "
        "through PYTHONPATH, which -I, -E, -S and containers shut out. Where it sets that "
        "variable, keep the old value: PYTHONPATH=$PYTHONPATH:src"
    )


def _own_lines(lines: list[str]) -> list[str]:
    """torchrun follows a rank's traceback with a long one of its own."""
    report = next((n for n, line in enumerate(lines) if _LAUNCHER_REPORT.search(line)), 0)
    return [_RANK_TRACEBACK.sub("", line) for line in lines[:report] or lines]


def _error(status: Status, reason: str, state: RankState) -> CaseError:
    # A progress bar redraws its line.
    lines = [line.rpartition("\r")[2][-_LONGEST_LINE:] for line in _own_lines(state.last_lines)]
    shown = "".join(f"  {line}\n" for line in lines[-_SHOWN_LINES:])
    return CaseError(status, f"{reason}. Its last lines:\n{shown}" if lines else reason, state.log)
