"""How many cores this process may really use."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath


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


def cgroup_quota(root: Path) -> float | None:
    """The tightest limit, in cores, on this process's cgroup or any above it (v1 or v2)."""
    quotas = [_quota_of(folder) for folder in _cgroup_folders(root)]
    return min((quota for quota in quotas if quota is not None), default=None)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = PurePosixPath(path.lstrip("/"))
        # A container may see its own group at the top of the mount, so the walk goes all the way.
        for mount in {controllers, "cpu"} if controllers else {""}:
            for ancestor in (group, *group.parents):
                yield root / "sys/fs/cgroup" / mount / ancestor


def _quota_of(folder: Path) -> float | None:
    fields = _read(folder / "cpu.max").split() or [
        _read(folder / "cpu.cfs_quota_us"),
        _read(folder / "cpu.cfs_period_us"),
    ]
    try:
        quota, period = map(int, fields)
    except ValueError:  # "max", or no such files
        return None
    return quota / period if quota > 0 and period > 0 else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
