"""`trainmark manifest`: the job's size comes from the command that it will run."""

import math
from typing import Any

from trainmark.cli.app import command_names, read_flags
from trainmark.cli.output import tell, write_text
from trainmark.errors import InputError, unknown_name
from trainmark.launch.manifests.job import Job, parse_time
from trainmark.launch.manifests.kubernetes import kubernetes_manifest, volume_notice
from trainmark.launch.manifests.slurm import sbatch_script
from trainmark.options.declarations import PARSERS, Options
from trainmark.options.values import parse_count, parse_size
from trainmark.planning.suites.catalog import find_suite

_WRITERS = {"slurm": sbatch_script, "kubernetes": kubernetes_manifest}
_SIZES = ("nodes", "devices", "servers")


def manifest(given: dict[str, Any], as_json: bool) -> int:
    if given["scheduler"] not in _WRITERS:
        raise unknown_name("scheduler", given["scheduler"], _WRITERS)
    command, options = _read_command(given)
    job = Job(
        command=command,
        name=given.get("name", "trainmark"),
        nodes=max(options.nodes, default=1),
        servers=_servers(options),
        gpus=parse_count("--gpus", given["gpus"], 0) if "gpus" in given else _gpus(options),
        cpus=parse_count("--cpus", given["cpus"], 1) if "cpus" in given else None,
        mebibytes=math.ceil(parse_size("--memory", given["memory"]) / 2**20)
        if "memory" in given
        else None,
        seconds=parse_time(given["time"]) if "time" in given else None,
        partition=given.get("partition"),
        account=given.get("account"),
        image=given.get("image"),
        volume=given.get("volume"),
        setup=tuple(given.get("setup", ())),
    )
    write_text(_WRITERS[given["scheduler"]](job), given.get("output"))
    if notice := volume_notice(job):
        tell(f"note: {notice}")
    return 0


def _read_command(given: dict[str, Any]) -> tuple[tuple[str, ...], Options]:
    """Checked now, since a queue may take hours to show a mistake."""
    words = list(given.get("command", ()))
    words = words[1:] if words[:1] == ["trainmark"] else words
    words = words if words and words[0] in command_names() else ["run", *words]
    sizes = {name: given[name] for name in _SIZES if name in given}
    if "gpus" in given and "devices" not in sizes and given["gpus"] not in ("0", "1"):
        sizes["devices"] = given["gpus"]
    found = read_flags(words)
    unsaid = {name: value for name, value in sizes.items() if name in found and not found[name]}
    words += [f"--{name}={value}" for name, value in unsaid.items()]
    said = {
        name: value
        for name, value in found.items()
        if name in PARSERS and name != "models" and value
    }
    # A suite file may exist only on the cluster.
    subject = [
        name for name in found.get("models") or () if not name.endswith((".toml", ".config"))
    ]
    suite = find_suite(sizes | said | {"models": subject or "lenet"})
    options = suite.options
    if options.hosts or options.hostfile or options.server_hosts:
        raise InputError("the scheduler chooses the hosts, so the command cannot name any.")
    if "nodes" in sizes and "nodes" in said:
        raise InputError("give --nodes once.")
    return tuple(words), options


def _servers(options: Options) -> int:
    serves = set(options.strategy) - {"allreduce"}
    if options.servers and not serves:
        raise InputError("parameter servers need --strategy ps or ps-async.")
    return options.servers or int(bool(serves))


def _gpus(options: Options) -> int:
    if options.device == "cpu":
        return 0
    if "all" in options.devices:
        raise InputError("with --devices all, say how many GPUs each host gets: --gpus N.")
    return max(map(int, options.devices), default=len(options.device_ids or (0,)))
