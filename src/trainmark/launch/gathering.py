"""Under a launcher, every task but the first connects to it, and becomes its agent."""

import contextlib
import hashlib
import ipaddress
import itertools
import os
import selectors
import socket
import subprocess
import time
from collections.abc import Callable, Collection, Iterator

from trainmark.errors import CaseError, InputError
from trainmark.launch import handshake, messages
from trainmark.launch.addresses import is_loopback
from trainmark.launch.host import AGENT_COMMAND, Host
from trainmark.launch.launchers import Endpoint, Launch
from trainmark.launch.links import Link, LocalLink, StandingLink
from trainmark.launch.rendezvous import locate_leader
from trainmark.launch.waiting import announced, numbered, say
from trainmark.schema import wire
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
        self._others = set(range(launch.tasks)) - {launch.task}
        self._has_announced = False
        if launch.has_store:
            self._launch = launch = self._locate_leader()
        self._key = f"{handshake.find_token(launch.token)} {launch.job} {launch.tasks}"
        # A socket with no port at all serves tasks that share a host.
        digest = hashlib.sha256(os.fsencode(self._key)).hexdigest()[:32]
        self._meeting: Endpoint | str = launch.meeting or f"\0trainmark-{digest}"

    @contextlib.contextmanager
    def lead(self) -> Iterator[list[Link]]:
        """A link to each task, in order."""
        connections = self._await_tasks(self._listen_as_leader())
        self._end_waiting()
        # Any message ends a task's wait, and then all start their agents at once.
        for connection in connections.values():
            with contextlib.suppress(OSError):
                connection.sendall(wire.to_line(wire.pack(messages.Show(""))))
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
            self._await_start(connection)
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

    def _locate_leader(self) -> Launch:
        # The store's barrier does not say who is missing.
        try:
            with self._waiting(lambda: f"{self._names(self._others)} to start"):
                return locate_leader(self._launch, self._patience)
        except TimeoutError:
            raise CaseError(
                "timeout",
                f"{'one of ' * (len(self._others) > 1)}{self._names(self._others)} did not join "
                f"within {self._patience:g} s of start-up. {self._advice_to_run_alone()}",
            ) from None

    def _listen_as_leader(self) -> socket.socket:
        if self._launch.other_addresses:
            return _listen(("", int(self._meeting[1])))
        if self._launch.greeter == 0:
            return _listen(self._meeting)
        with self._call(self._meeting, self._launch.greeter) as greeter:
            listener = _listen((greeter.getsockname()[0], 0))
            handshake.send(greeter, list(listener.getsockname()))
        return listener

    def _find_leader(self) -> socket.socket:
        launch = self._launch
        if launch.greeter == 0:
            return self._call(self._meeting, 0)
        try:
            if launch.task == launch.greeter:
                return self._call(self._greet(), 0)
            with self._call(self._meeting, launch.greeter) as greeter, self._joined(launch.greeter):
                host, port = handshake.receive(greeter)
        except OSError:
            raise CaseError("failed", f"rank {launch.task} never heard from rank 0") from None
        return self._call((host, port), 0)

    def _await_start(self, leader: socket.socket) -> None:
        with self._joined(0), selectors.DefaultSelector() as selector:
            selector.register(leader, selectors.EVENT_READ)
            # Rank 0's own deadline began before this task could join it.
            if not selector.select(self._patience + _CONNECT_SECONDS):
                raise CaseError("timeout", f"rank {self._launch.task} never heard from rank 0")
        with contextlib.suppress(OSError):
            if leader.recv(1, socket.MSG_PEEK):
                self._end_waiting()

    def _greet(self) -> Endpoint:
        """Only this task's address is known to all, so it tells them where rank 0 listens."""
        connections = self._await_tasks(_listen(self._meeting))
        host, port = handshake.receive(connections[0])
        for task, connection in connections.items():
            with connection:
                if task:
                    handshake.send(connection, [host, port])
        return host, port

    def _await_tasks(self, listener: socket.socket) -> dict[int, socket.socket]:
        connections: dict[int, socket.socket] = {}
        strangers = False
        missing = sorted(self._others)
        with listener, self._waiting(lambda: f"{self._names(missing)} to join"):
            while absent := self._others - connections.keys():
                missing = sorted(absent)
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
            else self._advice_to_run_alone()
        )
        return CaseError(
            "timeout",
            f"rank {ranks} did not join within {self._patience:g} s of start-up. {advice}",
        )

    def _advice_to_run_alone(self) -> str:
        return (
            f"{self._launch.launcher} names {self._launch.tasks} ranks; to run alone, "
            "set TRAINMARK_LAUNCHER=none"
        )

    def _call(self, meeting: Endpoint | str, task: int) -> socket.socket:
        with self._waiting(lambda: f"{self._names([task])} on {_place(meeting)}"):
            return self._keep_calling(meeting, task)

    def _keep_calling(self, meeting: Endpoint | str, task: int) -> socket.socket:
        """Tasks start in any order."""
        place = _place(meeting)
        aliases = [] if isinstance(meeting, str) else self._launch.other_addresses
        routes = itertools.cycle([meeting, *((host, int(meeting[1])) for host in aliases)])
        while True:
            connection = socket.socket(_family(meeting))
            try:
                connection.settimeout(_CONNECT_SECONDS)
                connection.connect(next(routes))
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
                        f"rank {self._launch.task} could not join rank {task} on "
                        f"{place} within {self._patience:g} s ({error.strerror or error}). "
                        "If it runs elsewhere, give every rank TRAINMARK_LEADER=HOST:PORT",
                    ) from None
            time.sleep(_RETRY_SECONDS)

    def _joined(self, task: int) -> contextlib.AbstractContextManager[None]:
        rest = self._others - {task}
        if not rest:
            return self._waiting(lambda: f"{self._names([task])} to begin")
        return self._waiting(lambda: f"{self._names([task])} to hear from {self._names(rest)}")

    @contextlib.contextmanager
    def _waiting(self, awaited: Callable[[], str]) -> Iterator[None]:
        own = self._names([self._launch.task])

        def describe() -> str:
            left = max(0, self._deadline - time.monotonic())
            return f"{own} is waiting for {awaited()}, for up to {left:.0f} s"

        with announced(describe) as said:
            yield
        self._has_announced |= said.is_set()

    def _end_waiting(self) -> None:
        if self._has_announced:
            say(f"{self._names([self._launch.task])}: all {self._launch.tasks} ranks have joined")

    def _names(self, tasks: Collection[int]) -> str:
        """With servers, users know a task by its role."""
        launch, ranks = self._launch, numbered("rank", tasks)
        if not launch.servers:
            return ranks
        first_trainer, first_server = int(not launch.leader_trains), launch.tasks - launch.servers
        roles = ["the chief"] * (min(tasks) < first_trainer)
        if trainers := [n - first_trainer for n in tasks if first_trainer <= n < first_server]:
            roles.append(numbered("trainer", trainers))
        if servers := [n - first_server for n in tasks if n >= first_server]:
            roles.append(numbered("server", servers))
        return f"{' and '.join(roles)} ({ranks})"


@contextlib.contextmanager
def _standing_link(task: int, connection: socket.socket) -> Iterator[Link]:
    def hang_up() -> None:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

    _without_delay(connection).settimeout(None)
    host = Host(f"rank {task}", connection.makefile("rb"), connection.makefile("wb"))
    try:
        host_info = host.describe()
        if host_info is None:
            raise CaseError("failed", f"rank {task} joined, and then fell silent")
        if host_info.version != VERSION:
            raise InputError(
                f"{host_info.name} has trainmark {host_info.version}, and rank 0 {VERSION}."
            )
        host.name = host_info.name
        address = None
        if connection.family == socket.AF_INET:
            address = connection.getpeername()[0]
            host.keep_in_touch(hang_up)
        yield StandingLink(host, host_info, address)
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
        raise InputError(
            f"cannot await the other ranks on {_place(meeting)}: {os.strerror(error.errno or 0)}. "
            "Give every rank TRAINMARK_LEADER=HOST:PORT, with rank 0's host and a free port."
        ) from None


def _place(meeting: Endpoint | str) -> str:
    return "this host" if isinstance(meeting, str) else f"{meeting[0]}:{meeting[1]}"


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
