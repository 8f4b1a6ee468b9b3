"""Each flag's name and help. Values stay text here; the runner checks them for every front end."""

from typing import Annotated, Any

import typer


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


_Text = str | None
# A list flag may also be given more than once.
_Texts = list[str] | None

Models = Annotated[
    _Texts,
    typer.Argument(
        metavar="[MODELS]",
        help="Names from `trainmark list`, or your own as FILE.py:FUNCTION.",
        show_default=False,
    ),
]
Framework = Annotated[_Texts, _flag("LIST", "torch, tensorflow, jax, paddle. Default: all found.")]
Device = Annotated[_Text, _flag("KIND", "auto (default), cpu or gpu.")]
Devices = Annotated[_Texts, _flag("LIST", "Replicas per host, or all. Default: 1, or its slots.")]
Nodes = Annotated[_Texts, _flag("LIST", "How many of the hosts to use. Default: all.")]
Servers = Annotated[_Text, _flag("N", "Parameter servers, for ps and ps-async. Default: 1.")]
Hosts = Annotated[_Texts, _flag("HOST,...", "Train on these, through ssh. HOST:N has N devices.")]
Hostfile = Annotated[_Text, _flag("FILE", "The hosts, one to a line.")]
ServerHosts = Annotated[_Texts, _flag("HOST,...", "Hosts for the servers. Default: the trainers'.")]
Ssh = Annotated[_Text, _flag("COMMAND", "In place of ssh, such as 'ssh -p 2222'.")]
Interface = Annotated[_Text, _flag("NAME", "The network interface between the hosts.")]
Ports = Annotated[_Text, _flag("FIRST-LAST", "Where ranks may meet. Default: any free port.")]
Profile = Annotated[
    bool, _switch("--profile", "Save the framework's trace of a few untimed steps.")
]
DeviceIds = Annotated[_Texts, _flag("LIST", "Which GPUs, counted within the visible ones.")]
BatchSize = Annotated[_Texts, _flag("LIST", "Samples per device. Default: the model's.")]
GlobalBatchSize = Annotated[_Texts, _flag("LIST", "Samples over all devices.")]
Precision = Annotated[_Texts, _flag("LIST", "fp32 (default), tf32, bf16, fp16 (or amp).")]
Compile = Annotated[_Texts, _flag("LIST", "off (default), on. JAX always compiles.")]
Mode = Annotated[_Texts, _flag("LIST", "loop (default), fit (Keras's; TensorFlow only).")]
Strategy = Annotated[_Texts, _flag("LIST", "allreduce (default), ps, ps-async.")]
Data = Annotated[_Text, _flag("PATH", "synthetic (default), or a data set of images or text.")]
Steps = Annotated[_Text, _flag("N", "Timed steps per repeat. Default: about 3 s of them.")]
Warmup = Annotated[_Text, _flag("N", "Untimed steps after the first. Default: until steady.")]
Repeats = Annotated[_Text, _flag("N", "Fresh processes per case. Default: 3.")]
Epochs = Annotated[_Text, _flag("N", "Time whole epochs, then test on real data.")]
EpochSize = Annotated[_Text, _flag("N", "Samples per epoch. Default: all.")]
ShuffleBuffer = Annotated[_Text, _flag("N", "Shuffle only within N samples; 0 for file order.")]
TargetAccuracy = Annotated[_Text, _flag("X", "Time the epochs to this accuracy, or perplexity.")]
InputOnly = Annotated[bool, _switch("--input-only", "Time the input pipeline, with no training.")]
Classes = Annotated[_Text, _flag("N", "Outputs, or the vocabulary. Default: the data's.")]
ImageSize = Annotated[_Text, _flag("PIXELS", "The side of an image. Default: the model's.")]
SeqLen = Annotated[_Text, _flag("N", "The longest row of words. Default: the model's.")]
Shards = Annotated[_Text, _flag("N", "Training shards. Default: one per 1,250 samples.")]
Lr = Annotated[_Text, _flag("RATE", "Learning rate. Default: the model's.")]
Optimizer = Annotated[_Text, _flag("NAME", "sgd, momentum, adam, adamw. Default: the model's.")]
LossScale = Annotated[_Text, _flag("SCALE", "For fp16: dynamic (default), or a fixed number.")]
Seed = Annotated[_Text, _flag("N", "For weights and batches. Default: 0.")]
Threads = Annotated[_Text, _flag("N", "CPU threads per replica. Default: its share of the cores.")]
Timeout = Annotated[_Text, _flag("SECONDS", "End a worker that makes no progress for this long.")]
NoTuning = Annotated[bool, _switch("--no-tuning", "Use the framework's own default settings.")]
Python = Annotated[_Texts, _flag("FRAMEWORK=PATH", "Run that framework in another environment.")]
Results = Annotated[_Text, _flag("DIR", "The results folder. Default: trainmark-results.")]
Label = Annotated[_Text, _flag("TEXT", "A name for the run.")]
Resume = Annotated[bool, _switch("--resume", "Run only the repeats that are not stored yet.")]
DryRun = Annotated[bool, _switch("--dry-run", "List the cases, and run nothing.")]
Json = Annotated[bool, _switch("--json", "Print one JSON document, and nothing else, to stdout.")]
Output = Annotated[_Text, _flag("FILE", "Default: stdout.")]

Command = Annotated[_Texts, typer.Argument(metavar="-- COMMAND...", show_default=False)]
JobNodes = Annotated[_Text, _flag("LIST", "Hosts. Default: the command's --nodes.")]
JobDevices = Annotated[_Text, _flag("LIST", "Replicas per host. Default: the command's.")]
Gpus = Annotated[_Text, _flag("N", "GPUs per host. Default: one per replica.")]
Cpus = Annotated[_Text, _flag("N", "Cores per host. Default: all, or no limit.")]
Memory = Annotated[_Text, _flag("SIZE", "Per host, such as 64G. Default: all, or no limit.")]
Time = Annotated[_Text, _flag("HH:MM:SS", "The time limit.")]
Partition = Annotated[_Text, _flag("NAME", "Slurm's partition, or Kueue's queue.")]
Account = Annotated[_Text, _flag("NAME", "Slurm's account, or the namespace.")]
Image = Annotated[_Text, _flag("NAME", "A container image. Slurm needs Pyxis for it.")]
Volume = Annotated[_Text, _flag("CLAIM", "Kubernetes: a volume claim to keep the results in.")]
Setup = Annotated[_Texts, _flag("LINE", "A shell line to run first; repeatable.")]
Name = Annotated[_Text, _flag("NAME", "The job's name. Default: trainmark.")]
