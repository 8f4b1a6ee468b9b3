"""What counts as the same machine: equal hardware, whatever its hosts are called."""

from dataclasses import dataclass

from trainmark.schema.record import Environment, Record


@dataclass(frozen=True, order=True)
class Hardware:
    """Of one host. Its memory is left out, since equal hosts report slightly different sizes."""

    cpu: str
    cpus: int
    # Each kind once, since the case says how many it used. Empty for a case on the CPU.
    gpus: tuple[str, ...]

    @property
    def processor(self) -> str:
        return f"{self.cpu}, {self.cpus:,} core{'s' * (self.cpus != 1)}"


@dataclass(frozen=True)
class Machine:
    """Each kind of host once, so that a case on more of them is on the same machine."""

    kinds: tuple[Hardware, ...]

    @property
    def name(self) -> str:
        """Its GPUs, or else its processors."""
        gpus = dict.fromkeys(gpu for kind in self.kinds for gpu in kind.gpus)
        return " and ".join(gpus or dict.fromkeys(kind.processor for kind in self.kinds))

    @property
    def full_name(self) -> str:
        """Tells any two machines apart."""
        return " and ".join(
            " with ".join(filter(None, [" and ".join(kind.gpus), kind.processor]))
            for kind in self.kinds
        )


def environments(record: Record) -> list[Environment]:
    return [each for each in (record.environment, *record.other_environments) if each]


def hardware_of(record: Record) -> list[Hardware]:
    """Of each of its hosts. Which GPUs a case on the CPU saw depends on its framework's build."""
    on_gpu = record.case.device != "cpu" or "device" in record.case.unknown
    return [
        Hardware(host.cpu, host.cpus, tuple(sorted(set(host.gpus))) if on_gpu else ())
        for host in environments(record)
    ]


def machine_of(record: Record) -> Machine | None:
    """None if it ended before a worker could say."""
    kinds = hardware_of(record)
    return Machine(tuple(sorted(set(kinds)))) if kinds else None


def hosts_of(record: Record) -> tuple[str, ...]:
    """Rank 0's first. One that failed at start-up still knows where its ranks were to run."""
    names = [each.host for each in environments(record)] or [rank.host for rank in record.ranks]
    return tuple(dict.fromkeys(names))
