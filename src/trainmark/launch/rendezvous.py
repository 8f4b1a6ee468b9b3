"""mpiexec tells no rank where rank 0 runs, so rank 0 says it through mpiexec's key-value store."""

import contextlib
import errno
import functools
import os
import re
import secrets
import socket
from dataclasses import replace

from trainmark.errors import InputError
from trainmark.launch import pmi, pmix
from trainmark.launch.addresses import is_loopback
from trainmark.launch.ancestors import lineage, read_proc
from trainmark.launch.host_info import describe_host
from trainmark.launch.launchers import DERIVED_PORTS, UNKNOWN_LEADER, Launch, derived_port

# PMI's values hold 1,024 characters.
_MOST_ADDRESSES = 32
_ANNOUNCEMENT = re.compile(r"([0-9a-f]+),([0-9]{1,5}),([\w.,-]+)", re.ASCII)
_MPI_LIBRARY = re.compile(r"/lib(mpi|mpich|pmix)\.so")
# What each job's rank 0 has announced. PMI serves a rank once, and a script may run many times.
_heard: dict[Launch, str] = {}


def locate_leader(launch: Launch, seconds: float) -> Launch:
    """With rank 0's addresses, and a token. Raises `TimeoutError` if a rank never comes."""
    if not _heard.get(launch):
        _heard[launch] = _ask_store(launch, seconds)
    if match := _ANNOUNCEMENT.fullmatch(_heard[launch]):
        first, *others = match[3].split(",")
        return replace(
            launch,
            meeting=(first, int(match[2])),
            other_addresses=tuple(others),
            token=launch.token or match[1],
        )
    guess = launch.meeting
    if not guess and launch.pmi_socket is not None:
        host = pmi.mpiexec_host(launch.pmi_socket)
        guess = (host, derived_port(launch.job)) if host else None
    if not guess or (launch.task == 0 and _is_elsewhere(guess[0])):
        raise InputError(UNKNOWN_LEADER)
    return replace(launch, meeting=guess)


def _is_elsewhere(host: str) -> bool:
    try:
        socket.create_server((host, 0)).close()
    except OSError as error:
        return error.errno == errno.EADDRNOTAVAIL
    return False


def _ask_store(launch: Launch, seconds: float) -> str:
    """Empty if it is out of reach, as from a container that lacks mpiexec's library."""
    # A script that uses MPI itself has this rank's one connection to the store.
    if _MPI_LIBRARY.search(read_proc(os.getpid(), "maps")):
        return ""
    if launch.pmi_socket is not None:
        broadcast = functools.partial(pmi.broadcast, launch.pmi_socket)
    elif library := _pmix_library():
        broadcast = functools.partial(pmix.broadcast, library)
    else:
        return ""
    try:
        return broadcast(None if launch.task else _announcement(launch.job), seconds)
    except TimeoutError:
        raise
    except OSError:
        return ""


def _announcement(job: str) -> str:
    host_info = describe_host(resolve_name=False)
    names = re.findall(r"^(?!localhost\b)[\w.-]+$", host_info.name, re.ASCII)
    addresses = [address for address in host_info.interfaces if not is_loopback(address)]
    hosts = [*names, *addresses[:_MOST_ADDRESSES]] or ["localhost"]
    return ",".join([secrets.token_hex(24), str(_free_port(derived_port(job))), *hosts])


def _free_port(first: int) -> int:
    for port in sorted(DERIVED_PORTS, key=lambda port: port < first):
        with contextlib.suppress(OSError), socket.create_server(("", port)):
            return port
    return first


def _pmix_library() -> str | None:
    """The one that mpiexec's daemon has loaded, since a machine may have several."""
    for process in lineage()[1:]:
        if match := re.search(r" (/.*/libpmix\.so[.0-9]*)$", read_proc(process.pid, "maps"), re.M):
            return match[1]
    return None
