"""The address by which the other hosts of a group reach each host."""

import contextlib
import socket
from collections.abc import Sequence

from trainmark.errors import InputError
from trainmark.launch.links import Link, LocalLink

LOOPBACK = "127.0.0.1"


def is_loopback(address: str | None) -> bool:
    """All of 127.0.0.0/8: Debian gives a host's own name 127.0.1.1."""
    return address is not None and address.startswith("127.")


def share_files(links: Sequence[Link]) -> bool:
    return len({(link.host_info.system, link.host_info.mount_namespace) for link in links}) == 1


def share_loopback(links: Sequence[Link]) -> bool:
    """Containers such as Apptainer's have files of their own, on the host's network."""
    return share_files(links) or len({link.host_info.network for link in links}) == 1


def choose_addresses(links: Sequence[Link], interface: str | None) -> list[str]:
    if share_loopback(links):
        return [LOOPBACK] * len(links)
    peers = [link.address for link in links if link.address and not is_loopback(link.address)]
    # Tasks that share a host reach each other by loopback, so any of them may know its address.
    known = {link.host_info.network: link.address for link in links if link.address in peers}
    return [_address(link, interface, known.get(link.host_info.network), peers) for link in links]


def _address(link: Link, interface: str | None, reached_at: str | None, peers: list[str]) -> str:
    host_info = link.host_info
    outward = {a: name for a, name in host_info.interfaces.items() if not is_loopback(a)}
    choices = ", ".join(f"{name} ({address})" for address, name in outward.items()) or "none"
    if interface:
        wanted = [address for address, name in outward.items() if name == interface]
        if not wanted:
            raise InputError(f"{link.name} has no IPv4 address on {interface}. It has: {choices}.")
        return wanted[0]
    route = _route_to(peers[0]) if isinstance(link, LocalLink) and peers else None
    sole = next(iter(outward)) if len(outward) == 1 else None
    for address in (reached_at, route, host_info.name_address, sole):
        if address in outward:
            return address
    raise InputError(
        f"the name of {link.name} resolves to {host_info.name_address or 'nothing'}, which other "
        f"hosts cannot reach. Choose a network with --interface. It has: {choices}."
    )


def _route_to(address: str) -> str | None:
    # Connecting a datagram socket only chooses the route; nothing is sent.
    with socket.socket(type=socket.SOCK_DGRAM) as asker, contextlib.suppress(OSError):
        asker.connect((address, 9))
        return str(asker.getsockname()[0])
    return None
