"""The command that measures a stored case again."""

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.models.sending.names import is_sent
from trainmark.options.declarations import OPTIONS
from trainmark.options.printing import command_for
from trainmark.results.result import Result
from trainmark.schema.record import Record


def reproducing_command(result: Result) -> str | None:
    """None for what another tool measured, and for a function that was only in memory."""
    case, is_bare = result.case, result.status == "ok" and not result.workload
    if not case.command and (case.framework not in FRAMEWORKS or is_bare or is_sent(case.model)):
        return None
    record = result.records[-1]
    return command_for(case, _evident_flags(record) | record.flags)


def _evident_flags(record: Record) -> dict[str, str]:
    """A launcher chooses hosts without a flag, and older records keep no flags."""
    trainers = [rank.host for rank in record.ranks if rank.role == "trainer"]
    servers = [rank.host for rank in record.ranks if rank.role == "server"]
    flags = {}
    if record.case.nodes > 1 and trainers:
        flags["hosts"] = ",".join(trainers[:: record.case.devices])
    if set(servers) - set(trainers):
        flags["server_hosts"] = ",".join(servers)
    if goal := record.goal:
        flags["error"] = OPTIONS["error"].to_text(goal.error)
    elif record.repeats != OPTIONS["repeats"].default_value:
        flags["repeats"] = str(record.repeats)
    return flags
