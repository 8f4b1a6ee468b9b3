"""The machine and the code that a row is measured on."""

import hashlib
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from trainmark.sensors.cpus import usable_cpus
from trainmark.sensors.machine import cpu_name

ROOT = Path(__file__).resolve().parents[2]
_MEASURED = ("src", "benchmarks", "constraints.txt")


@dataclass(frozen=True)
class Origin:
    """Rows of equal origin belong together. A commit that changes only docs leaves it equal."""

    machine: str
    # A hash of the files that a figure depends on, whether committed or not.
    code: str
    commit: str = field(compare=False)


def current_origin() -> Origin:
    code = hashlib.sha256()
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", *_MEASURED)
    for name in sorted(listed.split("\0")):
        if (file := ROOT / name).is_file():
            code.update(name.encode() + file.read_bytes())
    commit = git("describe", "--always", "--dirty", "--exclude=*")
    return Origin(f"{cpu_name()}, {usable_cpus()} cores", code.hexdigest()[:16], commit)


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", "-C", ROOT, *arguments], text=True).strip()
