"""What a benchmark declares, and which of its rows a command asks for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from targets import Figure

from trainmark.errors import unknown_name


@dataclass(frozen=True)
class Form:
    """The short form or the long one. It fixes each row's size before anything is measured."""

    long: bool = False
    # In place of every row's own number of pairs, processes or tries.
    pairs: int | None = None

    @property
    def name(self) -> str:
        return ("long" if self.long else "short") + (f"-{self.pairs}-pairs" if self.pairs else "")

    def count(self, short: int, long: int) -> int:
        return self.pairs or (long if self.long else short)


@dataclass(frozen=True)
class Row:
    # A path, such as plain/jax/gpt2, whose first part is the benchmark.
    name: str
    # What is measured, and how many times.
    covers: str
    measure: Callable[[], Sequence[Figure]]
    # Other rows run only when they are named.
    in_form: bool = True
    # Why it cannot run on this machine.
    obstacle: str | None = None


@dataclass(frozen=True)
class Aggregate:
    """A row that is computed from the saved figures of all of `parts`, and never from fewer."""

    name: str
    covers: str
    parts: tuple[str, ...]
    combine: Callable[[Mapping[str, Sequence[Figure]]], Sequence[Figure]]
    in_form: bool = True


def select(declared: Sequence[Row | Aggregate], names: Sequence[str]) -> list[Row | Aggregate]:
    """In their declared order. An aggregate follows any of its parts, so it is never stale."""
    chosen = set() if names else {row.name for row in declared if row.in_form}
    for name in names:
        under = [row for row in declared if f"{row.name}/".startswith(f"{name.rstrip('/')}/")]
        if not under:
            benchmarks = dict.fromkeys(row.name.partition("/")[0] for row in declared)
            siblings = [row.name for row in declared if row.name.startswith(name.split("/")[0])]
            raise unknown_name("row", name, siblings or benchmarks)
        chosen |= {row.name for row in [row for row in under if row.in_form] or under}
    return [
        row
        for row in declared
        if row.name in chosen or (isinstance(row, Aggregate) and chosen.intersection(row.parts))
    ]
