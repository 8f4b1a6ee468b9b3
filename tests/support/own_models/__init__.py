"""Users' native models, trained one after another by workers that import their framework once."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import psutil

from support.commands import free_port
from trainmark.backends.catalog import default_variables
from trainmark.errors import CaseError
from trainmark.measuring.ranks import check_in_step
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.own import Native, OwnFunction
from trainmark.schema.case import Case
from trainmark.schema.rank_context import RankContext
from trainmark.worker import protocol
from trainmark.worker.main import Worker

WARMUP, TIMED = 4, 12
_PATIENCE = 600
_replies = []
_worker = Worker(_replies.append)


@dataclass
class Outcome:
    status: str = "ok"
    reason: str | None = None
    parameters: int | None = None
    settings: dict = field(default_factory=dict)
    warnings: tuple = ()
    # Of rank 0's timed steps.
    losses: tuple = ()

    @property
    def said(self):
        return "\n".join(filter(None, [self.reason, *self.warnings]))


class Workers:
    def __init__(self, framework, replicas=1):
        self.framework, self._replicas = framework, replicas
        # TensorFlow keeps a host's replicas in one process.
        ranks = 1 if framework == "tensorflow" else replicas
        spawn = multiprocessing.get_context("spawn")
        self._pools = [ProcessPoolExecutor(1, spawn) for _ in range(ranks)]
        self._folder = tempfile.TemporaryDirectory()
        starting = [pool.submit(_start, framework, self._folder.name) for pool in self._pools]
        self._pids = [each.result(_PATIENCE) for each in starting]
        load = protocol.Load(framework, tuning=False)
        self._ask(protocol.Reserve(load=load, address="127.0.0.1", ports=0, allowed=None))
        if replicas > 1:
            place = {
                "trainers": tuple(f"127.0.0.1:{free_port()}" for _ in range(ranks)),
                "device_ids": tuple(range(replicas // ranks)),
                "meeting_file": f"{self._folder.name}/meeting",
            }
            contexts = [RankContext(rank=rank, **place) for rank in range(ranks)]
            self._ask(*(protocol.Join(context, "cpu", replicas // ranks) for context in contexts))

    def __enter__(self):
        return self

    def __exit__(self, *_details):
        for pid, pool in zip(self._pids, self._pools, strict=True):
            psutil.Process(pid).kill()
            pool.shutdown()
        self._folder.cleanup()

    def train(self, function, optimizer="momentum", lr=None, **options):
        """`function` is in this package's file for the framework."""
        case = Case(
            model=f"{Path(__file__).parent}/in_{self.framework}.py:{function}",
            framework=self.framework,
            devices=self._replicas,
            batch_size=8,
            global_batch_size=8 * self._replicas,
            threads=1,
            optimizer=optimizer,
            lr=lr or OPTIMIZERS[optimizer].lr,
            **{"compile": "on" if self.framework == "jax" else "off", **options},
        )
        try:
            recipe = self._pools[0].submit(_recipe, case.model).result(_PATIENCE)
            self._ask(protocol.Build(case, recipe, None))
            self._ask(protocol.Train(1))
            seen = self._ask(protocol.Inspect())[0]
            self._ask(protocol.Train(WARMUP))
            self._ask(protocol.EndWarmup())
            timed = self._ask(protocol.Train(TIMED))[0]
            ends = self._ask(protocol.Finish())
            ranks = [SimpleNamespace(rank=n, host="localhost") for n in range(len(ends))]
            check_in_step(case, ranks, ends)
        except CaseError as error:
            return Outcome(error.status, error.reason)
        return Outcome(
            parameters=seen.workload.parameters,
            settings=seen.settings | ends[0].settings,
            warnings=seen.warnings + ends[0].warnings,
            losses=timed.losses,
        )

    def _ask(self, *commands):
        """One for each rank, or the same for all."""
        pairs = zip(self._pools, commands * len(self._pools), strict=False)
        replies = [each.result(_PATIENCE) for each in [p.submit(_obey, c) for p, c in pairs]]
        for reply in replies:
            if isinstance(reply, protocol.Failure):
                raise CaseError(reply.status, reply.reason)
        return replies


def _start(framework, folder):
    os.chdir(folder)
    threads = dict.fromkeys(("OMP_NUM_THREADS", "PJRT_NPROC", "NPROC"), "1")
    os.environ.update(
        default_variables(framework), JAX_PLATFORMS="cpu", TRAINMARK_SCRATCH=folder, **threads
    )
    return os.getpid()


def _recipe(model):
    return OwnFunction(model).recipe(Native(model=None), 8)


def _obey(command):
    if isinstance(command, protocol.Build):
        _worker.close()
    _worker.obey(command)
    return _replies.pop()
