"""Under a launcher, every task but the first connects to it, and becomes its agent."""

import contextlib
import hashlib
import ipaddress
import os
import socket
import subprocess
import time
from collections.abc import Iterator

from trainmark.errors import CaseError, InputError
from trainmark.launch import handshake, messages
from trainmark.launch.addresses import is_loopback
from trainmark.launch.host import AGENT_COMMAND, Host
from trainmark.launch.launchers import Endpoint, Launch
from trainmark.launch.links import Link, LocalLink, StandingLink
from trainmark.version import VERSION

_STDOUT = 1
_RETRY_SECONDS = 0.2
_CONNECT_SECONDS = 5
_DISMISSAL_SECONDS = 5
_TOKEN_ADVICE = "Give every rank the same TRAINMARK_TOKEN, or a shared home folder"


class Gathering:
    def __init__(self, launch: Launch, patience: float) -> None:
        self._launch, self._patience = launch, patience
        self._deadline = time.monotonic() + patience
        self._key = f"{handshake.find_token(launch.token)} {launch.job} {launch.tasks}"
        # A socket with no port at all serves tasks that share a host.
        digest = hashlib.sha256(os.fsencode(self._key)).hexdigest()[:32]
        self._meeting: Endpoint | str = launch.meeting or f"\0trainmark-{digest}"

    @contextlib.contextmanager
    def lead(self) -> Iterator[list[Link]]:
        """A link to each task, in order."""
        connections = self._await_tasks(*self._listen_as_leader())
        with contextlib.ExitStack() as stack:
            leader = LocalLink(socket.gethostname(), resolve_name=bool(self._launch.meeting))
            links: list[Link] = [leader]
            for task in range(1, self._launch.tasks):
                links.append(stack.enter_context(_standing_link(task, connections[task])))
            if self._launch.meeting:
                own = [connection.getsockname()[0] for connection in connections.values()]
                leader.address = min(own, key=is_loopback)
            yield links

    def follow(self) -> None:
        """Serve rank 0 until it has finished."""
        with self._find_leader() as connection:
            connection.settimeout(None)
            stream, console = connection.fileno(), os.dup(_STDOUT)
            command = [*AGENT_COMMAND, str(console)]
            agent = subprocess.Popen(command, stdin=stream, stdout=stream, pass_fds=[console])
            os.close(console)
        try:
            status = agent.wait()
        finally:
            agent.terminate()
            agent.wait()
        if status:
            raise CaseError("failed", f"rank {self._launch.task} lost its connection to rank 0")

    def _listen_as_leader(self) -> tuple[socket.socket, set[int]]:
        awaited = set(range(1, self._launch.tasks))
        if self._launch.greeter == 0:
            return _listen(self._meeting), awaited
        with self._call(self._meeting) as greeter:
            listener = _listen((greeter.getsockname()[0], 0))
            handshake.send(greeter, list(listener.getsockname()))
        return listener, awaited

    def _find_leader(self) -> socket.socket:
        launch = self._launch
        if launch.greeter == 0:
            return self._call(self._meeting)
        try:
            if launch.task == launch.greeter:
                return self._call(self._greet())
            with self._call(self._meeting) as greeter:
                host, port = handshake.receive(greeter)
        except OSError:
            raise CaseError("failed", f"rank {launch.task} never heard from rank 0") from None
        return self._call((host, port))

    def _greet(self) -> Endpoint:
        """Only this task's address is known to all, so it tells them where rank 0 listens."""
        others = set(range(self._launch.tasks)) - {self._launch.task}
        connections = self._await_tasks(_listen(self._meeting), others)
        host, port = handshake.receive(connections[0])
        for task, connection in connections.items():
            with connection:
                if task:
                    handshake.send(connection, [host, port])
        return host, port

    def _await_tasks(self, listener: socket.socket, awaited: set[int]) -> dict[int, socket.socket]:
        connections: dict[int, socket.socket] = {}
        strangers = False
        with listener:
            while missing := sorted(awaited - connections.keys()):
                try:
                    listener.settimeout(max(self._deadline - time.monotonic(), 0.001))
                    connection, _ = listener.accept()
                except TimeoutError:
                    for connection in connections.values():
                        connection.close()
                    raise self._absence(missing, strangers) from None
                try:
                    task = handshake.admit(connection, self._key)
                except handshake.StrangerError:
                    task, strangers = None, True
                if task in missing:
                    connections[task] = connection
                else:
                    connection.close()
        return connections

    def _absence(self, missing: list[int], strangers: bool) -> CaseError:
        ranks = ", ".join(map(str, missing[:20]))
        advice = (
            f"Something without the token did. {_TOKEN_ADVICE}"
            if strangers
            else f"{self._launch.launcher} names {self._launch.tasks} ranks; to run alone, "
            "set TRAINMARK_LAUNCHER=none"
        )
        return CaseError(
            "timeout",
            f"rank {ranks} did not join within {self._patience:g} s of start-up. {advice}",
        )

    def _call(self, meeting: Endpoint | str) -> socket.socket:
        """Tasks start in any order, so this keeps trying."""
        place = "this host" if isinstance(meeting, str) else f"{meeting[0]}:{meeting[1]}"
        while True:
            connection = socket.socket(_family(meeting))
            try:
                connection.settimeout(_CONNECT_SECONDS)
                connection.connect(meeting)
                connection.settimeout(max(self._deadline - time.monotonic(), _CONNECT_SECONDS))
                handshake.call(connection, self._key, self._launch.task)
                return _without_delay(connection)
            except handshake.StrangerError:
                connection.close()
                raise InputError(f"{place} does not hold this token. {_TOKEN_ADVICE}.") from None
            except OSError as error:
                connection.close()
                if time.monotonic() > self._deadline:
                    raise CaseError(
                        "timeout",
                        f"rank {self._launch.task} could not join rank {self._launch.greeter} on "
                        f"{place} within {self._patience:g} s ({error.strerror or error}). "
                        "If it runs elsewhere, give every rank TRAINMARK_LEADER=HOST:PORT",
                    ) from None
            time.sleep(_RETRY_SECONDS)


@contextlib.contextmanager
def _standing_link(task: int, connection: socket.socket) -> Iterator[Link]:
    def hang_up() -> None:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    _without_delay(connection).settimeout(None)
    host = Host(f"rank {task}", connection.makefile("rb"), connection.makefile("wb"))
    try:
        survey = host.survey()
        if survey is None:
            raise CaseError("failed", f"rank {task} joined, and then fell silent")
        if survey.version != VERSION:
            raise InputError(f"{survey.name} has trainmark {survey.version}, and rank 0 {VERSION}.")
        host.name = survey.name
        address = None
        if connection.family == socket.AF_INET:
            address = connection.getpeername()[0]
            host.keep_in_touch(hang_up)
        yield StandingLink(host, survey, address)
    finally:
        host.send(messages.Dismiss())
        host.lost.wait(_DISMISSAL_SECONDS)
        hang_up()
        connection.close()


def _listen(meeting: Endpoint | str) -> socket.socket:
    # A name may mean loopback here and another interface elsewhere, so only these two are bound.
    if not isinstance(meeting, str) and meeting[0] != "localhost" and not _is_address(meeting[0]):
        meeting = ("", meeting[1])
    try:
        return socket.create_server(meeting, family=_family(meeting), backlog=socket.SOMAXCONN)
    except OSError as error:
        place = "this host" if isinstance(meeting, str) else f"{meeting[0]}:{meeting[1]}"
        raise InputError(
            f"cannot await the other ranks on {place}: {os.strerror(error.errno or 0)}. "
            "Give every rank TRAINMARK_LEADER=HOST:PORT, with rank 0's host and a free port."
        ) from None


def _family(meeting: Endpoint | str) -> socket.AddressFamily:
    return socket.AF_UNIX if isinstance(meeting, str) else socket.AF_INET


def _without_delay(connection: socket.socket) -> socket.socket:
    if connection.family == socket.AF_INET:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _is_address(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False
