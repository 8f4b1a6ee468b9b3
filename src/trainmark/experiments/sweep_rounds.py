"""Runs every repeat of a sweep, saving each as it ends.

A round has one repeat of each case, so that a slow spell of the machine falls on all. Within it,
the cases of the same work form a group, whose rates are later set against each other.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from trainmark.errors import CaseError, NoRoomError
from trainmark.measuring.apart import why_apart
from trainmark.measuring.group import Member, TurnTaking
from trainmark.measuring.progress import Observer
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series, new_id
from trainmark.planning.suite import Suite
from trainmark.results.identity import workload_key
from trainmark.results.result import assemble
from trainmark.schema.record import Group


class Rounds:
    def __init__(
        self, sweep: Sequence[Series], recorder: Recorder, observer: Observer, suite: Suite
    ) -> None:
        self._sweep, self._recorder, self._observer = sweep, recorder, observer
        self._options, self._seconds = suite.options, suite.timed_seconds
        self._done = 0
        # By series: why it takes no turns.
        self._apart = {each.id: suite.apart or why_apart(each.planned) for each in sweep}

    def run(self) -> None:
        by_work: dict[object, list[Series]] = defaultdict(list)
        for series in self._sweep:
            by_work[_work(series)].append(series)
        for number in itertools.count():
            groups = [[each for each in rivals if each.missing()] for rivals in by_work.values()]
            if not any(groups):
                return
            for waiting in filter(None, groups):
                # Back and forth, so that a steady drift cannot favour the same case each time.
                self._run_group(waiting, backwards=bool(number % 2))

    def _run_group(self, waiting: list[Series], backwards: bool) -> None:
        group = new_id()
        together = [each for each in waiting if not self._apart[each.id]]
        together = together if together[1:] else []
        stages = [[each] for each in waiting if each.id not in {s.id for s in together}]
        stages = [together, *stages] if together else stages
        for stage in reversed(stages) if backwards else stages:
            alone = (
                self._take_turns(stage[::-1] if backwards else stage, group) if stage[1:] else stage
            )
            for series in alone:
                reasons = (self._apart[each.id] for each in (series, *waiting) if waiting[1:])
                self._announce()
                self._run_alone(series, Group(id=group, apart=next(filter(None, reasons), None)))
                self._done += 1

    def _take_turns(self, together: list[Series], group: str) -> list[Series]:
        """Gives those that turn out to need the machine to themselves."""
        self._announce()
        members = [self._new_member(series, Group(id=group)) for series in together]
        turns = TurnTaking(members, self._options.timeout, self._end_turns)
        turns.run(self._seconds, is_first=not all(series.seconds for series in together))
        self._apart |= {series.id: reason for series, reason in turns.apart}
        return [series for series, _ in turns.apart]

    def _end_turns(self, member: Member, error: CaseError | None) -> None:
        self._announce()
        if error:
            self._recorder.keep(member.series, member.repeat.record, error)
        else:
            self._keep(member)
        self._done += 1

    def _run_alone(self, series: Series, group: Group) -> None:
        member, start = self._new_member(series, group), time.perf_counter()
        repeat, plugin = member.repeat, series.planned.plugin
        try:
            if plugin:
                self._recorder.keep(series, plugin(replace(repeat.record, log=None)))
                return
            with repeat.warmed_up(member.log, self._options.timeout):
                repeat.measure(series.steps(), self._seconds)
                member.seconds = time.perf_counter() - start
                self._keep(member)
        except KeyboardInterrupt:
            if member.is_unsaved:
                repeat.skip_extras()
                self._keep(member)
            raise
        except CaseError as error:
            might_fit = error.status == "oom" and not isinstance(error, NoRoomError)
            if might_fit and series.turn_to_low_memory():
                self._run_alone(series, group)
            else:
                self._recorder.keep(series, repeat.record, error)

    def _new_member(self, series: Series, group: Group) -> Member:
        repeat, log = self._recorder.new_repeat(series, series.missing()[0], group)
        self._observer.on_repeat(series.planned, repeat.record)
        return Member(series, repeat, log)

    def _keep(self, member: Member) -> None:
        series = member.series
        try:
            if self._options.profile and not any(record.profile for record in series.records):
                member.repeat.profile(self._recorder.store.folder)
        finally:
            series.seconds.append(member.seconds)
            self._recorder.keep(series, member.repeat.record)

    def _announce(self) -> None:
        durations = {series.id: series.seconds[-1] for series in self._sweep if series.seconds}
        left = {series.id: len(series.missing()) for series in self._sweep}
        seconds_left = None
        if durations:
            typical = sum(durations.values()) / len(durations)
            seconds_left = sum(count * durations.get(key, typical) for key, count in left.items())
        self._observer.on_sweep(self._done, self._done + sum(left.values()), seconds_left)


def _work(series: Series) -> object:
    """As far as the plan shows. A case that cannot start is nobody's rival."""
    planned = series.planned
    if planned.refusal or planned.fault or planned.shortage:
        return series.id
    return workload_key(assemble([series.blank_record(0)])[0])
