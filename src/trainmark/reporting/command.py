"""The command that measures a stored case again."""

import shlex
from collections.abc import Sequence

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.results.result import Result
from trainmark.schema.case import SYNTHETIC, Case

_ALWAYS = ("framework", "device", "threads")
_UNLESS = {
    "devices": 1,
    "precision": "fp32",
    "compile": "off",
    "mode": "loop",
    "strategy": "allreduce",
    "servers": 0,
    "data": SYNTHETIC,
    "seed": 0,
    "optimizer": "own",
}
_IF_SET = (
    "layout lr loss_scale steps warmup epochs epoch_size shuffle_buffer classes image_size "
    "seq_len target_accuracy"
)


def reproducing_command(result: Result) -> str | None:
    """None for what another tool measured."""
    case = result.case
    if case.framework not in FRAMEWORKS or (result.status == "ok" and not result.workload):
        return None
    trainers = [rank for rank in result.records[-1].ranks if rank.role == "trainer"]
    return command_for(case, [rank.host for rank in trainers[:: case.devices]])


def command_for(case: Case, hosts: Sequence[str] = (), python: str | None = None) -> str:
    batch = "batch_size" if case.scaling == "weak" else "global_batch_size"
    names = [*_ALWAYS, batch, *(n for n, usual in _UNLESS.items() if getattr(case, n) != usual)]
    names += [name for name in _IF_SET.split() if getattr(case, name) is not None]
    values = {name: getattr(case, name) for name in names}
    if case.device == "gpu" and case.device_ids:
        values["device_ids"] = ",".join(map(str, case.device_ids))
    if case.nodes > 1:
        values["hosts"] = ",".join(hosts)
    if python:
        values["python"] = f"{case.framework}={python}"
    words = [
        w for name, value in values.items() for w in (f"--{name.replace('_', '-')}", str(value))
    ]
    words += ["--no-tuning"] * (not case.tuning) + ["--input-only"] * case.input_only
    return shlex.join(["trainmark", "run", case.model, *words])
