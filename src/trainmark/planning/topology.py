"""Which process of a case runs where, on which devices and with how many threads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.errors import InputError
from trainmark.launch.addresses import LOOPBACK, choose_addresses
from trainmark.launch.fleet import Fleet, Node
from trainmark.launch.links import Link
from trainmark.schema.case import Case


@dataclass(frozen=True)
class RankPlacement:
    """One process. A server has no devices."""

    link: Link
    address: str
    device_ids: tuple[int, ...]
    port: int | None


@dataclass(frozen=True)
class Topology:
    # By rank, with the servers last.
    placements: tuple[RankPlacement, ...]
    interface: str | None = None
    ports: tuple[int, ...] | None = None

    @property
    def links(self) -> list[Link]:
        return [place.link for place in self.placements]


def place_ranks(
    case: Case, fleet: Fleet, interface: str | None, ports: tuple[int, ...] | None
) -> Topology:
    nodes = fleet.nodes[: case.nodes]
    trainers = _replica_links(nodes, case.devices)
    devices: list[tuple[int, ...]] = [(number,) for number in _device_numbers(case, trainers)]
    shares = FRAMEWORKS[case.framework].shares_process and not case.servers
    if shares and case.nodes == 1 and len(set(trainers)) == 1:
        trainers, devices = trainers[:1], [sum(devices, ())]
    holders = fleet.servers or nodes
    servers = [holders[number % len(holders)].links[0] for number in range(case.servers)]
    links = [*trainers, *servers]
    wanted = {number * case.devices: node.port for number, node in enumerate(nodes)}
    places = (
        links,
        choose_addresses(links, interface),
        [*devices, *[()] * case.servers],
        map(wanted.get, range(len(links))),
    )
    return Topology(
        tuple(RankPlacement(*each) for each in zip(*places, strict=True)), interface, ports
    )


def place_each_replica(case: Case, fleet: Fleet) -> list[RankPlacement]:
    """As if each trained by itself."""
    links = _replica_links(fleet.nodes[: case.nodes], case.devices)
    places = zip(links, _device_numbers(case, links), strict=True)
    return [RankPlacement(link, LOOPBACK, (number,), None) for link, number in places]


def threads_per_replica(nodes: Sequence[Node], devices: int) -> int:
    return max(1, int(cores_per_replica(nodes, devices)))


def cores_per_replica(nodes: Sequence[Node], devices: int) -> float:
    """The least that any replica has, since all get the same number of threads."""
    hosts = [link.host_info for link in _replica_links(nodes, devices)]
    on_cores = Counter((host.kernel, host.cores) for host in hosts)
    in_group = Counter(host.cgroup for host in hosts)
    shares = [len(host.cores) / on_cores[host.kernel, host.cores] for host in hosts]
    shares += [host.quota / in_group[host.cgroup] for host in hosts if host.quota]
    return min(shares)


def _replica_links(nodes: Sequence[Node], devices: int) -> list[Link]:
    return [
        node.links[replica * len(node.links) // max(devices, len(node.links))]
        for node in nodes
        for replica in range(devices)
    ]


def _device_numbers(case: Case, links: Sequence[Link]) -> list[int]:
    """Agents that see the same cards count on from each other, so that none is taken twice."""
    taken: Counter[tuple[str, str]] = Counter()
    numbers = []
    for link in links:
        view = (link.host_info.kernel, link.host_info.gpu_view)
        numbers.append(taken[view])
        taken[view] += 1
    if case.device_ids and max(numbers) >= len(case.device_ids):
        raise InputError(
            "two of the hosts are one machine, so --device-ids would give them the same GPUs. "
            "Choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    return [case.device_ids[number] for number in numbers] if case.device_ids else numbers
