"""Takes up stored repeats of the same cases, where the environment is still the same."""

import contextlib
from collections import defaultdict

from trainmark.errors import CaseError
from trainmark.measuring.series import Series
from trainmark.measuring.startup import start_case
from trainmark.planning.planned import Planned
from trainmark.schema.case import Case
from trainmark.schema.record import Environment, Record


def adopt_stored(sweep: list[Series], stored: list[Record], timeout: float | None) -> None:
    by_series: dict[str, list[Record]] = defaultdict(list)
    measured: dict[tuple[Case, str | None], list[Record]] = defaultdict(list)
    for record in sorted(stored, key=lambda record: record.created):
        by_series[record.series].append(record)
        if record.status in ("ok", "unsupported"):
            measured[record.case, record.label].append(record)

    present: dict[object, object] = {}

    def present_identity(planned: Planned) -> object:
        """Cases that are launched alike share one look at their environment."""
        if planned.launch_key not in present:
            present[planned.launch_key] = None
            with contextlib.suppress(CaseError), start_case(planned, None, timeout) as session:
                present[planned.launch_key] = list(map(_identity, session.environments))
        return present[planned.launch_key]

    adopted = []
    for series in sweep:
        planned = series.planned
        for record in reversed(measured[planned.case, series.label]):
            if record.status == "unsupported" or planned.plugin:
                is_same = record.reason == planned.refusal
            else:
                is_same = bool(
                    record.workload
                    and record.workload.version == planned.recipe.version
                    and planned.workload in (None, record.workload)
                    and record.environment
                    and list(map(_identity, (record.environment, *record.other_environments)))
                    == present_identity(planned)
                )
            if is_same:
                series.ended = record.status == "unsupported"
                series.id, series.records = record.series, by_series[record.series]
                adopted.append(record)
                break
    if adopted:
        run_id = max(adopted, key=lambda record: record.created).run_id
        for series in sweep:
            series.run_id = run_id


def _identity(found: Environment) -> object:
    return (
        found.host,
        found.cpu,
        found.cpus,
        found.gpus,
        found.python,
        found.versions,
        found.variables,
    )
