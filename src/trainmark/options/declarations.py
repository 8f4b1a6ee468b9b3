"""Options from any front end, as text or as values, checked and given their types."""

import re
import shlex
import shutil
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from trainmark.backends.catalog import ALIASES, FRAMEWORKS
from trainmark.errors import InputError, unknown_name
from trainmark.launch.hostfile import MOST_SLOTS, HostEntry, parse_host
from trainmark.models.catalog import MODELS
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.own import is_own
from trainmark.options.values import (
    Parser,
    absolute_path,
    check_url,
    choice,
    count,
    list_items,
    list_of,
    parse_percent,
    parse_seconds,
    parse_size,
    positive,
    some_text,
    switch,
    word_or,
)
from trainmark.schema.case import SYNTHETIC, Compile, ImageLayout, Mode
from trainmark.schema.traits import Precision, Strategy

Tests = Literal["last", "each", "never"]

DEFAULT_FOLDER = "trainmark-results"
MOST_REPEATS = 10_000
_LAST_PORT = 65_535


def _interpreters(flag: str, value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        value = [f"{name}={path}" for name, path in value.items()]
    interpreters: dict[str, str] = {}
    for entry in value if isinstance(value, list | tuple) else [value]:
        name, equals, path = str(entry).partition("=")
        if not equals:
            raise InputError(f"{flag} takes FRAMEWORK=PATH, such as torch={entry}.")
        framework = _framework(f"framework in {flag}", name)
        if framework in interpreters:
            raise InputError(f"{flag} names {framework} twice.")
        on_path = shutil.which(path) if "/" not in path else None
        location = Path(absolute_path(flag, on_path or path))
        interpreters[framework] = str(location / "bin/python" if location.is_dir() else location)
    return interpreters


def _model(flag: str, value: Any) -> str:
    name = str(value).strip()
    if is_own(name):
        return name
    if name.endswith(".py"):
        raise InputError(f"name the function that makes the model: {name}:FUNCTION.")
    return choice(MODELS)(flag, name)


def _hosts(flag: str, value: Any) -> tuple[HostEntry, ...]:
    """A name that is given twice counts as two hosts."""
    if not (items := list_items(value)):
        raise InputError(f"{flag} is empty.")
    return tuple(parse_host(item, flag) for item in items)


def _command(flag: str, value: Any) -> str:
    try:
        shlex.split(some_text(flag, value))
    except ValueError as error:
        raise InputError(f"{flag} cannot be read as a command: {error}.") from None
    return str(value)


def _port_range(flag: str, value: Any) -> tuple[int, ...]:
    match = re.fullmatch(r"\s*([0-9]{1,5})\s*[-:]\s*([0-9]{1,5})\s*", str(value))
    if not match or not 0 < int(match[1]) <= int(match[2]) <= _LAST_PORT:
        raise InputError(f"{flag} takes FIRST-LAST, such as 29500-29600, not {value!r}.")
    return int(match[1]), int(match[2])


def _option(parse: Parser[Any], default: Any = None) -> Any:
    return field(default_factory=lambda: default, metadata={"parse": parse})


_framework = choice(FRAMEWORKS, ALIASES)
_RULES_OUT = {
    "steps": ("epochs", "epoch_size", "target_accuracy"),
    "epochs": ("steps",),
    "target_accuracy": ("steps",),
    "batch_size": ("global_batch_size",),
    "global_batch_size": ("batch_size",),
    "hosts": ("hostfile",),
    "hostfile": ("hosts",),
    "devices": ("device_ids",),
    "precision": ("loss_scale",),
}
_LAYOUT_ALIASES = {"nhwc": "channels-last", "nchw": "channels-first"}
_PRECISION_ALIASES = {"amp": "fp16", "float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}


@dataclass(frozen=True, kw_only=True)
class EntryRules:
    """What suites and the old tools need, and no option asks for."""

    # fp32 gives way to tf32 on a card that has it.
    prefers_tf32: bool = False
    # A size such as --seq-len may be meant for the models of another entry.
    shares_sizes: bool = False
    # The most steps in an epoch.
    epoch_steps: int | None = None
    # After which epochs the test data is gone through.
    tests: Tests = "last"


@dataclass(frozen=True, kw_only=True)
class Options:
    """An empty tuple or `None` leaves the choice to the model or the machine."""

    models: tuple[str, ...] = _option(list_of(_model), ())
    framework: tuple[str, ...] = _option(list_of(_framework), ())
    device: Literal["auto", "cpu", "gpu"] = _option(
        choice(("auto", "cpu", "gpu"), {"cuda": "gpu"}), "auto"
    )
    devices: tuple[int | Literal["all"], ...] = _option(
        list_of(word_or("all", count(1, MOST_SLOTS), "all")), ()
    )
    nodes: tuple[int, ...] = _option(list_of(count(1)), ())
    device_ids: tuple[int, ...] | None = _option(list_of(count(0)))
    batch_size: tuple[int, ...] = _option(list_of(count(1)), ())
    global_batch_size: tuple[int, ...] = _option(list_of(count(1)), ())
    precision: tuple[Precision, ...] = _option(
        list_of(choice(typing.get_args(Precision), _PRECISION_ALIASES)), ("fp32",)
    )
    compile: tuple[Compile, ...] = _option(
        list_of(choice(typing.get_args(Compile), {"true": "on", "false": "off"})), ("off",)
    )
    layout: tuple[ImageLayout, ...] = _option(
        list_of(choice(typing.get_args(ImageLayout), _LAYOUT_ALIASES)), ()
    )
    mode: tuple[Mode, ...] = _option(list_of(choice(typing.get_args(Mode))), ("loop",))
    strategy: tuple[Strategy, ...] = _option(list_of(choice(typing.get_args(Strategy))), ())
    servers: int | None = _option(count(1, MOST_SLOTS))
    data: str = _option(word_or(SYNTHETIC, absolute_path, SYNTHETIC), SYNTHETIC)
    steps: int | None = _option(count(1))
    warmup: int | None = _option(count(0))
    repeats: int = _option(count(1, MOST_REPEATS), 3)
    # A fraction.
    error: float | None = _option(parse_percent)
    budget: float | None = _option(parse_seconds)
    epochs: int | None = _option(count(1))
    epoch_size: int | None = _option(count(1))
    shuffle_buffer: int | None = _option(count(0))
    target_accuracy: float | None = _option(positive)
    input_only: bool = _option(switch, False)
    classes: int | None = _option(count(2, 10_000_000))
    image_size: int | None = _option(count(1, 8192))
    seq_len: int | None = _option(count(1, 1_000_000))
    lr: float | None = _option(positive)
    optimizer: str | None = _option(choice(OPTIMIZERS))
    loss_scale: float | None = _option(word_or("dynamic", positive, None))
    seed: int = _option(count(0, 2**63 - 1), 0)
    threads: int | None = _option(count(1, 4096))
    timeout: float | None = _option(positive)
    memory_cap: int | None = _option(parse_size)
    no_tuning: bool = _option(switch, False)
    python: Mapping[str, str] = _option(_interpreters, {})
    hosts: tuple[HostEntry, ...] = _option(_hosts, ())
    hostfile: str | None = _option(absolute_path)
    server_hosts: tuple[HostEntry, ...] = _option(_hosts, ())
    ssh: str = _option(_command, "ssh")
    interface: str | None = _option(some_text)
    ports: tuple[int, ...] | None = _option(_port_range)
    profile: bool = _option(switch, False)
    results: str = _option(some_text, DEFAULT_FOLDER)
    label: str | None = _option(some_text)
    post: str | None = _option(check_url)
    resume: bool = _option(switch, False)
    dry_run: bool = _option(switch, False)
    rules: EntryRules = field(default_factory=EntryRules)


PARSERS: dict[str, Parser[Any]] = {
    option.name: option.metadata["parse"] for option in fields(Options) if option.metadata
}


def parse_options(given: Mapping[str, Any]) -> Options:
    options = Options(**parse_values(given))
    check_together(options)
    return options


def parse_values(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in PARSERS:
            raise unknown_name("option", name, PARSERS)
        if value is not None:
            flag = "model" if name == "models" else f"--{name.replace('_', '-')}"
            values[name] = PARSERS[name](flag, value)
    return values


def overridden(values: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    """Parsed values, less those that the stronger ones replace or rule out."""
    ruled_out = {other for name in stronger for other in _RULES_OUT.get(name, ())}
    if stronger.get("device") == "cpu":
        ruled_out.add("device_ids")
    merged = {name: value for name, value in values.items() if name not in ruled_out}
    pythons = {**values.get("python", {}), **stronger.get("python", {})}
    return {**merged, **stronger, **({"python": pythons} if pythons else {})}


def check_together(options: Options) -> None:
    if options.batch_size and options.global_batch_size:
        raise InputError("give --batch-size or --global-batch-size, not both.")
    if options.hosts and options.hostfile:
        raise InputError("give --hosts or --hostfile, not both.")
    if options.budget and not options.error:
        raise InputError("--budget limits the repeats of --error, so it needs that.")
    if options.steps and options.epochs:
        raise InputError("give --steps or --epochs, not both. --epoch-size shortens an epoch.")
    if options.target_accuracy and (options.steps or options.input_only):
        raise InputError("--target-accuracy trains by epochs, so not with --steps or --input-only.")
    if options.target_accuracy and options.data == SYNTHETIC:
        raise InputError("--target-accuracy needs --data: synthetic labels cannot be learnt.")
    if options.epoch_size and not (options.epochs or options.target_accuracy):
        raise InputError("--epoch-size needs --epochs.")
    if options.shuffle_buffer is not None and options.data == SYNTHETIC:
        raise InputError("--shuffle-buffer needs --data: synthetic data is one repeated batch.")
    if options.loss_scale and "fp16" not in options.precision:
        raise InputError("--loss-scale needs --precision fp16.")
    if options.device_ids and options.device == "cpu":
        raise InputError("--device-ids chooses GPUs, so it cannot go with --device cpu.")
