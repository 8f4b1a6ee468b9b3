"""`trainmark manifest`: the job's size comes from the command that it will run."""

import math
from typing import Any

from trainmark.cli.ab import side_options
from trainmark.cli.app import command_in, read_flags
from trainmark.cli.compat import front_end_of
from trainmark.cli.output import tell, write_text
from trainmark.errors import InputError, unknown_name
from trainmark.launch.manifests.job import Job, parse_time
from trainmark.launch.manifests.kubernetes import kubernetes_manifest, volume_notice
from trainmark.launch.manifests.slurm import sbatch_script
from trainmark.options.commands import ManifestOptions, shared_options, split_given
from trainmark.options.declarations import Options
from trainmark.options.parsing import parse_options, parse_values
from trainmark.planning.suites.catalog import find_suite, suite_path
from trainmark.schema.traits import strategy_traits

_WRITERS = {"slurm": sbatch_script, "kubernetes": kubernetes_manifest}


def main(own: ManifestOptions, given: dict[str, Any]) -> int:
    if own.scheduler not in _WRITERS:
        raise unknown_name("scheduler", own.scheduler, _WRITERS)
    command, sweeps = _read_command(own)
    job = Job(
        command=command,
        name=own.name,
        nodes=max(max(each.nodes, default=1) for each in sweeps),
        servers=max(map(_servers, sweeps)),
        gpus=max(map(_gpus, sweeps)) if own.gpus is None else own.gpus,
        cpus=own.cpus,
        mebibytes=math.ceil(own.memory / 2**20) if own.memory else None,
        seconds=None if own.time is None else parse_time(own.time),
        partition=own.partition,
        account=own.account,
        image=own.image,
        volume=own.volume,
        setup=own.setup,
    )
    write_text(_WRITERS[own.scheduler](job), own.output)
    if notice := volume_notice(job):
        tell(f"note: {notice}")
    return 0


def _read_command(own: ManifestOptions) -> tuple[tuple[str, ...], list[Options]]:
    """Checked now, since a queue may take hours to show a mistake."""
    words = list(own.command[1:] if own.command[:1] == ("trainmark",) else own.command)
    words = words if command_in(words) else ["run", *words]
    command = str(command_in(words))
    arguments = words[len(command.split()) :]
    its_own, said = split_given(command, read_flags(words))
    devices = str(own.gpus) if own.devices is None and (own.gpus or 0) > 1 else own.devices
    asked = {"nodes": own.nodes, "devices": devices, "servers": own.servers}
    sizes = {name: value for name, value in asked.items() if value is not None}
    if "nodes" in sizes and "nodes" in said:
        raise InputError("give --nodes once.")
    sweeps = _sweeps(command, its_own, sizes | said)
    if any(each.hosts or each.hostfile or each.server_hosts for each in sweeps):
        raise InputError("the scheduler chooses the hosts, so the command cannot name any.")
    taken = shared_options(command).keys() - said.keys()
    added = [f"--{name}={value}" for name, value in sizes.items() if name in taken]
    # After the old tool's name, a flag would be that tool's.
    placed = [*added, *arguments] if command == "compat" else [*arguments, *added]
    return (*command.split(), *placed), sweeps


def _sweeps(command: str, own: Any, given: dict[str, Any]) -> list[Options]:
    """As that command will read them."""
    match command:
        case "run":
            return _of_suite(given, {})
        case "ab":
            return [sweep for side in side_options(own) for sweep in _of_suite(given, side)]
        case "tune":
            return [parse_options({"models": own.model, **given})]
        case "compat":
            # The old tool's flags may supply what these need, and may name the cluster's files.
            front_end_of(own.tool)
            return [Options(**parse_values(given))]
        case _:
            return [parse_options(given)]


def _of_suite(given: dict[str, Any], side: dict[str, Any]) -> list[Options]:
    path, flags = suite_path((given | side).get("models")), given | side | {"models": None}
    if path and not path.exists():
        tell(f"note: {path} is not here, so the job's size comes from the flags alone.")
        return [Options(**parse_values(flags))]
    # A dry run, since a config's host file may exist only on the cluster.
    suite = find_suite(given | {"dry_run": True}, side)
    sweeps = [entry.sweep for entry in suite.entries if isinstance(entry.sweep, Options)]
    return [suite.options, *sweeps]


def _servers(options: Options) -> int:
    serves = any(strategy_traits(each).has_servers for each in options.strategy)
    if options.servers and not serves:
        raise InputError("parameter servers need --strategy ps or ps-async.")
    return options.servers or int(serves)


def _gpus(options: Options) -> int:
    if options.device == "cpu":
        return 0
    if "all" in options.devices:
        raise InputError("with --devices all, say how many GPUs each host gets: --gpus N.")
    return max(map(int, options.devices), default=len(options.device_ids or (0,)))
