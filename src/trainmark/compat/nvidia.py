"""`main.py` of NVIDIA's TensorFlow ConvNets, in its training benchmark mode."""

import argparse
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from trainmark.compat.front_end import FrontEnd, OldFlags, natural, positive
from trainmark.compat.steps import latest_steps, untimed_steps
from trainmark.errors import InputError
from trainmark.options.declarations import EntryRules
from trainmark.planning.suite import Suite
from trainmark.reporting import dllogger
from trainmark.results.result import Result
from trainmark.results.statistics import rate
from trainmark.schema.record import Record
from trainmark.worker.protocol import Trained

_MODES = ["train", "train_and_evaluate", "evaluate", "predict", "inference_benchmark"]
_OTHERS: dict[str, Any] = {
    **dict.fromkeys(("model_dir", "export_dir", "to_predict", "data_dir", "data_idx_dir")),
    "finetune_checkpoint": None,
    "run_iter": -1,
    "quant_delay": 0,
    "lr_warmup_epochs": 5,
    "results_dir": ".",
    "log_filename": "log.json",
    "gpu_memory_fraction": 0.7,
    "lr_init": 0.1,
    "weight_decay": 1e-4,
    "momentum": 0.9,
    "label_smoothing": 0.0,
    "mixup": 0.0,
}
_NOT_HONOURED = {
    "lr_init lr_warmup_epochs cosine_lr weight_decay weight_init momentum label_smoothing mixup": (
        "The model's own recipe is used; trainmark's --lr and --optimizer change it"
    ),
    "dali data_idx_dir gpu_memory_fraction": "The input goes through the framework's own loader",
    "data_format use_final_conv": "The model has one form, in each framework's best layout",
    "model_dir run_iter": "No checkpoint is read or written",
}


def _flags() -> OldFlags:
    flags = OldFlags("nvidia", abbreviates=True)
    models = ["resnet50", "resnext101-32x4d", "se-resnext101-32x4d"]
    flags.flag("--arch", default="resnet50", choices=models)
    flags.flag("--mode", default="train_and_evaluate", choices=["training_benchmark", *_MODES])
    flags.flag("--batch_size", type=positive)
    flags.flag("--num_iter", default=1, type=positive)
    flags.flag("--iter_unit", default="epoch", choices=["epoch", "batch"])
    flags.flag("--warmup_steps", default=50, type=natural)
    flags.flag("--display_every", default=10, type=positive)
    flags.flag("--seed", type=natural)
    flags.flag("--gpu_id", default=0, type=natural)
    flags.flag("--synthetic_data_size", default=224, type=positive)
    flags.flag("--static_loss_scale", default=-1.0)
    flags.flag("--loss_scale", dest="static_loss_scale", default=-1.0)
    flags.flag("--weight_init", default="fan_out", choices=["fan_in", "fan_out"])
    flags.flag("--data_format", default="NHWC", choices=["NHWC", "NCHW"])
    flags.flag("--precision", choices=["fp32", "fp16"])
    for name, default in _OTHERS.items():
        flags.flag(f"--{name}", default=default)
    for name in ("cpu", "use_final_conv", "quantize", "symmetric", "use_qdq"):
        flags.switch(f"--{name}")
    renamed = {
        "xla": "use_xla",
        "amp": "use_tf_amp",
        "dali": "use_dali",
        "cosine_lr": "use_cosine_lr",
    }
    for name, older in (renamed | {"use_static_loss_scaling": "use_static_loss_scaling"}).items():
        flags.switch(*dict.fromkeys([f"--{name}", f"--{older}"]))
        flags.flag(f"--no{older}", action="store_false", dest=name)
    return flags


def training_options(flags: argparse.Namespace, given: Mapping[str, Any]) -> dict[str, Any]:
    mixed = flags.amp or flags.precision == "fp16"
    scale = flags.static_loss_scale
    if "use_static_loss_scaling" in given:  # The older spelling, where this switch decides.
        scale = (256 if scale == -1 else scale) if flags.use_static_loss_scaling else -1
    return {
        "models": flags.arch,
        "framework": "tensorflow",
        "device": "cpu" if flags.cpu else "auto",
        "device_ids": flags.gpu_id if "gpu_id" in given and not flags.cpu else None,
        "batch_size": flags.batch_size,
        "precision": "fp16" if mixed else "fp32",
        "loss_scale": scale if mixed and scale != -1 else None,
        "compile": "on" if flags.xla else "off",
        "data": flags.data_dir,
        "image_size": None if flags.data_dir else given.get("synthetic_data_size"),
        "seed": flags.seed,
        # The very first step is apart already.
        "warmup": max(0, flags.warmup_steps - 1),
    }


class Nvidia(FrontEnd):
    def _translate(self, arguments: Sequence[str]) -> Suite:
        flags, given = _flags().read(arguments)
        self._flags = flags
        if flags.mode != "training_benchmark":
            raise InputError(f"--mode {flags.mode} cannot be honoured: only training_benchmark is.")
        self._refuse(given, "quantize symmetric use_qdq quant_delay", "nothing is quantised")
        self._refuse(given, "export_dir to_predict finetune_checkpoint", "no model is kept")
        self._report({name: None for name in given if given[name] is not False}, _NOT_HONOURED)
        said = training_options(flags, given) | self._length(given)
        if said["loss_scale"] is None and flags.static_loss_scale != -1:
            self.notices.append(
                "not honoured: --static_loss_scale. It needs AMP and static scaling."
            )
        if flags.data_dir:
            self._report(given, {"synthetic_data_size": "The data is real"})
        self._log = Path(flags.results_dir, flags.log_filename)
        return self._one_case(self._options(said, EntryRules(prefers_tf32=True, tests="never")))

    def _length(self, given: Mapping[str, Any]) -> dict[str, int]:
        flags = self._flags
        if self._own.keys() & {"steps", "epochs"} or "num_iter" not in given:
            return {}
        if flags.iter_unit == "epoch" and (flags.data_dir or "data" in self._own):
            return {"epochs": flags.num_iter}
        if flags.num_iter <= flags.warmup_steps:
            raise InputError(
                f"--num_iter {flags.num_iter} counts the {flags.warmup_steps} --warmup_steps too, "
                "so it leaves no step to measure."
            )
        return {"steps": flags.num_iter - flags.warmup_steps}

    def begin(self) -> None:
        self._started, case = datetime.now(), self.plan[0].case
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self._log.write_text(
                "\n".join([*dllogger.unit_lines(self._started, dllogger.UNITS), ""])
            )
        except OSError as error:
            raise InputError(f"cannot write {self._log}: {error.strerror}.") from None
        in_effect = {"batch_size": case.batch_size, "precision": case.precision}
        self._emit("PARAMETER", vars(self._flags) | in_effect)
        self.say(
            "Starting Model Training...",
            f"Num GPUs {case.replicas}",
            f"Per-GPU Batch Size {case.batch_size}",
        )

    def on_window(self, record: Record, parts: Sequence[Trained]) -> None:
        for place, _ in latest_steps(record, parts):
            if not (step := untimed_steps(record) + place) % self._flags.display_every:
                self._emit((0, step), {"total_ips": rate(record.windows[-1:])})

    def on_results(self, results: Sequence[Result]) -> None:
        if throughput := results[0].throughput:
            self.say("Ending Model Training ...")
            self._emit((), {"train_throughput": throughput.value})

    def _emit(self, step: dllogger.Step, metrics: Mapping[str, Any]) -> None:
        now = datetime.now()
        self.say(dllogger.text_line(now, step, metrics))
        try:
            with self._log.open("a") as log:
                print(dllogger.json_line(now, self._started, step, metrics), file=log)
        except OSError as error:
            self.failed = True
            self.notices.append(f"cannot write {self._log}: {error.strerror}.")
