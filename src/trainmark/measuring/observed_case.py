"""A command's case, once the hooks have seen what it does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from trainmark.backends.hooks import Training
from trainmark.schema.case import Case
from trainmark.schema.command import as_asked
from trainmark.schema.record import Setting

_PRECISIONS: Mapping[Setting, str] = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_NO_COMPILER = (False, "", "none", "off", "eager")


def observed_case(case: Case, trainings: Sequence[Training], samples_per_step: int | None) -> Case:
    """From each rank's account, and the samples of all. What they do not tell stays `unknown`."""
    first, ranks = trainings[0], len(trainings)
    samples = case.samples_per_step or samples_per_step
    threads, compiler = _agreed(trainings, "threads"), _agreed(trainings, "compiler")
    device_ids = tuple(sorted({each for training in trainings for each in training.device_ids}))
    # One process may drive several GPUs.
    devices = max(ranks, len(device_ids))
    found: dict[str, Any] = {
        "devices": devices,
        # Around a plain function, nothing shows where the arithmetic runs.
        "device": "gpu" if device_ids else "cpu" if first.framework != "python" else None,
        "device_ids": device_ids or None,
        "global_batch_size": samples or None,
        "batch_size": samples // devices if samples and not samples % devices else None,
        "threads": threads if isinstance(threads, int) and threads > 0 else None,
        "precision": _PRECISIONS.get(_agreed(trainings, "compute_dtype")),
        "compile": None if compiler is None else "off" if compiler in _NO_COMPILER else "on",
    }
    known = {name: value for name, value in found.items() if value is not None}
    blank = as_asked(case)
    unknown = tuple(name for name in blank.unknown if name not in known)
    return replace(blank, framework=first.framework, unknown=unknown, **known)


def _agreed(trainings: Sequence[Training], setting: str) -> Setting:
    values = {training.settings.get(setting) for training in trainings}
    return values.pop() if len(values) == 1 else None
