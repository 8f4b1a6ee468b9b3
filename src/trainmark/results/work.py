"""Whether two records of one case measured the same work, and the same code."""

from collections.abc import Collection

from trainmark.models.own import is_own
from trainmark.schema.case import SYNTHETIC
from trainmark.schema.record import BatchShapes, Code, Record

DATA_CHANGED = "the data changed"
_MOST_NAMED = 5


def work_changes(a: Record, b: Record) -> list[str]:
    """What keeps their rates from being compared. What either did not record counts as equal."""
    changes = [
        f"the {name} changed from {_written(first)} to {_written(second)}"
        for (name, first), second in zip(_sizes(a).items(), _sizes(b).values(), strict=True)
        if None not in (first, second) and first != second
    ]
    if a.batch_shapes and b.batch_shapes and not _alike(a.batch_shapes, b.batch_shapes):
        first, second = (", ".join(map(_written, each.batch_shapes or ())) for each in (a, b))
        changes.append(f"the batch shapes changed from {first} to {second}")
    if a.data_fingerprint and b.data_fingerprint and a.data_fingerprint != b.data_fingerprint:
        changes.append(DATA_CHANGED)
    return changes


def code_change(a: Record, b: Record) -> str | None:
    if a.code and b.code:
        if a.code.fingerprint == b.code.fingerprint:
            return None
        commits = [
            f"{each.commit:.8}{'-dirty' * bool(each.dirty)}"
            for each in (a.code, b.code)
            if each.commit
        ]
        span = f", from commit {' to '.join(commits)}" if len(set(commits)) == 2 else ""
        return code_changed_in(changed_files(a.code, b.code)) + span
    # An own model's version is a checksum of its file.
    edited = a.workload and b.workload and a.workload.version != b.workload.version
    return "the code changed in the model's file" if edited and is_own(a.case.model) else None


def changed_files(a: Code, b: Code) -> list[str]:
    names = a.files.keys() | b.files.keys()
    return sorted(name for name in names if a.files.get(name) != b.files.get(name))


def code_changed_in(files: Collection[str]) -> str:
    more = f" and {len(files) - _MOST_NAMED} more files" if len(files) > _MOST_NAMED else ""
    return f"the code changed in {', '.join(sorted(files)[:_MOST_NAMED])}{more}"


def knows_its_inputs(record: Record) -> bool:
    """False for an older record, which lacks a native model's shapes or the data's fingerprint."""
    has_shapes = record.batch_shapes or (record.workload and record.workload.input_shape)
    return bool(record.code or (has_shapes and record.case.data == SYNTHETIC))


def _sizes(record: Record) -> dict[str, object]:
    work, own = record.workload, is_own(record.case.model)
    return {
        "model's version": None if own else work and work.version,
        "parameter count": work and work.parameters,
        "FLOP count": None if own else work and work.flops_per_sample,
        "batch size": record.case.batch_size if own else None,
        "input shape": work and work.input_shape,
        "number of classes": work and work.classes,
        "data's format": work and work.data_format,
    }


def _alike(a: BatchShapes, b: BatchShapes) -> bool:
    """A length that varied in one run may happen not to in another."""
    return list(map(len, a)) == list(map(len, b)) and all(
        None in lengths or lengths[0] == lengths[1]
        for shapes in zip(a, b, strict=True)
        for lengths in zip(*shapes, strict=True)
    )


def _written(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join("any" if each is None else str(each) for each in value) or "a scalar"
    return f"{value:,}" if isinstance(value, int) else str(value)
