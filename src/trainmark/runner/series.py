"""The repeats of one case: those already measured, and the blank record for the next."""

import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from trainmark.record import Record
from trainmark.runner.plan import Planned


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
    run_id: str = field(default_factory=new_id)
    id: str = field(default_factory=new_id)
    records: list[Record] = field(default_factory=list)
    ended: bool = False

    def missing(self) -> list[int]:
        measured = {record.repeat for record in self.records if record.status == "ok"}
        return [] if self.ended else [n for n in range(self.planned.repeats) if n not in measured]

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
            id=f"{new_id()}-{model}-{case.framework}",
            run_id=self.run_id,
            series=self.id,
            position=self.position,
            repeat=repeat,
            repeats=self.planned.repeats,
            created=now(),
            label=self.label,
            case=case,
            automatic=self.planned.automatic,
            workload=self.planned.workload,
            status="interrupted",
            reason="interrupted before a repeat finished",
            warnings=self.planned.warnings,
        )
