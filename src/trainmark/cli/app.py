"""The commands and their flags. Their work is imported late, so that help appears at once."""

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


@app.command()
def run(
    models: flags.Models = None,
    framework: flags.Framework = None,
    device: flags.Device = None,
    batch_size: flags.BatchSize = None,
    global_batch_size: flags.GlobalBatchSize = None,
    precision: flags.Precision = None,
    compile: flags.Compile = None,
    mode: flags.Mode = None,
    data: flags.Data = None,
    steps: flags.Steps = None,
    warmup: flags.Warmup = None,
    repeats: flags.Repeats = None,
    epochs: flags.Epochs = None,
    epoch_size: flags.EpochSize = None,
    shuffle_buffer: flags.ShuffleBuffer = None,
    target_accuracy: flags.TargetAccuracy = None,
    input_only: flags.InputOnly = False,
    lr: flags.Lr = None,
    optimizer: flags.Optimizer = None,
    classes: flags.Classes = None,
    image_size: flags.ImageSize = None,
    seq_len: flags.SeqLen = None,
    loss_scale: flags.LossScale = None,
    seed: flags.Seed = None,
    threads: flags.Threads = None,
    timeout: flags.Timeout = None,
    no_tuning: flags.NoTuning = False,
    profile: flags.Profile = False,
    devices: flags.Devices = None,
    device_ids: flags.DeviceIds = None,
    strategy: flags.Strategy = None,
    servers: flags.Servers = None,
    nodes: flags.Nodes = None,
    hosts: flags.Hosts = None,
    hostfile: flags.Hostfile = None,
    server_hosts: flags.ServerHosts = None,
    ssh: flags.Ssh = None,
    interface: flags.Interface = None,
    ports: flags.Ports = None,
    python: flags.Python = None,
    results: flags.Results = None,
    label: flags.Label = None,
    resume: flags.Resume = False,
    dry_run: flags.DryRun = False,
    json: flags.Json = False,
) -> None:
    """Measure training speed. With no models, take a quick tour.

    MODELS and each LIST take commas, and the run is their product:
    trainmark run lenet,resnet20 --framework torch,jax --batch-size 32,64
    """
    _perform("commands.run", locals())


@app.command()
def verify(
    models: flags.Models = None,
    framework: flags.Framework = None,
    device: flags.Device = None,
    batch_size: flags.BatchSize = None,
    compile: flags.Compile = None,
    mode: flags.Mode = None,
    optimizer: flags.Optimizer = None,
    classes: flags.Classes = None,
    image_size: flags.ImageSize = None,
    seq_len: flags.SeqLen = None,
    lr: flags.Lr = None,
    seed: flags.Seed = None,
    threads: flags.Threads = None,
    timeout: flags.Timeout = None,
    no_tuning: flags.NoTuning = False,
    devices: flags.Devices = None,
    device_ids: flags.DeviceIds = None,
    strategy: flags.Strategy = None,
    servers: flags.Servers = None,
    nodes: flags.Nodes = None,
    hosts: flags.Hosts = None,
    hostfile: flags.Hostfile = None,
    server_hosts: flags.ServerHosts = None,
    ssh: flags.Ssh = None,
    interface: flags.Interface = None,
    ports: flags.Ports = None,
    python: flags.Python = None,
    json: flags.Json = False,
) -> None:
    """Prove that every framework does the same work.

    Trains each model (default: all) for a few steps at batch 4, and compares losses and weights
    with a float64 reference.
    """
    _perform("commands.verify", locals())


@app.command()
def show(
    folder: Annotated[
        str | None, typer.Argument(metavar="[DIR]", help="The same as --results.")
    ] = None,
    results: flags.Results = None,
    label: flags.Label = None,
    framework: flags.Framework = None,
    json: flags.Json = False,
) -> None:
    """Print stored results; --label and --framework filter them."""
    _perform("commands.show", locals())


@app.command("list")
def list_models(json: flags.Json = False) -> None:
    """List the built-in models."""
    _perform("commands.list_models", locals())


@app.command()
def doctor(
    framework: flags.Framework = None,
    python: flags.Python = None,
    timeout: flags.Timeout = None,
    json: flags.Json = False,
) -> None:
    """Show the frameworks and devices found, and what to fix."""
    _perform("commands.doctor", locals())


@app.command(context_settings={"ignore_unknown_options": True})
def manifest(
    scheduler: Annotated[str, typer.Argument(metavar="slurm|kubernetes")],
    command: flags.Command = None,
    nodes: flags.JobNodes = None,
    devices: flags.JobDevices = None,
    servers: flags.Servers = None,
    gpus: flags.Gpus = None,
    cpus: flags.Cpus = None,
    memory: flags.Memory = None,
    time: flags.Time = None,
    partition: flags.Partition = None,
    account: flags.Account = None,
    image: flags.Image = None,
    volume: flags.Volume = None,
    setup: flags.Setup = None,
    name: flags.Name = None,
    output: flags.Output = None,
) -> None:
    """Write an sbatch script or a Kubernetes Job that runs a trainmark command.

    trainmark manifest slurm --partition gpu -- run resnet50 --nodes 1,2,4 --devices 8
    """
    _perform("manifest.manifest", locals())


data_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Prepare data sets.")
app.add_typer(data_app, name="data")


@data_app.command()
def pack(
    source: Annotated[str, typer.Argument(metavar="SRC", help="Any image data set.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="A new or empty folder.")],
    shards: flags.Shards = None,
    seed: flags.Seed = None,
    json: flags.Json = False,
) -> None:
    """Write an image data set as shuffled TFRecord shards."""
    _perform("commands.pack", locals())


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
    given = {name: value for name, value in arguments.items() if value not in (None, [])}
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
