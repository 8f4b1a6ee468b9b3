"""The options that a command has of its own, and all that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

from trainmark.errors import InputError
from trainmark.options.declarations import OPTIONS
from trainmark.options.option import Option, Topic, declared, on_or_off, option
from trainmark.options.parsers import LAST_PORT
from trainmark.options.values import (
    any_path,
    any_text,
    check_url,
    choice,
    count,
    each_text,
    list_items,
    one_word,
    parse_percent,
    parse_seconds,
    parse_size,
    results_path,
)

EXPORT_FORMATS = (
    *("csv", "json", "markdown", "bencher", "github-action-benchmark", "dllogger", "mlperf"),
)
# Quoted flags. From Python, also their words or keywords.
Side = str | tuple[str, ...] | Mapping[str, Any]


def _argument(metavar: str, help: str, **traits: Any) -> Any:
    return option(any_text, metavar, help, **{"positional": True, "required": True} | traits)


def _folder(metavar: str, help: str, **traits: Any) -> Any:
    return option(results_path, metavar, help, **{"positional": True, "required": True} | traits)


def _words(metavar: str, help: str, **traits: Any) -> Any:
    return option(each_text, metavar, help, repeatable=True, unset=tuple, **traits)


def _text(metavar: str, help: str, **traits: Any) -> Any:
    return option(any_text, metavar, help, **traits)


def _side_options(flag: str, value: Any) -> Side:
    """Read later, when the command is known."""
    if isinstance(value, list | tuple):
        return tuple(one_word(flag, word) for word in value)
    if not isinstance(value, str | Mapping):
        raise InputError(
            f"{flag} takes flags such as '--precision bf16', or keywords such as "
            f"{{'precision': 'bf16'}}, not {value!r}."
        )
    return value


def _budget(default: str, help: str) -> Any:
    return option(parse_seconds, "SECONDS", help, default=default)


def _output(**traits: str) -> Any:
    return option(any_path, "FILE", "Where to write it.", **traits)


@dataclass(frozen=True)
class Printing:
    json: bool = on_or_off("Print one JSON document, and nothing else, to stdout.")


@dataclass(frozen=True)
class _Judging(Printing):
    # A fraction.
    threshold: float = option(
        parse_percent, "PERCENT", "The least difference that matters.", default="5"
    )


@dataclass(frozen=True)
class Comparing(_Judging):
    markdown: bool = on_or_off("Print Markdown, for a pull request.")

    def __post_init__(self) -> None:
        if self.json and self.markdown:
            raise InputError("give --json or --markdown, not both.")


@dataclass(frozen=True)
class AbOptions(Comparing):
    a: Side | None = option(_side_options, "OPTIONS", "The options of A alone, quoted.")
    b: Side | None = option(_side_options, "OPTIONS", "The options of B alone, quoted.")
    budget: float = _budget("110", "The most time for each case.")


@dataclass(frozen=True)
class ExplainOptions(_Judging):
    a: Side | None = option(
        _side_options, "OPTIONS", "The options of A alone, quoted, to explain a difference."
    )
    b: Side | None = option(_side_options, "OPTIONS", "The options of B alone, quoted.")
    budget: float = _budget("120", "The most time for the whole command.")


@dataclass(frozen=True)
class CompareOptions(Comparing):
    base: str = _folder("BASE_DIR", "The results to compare against.")
    new: str = _folder("NEW_DIR", "The results to judge.")
    label: str | None = _text("TEXT", "Take both sides from runs with this label.")
    base_label: str | None = _text("TEXT", "Take the base from runs with this label.")
    new_label: str | None = _text("TEXT", "Take the new side from runs with this label.")
    last: int = option(count(1), "N", "Take the last N runs of each side.", default="1")
    any_hardware: bool = on_or_off("Give verdicts across other hardware too.")


@dataclass(frozen=True)
class TuneOptions(_Judging):
    # As it was given, since Python may give the function itself.
    model: Any = option(
        lambda _, value: value,
        "MODEL",
        "A name from `trainmark list`, hf:NAME, or FILE.py:FUNCTION.",
        positional=True,
        required=True,
    )
    budget: float = _budget("300", "The most time for each framework.")


@dataclass(frozen=True)
class HealthOptions(Printing):
    baseline: str | None = option(any_path, "DIR", "The results of `health` on a sound machine.")
    duration: float | None = option(
        parse_seconds, "SECONDS", "Keep all devices busy for this long, as a soak."
    )
    threshold: float = option(parse_percent, "PERCENT", "How much slower is sick.", default="10")


@dataclass(frozen=True)
class InFolder:
    folder: str | None = _folder("[DIR]", "The same as --results.", required=False)


@dataclass(frozen=True)
class Choosing(InFolder):
    label: str | None = _text("TEXT", "Only runs with this label.")
    framework: tuple[str, ...] = option(
        lambda _, value: tuple(list_items(value)),
        "LIST",
        "Only these frameworks.",
        repeatable=True,
        unset=tuple,
    )
    last: int | None = option(count(1), "N", "Only the last N runs.")


@dataclass(frozen=True)
class ShowOptions(Printing, Choosing):
    pass


@dataclass(frozen=True)
class ReportOptions(Choosing):
    output: str = _output(default="trainmark-report.html")


@dataclass(frozen=True)
class ExportOptions(Choosing):
    format: str = option(
        choice(EXPORT_FORMATS), "NAME", f"{', '.join(EXPORT_FORMATS)}.", default="csv"
    )
    metric: str | None = option(
        choice(("throughput", "costs")),
        "KIND",
        "For github-action-benchmark: throughput or costs.",
        otherwise="throughput",
    )
    output: str | None = _output(otherwise="stdout")


@dataclass(frozen=True)
class _WithToken:
    token: str | None = _text("TEXT", "Better given as TRAINMARK_SERVER_TOKEN.")


@dataclass(frozen=True)
class ServeOptions(_WithToken, InFolder):
    host: str = _text("ADDRESS", "Where to listen.", default="127.0.0.1")
    port: int = option(count(0, LAST_PORT), "N", "0 picks a free one.", default="8765")


@dataclass(frozen=True)
class _ToServer:
    url: str = option(
        lambda _, value: check_url("push", value),
        "URL",
        "The server's address.",
        positional=True,
        required=True,
    )


@dataclass(frozen=True)
class PushOptions(Printing, _WithToken, InFolder, _ToServer):
    pass


@dataclass(frozen=True)
class ManifestOptions:
    scheduler: str = _argument("slurm|kubernetes", "The scheduler.")
    command: tuple[str, ...] = _words("-- COMMAND...", "What the job runs.", positional=True)
    nodes: str | None = _text("LIST", "Hosts.", otherwise="the command's")
    devices: str | None = _text("LIST", "Replicas on each host.", otherwise="the command's")
    servers: str | None = _text("N", "Parameter servers.", otherwise="the command's")
    gpus: int | None = option(count(0), "N", "GPUs on each host.", otherwise="one per replica")
    cpus: int | None = option(count(1), "N", "Cores on each host.", otherwise="all, or no limit")
    memory: int | None = option(
        parse_size, "SIZE", "On each host, such as 64G.", otherwise="all, or no limit"
    )
    time: str | None = _text("HH:MM:SS", "The time limit.")
    partition: str | None = _text("NAME", "Slurm's partition, or Kueue's queue.")
    account: str | None = _text("NAME", "Slurm's account, or the namespace.")
    image: str | None = _text("NAME", "A container image. Slurm needs Pyxis for it.")
    volume: str | None = _text(
        "CLAIM", "Kubernetes: a claim for the results; ReadWriteMany for several pods."
    )
    setup: tuple[str, ...] = _words("LINE", "A shell line to run first.")
    name: str = _text("NAME", "The job's name.", default="trainmark")
    output: str | None = _output(otherwise="stdout")


@dataclass(frozen=True)
class CompatOptions(Printing):
    tool: str = _argument("TOOL", "The old tool.")
    arguments: tuple[str, ...] = _words("[ITS FLAGS]", "As it took them.", positional=True)


@dataclass(frozen=True)
class DataShowOptions(Printing):
    path: str = _argument("PATH", "What you would give to --data.")


@dataclass(frozen=True)
class PackOptions(Printing):
    source: str = _argument("SRC", "Any image data set.")
    destination: str = _argument("DST", "A new or empty folder.")
    shards: int | None = option(
        count(1), "N", "Training shards.", otherwise="one per 1,250 samples"
    )
    seed: int = option(count(0), "N", "For the order of the samples.", default="0")


OWN_OPTIONS: Mapping[str, type] = {
    "run": Printing,
    "verify": Printing,
    "ab": AbOptions,
    "explain": ExplainOptions,
    "compare": CompareOptions,
    "tune": TuneOptions,
    "health": HealthOptions,
    "show": ShowOptions,
    "report": ReportOptions,
    "export": ExportOptions,
    "serve": ServeOptions,
    "push": PushOptions,
    "list": Printing,
    "doctor": Printing,
    "manifest": ManifestOptions,
    "compat": CompatOptions,
    "data show": DataShowOptions,
    "data pack": PackOptions,
}

_CANDIDATES = {"help": "Try only these.", "default": None, "otherwise": ""}
# Where a shared option means something else to a command.
_VARIANTS: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "verify": {"batch_size": {"otherwise": "4"}},
    "health": {
        "repeats": {"default": "2"},
        "devices": {"otherwise": "all"},
        "framework": {"otherwise": "the first that is found"},
    },
    "explain": {"framework": {"otherwise": "the first that is found"}},
    "tune": {
        **dict.fromkeys(("batch_size", "precision", "compile", "layout"), _CANDIDATES),
        **dict.fromkeys(("strategy", "shard_size", "tensor_parallel", "recompute"), _CANDIDATES),
        "accumulate": _CANDIDATES | {"otherwise": "1, or what makes up --global-batch-size"},
        "global_batch_size": {"help": "Hold the samples of an update, and search --accumulate."},
        "memory_cap": {"otherwise": "on a CPU, half of what is free"},
    },
}
# `explain` takes the other options of `ab`.
_NOT_OF_EXPLAIN = ("epochs", "epoch_size", "target_accuracy", "input_only", "post", "dry_run")


def shared_options(command: str) -> dict[str, Option]:
    """Those of `run` that the command takes."""
    topics, variants = get_args(Topic), _VARIANTS.get(command, {})
    return {
        each.name: replace(each, **variants.get(each.name, {}))
        for each in sorted(OPTIONS.values(), key=lambda each: topics.index(each.topic))
        if command in ("run", *each.commands.split())
        or (command == "compat" and not each.positional)
        or (
            command == "explain"
            and "ab" in each.commands.split()
            and each.name not in _NOT_OF_EXPLAIN
        )
    }


def options_of(command: str) -> dict[str, Option]:
    """In the order of its help."""
    own = sorted(declared(OWN_OPTIONS[command]).values(), key=lambda each: each.name == "json")
    shared = shared_options(command).values()
    ordered = [*shared, *own] if OWN_OPTIONS[command] is Printing else [*own, *shared]
    return {each.name: each for each in ordered}


def split_given(command: str, given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The command's own options, parsed. Then those of `run`, as they were given."""
    own, variants = declared(OWN_OPTIONS[command]), _VARIANTS.get(command, {})
    parsed = {name: own[name].parse(value) for name, value in given.items() if name in own}
    shared = {name: each["default"] for name, each in variants.items() if each.get("default")}
    shared |= {name: value for name, value in given.items() if name not in own}
    return OWN_OPTIONS[command](**parsed), shared
