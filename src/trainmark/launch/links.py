"""The ways to reach an agent, behind one interface."""

import contextlib
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

from trainmark.launch.host import Host, local_host
from trainmark.launch.messages import Show
from trainmark.launch.survey import Survey, take_survey


class Link(ABC):
    name: str
    survey: Survey
    # The host's own address, on the route by which it was reached.
    address: str | None = None
    # Whether its agent lacks the variables that the user set for the command.
    starts_afresh = False

    @abstractmethod
    def open(self) -> AbstractContextManager[Host]:
        """The agent, for one group of workers. Raises `CaseError` if it cannot be reached."""

    def interpreter(self, python: str) -> str:
        """One that the user named is the same path everywhere. The default is the agent's own."""
        return self.survey.python if python == sys.executable else python


class LocalLink(Link):
    def __init__(self, name: str = "localhost", resolve_name: bool = False) -> None:
        self.name, self.survey = name, take_survey(resolve_name)

    def open(self) -> AbstractContextManager[Host]:
        return local_host(self.name)


class StandingLink(Link):
    """To an agent that came by itself, and cannot be started again."""

    def __init__(self, host: Host, survey: Survey, address: str | None) -> None:
        self._host, self.name, self.survey, self.address = host, host.name, survey, address

    def open(self) -> AbstractContextManager[Host]:
        return contextlib.nullcontext(self._host)

    def show(self, text: str) -> None:
        """On its task's stdout."""
        self._host.send(Show(text))
