"""Whether two records of one case measured the same work, and the same code."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from trainmark.results.statistics import rate_unit, total_samples
from trainmark.schema.case import SYNTHETIC
from trainmark.schema.record import BatchShapes, Code, Record, Window, Workload
from trainmark.schema.subject import is_own

DATA_CHANGED = "the data changed"
_MOST_NAMED = 5
OBSERVED_SETUP = ("framework", "device", "precision", "compile", "threads")
# Of the samples in an average step, where batches differ in size.
_BATCH_NOISE = 0.15


def work_changes(a: Record, b: Record) -> list[str]:
    """What keeps their rates from being compared. What either did not record counts as equal."""
    after = _sizes(b)
    if a.case.command and _batches_only_vary(a, b):
        after["batch size"] = None
    changes = [
        f"the {name} changed from {_written(first)} to {_written(second)}"
        for name, first in _sizes(a).items()
        if None not in (first, second := after.get(name)) and first != second
    ]
    if a.batch_shapes and b.batch_shapes and not _alike(a.batch_shapes, b.batch_shapes):
        first, second = (", ".join(map(_written, each.batch_shapes or ())) for each in (a, b))
        changes.append(f"the batch shapes changed from {first} to {second}")
    if a.data_fingerprint and b.data_fingerprint and a.data_fingerprint != b.data_fingerprint:
        changes.append(DATA_CHANGED)
    return changes


def work_facts(record: Record) -> dict[str, str]:
    """What `work_changes` looks at, as far as one record knows it."""
    facts = _sizes(record)
    if record.case.command and _is_uneven(record.windows):
        facts["batch size"] = None
    facts["data's fingerprint"] = record.data_fingerprint
    facts["number of arrays in a batch"] = len(record.batch_shapes or ()) or None
    for array, shape in enumerate(record.batch_shapes or (), 1):
        facts[f"number of axes of the batch's array {array}"] = len(shape)
        for axis, length in enumerate(shape):
            facts[f"length of axis {axis} of the batch's array {array}"] = length
    return {f"the {name}": _written(value) for name, value in facts.items() if value is not None}


def setup_changes(a: Record, b: Record) -> list[str]:
    """Of one command, whose words do not fix how it trains, nor with which libraries."""

    def setup(record: Record) -> dict[str, object]:
        stated = record.case.stated()
        versions = record.environment.versions if record.environment else {}
        return {name: stated[name] for name in OBSERVED_SETUP} | versions

    after = setup(b)
    return [
        f"{name} changed from {first} to {second}"
        for name, first in setup(a).items()
        if None not in (first, second := after.get(name)) and first != second
    ]


def unit_change(a: Sequence[Record], b: Sequence[Record]) -> str | None:
    """Why two sides' rates have no ratio, if one is in steps and the other in samples."""
    first, second = (rate_unit(w for record in side for w in record.windows) for side in (a, b))
    if first == second:
        return None
    return f"a rate in {first} cannot be set against one in {second}. Give both --samples-per-step"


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


def stated_workload(record: Record) -> Workload | None:
    """No model has 0 parameters: a command's was not found."""
    work = record.workload
    is_unknown = work and record.case.command and not work.parameters
    return replace(work, parameters=None) if work and is_unknown else work


def knows_its_inputs(record: Record) -> bool:
    """False for an older record, which lacks a native model's shapes or the data's fingerprint."""
    has_shapes = record.batch_shapes or (record.workload and record.workload.input_shape)
    return bool(
        record.code or record.case.command or (has_shapes and record.case.data == SYNTHETIC)
    )


def _sizes(record: Record) -> dict[str, object]:
    work, own = record.workload, is_own(record.case.model)
    if record.case.command:
        stated = record.case.stated()
        return {
            "parameter count": (work and work.parameters) or None,
            "rank count": stated["devices"],
            "batch size": stated["global_batch_size"],
        }
    return {
        "model's version": None if own else work and work.version,
        "config's fingerprint": work and work.config_fingerprint,
        "parameter count": work and work.parameters,
        "FLOP count": None if own else work and work.flops_per_sample,
        "batch size": record.case.batch_size if own else None,
        "input shape": work and work.input_shape,
        "number of classes": work and work.classes,
        "data's format": work and work.data_format,
    }


def _batches_only_vary(a: Record, b: Record) -> bool:
    """As where a script fills batches up to a count of tokens. Its case then holds any one size."""
    sides = [record.windows for record in (a, b)]
    totals = list(map(total_samples, sides))
    if not all(totals):
        return False
    is_uneven = any(map(_is_uneven, sides))
    first, second = (
        (total or 0) / sum(w.steps for w in side) for total, side in zip(totals, sides, strict=True)
    )
    return math.isclose(first, second, rel_tol=_BATCH_NOISE if is_uneven else 0)


def _is_uneven(windows: Sequence[Window]) -> bool:
    return len({(each.samples or 0) / each.steps for each in windows}) > 1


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
