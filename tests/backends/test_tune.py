"""What `trainmark tune` prints works in the framework that it was found for."""

import shlex
import subprocess
import sys
from pathlib import Path

from support.commands import cli, cli_json


def test_the_command_and_the_settings_that_it_prints_work():
    flags = ["--framework=paddle", "--device=cpu", "--compile=off", "--layout=nchw"]
    finished = cli("tune", "lenet", *flags, "--batch-size=8", "--memory-cap=2G", "--budget=25")
    assert finished.returncode == 0, finished.stderr
    report, _, rest = finished.stdout.partition("To measure it:\n")
    assert "Fastest: batch 8, fp32, channels-first" in report
    assert "Largest batch that fits in 2.0 GiB: " in report
    command, _, rest = rest.partition("In your shell:\n")
    exports, _, script = rest.partition("In your script:\n")
    status, (result,) = cli_json(*shlex.split(command)[1:], "--repeats=1", "--steps=2")
    assert (status, result["case"]["batch_size"]) == (0, 8)
    shown = dict(line.split()[1].split("=", 1) for line in exports.splitlines())
    assert "MALLOC_TOP_PAD_" in shown
    assert shown.items() <= result["environment"]["variables"].items()
    start = "import paddle\nmodel = paddle.nn.Linear(1, 1)\n"
    start += "optimizer = paddle.optimizer.SGD(parameters=model.parameters())\n"
    Path("script.py").write_text(start + "\n".join(map(str.strip, script.splitlines())))
    subprocess.run([sys.executable, "script.py"], check=True)
