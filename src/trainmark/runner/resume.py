"""Takes up stored repeats of the same cases, where the environment is still the same."""

import functools
from collections import defaultdict

from trainmark.case import Case
from trainmark.errors import CaseError
from trainmark.record import Environment, Record
from trainmark.runner.series import Series
from trainmark.runner.session import open_session, program_for
from trainmark.worker.protocol import Load


def adopt_stored(sweep: list[Series], stored: list[Record], timeout: float | None) -> None:
    by_series: dict[str, list[Record]] = defaultdict(list)
    measured: dict[tuple[Case, str | None], list[Record]] = defaultdict(list)
    for record in sorted(stored, key=lambda record: record.created):
        by_series[record.series].append(record)
        if record.status == "ok":
            measured[record.case, record.label].append(record)

    @functools.cache
    def present_identity(case: Case, python: str) -> object:
        try:
            with open_session(program_for(case, python), None, timeout) as session:
                return _identity(session.ask(Load(case.framework, case.tuning), Environment))
        except CaseError:
            return None

    # Cases that are launched alike share one look at their environment.
    alike: dict[object, Case] = {}
    adopted = []
    for series in sweep:
        planned = series.planned
        for record in reversed(measured[planned.case, series.label]):
            if (
                record.workload
                and record.workload.version == planned.recipe.version
                and planned.workload in (None, record.workload)
                and record.environment
                and _identity(record.environment)
                == present_identity(
                    alike.setdefault(_launch_key(planned.case), planned.case), planned.python
                )
            ):
                series.id, series.records = record.series, by_series[record.series]
                adopted.append(record)
                break
    if adopted:
        run_id = max(adopted, key=lambda record: record.created).run_id
        for series in sweep:
            series.run_id = run_id


def _launch_key(case: Case) -> object:
    return case.framework, case.device, case.threads, case.tuning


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
