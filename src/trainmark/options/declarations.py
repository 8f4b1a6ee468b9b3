"""The options of `run`, which the other measuring commands share.

To add one, declare it here. If it decides the work, give `Case` a field of the same name.
"""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from trainmark.options import parsers
from trainmark.options.assignments import ParameterLists, assignments_text, parse_assignments
from trainmark.options.option import Label, declared, on_or_off, option
from trainmark.options.values import (
    absolute_path,
    check_url,
    choice,
    count,
    list_of,
    parse_percent,
    parse_price,
    parse_seconds,
    parse_size,
    percent_text,
    positive,
    size_text,
    some_folder,
    some_text,
    word_or,
)
from trainmark.schema.case import SYNTHETIC, Case, Compile, Device, ImageLayout, Mode, Recompute
from trainmark.schema.command import command_text
from trainmark.schema.traits import Precision, Strategy

if TYPE_CHECKING:
    from trainmark.launch.hostfile import HostEntry

Tests = Literal["last", "each", "never"]

DEFAULT_FOLDER = "trainmark-results"
MOST_REPEATS = 10_000
_PRECISION_ALIASES = {
    "amp": "fp16",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float8": "fp8",
}


def _says(
    name: str, text: str | Callable[[Any], str], unless: object = None, **shown: Any
) -> Label:
    """The case's field in that template. No words where it is None, or `unless`."""
    words = text.format if isinstance(text, str) else text
    return Label(
        lambda case: "" if (value := getattr(case, name)) in (None, unless) else words(value),
        **shown,
    )


def _counted(noun: str) -> Callable[[int], str]:
    return lambda number: f"{number:,} {noun}{'' if number == 1 else 's'}"


def _batch_label(case: Case) -> str:
    return f"{'' if case.scaling == 'weak' else 'global '}batch {case.batching.requested}"


def _compile_label(case: Case) -> str:
    return "compiled" * (case.compile == "on" and not parsers.always_compiles(case.framework))


def _epochs_label(case: Case) -> str:
    limit = "at most " if case.target_accuracy else ""
    return limit + _counted("epoch")(case.epochs) if case.epochs else ""


def _ids_label(case: Case, noun: str) -> str:
    return f"{noun} {','.join(map(str, case.device_ids))}" if case.device_ids else ""


_UNLABELLED = Label(lambda case: "")
_ONLY_WHERE_IT_DIFFERS = {"in_heading": False, "in_history": False}


@dataclass(frozen=True)
class Scored:
    """An entry of a suite that gives a score."""

    name: str
    version: int
    # It runs only on this kind of device.
    device: Device
    # The options that the user gave other values than the suite's.
    changed: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class EntryRules:
    """What suites and the old tools need, and no option asks for."""

    # fp32 gives way to tf32 on a card that has it.
    prefers_tf32: bool = False
    # A size such as --seq-len may be meant for the models of another entry.
    shares_sizes: bool = False
    # A case for more hosts or GPUs than there are is unsupported, and the others still run.
    skips_what_is_lacking: bool = False
    # The most steps in an epoch.
    epoch_steps: int | None = None
    # After which epochs the test data is gone through.
    tests: Tests = "last"
    scored: Scored | None = None


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Options:
    """An empty tuple or `None` leaves the choice to the model or the machine.

    Labels stand in this order in the names that trackers keep, so the order must not change.
    """

    models: tuple[str, ...] = option(
        parsers.model, "[MODELS]",
        "Names from `trainmark list`, hf:NAME, FILE.py:FUNCTION, or a suite file.",
        topic="work", sweeps=True, positional=True, commands="ab health verify",
        suite_aliases=("model",), read_case=lambda case: case.model, label=_UNLABELLED,
    )
    framework: tuple[str, ...] = option(
        parsers.framework, "LIST", "torch, tensorflow, jax or paddle.",
        topic="work", otherwise="all that are found", sweeps=True,
        commands="ab doctor health tune verify", suite_aliases=("frameworks",), label=_UNLABELLED,
    )
    device: Literal["auto", "cpu", "gpu"] = option(
        choice(("auto", "cpu", "gpu"), {"cuda": "gpu"}), "KIND",
        "cpu, gpu, or auto, which takes a GPU if the framework finds one.",
        topic="place", default="auto", label=_says("device", "{}"), printed=True,
    )
    nodes: tuple[int, ...] = option(
        count(1), "LIST", "How many of the hosts to use.",
        topic="place", otherwise="all", sweeps=True, commands="ab verify",
        label=_says("nodes", _counted("host")), printed=False,  # The printed hosts tell it.
    )
    devices: tuple[int | Literal["all"], ...] = option(
        word_or("all", parsers.slots, "all"), "LIST", "Devices on each host, or all.",
        topic="place", otherwise="1, or the host's slots", sweeps=True,
        label=_says("devices", _counted("device")),
    )
    threads: int | None = option(
        count(1, 4096), "N", "CPU threads of each replica, and workers of its image loader.",
        topic="place", otherwise="its share of the cores",
        label=_says("threads", _counted("thread"), in_history=False),
    )
    batch_size: tuple[int, ...] = option(
        count(1), "LIST", "Samples per device. Devices under --tensor-parallel share theirs.",
        topic="work", otherwise="the model's", sweeps=True, suite_aliases=("batch_sizes",),
        label=Label(_batch_label), printed=lambda case: case.scaling == "weak",
    )
    global_batch_size: tuple[int, ...] = option(
        count(1), "LIST", "Samples over all devices. It must divide among them.",
        topic="work", sweeps=True, commands="ab tune",
        label=_UNLABELLED, printed=lambda case: case.scaling == "strong",
    )
    precision: tuple[Precision, ...] = option(
        choice(get_args(Precision), _PRECISION_ALIASES), "LIST",
        f"{', '.join(get_args(Precision))}. amp means fp16.",
        topic="work", default="fp32", sweeps=True, commands="ab health tune",
        suite_aliases=("precisions",), label=_says("precision", "{}"),
    )
    loss_scale: float | None = option(
        word_or("dynamic", positive, None), "SCALE", "For fp16: dynamic, or a fixed number.",
        topic="work", default="dynamic", commands="ab",
        label=_says("loss_scale", "loss scale {:.12g}", **_ONLY_WHERE_IT_DIFFERS),
    )
    compile: tuple[Compile, ...] = option(
        choice(get_args(Compile), {"true": "on", "false": "off"}), "LIST",
        "off or on. JAX always compiles.",
        topic="work", default="off", sweeps=True, label=Label(_compile_label),
    )
    layout: tuple[ImageLayout, ...] = option(
        choice(get_args(ImageLayout), {"nhwc": "channels-last", "nchw": "channels-first"}), "LIST",
        "Of images in memory: channels-last or channels-first.",
        topic="work", otherwise="as tuned", sweeps=True,
        suite_aliases=("layouts",), label=_says("layout", "{}"),
    )
    mode: tuple[Mode, ...] = option(
        choice(get_args(Mode)), "LIST", "loop, or fit, which is Keras's and needs TensorFlow.",
        topic="work", default="loop", sweeps=True, commands="ab verify",
        suite_aliases=("modes",), label=_says("mode", "{}", unless="loop"),
    )
    strategy: tuple[Strategy, ...] = option(
        choice(get_args(Strategy)), "LIST",
        f"How replicas train together: {', '.join(get_args(Strategy))}.",
        topic="place", otherwise="allreduce", sweeps=True, commands="ab tune verify",
        suite_aliases=("strategies",), label=_says("strategy", "{}", unless="allreduce"),
    )
    servers: int | None = option(
        parsers.slots, "N", "Parameter servers, for ps and ps-async.",
        topic="place", otherwise="1", commands="ab verify",
        label=_says("servers", _counted("server"), unless=0),
    )
    optimizer: str | None = option(
        parsers.optimizer, "NAME", "sgd, momentum, adam or adamw.",
        topic="work", otherwise="the model's", commands="ab tune verify",
        label=_says("optimizer", "{}", in_heading=False),
        printed=lambda case: case.optimizer != "own",
    )
    lr: float | None = option(
        positive, "RATE", "The learning rate.",
        topic="work", otherwise="the model's", commands="ab tune verify",
        label=_says("lr", "lr {:g}", in_heading=False),
    )
    seed: int = option(
        count(0, 2**63 - 1), "N", "For weights, batches, their order and augmentation.",
        topic="work", default="0", commands="ab tune verify",
        label=_says("seed", "seed {}", in_heading=False),
    )
    classes: int | None = option(
        count(2, 10_000_000), "N", "The model's outputs, or the size of its vocabulary.",
        topic="data", otherwise="the data's, or the model's", commands="ab tune verify",
        label=_says("classes", "{} classes"),
    )
    device_ids: tuple[int, ...] | None = option(
        list_of(count(0)), "LIST", "Which GPUs, counted within the visible ones.",
        topic="place", otherwise="from 0", repeatable=True,
        label=Label(
            # `health` numbers a CPU's replicas too.
            lambda case: _ids_label(case, "GPU" if case.device == "gpu" else "replica"),
            history_text=lambda case: _ids_label(case, "GPU"),
        ),
        printed=lambda case: case.device == "gpu" and bool(case.device_ids),
    )
    steps: int | None = option(
        count(1), "N", "Timed steps in each repeat.",
        topic="timing", otherwise="about 3 s of them, or 9 s on a GPU", commands="ab",
        label=_says("steps", _counted("step"), **_ONLY_WHERE_IT_DIFFERS),
    )
    warmup: int | None = option(
        count(0), "N", "Untimed steps, after the first step of each batch shape.",
        topic="timing", otherwise="until steady", commands="ab",
        label=_says("warmup", "warm-up {}", **_ONLY_WHERE_IT_DIFFERS),
    )
    no_tuning: bool = on_or_off(
        "Use the framework's own default settings, in place of the tuned ones.",
        topic="work", read_case=lambda case: not case.tuning,
        label=_says("tuning", "untuned", unless=True),
    )
    epochs: int | None = option(
        count(1), "N", "Time whole epochs in place of --steps, and then test on real data.",
        topic="timing", commands="ab",
        label=Label(
            _epochs_label, in_heading=lambda case: not case.target_accuracy,
            history_text=lambda case: "" if case.target_accuracy else _epochs_label(case),
        ),
    )
    epoch_size: int | None = option(
        count(1), "N", "Samples in an epoch.",
        topic="timing", otherwise="all", commands="ab",
        label=_says("epoch_size", "epoch size {}", **_ONLY_WHERE_IT_DIFFERS),
    )
    target_accuracy: float | None = option(
        positive, "X",
        "Time the epochs until this accuracy (a fraction), or this perplexity for a language "
        "model. It trains for --epochs at most, or else 30.",
        topic="timing", commands="ab", label=_says("target_accuracy", "target {:g}"),
    )
    image_size: int | None = option(
        count(1, 8192), "PIXELS", "The side of an image.",
        topic="data", otherwise="the data's, or the model's", label=_says("image_size", "{} px"),
    )
    seq_len: int | None = option(
        count(1, 1_000_000), "N", "The longest sequence, in tokens.",
        topic="data", otherwise="the model's", label=_says("seq_len", "length {}"),
    )
    input_only: bool = on_or_off(
        "Time the input pipeline, with no training.",
        topic="data", commands="ab", label=_says("input_only", "input only", unless=False),
    )
    data: str = option(
        word_or(SYNTHETIC, absolute_path, SYNTHETIC), "PATH",
        "A data set of images or text, or synthetic.",
        topic="data", default=SYNTHETIC, commands="ab health tune", is_path=True,
        label=_says("data", "{}", unless=SYNTHETIC),
    )
    shuffle_buffer: int | None = option(
        count(0), "N", "No sample moves this far from its place. 0 keeps the stored order.",
        topic="data", otherwise="the whole set", commands="ab",
        label=_says("shuffle_buffer", "shuffle buffer {}", **_ONLY_WHERE_IT_DIFFERS),
    )
    set: ParameterLists = option(
        parse_assignments, "NAME=VALUES",
        "A parameter of your function, or {NAME} in your command. Several values make a sweep.",
        topic="work", unset=ParameterLists, repeatable=True, to_text=assignments_text,
        label=_says("set", lambda chosen: assignments_text(chosen, " ")),
    )
    command: tuple[str, ...] | None = option(
        parsers.words, "[-- COMMAND...]", "Your own training command, measured as it is.",
        topic="work", positional=True, trailing=True, repeatable=True, commands="ab explain",
        in_suite="never", to_text=shlex.join,
        label=_says("command", command_text, in_heading=False),
    )
    step_function: str | None = option(
        some_text, "NAME", "For a command: the function whose every call is one update.",
        topic="work", otherwise="the optimizer's step", commands="ab explain",
        label=_says("step_function", "step function {}"),
    )
    samples_per_step: int | None = option(
        count(1), "N", "For a command: the samples of one update, over all its ranks.",
        topic="work", otherwise="counted", commands="ab explain",
        label=_says("samples_per_step", "{} samples a step", in_heading=False),
    )
    revision: str | None = option(
        some_text, "REV", "Run your own code as it was at this git revision.",
        topic="work", otherwise="your working tree", commands="ab explain",
    )
    layers: int | None = option(
        count(1), "N", "Only the first N blocks of a transformer.",
        topic="work", otherwise="all", commands="ab tune verify",
        label=_says("layers", _counted("layer")),
    )
    accumulate: tuple[int, ...] = option(
        count(1, 65_536), "LIST", "Micro-batches of --batch-size to each update.",
        topic="work", default="1", sweeps=True, commands="ab tune verify",
        label=_says("accumulate", "accumulate {}", unless=1),
    )
    recompute: tuple[Recompute, ...] = option(
        choice(get_args(Recompute), {"false": "off"}), "LIST",
        "Work a transformer's activations out again, to save memory: off, selective or full.",
        topic="work", default="off", sweeps=True, commands="ab tune verify",
        label=_says("recompute", "recompute {}", unless="off"),
    )
    shard_size: tuple[int, ...] = option(
        count(1), "LIST", "For fsdp: the replicas that share out one copy of the weights.",
        topic="place", otherwise="all", sweeps=True, commands="ab tune verify",
        label=_says("shard_size", "shard size {}"),
    )
    tensor_parallel: tuple[int, ...] = option(
        count(1), "LIST", "Devices that split each layer of one replica among them.",
        topic="place", default="1", sweeps=True, commands="ab tune verify",
        label=_says("tensor_parallel", "tensor parallel {}", unless=1),
    )
    repeats: int = option(
        count(1, MOST_REPEATS), "N", "Fresh processes for each case.",
        topic="timing", default="3", commands="health",
    )
    # A fraction.
    error: float | None = option(
        parse_percent, "PERCENT",
        "Repeat until the 95% interval is this narrow. It starts with --repeats, or 5 at least.",
        topic="timing", commands="", to_text=percent_text,
    )
    budget: float | None = option(
        parse_seconds, "SECONDS", "The most time for each case under --error, such as 90s or 10m.",
        topic="timing", otherwise="600", commands="",
    )
    timeout: float | None = option(
        positive, "SECONDS", "End a worker that makes no progress for this long.",
        topic="timing", otherwise="600 to start, 120 for a window",
        commands="ab doctor health tune verify", in_suite="top",
    )
    memory_cap: int | None = option(
        parse_size, "SIZE", "A worker whose resident memory passes this, such as 8G, is oom.",
        topic="place", commands="ab tune", to_text=size_text,
    )
    price: float | None = option(
        parse_price, "DOLLARS",
        "Of one GPU for an hour, or of the machine on a CPU. It adds the cost of training.",
        topic="place", commands="ab",
    )
    python: Mapping[str, str] = option(
        parsers.interpreters, "FRAMEWORK=PATH", "Run that framework in another environment.",
        topic="place", unset=dict, repeatable=True, commands="ab doctor health tune verify",
        in_suite="top", to_text=lambda paths: "=".join(*paths.items()),
    )
    hosts: tuple["HostEntry", ...] = option(
        parsers.hosts, "HOST,...", "Train on these, through SSH. HOST:N has N devices.",
        topic="place", otherwise="this machine", unset=tuple, repeatable=True,
        commands="ab health verify", in_suite="top", to_text=parsers.host_names,
    )
    hostfile: str | None = option(
        absolute_path, "FILE", "The hosts, one to a line.",
        topic="place", commands="ab health verify", in_suite="top", is_path=True,
        printed=False,  # Its hosts are.
    )
    server_hosts: tuple["HostEntry", ...] = option(
        parsers.hosts, "HOST,...", "Hosts for the parameter servers.",
        topic="place", otherwise="the trainers'", unset=tuple, repeatable=True,
        commands="ab verify", in_suite="top", to_text=parsers.host_names,
    )
    # A file may neither name a command nor choose where things go.
    # Records keep user@host, but never this command.
    ssh: str = option(
        parsers.command, "COMMAND", "The command that reaches a host, such as 'ssh -p 2222'.",
        topic="place", default="ssh", commands="ab health verify", in_suite="never", printed=False,
    )
    interface: str | None = option(
        some_text, "NAME", "The network interface between the hosts.",
        topic="place", otherwise="one that they all reach", commands="ab health verify",
    )
    ports: tuple[int, ...] | None = option(
        parsers.port_range, "FIRST-LAST", "The ports at which ranks may meet.",
        topic="place", otherwise="any free port", commands="ab health verify",
        to_text=lambda ports: "-".join(map(str, ports)),
    )
    results: str = option(
        some_folder, "DIR", "The results folder.",
        default=DEFAULT_FOLDER, commands="ab export health push report serve show tune",
        in_suite="never", printed=False,
    )
    label: str | None = option(
        some_text, "TEXT", "A name for the run.",
        commands="ab health tune", in_suite="top", printed=False,
    )
    post: str | None = option(
        check_url, "URL", "Also send the results to this server.",
        commands="ab", in_suite="never", printed=False,
    )
    profile: bool = on_or_off(
        "Save the framework's own trace of a few untimed steps.",
        commands="", in_suite="top", printed=False,
    )
    resume: bool = on_or_off(
        "Run only the repeats that are not stored yet.",
        commands="", in_suite="top", printed=False,
    )
    dry_run: bool = on_or_off(
        "List the cases, and run nothing.",
        commands="ab", in_suite="never", printed=False,
    )
    rules: EntryRules = field(default_factory=EntryRules)
# fmt: on


OPTIONS = declared(Options)
LABELS = {
    name: each.label or Label(each.plain_label) for name, each in OPTIONS.items() if each.in_case
}
