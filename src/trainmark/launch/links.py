"""The ways to reach an agent, behind one interface."""

import contextlib
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager

from trainmark.launch.host import Host, local_host
from trainmark.launch.host_info import HostInfo, describe_host
from trainmark.launch.messages import Show


class Link(ABC):
    name: str
    host_info: HostInfo
    # The host's own address, on the route by which it was reached.
    address: str | None = None
    # Whether its agent lacks the variables that the user set for the command.
    starts_afresh = False

    @abstractmethod
    def open(self) -> AbstractContextManager[Host]:
        """The agent, for one group of workers. Raises `CaseError` if it cannot be reached."""

    def interpreter(self, python: str) -> str:
        """One that the user named is the same path everywhere. The default is the agent's own."""
        return self.host_info.python if python == sys.executable else python


class LocalLink(Link):
    def __init__(self, name: str = "localhost", resolve_name: bool = False) -> None:
        self.name, self.host_info = name, describe_host(resolve_name)
        self._recorder: contextlib.ExitStack | None = None
        self._host: Host | None = None
        self._opening = threading.Lock()

    def open(self) -> AbstractContextManager[Host]:
        with self._opening:
            if not self._recorder:
                return local_host(self.name)
            if self._host is None or self._host.lost.is_set():
                self._host = self._recorder.enter_context(local_host(self.name))
            return contextlib.nullcontext(self._host)

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """One agent serves every group meanwhile, so that its folder of compiled code lasts."""
        with contextlib.ExitStack() as self._recorder:
            try:
                yield
            finally:
                self._recorder = self._host = None


class StandingLink(Link):
    """To an agent that came by itself, and cannot be started again."""

    def __init__(self, host: Host, host_info: HostInfo, address: str | None) -> None:
        self._host, self.name, self.host_info, self.address = host, host.name, host_info, address

    def open(self) -> AbstractContextManager[Host]:
        return contextlib.nullcontext(self._host)

    def show(self, text: str) -> None:
        """On its task's stdout."""
        self._host.send(Show(text))
