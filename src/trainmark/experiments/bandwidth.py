"""Some hosts' devices as one team: their training rate, and their all-reduce alone."""

import re
from dataclasses import replace

from trainmark.errors import CaseError
from trainmark.launch.fleet import Fleet
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series
from trainmark.planning.planned import Planned
from trainmark.planning.topology import place_ranks
from trainmark.results.health import LinkHealth, in_phase
from trainmark.results.statistics import rate
from trainmark.worker import protocol

_TIMED_SECONDS = 1.5
_REDUCED_BYTES = {"cpu": 2**24, "gpu": 2**28}
_REDUCTIONS = 9
_NCCL_ROUTE = re.compile(r" via ((?:P2P|SHM|NET)(?:/[A-Za-z]+)?)")


def plan_link(whole: Planned, fleet: Fleet) -> Planned:
    case = whole.case.with_batching(whole.case.batching.on(whole.case.devices, len(fleet.nodes)))
    topology = place_ranks(case, fleet, whole.topology.interface, whole.topology.ports)
    return replace(
        whole,
        case=case,
        topology=topology,
        repeats=1,
        flags=whole.flags_on([node.name for node in fleet.nodes]),
        variables=(*whole.variables, ("NCCL_DEBUG", "INFO")),
    )


def examine_link(
    series: Series, hosts: tuple[str, ...], recorder: Recorder, timeout: float | None
) -> LinkHealth:
    case = series.planned.case
    found, size = LinkHealth(hosts=hosts, ranks=case.replicas), _REDUCED_BYTES[case.device]
    repeat, log = recorder.new_repeat(series, 0)
    try:
        with repeat.warmed_up(log, timeout) as session:
            repeat.measure(None, _TIMED_SECONDS)
            session.phase = "the all-reduce"
            answers = session.ask_trainers(protocol.AllReduce(size, _REDUCTIONS), protocol.Reduced)
    except CaseError as error:
        return replace(found, failure=recorder.keep(series, repeat.record, error).reason)
    # A ring moves this much through each rank.
    moved = 2 * size * (case.replicas - 1) / case.replicas
    bandwidth = moved / max(answer.seconds for answer in answers)
    recorder.keep(series, in_phase(repeat.record, "between" if hosts[1:] else "within", bandwidth))
    route = _route(series.planned, log.read_text(errors="replace") if log.exists() else "")
    return replace(
        found,
        bytes_per_second=bandwidth,
        transport=f"{repeat.record.settings.get('engine')}, by {route}",
        samples_per_second=rate(repeat.record.windows),
    )


def _route(planned: Planned, log: str) -> str:
    first, *others = planned.topology.placements
    if planned.case.device == "gpu":
        return ", ".join(sorted(set(_NCCL_ROUTE.findall(log)))) or "a route that was not logged"
    interface = first.link.host_info.interfaces.get(first.address, first.address)
    return f"TCP on {interface}" if others else "the memory of one process"
