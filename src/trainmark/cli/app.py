"""The commands and their flags. Their work is imported late, so that help appears at once."""

import inspect
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from trainmark.cli import flags
from trainmark.errors import CaseError, InputError
from trainmark.version import VERSION

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trainmark {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Measure how fast this machine trains neural networks in PyTorch, TensorFlow, JAX and
    PaddlePaddle. Start with `trainmark run`.
    """


def _command(
    parent: typer.Typer, name: str, work: str, text: str, taken: dict[str, Any], **settings: bool
) -> None:
    """`work` names the function that does it, as MODULE.FUNCTION of this package."""

    def perform(**arguments: Any) -> None:
        _perform(work, arguments)

    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(key, kind, default=flags.default_of(flag), annotation=flag)
        for key, flag in taken.items()
    ]
    vars(perform)["__signature__"] = inspect.Signature(parameters)
    perform.__annotations__ = taken
    parent.command(name, help=inspect.cleandoc(text), context_settings=settings)(perform)


_command(
    app,
    "run",
    "run.run",
    """Measure training speed: of models, a suite, or with neither a quick tour.

    MODELS and each LIST take commas, and the run is their product:
    trainmark run lenet,resnet20 --framework torch,jax --batch-size 32,64
    """,
    flags.named("models") | flags.RUN,
)
_command(
    app,
    "verify",
    "run.verify",
    """Prove that every framework does the same work.

    Trains each model (default: all) for a few steps at batch 4, and compares losses and weights
    with a float64 reference.
    """,
    flags.named("models") | flags.VERIFY,
)
_command(
    app,
    "ab",
    "comparisons.ab",
    """Race A against B in alternating turns.

    trainmark ab resnet20 --framework torch --a "--precision fp32" --b "--precision bf16"
    """,
    flags.named("models a b threshold budget markdown")
    | flags.without(flags.RUN, "repeats error budget resume profile dry_run post"),
)
_command(
    app,
    "compare",
    "comparisons.compare",
    "Gate new results against a base. Exits with 1 on a regression, and 3 if inconclusive.",
    flags.named("base new threshold label base_label new_label last any_hardware markdown json"),
)
_command(
    app,
    "tune",
    "tune.tune",
    """Find the fastest batch, precision, compiler mode and layout, and the largest batch that fits.

    trainmark tune resnet20 --framework torch --budget 5m
    """,
    flags.TUNE,
)
_command(
    app,
    "health",
    "health.health",
    "Find the slow device or host. Exits with 1 if there is one.",
    flags.named("models baseline duration")
    | {"threshold": flags.Shortfall}
    | flags.named(
        "framework device devices device_ids batch_size precision compile image_size seq_len "
        "threads repeats timeout no_tuning python hosts hostfile ssh interface ports results "
        "label json"
    ),
)
_command(app, "show", "stored.show", "Print stored results.", flags.STORED | flags.named("json"))
_command(
    app,
    "report",
    "stored.report",
    "Write stored results as one HTML file that works offline.",
    flags.STORED | {"output": flags.ReportFile},
)
_command(
    app,
    "export",
    "stored.export",
    "Write stored results for other tools.",
    flags.STORED | flags.named("format metric output"),
)
_command(
    app,
    "serve",
    "server.serve",
    "Serve a results folder to a team, and accept pushes.",
    flags.named("folder results host port token"),
)
_command(
    app,
    "push",
    "server.push",
    "Send stored records to a server. Sending one again does no harm.",
    flags.named("url folder results token json"),
)
_command(
    app, "list", "commands.list_models", "List the built-in models and suites.", flags.named("json")
)
_command(
    app,
    "doctor",
    "commands.doctor",
    "Show the frameworks, devices and sensors found, and what to fix.",
    flags.named("framework python timeout json"),
)
_command(
    app,
    "manifest",
    "manifest.manifest",
    """Write an sbatch script or a Kubernetes Job that runs a trainmark command.

    trainmark manifest slurm --partition gpu -- run resnet50 --nodes 1,2,4 --devices 8
    """,
    flags.named("scheduler command")
    | {"nodes": flags.JobNodes, "devices": flags.JobDevices}
    | flags.named("servers gpus cpus memory time partition account image volume setup name output"),
    ignore_unknown_options=True,
)
_command(
    app,
    "compat",
    "compat.compat",
    """Run with the flags and output of a tool that trainmark replaces.

    TOOL is tensorflow-benchmark, nvidia, nvidia-perf, dlbench or fluid. trainmark's own options go
    before it, and win: trainmark compat --device cpu --steps 5 fluid --model mnist
    """,
    flags.named("tool arguments") | flags.RUN,
    allow_interspersed_args=False,
)

data_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Prepare data sets.")
app.add_typer(data_app, name="data")
_command(
    data_app,
    "pack",
    "commands.pack",
    "Write an image data set as shuffled TFRecord shards.",
    flags.named("source destination shards seed json"),
)


def command_names() -> list[str]:
    return list(_commands())


def read_flags(words: list[str]) -> dict[str, Any]:
    """Every flag of the command that these words make, with its value. Nothing is run."""
    command = _commands()[words[0]]
    try:
        return dict(command.make_context(words[0], words[1:]).params)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its parser's errors.
            raise
        raise InputError(f"in `{words[0]}`: {error.format_message()}") from None


def _commands() -> dict[str, Any]:
    root: Any = typer.main.get_command(app)
    return dict(root.commands)


def _perform(command: str, arguments: dict[str, Any]) -> NoReturn:
    given = {name: value for name, value in arguments.items() if value not in (None, [], False)}
    as_json = given.pop("json", False)
    # Also where the shell started this process with SIGINT ignored, as it does for `&`.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        module, _, function = command.partition(".")
        status = getattr(import_module(f"trainmark.cli.{module}"), function)(given, as_json)
        sys.stdout.flush()
    except InputError as error:
        print(f"trainmark: {error}", file=sys.stderr)
        status = BAD_INPUT
    except CaseError as error:  # A launcher's ranks did not meet, or lost each other.
        print(f"trainmark: {error}.", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        print("trainmark: interrupted", file=sys.stderr)
        status = INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    raise typer.Exit(status)


def main() -> None:
    app(prog_name="trainmark")
