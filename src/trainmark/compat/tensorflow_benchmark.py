"""tensorflow_benchmark's `train.py`."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from trainmark.compat.front_end import FrontEnd, OldFlags, natural, positive, truth
from trainmark.compat.steps import latest_steps
from trainmark.errors import InputError
from trainmark.launch.hostfile import parse_host
from trainmark.launch.launchers import Launch, parse_endpoint
from trainmark.options.declarations import EntryRules, Options
from trainmark.planning.suite import Suite
from trainmark.results.result import Result
from trainmark.results.statistics import rate
from trainmark.schema.record import Record
from trainmark.worker.protocol import Trained

# Workers started by hand must agree on a port to meet at, and only root may bind the low ones.
_PRIVILEGED_PORTS, _PORT_SHIFT = 1024, 20_000


def _flags() -> OldFlags:
    flags = OldFlags("tensorflow-benchmark", abbreviates=False)

    def flag(name: str, default: Any, **settings: Any) -> None:
        flags.flag(f"--{name}", f"-{name}", default=default, **settings)

    flag("epochs", 1, type=positive)
    flag("buffer_size", 50_000, type=natural)
    flag("batch_size", 128, type=positive)
    flag("train_mode", "fit", choices=["fit", "loop"])
    flag("display_every", 20, type=positive)
    flag("distribution_strategy", "OneDevice", choices=["OneDevice", "Mirrored", "MultiWorker"])
    flag("num_gpus", 1, type=natural)
    flag("workers", "localhost:122,localhost:123")
    flag("w_type", "worker", choices=["worker"])
    flag("w_index", 0, type=natural)
    flag("setup_cluster", True, type=truth, nargs="?", const=True)
    flag("nosetup_cluster", True, action="store_false", dest="setup_cluster")
    flag("verbose", 0)
    flags.add_argument("--helpfull", "-helpfull", "--helpshort", "-help", action="help")
    return flags


class TensorFlowBenchmark(FrontEnd):
    def _translate(self, arguments: Sequence[str]) -> Suite:
        flags, given = _flags().read(arguments)
        self._flags = flags
        said = {
            "models": "resnet56",
            "framework": "tensorflow",
            "mode": flags.train_mode,
            "global_batch_size": flags.batch_size,
            "epochs": flags.epochs,
            "device": "auto" if "num_gpus" not in given else "gpu" if flags.num_gpus else "cpu",
            "devices": max(1, flags.num_gpus),
        }
        if flags.distribution_strategy == "Mirrored" and flags.num_gpus == 1:
            said["devices"] = "all"
        if "data" in self._own and "buffer_size" in given:
            said["shuffle_buffer"] = flags.buffer_size
        else:
            self._report(given, {"buffer_size": "Synthetic data is not shuffled"})
        self._report(given, {"verbose": "TensorFlow's messages always go to the worker's log"})
        options = self._options(said, EntryRules(tests="never"))
        self._note_synthetic(options)
        if flags.distribution_strategy == "MultiWorker":
            return self._with_workers(options)
        reason = "Only --distribution_strategy MultiWorker has workers"
        self._report(given, {"workers w_type w_index setup_cluster": reason})
        return self._one_case(options, launch=None)

    def _with_workers(self, options: Options) -> Suite:
        flags = self._flags
        workers = [parse_endpoint(w, "--workers") for w in flags.workers.strip(", ").split(",")]
        if flags.w_index >= len(workers):
            raise InputError(f"--w_index {flags.w_index} is not among the {len(workers)} workers.")
        if len(workers) == 1 or (flags.setup_cluster and not flags.w_index):
            hosts = (replace(parse_host(host, "--workers"), port=port) for host, port in workers)
            return self._one_case(replace(options, hosts=tuple(hosts)), launch=None)
        host, port = workers[0]
        launch = Launch(
            launcher="--workers",
            task=flags.w_index,
            tasks=len(workers),
            job=f"{host}:{port}",
            meeting=(host, port + _PORT_SHIFT * (port < _PRIVILEGED_PORTS)),
            task_is_node=True,
            ports=tuple(port for _, port in workers),
        )
        return self._one_case(options, launch=launch)

    def on_window(self, record: Record, parts: Sequence[Trained]) -> None:
        case = record.case
        if len(record.windows) == 1:
            assert record.environment
            self.say(
                f"{case.framework.title()} version: {record.environment.versions[case.framework]}",
                f"Number of devices: {case.replicas}",
                "Training...",
                "Warming Up...",
                "Step\tImg/sec\t\ttotal_loss\taccuracy(%)",
            )
        for step, losses in latest_steps(record, parts):
            if not (step + 1) % self._flags.display_every:
                # A timed step computes no accuracy.
                loss = statistics.fmean(losses)
                self.say(f"{step + 1}\t{rate(record.windows):.1f}\t\t{loss:.4f}\t\tnan")

    def on_results(self, results: Sequence[Result]) -> None:
        if throughput := results[0].throughput:
            self.say(f"total images/sec: {throughput.value:.2f}", "Training Done.")
