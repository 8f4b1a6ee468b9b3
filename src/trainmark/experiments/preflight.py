"""What is wrong with the hosts, found before the first case starts."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from trainmark.errors import CaseError
from trainmark.launch.addresses import is_loopback
from trainmark.launch.links import Link
from trainmark.launch.session import probe
from trainmark.launch.threads import impatient_pool
from trainmark.measuring.startup import check_versions
from trainmark.planning.planned import Planned

_Finding = dict[str, str] | CaseError
_PROBES_AT_ONCE = 64


def preflight(
    plan: Sequence[Planned], timeout: float | None, notify: Callable[[str], None]
) -> list[Planned]:
    """The plan, with a `fault` on each case that its hosts cannot run."""
    notices = [
        f"the name of {place.link.name} resolves to {place.link.host_info.name_address}, which "
        f"other hosts cannot reach, so they will use {place.address}. --interface changes that."
        for planned in plan
        for place in planned.topology.placements
        if is_loopback(place.link.host_info.name_address)
        and not (is_loopback(place.address) or planned.topology.interface)
    ]
    findings: dict[tuple[str, Link], _Finding] = {}
    checked = []
    for planned in plan:
        is_skipped = planned.refusal or planned.plugin or planned.command
        fault = None if is_skipped else _fault(planned, findings, timeout)
        checked.append(replace(planned, fault=fault))
        notices += [f"{fault.rstrip('.')}."] if fault else []
    for notice in dict.fromkeys(notices):
        notify(notice)
    return checked


def _fault(
    planned: Planned, findings: dict[tuple[str, Link], _Finding], timeout: float | None
) -> str | None:
    framework = planned.case.framework
    links = list({link.host_info.system: link for link in planned.topology.links}.values())
    if len(links) == 1:
        return None

    def examine(link: Link) -> _Finding:
        try:
            versions = probe(framework, planned.python, timeout, link).versions
        except CaseError as error:
            return error
        return {framework: versions[framework]}

    new = [link for link in links if (framework, link) not in findings]
    with impatient_pool(_PROBES_AT_ONCE) as pool:
        findings |= {(framework, n): f for n, f in zip(new, pool.map(examine, new), strict=True)}
    found = [findings[framework, link] for link in links]
    try:
        for finding in found:
            if isinstance(finding, CaseError):
                raise finding
        check_versions([link.name for link in links], [f for f in found if isinstance(f, dict)])
    except CaseError as error:
        return error.reason
    return None
