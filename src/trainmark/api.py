"""The Python functions: the same work and records as the commands of the same names."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from trainmark.errors import unknown_name
from trainmark.experiments.sweep import run_suite
from trainmark.experiments.verify import Verification, verify_models
from trainmark.measuring.progress import Observer
from trainmark.options.declarations import DEFAULT_FOLDER, parse_options
from trainmark.planning.suites.catalog import find_suite
from trainmark.results.result import Result, assemble
from trainmark.results.store import Store

__all__ = ["Result", "Verification", "load", "run", "verify"]

_Names = str | Sequence[str]
_Counts = int | str | Sequence[int | str]
_Path = str | os.PathLike[str]


class _VerifyOptions(TypedDict, total=False):
    framework: _Names
    device: str
    devices: _Counts
    device_ids: _Counts
    strategy: _Names
    servers: int
    nodes: _Counts
    hosts: _Names
    hostfile: _Path
    server_hosts: _Names
    ssh: str
    interface: str
    ports: str
    batch_size: _Counts
    compile: bool | _Names
    layout: _Names
    mode: _Names
    classes: int
    image_size: int
    seq_len: int
    optimizer: str
    lr: float
    seed: int
    threads: int
    timeout: float
    no_tuning: bool
    python: Mapping[str, _Path]


class _RunOptions(_VerifyOptions, total=False):
    global_batch_size: _Counts
    precision: _Names
    profile: bool
    data: _Path
    steps: int
    warmup: int
    repeats: int
    error: float | str
    budget: float | str
    memory_cap: str
    epochs: int
    epoch_size: int
    shuffle_buffer: int
    target_accuracy: float
    input_only: bool
    loss_scale: float | str
    results: _Path
    label: str
    post: str
    resume: bool
    dry_run: bool


class _Warner(Observer):
    def on_notice(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


def run(models: _Names | _Path | None = None, **options: Unpack[_RunOptions]) -> list[Result]:
    """Measure and store models, or a suite. Options are the command's flags, with underscores.

    A case that fails is returned with its status and reason. Bad input raises `InputError`.
    On Ctrl-C, finished repeats are already stored, and `KeyboardInterrupt` is raised.
    Under a launcher, ranks other than 0 return an empty list.
    """
    outcome = run_suite(find_suite({"models": models, **options}), _Warner())
    if outcome and outcome.interrupted:
        raise KeyboardInterrupt
    return outcome.results if outcome else []


def verify(models: _Names | None = None, **options: Unpack[_VerifyOptions]) -> list[Verification]:
    """Check that each framework does the same work, for these models or all of them."""
    for name in options:
        if name not in _VerifyOptions.__optional_keys__:
            raise unknown_name("option", name, sorted(_VerifyOptions.__optional_keys__))
    return verify_models(parse_options({"models": models, **options}), _Warner()) or []


def load(results: _Path = DEFAULT_FOLDER) -> list[Result]:
    """Every stored result, oldest run first. A damaged record is skipped with a warning."""
    return assemble(Store(results).read(_Warner().on_notice))
