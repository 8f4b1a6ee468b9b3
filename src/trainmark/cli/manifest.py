"""`trainmark manifest`: the job's size comes from the command that it will run."""

import math
from typing import Any

from trainmark.api.sides import side_options
from trainmark.api.tune import tune_options
from trainmark.cli.app import command_in, read_flags
from trainmark.cli.compat import front_end_of
from trainmark.cli.job_size import job_size
from trainmark.cli.output import tell, write_text
from trainmark.errors import InputError, unknown_name
from trainmark.launch.manifests.job import Job, parse_time
from trainmark.launch.manifests.kubernetes import kubernetes_manifest, volume_notice
from trainmark.launch.manifests.slurm import sbatch_script
from trainmark.options.commands import ManifestOptions, shared_options, split_given
from trainmark.options.for_commands import check_subject
from trainmark.options.overriding import overridden
from trainmark.options.parsing import consistent_options, parse_options, parse_values
from trainmark.planning.suite import Suite, single_sweep
from trainmark.planning.suites.catalog import find_suite, suite_path

_RACING = ("ab", "explain")
_WRITERS = {"slurm": sbatch_script, "kubernetes": kubernetes_manifest}


def main(own: ManifestOptions, given: dict[str, Any]) -> int:
    if own.scheduler not in _WRITERS:
        raise unknown_name("scheduler", own.scheduler, _WRITERS)
    command, suites = _read_command(own)
    size = job_size(suites, own.gpus)
    job = Job(
        command=command,
        name=own.name,
        nodes=size.nodes,
        servers=size.servers,
        gpus=size.gpus,
        cpus=own.cpus,
        mebibytes=math.ceil(own.memory / 2**20) if own.memory else None,
        seconds=None if own.time is None else parse_time(own.time),
        partition=own.partition,
        account=own.account,
        image=own.image,
        volume=own.volume,
        setup=own.setup,
    )
    _check_tasks(job, own.scheduler)
    write_text(_WRITERS[own.scheduler](job), own.output)
    if notice := volume_notice(job):
        tell(f"note: {notice}")
    return 0


def _read_command(own: ManifestOptions) -> tuple[tuple[str, ...], list[Suite]]:
    """Checked now, since a queue may take hours to show a mistake."""
    words = list(own.command[1:] if own.command[:1] == ("trainmark",) else own.command)
    words = words if command_in(words) else ["run", *words]
    command = str(command_in(words))
    arguments = words[len(command.split()) :]
    its_own, said = split_given(command, read_flags(words))
    devices = str(own.gpus) if own.devices is None and (own.gpus or 0) > 1 else own.devices
    asked = {"nodes": own.nodes, "devices": devices, "servers": own.servers}
    sizes = {name: value for name, value in asked.items() if value is not None}
    if _has_command(command, its_own, said):
        # It starts its own ranks, so --gpus sizes the job and nothing else.
        check_subject(
            {"command", *(name for name in asked if getattr(own, name) not in (None, "1"))}
        )
        sizes = {}
    if "nodes" in sizes and "nodes" in said:
        raise InputError("give --nodes once.")
    for name in ("devices", "servers"):
        if name in said and (lost := getattr(own, name)):
            tell(f"note: manifest's --{name} {lost} is not used, since the command has its own.")
    suites = _suites(command, its_own, sizes | said)
    if any(s.options.hosts or s.options.hostfile or s.options.server_hosts for s in suites):
        raise InputError("the scheduler chooses the hosts, so the command cannot name any.")
    taken = shared_options(command).keys() - said.keys()
    added = [f"--{name}={value}" for name, value in sizes.items() if name in taken]
    # After the old tool's name, a flag would be that tool's, and after `--` no flag at all.
    goes_first = command == "compat" or "--" in arguments
    placed = [*added, *arguments] if goes_first else [*arguments, *added]
    return (*command.split(), *placed), suites


def _has_command(command: str, own: Any, said: dict[str, Any]) -> bool:
    return any(
        "command" in each
        for each in (said, *(side_options(own, command) if command in _RACING else ()))
    )


def _suites(command: str, own: Any, given: dict[str, Any]) -> list[Suite]:
    """As that command will read them."""
    match command:
        case "run":
            return [_suite(given, {})]
        case "ab" | "explain":
            return [_suite(given, side) for side in side_options(own, command)]
        case "tune":
            return [single_sweep(tune_options(own, given))]
        case "compat":
            # The old tool's flags may supply what these need, and may name the cluster's files.
            front_end_of(own.tool)
            tell(f"note: {own.tool}'s flags do not size the job. Give manifest --nodes and --gpus.")
            return [single_sweep(consistent_options(parse_values(given)))]
        case _:
            return [single_sweep(parse_options(given))]


def _suite(given: dict[str, Any], side: dict[str, Any]) -> Suite:
    path = None if "command" in given | side else suite_path((given | side).get("models"))
    if path and not path.exists():
        tell(f"note: {path} is not here, so the job's size comes from the flags alone.")
        weaker, stronger = (parse_values(each | {"models": None}) for each in (given, side))
        return single_sweep(consistent_options(overridden(weaker, stronger, lambda _: None)))
    # A dry run, since a config's host file may exist only on the cluster.
    return find_suite(given | {"dry_run": True}, side)


def _check_tasks(job: Job, scheduler: str) -> None:
    """`tune`, `ab` and `explain` refuse a launcher, and a lone task does not count as one."""
    # Slurm's servers start inside the trainers' tasks.
    tasks = job.nodes + (job.servers if scheduler == "kubernetes" else 0)
    may_hide_launcher = any("TRAINMARK_LAUNCHER" in line for line in job.setup)
    if job.command[0] in ("tune", *_RACING) and tasks > 1 and not may_hide_launcher:
        raise InputError(
            f"{job.command[0]} runs only as a single task, and this job has {tasks}. "
            "Ask for one host, and on kubernetes for no servers."
        )
