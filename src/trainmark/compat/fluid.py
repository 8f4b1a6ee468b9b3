"""Paddle's `fluid_benchmark.py`, with the later meaning of its flags."""

import itertools
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.compat.front_end import FrontEnd, OldFlags, natural, positive
from trainmark.compat.steps import latest_steps, untimed_steps
from trainmark.data.check import check_dataset
from trainmark.data.pack import pack
from trainmark.errors import InputError
from trainmark.launch.launchers import Launch, find_launch
from trainmark.launch.links import StandingLink
from trainmark.options.declarations import EntryRules, Options
from trainmark.planning.suite import Suite
from trainmark.results.result import Result, measured_windows
from trainmark.schema.case import SYNTHETIC
from trainmark.schema.record import Record
from trainmark.worker.protocol import Trained

_RULE = "-" * 48
_PLAIN_MODELS = {
    "mnist": "lenet",
    "stacked_dynamic_lstm": "lstm-imdb",
    "machine_translation": "seq2seq",
}
_CLASSES = {"cifar10": 10, "flowers": 102, "imagenet": 1000}
_SWITCHES = (
    "infer_only use_cprof use_nvprof no_test memory_optimize use_fake_data profile use_recordio "
    "use_reader_op async_mode no_split_var use_inference_transpiler no_random fuse_broadcast_op"
)
_NOT_HONOURED = {
    "data_format memory_optimize use_inference_transpiler reduce_strategy fuse_broadcast_op": (
        "Today's Paddle has no such setting, or trainmark's tuning decides it"
    ),
    "no_split_var": "The weights are always cut evenly among the servers",
    "batch_size_per_gpu": "--batch_size is per device",
    "test_data_path": "The test data is that within --data_path",
    "use_cprof use_nvprof": "Paddle's own trace is saved, as with --profile",
}
_VARIABLES = {
    "pserver": "PADDLE_TRAINING_ROLE, PADDLE_TRAINERS and PADDLE_PSERVER_IPS",
    "nccl2": "PADDLE_TRAINER_IPS and PADDLE_TRAINER_ID",
}


def _flags() -> OldFlags:
    flags = OldFlags("fluid", abbreviates=True)
    flags.flag("--model", default="resnet", choices=[*_PLAIN_MODELS, "resnet", "vgg"])
    counts = {"batch_size": 32, "iterations": 80, "pass_num": 100, "gpus": 1, "cpus": 1}
    for name, default in (counts | {"batch_size_per_gpu": 32}).items():
        flags.flag(f"--{name}", default=default, type=positive)
    flags.flag("--skip_batch_num", default=5, type=natural)
    flags.flag("--learning_rate", default=0.001)
    flags.flag("--data_format", default="NCHW", choices=["NCHW", "NHWC"])
    flags.flag("--device", default="GPU", choices=["CPU", "GPU"])
    flags.flag("--data_set", default="flowers", choices=list(_CLASSES))
    flags.flag("--update_method", default="local", choices=["local", *_VARIABLES])
    flags.flag("--reduce_strategy", default="all_reduce", choices=["reduce", "all_reduce"])
    flags.flag("--data_path", default="")
    flags.flag("--test_data_path", default="")
    for name in _SWITCHES.split():
        flags.switch(f"--{name}")
    return flags


class Fluid(FrontEnd):
    def _translate(self, arguments: Sequence[str]) -> Suite:
        flags, given = _flags().read(arguments)
        self._flags = flags
        self._refuse(given, "infer_only", "only training is measured")
        self._report(given, _NOT_HONOURED)
        launch = self._launch()
        packed = flags.use_recordio or flags.use_reader_op
        # The old tool stopped after one pass, unless it read packed data.
        passes = (
            flags.pass_num if "pass_num" in given or (packed and "steps" not in self._own) else 1
        )
        steps = self._own.pop("steps", flags.iterations - flags.skip_batch_num)
        if steps < 1:
            raise InputError("--iterations counts --skip_batch_num too, so it leaves none to time.")
        if flags.use_fake_data:
            self._own["data"] = SYNTHETIC
        elif flags.data_path:
            self._own.setdefault("data", str(Path(flags.data_path).expanduser().absolute()))
        is_real = self._own.get("data", SYNTHETIC) != SYNTHETIC
        said = {
            "framework": "paddle",
            "batch_size": flags.batch_size,
            "lr": given.get("learning_rate"),
            "epochs": passes,
            "warmup": max(0, flags.skip_batch_num - 1),
            "profile": flags.profile or flags.use_nvprof or flags.use_cprof,
            "seed": 1 if flags.no_random else None,
            "shuffle_buffer": 0 if flags.no_random and is_real else None,
            **self._model(given, is_real),
            **self._devices(given),
        }
        if "epoch_size" in self._own:
            self._notify("--epoch-size sets the length of a pass, in place of its number of steps.")
            steps = None
        rules = EntryRules(epoch_steps=steps, tests="never" if flags.no_test else "each")
        options = self._options(said, rules)
        self._note_synthetic(options)
        if packed and is_real and not (options.dry_run or (launch and launch.task)):
            options = replace(options, data=self._packed(options))
        return self._one_case(options, launch=launch)

    def _model(self, given: Mapping[str, Any], is_real: bool) -> dict[str, Any]:
        model, data_set = self._flags.model, self._flags.data_set
        if model in _PLAIN_MODELS:
            self._report(given, {"data_set": "Only resnet and vgg have a choice of data"})
            return {"models": _PLAIN_MODELS[model]}
        small = data_set == "cifar10"
        return {
            "models": "vgg16" if model == "vgg" else "resnet32" if small else "resnet50",
            "classes": None if is_real else _CLASSES[data_set],
            "image_size": None if small else 224,
        }

    def _devices(self, given: Mapping[str, Any]) -> dict[str, Any]:
        flags = self._flags
        if flags.device == "CPU" and flags.gpus > 1:
            raise InputError("--gpus needs --device GPU. On the CPU, --cpus gives replicas.")
        on_cpu = flags.device == "CPU" or self._own.get("device") == "cpu"
        if flags.cpus > 1 and not on_cpu:
            raise InputError("--cpus needs --device CPU.")
        asked = "device" in given or flags.gpus > 1
        if flags.update_method != "pserver":
            self._report(given, {"async_mode": "Only --update_method pserver has servers"})
        served = "ps-async" if flags.async_mode else "ps"
        return {
            "device": "cpu" if on_cpu else "gpu" if asked else "auto",
            "devices": max(flags.cpus, flags.gpus),
            "strategy": served if flags.update_method == "pserver" else "allreduce",
        }

    def _launch(self) -> Launch | None:
        method = self._flags.update_method
        if method == "local":
            return None
        # Each method reads its own variables, whatever else is set.
        foreign = "PSERVER_IPS" if method == "nccl2" else "TRAINER_IPS"
        kinds = ("PADDLE_", "TRAINMARK_", "TRAINING_ROLE", "POD_IP")
        own = {k: v for k, v in os.environ.items() if k.startswith(kinds) and foreign not in k}
        launch = find_launch(own)
        is_alone = method == "nccl2" and "PADDLE_TRAINER_IPS" in own and not launch
        if not (is_alone or (launch and bool(launch.servers) == (method == "pserver"))):
            raise InputError(f"--update_method {method} needs {_VARIABLES[method]}.")
        return launch

    def _packed(self, options: Options) -> str:
        source = Path(options.data)
        dataset = check_dataset(source)
        if dataset.format == "tfrecord":
            return options.data
        identity = zlib.crc32(repr((dataset, source.stat().st_mtime_ns)).encode(errors="replace"))
        folder = Path(options.results, "packed", f"{identity:08x}").expanduser().absolute()
        if not any(folder.glob("train-00000-*")):
            pack(dataset, folder, None, 0, lambda: None)
            self.notices.append(f"{source} is now packed in {folder}.")
        return str(folder)

    def begin(self) -> None:
        topology, case = self.plan[0].topology, self.plan[0].case
        trainers = topology.links[: len(topology.links) - case.servers]
        # The ranks of each trainer that was started by hand.
        self._ranks = {
            link: [rank for rank, each in enumerate(trainers) if each is link] for link in trainers
        }
        self._pass_losses: list[tuple[float, ...]] = []
        self._passes = 0
        settings = [f"{name}: {value}" for name, value in sorted(vars(self._flags).items())]
        variables = [f"ENV {k}:{v}" for k, v in sorted(os.environ.items()) if _is_role(k)]
        self.say("----------- Configuration Arguments -----------", *settings, _RULE)
        self.say("----------- Configuration envs -----------", *variables, _RULE)

    def on_window(self, record: Record, parts: Sequence[Trained]) -> None:
        if len(record.windows) == 1 or len(record.epoch_losses) > self._passes:
            if record.epoch_losses:
                self._end_pass(record)
            self._pass_losses, self._passes = [], len(record.epoch_losses)
        done = len(self._pass_losses)
        self._pass_losses += [losses for _, losses in latest_steps(record, parts)]
        skipped = 0 if self._passes else untimed_steps(record)
        for link, ranks in self._ranks.items():
            own = [[losses[rank] for rank in ranks] for losses in self._pass_losses]
            sums = list(itertools.accumulate(losses[0] for losses in own))
            lines = [
                self._step_line(own[n], sums[n] / (n + 1), skipped + n)
                for n in range(done, len(own))
            ]
            self._show(link, lines)

    def on_results(self, results: Sequence[Result]) -> None:
        (result,) = results
        if not result.throughput:
            return
        seconds = sum(w.seconds for windows in measured_windows(result) for w in windows)
        total = (
            f"Total examples: {result.samples}, total time: {seconds:.5f}, "
            f"{result.throughput.value:.5f} examples/sed"
        )
        for link in self._ranks:
            self._show(link, ["", total, ""])
        self._end_pass(result.records[-1])

    def _step_line(self, losses: list[float], mean: float, step: int) -> str:
        """Several devices show this step's losses, and one the mean of its pass so far."""
        if len(losses) > 1:
            each = " ".join(f"{loss:.7g}" for loss in losses)
            return f"Pass {self._passes}, batch {step}, loss [{each}]"
        return f"Pass: {self._passes}, Iter: {step + 1}, Loss: {mean:f}"

    def _end_pass(self, record: Record) -> None:
        if not record.epoch_losses:
            return
        line = f"Pass: {len(record.epoch_losses) - 1}, Loss: {record.epoch_losses[-1]:f}"
        if record.evaluations:
            line += f" , Test Accuracy: {record.evaluations[-1].accuracy:f}"
        for link in self._ranks:
            self._show(link, [line])

    def _show(self, link: object, lines: list[str]) -> None:
        if isinstance(link, StandingLink):
            link.show("\n".join([*lines, ""]))
        elif link is next(iter(self._ranks)):
            self.say(*lines)


def _is_role(name: str) -> bool:
    return name.startswith(("PADDLE_TRAIN", "PADDLE_PSERVER", "PADDLE_CURRENT"))
