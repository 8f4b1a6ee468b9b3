"""Which options go with a user's command. It decides its own work, so most cannot."""

from collections.abc import Collection, Mapping
from typing import Any

from trainmark.errors import InputError
from trainmark.options.declarations import OPTIONS

ONLY_FOR_COMMANDS = ("step_function", "samples_per_step")
FOR_COMMANDS = (
    *("command", "set", "revision", *ONLY_FOR_COMMANDS, "threads"),
    *("steps", "warmup", "repeats", "error", "budget", "timeout", "price"),
    *("results", "label", "post", "profile", "resume", "dry_run"),
)

_ITS_OWN_FLAG = "Give the script its own flag, after the --. --set NAME=A,B sweeps a {NAME} there"
_WAYS_OUT = {
    "framework": "The framework is whichever the script trains with",
    "python": "Name the interpreter in the command: -- PATH/bin/python train.py",
    "no_tuning": "A command is never tuned, so leave that out",
    "memory_cap": "Limit its memory from outside, as with systemd-run or a container",
    **dict.fromkeys(("epochs", "epoch_size", "target_accuracy"), "--steps sets how much is timed"),
    **dict.fromkeys(
        ("device", "device_ids"),
        "The script chooses. To hide GPUs from it: -- CUDA_VISIBLE_DEVICES=0 python train.py",
    ),
    **dict.fromkeys(
        ("devices", "strategy", "servers", "shard_size", "tensor_parallel"),
        "The command starts its own ranks: -- torchrun --nproc-per-node 2 train.py",
    ),
    **dict.fromkeys(
        ("nodes", "hosts", "hostfile", "server_hosts", "ssh", "interface", "ports"),
        "A command is measured on this machine alone, so run trainmark where it is to train",
    ),
}
_ADVICE = {
    "try a smaller --batch-size": "give the script a smaller batch",
    "Try a lower --loss-scale or --lr,": "Try a lower loss scale or learning rate in the script,",
    "Try a lower --lr": "Try a lower learning rate in the script",
}


def in_a_commands_words(reason: str) -> str:
    """Advice that names no flag of trainmark's which a command cannot take."""
    for advice, reworded in _ADVICE.items():
        reason = reason.replace(advice, reworded)
    return reason


def names_given(*layers: Mapping[str, Any]) -> set[str]:
    """A switch that is off is like a flag that was left out."""
    return {name for values in layers for name, value in values.items() if value is not False}


def check_subject(given: Collection[str]) -> None:
    """Given the names of the options that were given."""
    if "command" not in given:
        for name in (name for name in ONLY_FOR_COMMANDS if name in given):
            flag = OPTIONS[name].flag
            raise InputError(f"{flag} needs a command: {flag} ... -- python train.py.")
    elif "models" in given:
        raise InputError("give a model or a command, not both. All after -- is the command.")
    else:
        for name in (name for name in OPTIONS if name in given and name not in FOR_COMMANDS):
            way_out = _WAYS_OUT.get(name, _ITS_OWN_FLAG)
            raise InputError(f"{OPTIONS[name].flag} cannot apply to a command. {way_out}.")
