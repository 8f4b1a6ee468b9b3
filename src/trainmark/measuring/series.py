"""The repeats of one case: those already measured, and the blank record for the next."""

import re
import secrets
import statistics
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from trainmark.backends.catalog import spends_memory_on_speed
from trainmark.measuring.ranks import describe_ranks
from trainmark.options.declarations import MOST_REPEATS
from trainmark.options.for_commands import in_a_commands_words
from trainmark.planning.planned import Planned
from trainmark.results.statistics import in_one_unit, rate, repeats_needed
from trainmark.results.work import (
    changed_files,
    code_changed_in,
    setup_changes,
    stated_workload,
    work_changes,
)
from trainmark.schema.record import Record, SuiteRow, format_for


def new_id() -> str:
    """Sorts by time, and is unique across machines."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(kw_only=True)
class Series:
    planned: Planned
    position: int = 0
    label: str | None = None
    # Only a sweep gives a score.
    suite: SuiteRow | None = None
    run_id: str = field(default_factory=new_id)
    id: str = field(default_factory=new_id)
    records: list[Record] = field(default_factory=list)
    ended: bool = False
    # Of its repeats in this run.
    seconds: list[float] = field(default_factory=list)

    def wanted(self) -> int:
        """How many repeats it is to have, as far as can be told now."""
        if not (goal := self.planned.goal):
            return self.planned.repeats
        measured = sorted((r for r in self.records if r.status == "ok"), key=lambda r: r.repeat)
        if len(measured) < goal.pilot:
            return goal.pilot
        rates = list(map(rate, in_one_unit([each.windows for each in measured])))
        needed = repeats_needed(rates, goal.pilot, goal.error)
        if self.seconds:
            # The first may have been slowed by compiling.
            each = statistics.fmean(self.seconds[1:] or self.seconds)
            needed = min(
                needed, len(measured) + int((goal.budget_seconds - sum(self.seconds)) / each)
            )
        return max(len(measured), min(needed, MOST_REPEATS))

    def add(self, record: Record) -> Record:
        """Gives it back with what it has shown about the goal."""
        if record.status == "ok" and (changes := self._changes(record)):
            reason = f"between its repeats, {' and '.join(changes)}. Run it again without --resume"
            record = replace(record, status="failed", reason=reason)
        if record.case.command:
            record = self._as_one_series(record)
        self.records.append(record)
        self.ended = record.status != "ok"
        if record.goal and not self.ended:
            goal = replace(record.goal, is_last=not self.missing())
            self.records[-1] = replace(record, repeats=self.wanted(), goal=goal)
        return self.records[-1]

    def _as_one_series(self, record: Record) -> Record:
        """Each repeat of a command observes its case anew, or fails before it can."""
        case = next((each.case for each in self.records if each.status == "ok"), record.case)
        return replace(
            record,
            case=case,
            workload=stated_workload(record),
            reason=record.reason and in_a_commands_words(record.reason),
        )

    def _changes(self, record: Record) -> list[str]:
        """What keeps it from being pooled with the repeats before it."""
        earlier = [each for each in self.records if each.status == "ok"]
        if not earlier:
            return []
        # A loader that shuffles may give each repeat other shapes.
        changes = work_changes(replace(earlier[-1], batch_shapes=None), record)
        if record.case.command:
            changes += setup_changes(earlier[-1], record)
        planned = self.planned.code
        if (a := earlier[-1].code) and (b := record.code) and (planned or record.case.command):
            # A module that only some steps import is no change.
            watched = (a.files.keys() & b.files.keys()).union(planned.files if planned else ())
            if files := watched.intersection(changed_files(a, b)):
                changes.insert(0, code_changed_in(files))
        return changes

    def missing(self) -> list[int]:
        measured = {record.repeat for record in self.records if record.status == "ok"}
        return [] if self.ended else [n for n in range(self.wanted()) if n not in measured]

    def turn_to_low_memory(self) -> bool:
        """Drop the tunings that cost memory, unless there are none or a repeat has had them."""
        planned = self.planned
        if planned.low_memory or planned.plugin or planned.command:
            return False
        if not spends_memory_on_speed(planned.case):
            return False
        if any(record.status == "ok" for record in self.records):
            return False
        self.planned = planned.with_low_memory()
        return True

    def steps(self) -> int | None:
        """As asked, or else as the first repeat chose: every repeat does the same work."""
        for record in self.records:
            if record.status == "ok":
                return sum(window.steps for window in record.windows)
        return self.planned.case.steps

    def blank_record(self, repeat: int) -> Record:
        case = self.planned.case
        # An own model's name is a path, and a record's id is a file's name.
        model = re.sub(r"[^\w-]", "_", case.model.rpartition(":")[2], flags=re.ASCII)[:60]
        return Record(
            # A reader of format 1 would drop the config's fingerprint.
            format=2 if self.planned.recipe.kind == "hf" else format_for(case, self.planned.flags),
            id=f"{new_id()}-{model}-{case.framework}",
            run_id=self.run_id,
            series=self.id,
            position=self.position,
            repeat=repeat,
            repeats=self.wanted(),
            goal=self.planned.goal,
            created=now(),
            label=self.label,
            case=case,
            automatic=self.planned.automatic,
            flags=dict(self.planned.flags),
            workload=self.planned.workload,
            estimated_bytes=self.planned.estimated_bytes,
            estimated_reason=self.planned.estimated_reason,
            code=self.planned.code,
            data_fingerprint=self.planned.data_fingerprint,
            working_folder=str(Path.cwd()) if case.command else None,
            status="interrupted",
            reason="interrupted before a repeat finished",
            # So that a failure at start-up is charged to the right host.
            ranks=describe_ranks(case, self.planned.topology),
            warnings=self.planned.warnings,
            suite=self.suite,
            price=self.planned.price,
        )
