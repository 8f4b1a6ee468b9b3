"""How many cores this process may really use."""

import itertools
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from trainmark.sensors.cgroups import cgroup_quota


def usable_cpus(root: Path = Path("/")) -> int:
    affinity = len(os.sched_getaffinity(0))
    quota = cgroup_quota(root)
    return affinity if quota is None else max(1, min(affinity, int(quota)))


def move_to_first_core() -> None:
    """The calling thread goes there now, and is then free to leave."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    os.sched_setaffinity(0, allowed)


def core_list(cores: Iterable[int]) -> str:
    """As the kernel writes it: 0-3,8."""
    runs = itertools.groupby(enumerate(sorted(cores)), lambda pair: pair[1] - pair[0])
    spans = [[core for _, core in run] for _, run in runs]
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def numa_nodes(cores: Collection[int], root: Path = Path("/")) -> tuple[int, ...]:
    links = (root / "sys/devices/system/cpu").glob("cpu[0-9]*/node[0-9]*")
    return tuple(
        sorted({int(link.name[4:]) for link in links if int(link.parent.name[3:]) in cores})
    )
