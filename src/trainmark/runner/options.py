"""Options from any front end, as text or as values, checked and given their types."""

import math
import os
import re
import shlex
import shutil
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from trainmark.backends.catalog import ALIASES, FRAMEWORKS
from trainmark.case import SYNTHETIC, Compile, Mode, Precision, Strategy
from trainmark.errors import InputError, unknown_name
from trainmark.launch.hostfile import MOST_SLOTS, HostEntry, parse_host
from trainmark.models.catalog import MODELS
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.own import is_own
from trainmark.store import DEFAULT_FOLDER

T = TypeVar("T")
# From the option's flag, for messages, and the value given.
Parser = Callable[[str, Any], T]

_LARGEST_COUNT = 2**31 - 1
_LARGEST_FLOAT32 = 3.4e38
_LAST_PORT = 65_535


def _choice(names: Iterable[str], aliases: Mapping[str, str] | None = None) -> Parser[str]:
    def parse(flag: str, value: Any) -> str:
        name = str(value).strip().lower()
        name = (aliases or {}).get(name, name)
        if name not in names:
            raise unknown_name(flag, value, names)
        return name

    return parse


def _count(lowest: int, highest: int = _LARGEST_COUNT) -> Parser[int]:
    def parse(flag: str, value: Any) -> int:
        try:
            number = int(str(value))
        except ValueError:
            raise InputError(f"{flag} takes a whole number, not {value!r}.") from None
        if number < lowest:
            raise InputError(f"{flag} must be at least {lowest}, not {number}.")
        if number > highest:
            raise InputError(f"{flag} must be at most {highest}, not {number}.")
        return number

    return parse


def _positive(flag: str, value: Any) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number <= _LARGEST_FLOAT32:
        raise InputError(
            f"{flag} takes a number above 0 and up to {_LARGEST_FLOAT32}, not {value!r}."
        )
    return number


def _items(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [item for part in value for item in _items(part)]
    return [item.strip() for item in str(value).split(",") if item.strip()]


def _list_of(parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    def parse(flag: str, value: Any) -> tuple[T, ...]:
        items = _items(value)
        if not items:
            raise InputError(f"{flag} is empty.")
        return tuple(dict.fromkeys(parse_item(flag, item) for item in items))

    return parse


def _word_or(word: str, parse_other: Parser[T], meaning: Any) -> Parser[Any]:
    return lambda flag, value: (
        meaning if str(value).strip().lower() == word else parse_other(flag, value)
    )


def _switch(flag: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{flag} takes True or False, not {value!r}.")
    return value


def _text(flag: str, value: Any) -> str:
    text = str(value)
    if not text.strip():
        raise InputError(f"{flag} is empty.")
    return text


def _absolute_path(flag: str, value: Any) -> str:
    # Links are kept: following a virtual environment's `python` would leave the environment.
    return os.path.abspath(os.path.expanduser(_text(flag, value)))  # noqa: PTH100, PTH111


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
        location = Path(_absolute_path(flag, on_path or path))
        interpreters[framework] = str(location / "bin/python" if location.is_dir() else location)
    return interpreters


def _model(flag: str, value: Any) -> str:
    name = str(value).strip()
    if is_own(name):
        return name
    if name.endswith(".py"):
        raise InputError(f"name the function that makes the model: {name}:FUNCTION.")
    return _choice(MODELS)(flag, name)


def _hosts(flag: str, value: Any) -> tuple[HostEntry, ...]:
    """A name that is given twice counts as two hosts."""
    if not (items := _items(value)):
        raise InputError(f"{flag} is empty.")
    return tuple(parse_host(item, flag) for item in items)


def _command(flag: str, value: Any) -> str:
    try:
        shlex.split(_text(flag, value))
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


_framework = _choice(FRAMEWORKS, ALIASES)
_PRECISION_ALIASES = {"amp": "fp16", "float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """An empty tuple or `None` leaves the choice to the model or the machine."""

    models: tuple[str, ...] = _option(_list_of(_model), ())
    framework: tuple[str, ...] = _option(_list_of(_framework), ())
    device: Literal["auto", "cpu", "gpu"] = _option(
        _choice(("auto", "cpu", "gpu"), {"cuda": "gpu"}), "auto"
    )
    devices: tuple[int | Literal["all"], ...] = _option(
        _list_of(_word_or("all", _count(1, MOST_SLOTS), "all")), ()
    )
    nodes: tuple[int, ...] = _option(_list_of(_count(1)), ())
    device_ids: tuple[int, ...] | None = _option(_list_of(_count(0)))
    batch_size: tuple[int, ...] = _option(_list_of(_count(1)), ())
    global_batch_size: tuple[int, ...] = _option(_list_of(_count(1)), ())
    precision: tuple[Precision, ...] = _option(
        _list_of(_choice(typing.get_args(Precision), _PRECISION_ALIASES)), ("fp32",)
    )
    compile: tuple[Compile, ...] = _option(
        _list_of(_choice(typing.get_args(Compile), {"true": "on", "false": "off"})), ("off",)
    )
    mode: tuple[Mode, ...] = _option(_list_of(_choice(typing.get_args(Mode))), ("loop",))
    strategy: tuple[Strategy, ...] = _option(_list_of(_choice(typing.get_args(Strategy))), ())
    servers: int | None = _option(_count(1, MOST_SLOTS))
    data: str = _option(_word_or(SYNTHETIC, _absolute_path, SYNTHETIC), SYNTHETIC)
    steps: int | None = _option(_count(1))
    warmup: int | None = _option(_count(0))
    repeats: int = _option(_count(1, 10_000), 3)
    epochs: int | None = _option(_count(1))
    epoch_size: int | None = _option(_count(1))
    shuffle_buffer: int | None = _option(_count(0))
    target_accuracy: float | None = _option(_positive)
    input_only: bool = _option(_switch, False)
    classes: int | None = _option(_count(2, 10_000_000))
    image_size: int | None = _option(_count(1, 8192))
    seq_len: int | None = _option(_count(1, 1_000_000))
    lr: float | None = _option(_positive)
    optimizer: str | None = _option(_choice(OPTIMIZERS))
    loss_scale: float | None = _option(_word_or("dynamic", _positive, None))
    seed: int = _option(_count(0, 2**63 - 1), 0)
    threads: int | None = _option(_count(1, 4096))
    timeout: float | None = _option(_positive)
    no_tuning: bool = _option(_switch, False)
    python: Mapping[str, str] = _option(_interpreters, {})
    hosts: tuple[HostEntry, ...] = _option(_hosts, ())
    hostfile: str | None = _option(_absolute_path)
    server_hosts: tuple[HostEntry, ...] = _option(_hosts, ())
    ssh: str = _option(_command, "ssh")
    interface: str | None = _option(_text)
    ports: tuple[int, ...] | None = _option(_port_range)
    profile: bool = _option(_switch, False)
    results: str = _option(_text, DEFAULT_FOLDER)
    label: str | None = _option(_text)
    resume: bool = _option(_switch, False)
    dry_run: bool = _option(_switch, False)


def parse_options(given: Mapping[str, Any]) -> Options:
    parsers = {option.name: option.metadata["parse"] for option in fields(Options)}
    values = {}
    for name, value in given.items():
        if name not in parsers:
            raise unknown_name("option", name, parsers)
        if value is not None:
            flag = "model" if name == "models" else f"--{name.replace('_', '-')}"
            values[name] = parsers[name](flag, value)
    options = Options(**values)
    _check_together(options)
    return options


def parse_count(flag: str, value: Any, lowest: int) -> int:
    return _count(lowest)(flag, value)


def _check_together(options: Options) -> None:
    if options.batch_size and options.global_batch_size:
        raise InputError("give --batch-size or --global-batch-size, not both.")
    if options.hosts and options.hostfile:
        raise InputError("give --hosts or --hostfile, not both.")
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
