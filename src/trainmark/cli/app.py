"""The commands. Their flags and their work are imported late, so that help appears at once."""

import gc
import inspect
import os
import signal
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated, Any, NoReturn, cast

import typer

from trainmark.api.parser import Parser
from trainmark.cli.exit_status import BAD_INPUT, FAILED, INTERRUPTED
from trainmark.errors import CaseError, InputError, unknown_name
from trainmark.version import VERSION

# Each has a module of its name in this package, and its options in options/commands.py.
_COMMANDS = {
    "run": """Measure training speed: of models, a suite, your own command, or a quick tour.

        trainmark run --steps 50 -- python train.py --epochs 3

        MODELS and each LIST take commas, and the run is their product:
        trainmark run lenet,resnet20 --framework torch,jax --batch-size 32,64
        """,
    "verify": """Prove that every framework does the same work.

        Trains each model (default: all) for a few steps at batch 4, and compares losses and
        weights with a float64 reference.
        """,
    "ab": """Race A against B in alternating turns.

        trainmark ab resnet20 --framework torch --a "--precision fp32" --b "--precision bf16"
        """,
    "explain": """Say where a step's time goes, and race the changes that might shorten it.

        trainmark explain -- python train.py

        With --a and --b, it says which phase, operator and line account for their difference.
        """,
    "compare": """Gate new results against a base. Exits with 1 on a regression, and 3 if
        inconclusive.
        """,
    "tune": """Find the fastest batch, precision, compiler mode and layout, and the largest batch
        that fits.

        trainmark tune resnet20 --framework torch --budget 5m
        """,
    "health": "Check each device and link, and store a verdict. Exits with 1 on a problem.",
    "show": "Print stored results.",
    "report": "Write stored results as one HTML file that works offline.",
    "export": "Write stored results for other tools.",
    "serve": "Serve a results folder to a team, and accept pushes.",
    "push": "Send stored records to a server. Sending one again does no harm.",
    "list": "List the built-in models and suites.",
    "doctor": "Show the frameworks, devices and sensors found, and what to fix.",
    "manifest": """Write an sbatch script or a Kubernetes Job that runs a trainmark command.

        trainmark manifest slurm --partition gpu -- run resnet50 --nodes 1,2,4 --devices 8
        """,
    "compat": """Run with the flags and output of a tool that trainmark replaces.

        TOOL is tensorflow-benchmark, nvidia, nvidia-perf, dlbench or fluid. trainmark's own
        options go before it, and win: trainmark compat --device cpu --steps 5 fluid --model mnist
        """,
    "data show": "Print a data set's format, splits and classes, and what is left out.",
    "data pack": "Write an image data set as shuffled TFRecord shards.",
}
# These make many objects and few cycles, and then end. Looking for cycles would double their time.
_READING = ("show", "compare", "report", "export")
# These end in the words of another command.
_PARSING = {
    "manifest": {"ignore_unknown_options": True},
    "compat": {"allow_interspersed_args": False},
}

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


def _add_command(parent: typer.Typer, words: str) -> None:
    class Command(Parser):
        command = words

        def invoke(self, ctx: Any) -> NoReturn:
            _perform(words, ctx.params)

    name, text = words.split()[-1], inspect.cleandoc(_COMMANDS[words])
    parent.command(name, cls=Command, help=text, context_settings=_PARSING.get(words))(lambda: None)


_data_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Prepare data sets.")
app.add_typer(_data_app, name="data")
for _words in _COMMANDS:
    _add_command(_data_app if _words.startswith("data ") else app, _words)


def command_in(words: list[str]) -> str | None:
    """The one that these words start with."""
    return next((each for each in _COMMANDS if each.split() == words[: len(each.split())]), None)


def read_flags(words: list[str]) -> dict[str, Any]:
    """What these words give to the command that they start with, as text. Nothing is run."""
    if not (command := command_in(words)):
        raise unknown_name("command", words[0], _COMMANDS)
    found: Any = typer.main.get_command(app)
    for name in command.split():
        found = found.commands[name]
    return cast(Parser, found).read(words[len(command.split()) :])


def _perform(command: str, values: Mapping[str, Any]) -> NoReturn:
    from trainmark.api.flags import only_given
    from trainmark.cli.output import tell
    from trainmark.options.commands import split_given

    # Also where the shell started this process with SIGINT ignored, as it does for `&`.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if command in _READING:
        gc.disable()
    try:
        module = import_module(f"trainmark.cli.{command.replace(' ', '_')}")
        status = module.main(*split_given(command, only_given(values)))
        sys.stdout.flush()
    except InputError as error:
        tell(f"trainmark: {error}")
        status = BAD_INPUT
    except CaseError as error:  # A launcher's ranks did not meet, or lost each other.
        tell(f"trainmark: {error}.")
        status = FAILED
    except KeyboardInterrupt:
        tell("trainmark: interrupted")
        status = INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    finally:
        if command in _READING:
            gc.freeze()
            gc.enable()
    raise typer.Exit(status)


def main() -> None:
    try:
        app(prog_name="trainmark")
    except Exception:
        import traceback

        from trainmark.cli.output import tell

        # People paste this into bug reports, so it too goes without its secrets.
        tell(traceback.format_exc().rstrip())
        sys.exit(FAILED)
