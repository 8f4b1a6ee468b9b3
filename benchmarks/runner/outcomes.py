"""What became of a row, and the folder that keeps one file for each."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError
from targets import Figure, Verdict

from runner.origin import Origin
from trainmark.errors import InputError

_WORST_FIRST: tuple[Verdict, ...] = ("missed", "inconclusive", "met")


@dataclass(frozen=True)
class Outcome:
    row: str
    covers: str
    origin: Origin
    status: Literal["measured", "skipped", "failed"]
    seconds: float = 0
    figures: tuple[Figure, ...] = ()
    # Why it was skipped, or how it failed.
    reason: str | None = None

    @property
    def verdict(self) -> str:
        """That of its worst figure. A row without a target has only its status."""
        verdicts = {figure.verdict for figure in self.figures}
        return next((each for each in _WORST_FIRST if each in verdicts), self.status)


@dataclass(frozen=True)
class OutcomeFolder:
    path: Path

    def save(self, outcome: Outcome) -> None:
        figures = [asdict(each) | {"verdict": each.verdict} for each in outcome.figures]
        saved = asdict(outcome) | {"figures": figures, "verdict": outcome.verdict}
        file = self._file(outcome.row)
        file.parent.mkdir(parents=True, exist_ok=True)
        # An interruption must not leave half a file.
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(saved, indent=1))
        draft.replace(file)

    def load(self, row: str) -> Outcome | None:
        if not (file := self._file(row)).exists():
            return None
        try:
            return TypeAdapter(Outcome).validate_json(file.read_bytes())
        except ValidationError:
            raise InputError(f"{file} is damaged. Delete it, and run its row again.") from None

    def measured(self, row: str, origin: Origin) -> Outcome | None:
        """The row's figures, if they are from this machine and this code."""
        saved = self.load(row)
        return saved if saved and saved.status == "measured" and saved.origin == origin else None

    def _file(self, row: str) -> Path:
        return self.path / f"{row}.json"
