"""The ranks of a user's command, behind their relay, as a group of workers."""

import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from trainmark.errors import CaseError
from trainmark.launch import command_blame, messages
from trainmark.launch import relay_messages as relay
from trainmark.launch.group import WorkerGroup, WorkerSpec
from trainmark.launch.relay_messages import Arrived, Leaving
from trainmark.schema import wire
from trainmark.schema.wire import Payload
from trainmark.worker.protocol import Failure

# A launcher may take a moment to report a rank's death, and a shell may go on to other things.
_LAST_WORDS_SECONDS = 4.0


class CommandGroup(WorkerGroup):
    def __init__(self, spec: WorkerSpec, launch: relay.Launch) -> None:
        super().__init__([spec])
        self._relay = self._ranks[0]
        self._relay.name = "the command"
        # By rank, each one's number at the relay.
        self._processes: list[int] = []
        self._fate = command_blame.Fate(step_function=launch.settings.step_function)
        self._order(launch)

    def __len__(self) -> int:
        return self.trainers

    def gather(self, patience: float, on_tick: Callable[[], None]) -> list[Arrived]:
        """Each rank, once all have made their first update."""
        found: dict[int, Arrived] = {}
        for process, payload in self._news("start-up", patience, {0}, on_tick):
            arrived = wire.unpack(payload, relay.RankNews)
            if isinstance(arrived, Failure):
                raise self.failure(0, CaseError(arrived.status, arrived.reason), "start-up")
            found[process], self._fate.steps = arrived, arrived.first.window.steps
            _check_one_job(list(found.values()))
            if len(found) == arrived.training.ranks:
                break
            self._fate.missing = f"only {len(found)} of its {arrived.training.ranks} ranks"
        self._fate.missing = None
        self._processes = sorted(found, key=lambda process: found[process].training.rank)
        self.trainers, self.hosts = len(found), self.hosts * len(found)
        return [found[process] for process in self._processes]

    def send(self, number: int, payload: Payload) -> None:
        self._order(relay.Forward(self._processes[number], payload))

    def suspend(self, suspended: bool) -> None:
        self._order(relay.Freeze(suspended))

    def listen(
        self, phase: str, patience: float, awaited: set[int], on_tick: Callable[[], None]
    ) -> Iterator[tuple[int, Payload]]:
        for process, payload in self._news(phase, patience, awaited, on_tick):
            if process not in self._processes:
                raise CaseError("unsupported", command_blame.SEVERAL_JOBS)
            yield self._processes.index(process), payload

    def failure(self, number: int, error: CaseError, phase: str) -> CaseError:
        return CaseError(error.status, error.reason, self._relay.log)

    def _order(self, order: relay.RelayOrder) -> None:
        super().send(0, wire.pack(order))

    def _news(
        self, phase: str, patience: float, awaited: set[int], on_tick: Callable[[], None]
    ) -> Iterator[tuple[int, Payload]]:
        for _, payload in super().listen(phase, patience, awaited, on_tick):
            news = self._take(payload)
            if isinstance(news, relay.Forward):
                yield news.process, news.payload
            else:
                raise self._death(phase)

    def _take(self, payload: Payload) -> relay.RelayNews | Leaving:
        news: relay.RelayNews = wire.unpack(payload, relay.RelayNews)
        if isinstance(news, relay.Ended):
            self._fate.ended = news
        elif isinstance(news, relay.Forward) and news.payload["type"] == Leaving.__name__:
            leaving: Leaving = wire.unpack(news.payload, relay.RankNews)
            error = leaving.error and self._relay.without_secrets(leaving.error)
            leaving = replace(leaving, error=error)
            self._fate.leaving = self._fate.leaving or leaving
            return leaving
        return news

    def _note(self, rank: object, event: messages.Event) -> None:
        super()._note(self._relay, event)
        if isinstance(event, messages.Replied) and event.payload["type"] == relay.Ended.__name__:
            self._take(event.payload)

    def _death(self, phase: str) -> CaseError:
        self._hear_out(lambda: bool(self._relay.exit), _LAST_WORDS_SECONDS)
        exit = self._relay.exit
        self.kill()
        if exit and not self._fate.ended:
            return super()._death(phase)
        was_killed = self._fate.ended and self._fate.ended.code in (-signal.SIGKILL, 137, 1)
        self._fate.killed_for_memory = bool(was_killed and exit and exit.killed_for_memory)
        return command_blame.for_end(self._state(self._relay), self._fate, phase)

    def _stall(self, awaited: set[int], patience: float, phase: str) -> CaseError:
        self.kill()
        return command_blame.for_stall(self._state(self._relay), self._fate, patience, phase)


def _check_one_job(found: Sequence[Arrived]) -> None:
    ranks, local = found[0].training.ranks, found[0].local_ranks
    if local and local < ranks:
        raise CaseError(
            "unsupported",
            f"only {local} of its {ranks} ranks are on this host, and the others cannot be counted",
        )
    if len({each.training.rank for each in found}) < len(found):
        raise CaseError("unsupported", command_blame.SEVERAL_JOBS)
