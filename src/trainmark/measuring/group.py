"""One repeat of several cases of the same work, alive together and taking short turns."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trainmark.errors import CaseError, NoRoomError
from trainmark.measuring.apart import (
    DID_NOT_START,
    LONG_WAITS,
    LOST_AGENT,
    NO_ROOM,
    Resident,
    has_room,
    start_patience,
)
from trainmark.measuring.repeat import Repeat
from trainmark.measuring.schedule import TURN_SECONDS
from trainmark.measuring.series import Series
from trainmark.measuring.turns import interleave
from trainmark.sensors.cpus import usable_cpus

# JAX's ranks give each other up after 100 s of silence.
_LONGEST_FREEZE_SECONDS = 30.0


@dataclass(eq=False)
class Member:
    series: Series
    repeat: Repeat
    log: Path
    # Of the run's time, that which it has had to itself.
    seconds: float = 0.0
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    # It has made all its steps, and its workers wait to be concluded.
    is_timed: bool = False

    @property
    def is_unsaved(self) -> bool:
        """It has finished, and its series does not have it yet."""
        record = self.repeat.record
        return record.status == "ok" and all(each.id != record.id for each in self.series.records)

    @property
    def step_seconds(self) -> float:
        return self.repeat.record.warmup[-1].step_seconds

    @property
    def runs_own_code(self) -> bool:
        return self.series.planned.recipe.kind in ("native", "layers")

    @property
    def has_ranks(self) -> bool:
        return len(self.series.planned.topology.placements) > 1


class TurnTaking:
    """Measures each member, or else leaves it in `apart` to be measured alone."""

    def __init__(
        self,
        members: Sequence[Member],
        timeout: float | None,
        on_end: Callable[[Member, CaseError | None], None],
    ) -> None:
        """`on_end` is to store a member's record. Without an error, its workers are still alive."""
        self._members, self._timeout, self._on_end = list(members), timeout, on_end
        self._warming = True
        # With the reason.
        self.apart: list[tuple[Series, str]] = []

    def run(self, seconds: float, is_first: bool) -> None:
        """The first group starts one by one, which times start-up and shows what fits."""
        with contextlib.ExitStack() as stack:
            for member in self._members:
                stack.push(member.stack)
            if is_first:
                self._start_one_by_one()
            else:
                self._start_together()
            self._warming = False
            try:
                self._take_turns(seconds)
                self._members.sort(key=lambda each: each.series.position)
                for member in self._remaining():
                    self._end(member)
            except KeyboardInterrupt:
                self._keep_finished()
                raise

    def _end(self, member: Member) -> None:
        with self._attending(member):
            member.is_timed = False
            member.repeat.end_turns()
            self._on_end(member, None)
            member.stack.close()

    def _keep_finished(self) -> None:
        """The members end one by one, so Ctrl-C may find some with all their steps made."""
        for member in self._remaining():
            member.repeat.skip_extras()
            if member.is_timed:
                self._end(member)
            elif member.is_unsaved:
                self._on_end(member, None)

    def _start_one_by_one(self) -> None:
        residents: dict[Member, Resident] = {}
        for member in list(self._members):
            planned = member.series.planned
            if not has_room(planned, [residents[m] for m in self._members if m in residents]):
                self._set_apart(member, NO_ROOM)
                continue
            with self._attending(member, in_company=bool(residents)):
                timeout = self._timeout
                if residents and member.runs_own_code and not timeout:
                    timeout = start_patience(max(each.seconds for each in residents))
                session = member.stack.enter_context(member.repeat.warmed_up(member.log, timeout))
                session.timeout = self._timeout
                residents[member] = Resident(planned, member.repeat.peak_resident_bytes())
                self._rest(member)

    def _start_together(self) -> None:
        """Only the imports overlap, so that nothing disturbs a compilation or a warm-up."""
        waiting, launched = list(self._members), 0
        for number, member in enumerate(waiting):
            for ahead in waiting[launched : number + usable_cpus()]:
                launched += 1
                with self._attending(ahead):
                    ahead.stack.enter_context(ahead.repeat.launched(ahead.log, self._timeout))
            if member in self._members:
                with self._attending(member):
                    member.stack.enter_context(member.repeat.started(member.log, self._timeout))
        for member in self._remaining():
            with self._attending(member):
                member.repeat.warm_up()
                self._rest(member)

    def _remaining(self) -> Iterator[Member]:
        """One's failure may take others out on the way."""
        return (member for member in list(self._members) if member in self._members)

    def _rest(self, member: Member) -> None:
        """The others may compile for minutes, which ranks would not survive frozen."""
        if not member.has_ranks:
            member.repeat.suspend(True)

    def _take_turns(self, seconds: float) -> None:
        totals: dict[Member, int] = {}
        for member in self._remaining():
            with self._attending(member):
                totals[member] = member.repeat.begin_turns(member.series.steps(), seconds)
        # Each waits for the others' whole time, in as many parts as it has turns.
        whole = sum(steps * member.step_seconds for member, steps in totals.items())
        for member, steps in list(totals.items()):
            turns = max(1, min(steps, steps * member.step_seconds / TURN_SECONDS))
            if (
                member in self._members
                and member.has_ranks
                and whole / turns > _LONGEST_FREEZE_SECONDS
            ):
                self._set_apart(member, LONG_WAITS)
                del totals[member]
        takers = list(totals)
        due = dict(totals)
        for index, steps in interleave(
            list(totals.values()), lambda index, left: takers[index].repeat.next_turn_steps(left)
        ):
            if (member := takers[index]) in self._members:
                with self._attending(member):
                    member.repeat.take_turn(steps, totals[member])
                    due[member] -= steps
                    member.is_timed = not due[member]

    @contextlib.contextmanager
    def _attending(self, member: Member, in_company: bool = True) -> Iterator[None]:
        """A failure ends that member alone. One that the others may have caused is not stored."""
        began = time.perf_counter()
        try:
            yield
        except CaseError as error:
            member.stack.__exit__(type(error), error, error.__traceback__)
            may_clash = self._warming and in_company and member.runs_own_code
            if error.status == "oom" and not isinstance(error, NoRoomError):
                self._set_apart(member, NO_ROOM)
            elif may_clash and error.status in ("failed", "timeout"):
                self._set_apart(member, DID_NOT_START)
            else:
                self._members.remove(member)
                self._on_end(member, error)
            # The agent's death took their workers too, and is charged to one case only.
            for other in [each for each in self._members if each.repeat.has_lost_an_agent()]:
                self._set_apart(other, LOST_AGENT)
        finally:
            member.seconds += time.perf_counter() - began

    def _set_apart(self, member: Member, reason: str) -> None:
        member.stack.close()
        self._members.remove(member)
        self.apart.append((member.series, reason))
