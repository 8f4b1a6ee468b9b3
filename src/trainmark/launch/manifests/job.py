"""What a scheduler is asked for, whichever it is."""

import re
from dataclasses import dataclass

from trainmark.errors import InputError

# Short enough that a pod's name, with its suffixes, is still one label of a host name.
_NAME = re.compile(r"[a-z]([a-z0-9-]{0,43}[a-z0-9])?")
_WORD = re.compile(r"[\w.,:/@#+=-]+", re.ASCII)
_TIME = re.compile(r"(?:([0-9]{1,3})-)?([0-9]{1,6})(?::([0-9]{1,2}))?(?::([0-9]{1,2}))?")


@dataclass(frozen=True, kw_only=True)
class Job:
    # After `trainmark`.
    command: tuple[str, ...]
    name: str
    nodes: int
    servers: int
    # For each host.
    gpus: int
    cpus: int | None
    mebibytes: int | None
    seconds: int | None
    partition: str | None
    account: str | None
    image: str | None
    volume: str | None
    setup: tuple[str, ...]

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError(
                "--name takes up to 45 lower-case letters, digits and hyphens, "
                f"starting with a letter, not {self.name!r}."
            )
        for flag in ("partition", "account", "image", "volume"):
            if (text := getattr(self, flag)) is not None and not _WORD.fullmatch(text):
                raise InputError(f"--{flag} takes a name without spaces or quotes, not {text!r}.")


def parse_time(text: str) -> int:
    """Seconds, from any of Slurm's forms."""
    match = _TIME.fullmatch(text.strip())
    seconds = 0
    if match:
        days, *parts = match.groups()
        units = (3600, 60, 1) if days or parts[2] else (60, 1, 0)
        seconds = 86_400 * int(days or 0)
        seconds += sum(int(part or 0) * unit for part, unit in zip(parts, units, strict=True))
    if not seconds:
        raise InputError(f"--time takes MINUTES, HH:MM:SS or DAYS-HH:MM:SS, not {text!r}.")
    return seconds
