"""The commands inside manifests, run as a scheduler would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.commands import BRIEF_FLAGS, free_port
from support.in_process import cli

LABEL = "it's $(date) $HOME"


def test_an_sbatch_script_asks_for_the_largest_case_and_passes_the_command_whole():
    flags = ["--partition=gpu", "--account=lab", "--time=90", "--setup=echo ready", "--output=job"]
    command = ["run", "resnet50", "--nodes=1,4", "--devices", "2,8", "--label", LABEL]
    assert cli("manifest", "slurm", *flags, "--", *command).returncode == 0
    wanted = ["nodes=4", "gres=gpu:8", "partition=gpu", "account=lab", "time=01:30:00"]
    assert {f"#SBATCH --{each}" for each in wanted} <= set(Path("job").read_text().splitlines())
    srun = 'srun() { echo ${#TRAINMARK_TOKEN}; printf "%s\\n" "$@"; }; . ./job'
    said = subprocess.run(["bash", "-c", srun], capture_output=True, text=True).stdout.splitlines()
    assert said[:2] == ["ready", "48"]
    assert "--export=ALL" in said
    assert said[-len(command) - 1 :] == ["trainmark", *command]


def kubernetes(*flags):
    finished = cli("manifest", "kubernetes", "--image=example.test/trainmark:1", *flags)
    return list(yaml.safe_load_all(finished.stdout))


def test_a_pods_setup_may_source_a_file():
    Path("activate").write_text("echo active; exit")
    *_, job = kubernetes("--setup=source activate")
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert subprocess.check_output(container["command"], env={"PATH": "/bin"}) == b"active\n"


@pytest.mark.usefixtures("numpy_backend")
def test_the_pods_commands_train_together():
    _, _, *jobs = kubernetes(
        "run", "lenet", "--framework=numpy", "--strategy=ps", *BRIEF_FLAGS, "--json"
    )
    here = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port() - 1),
        "JOB_COMPLETION_INDEX": "0",
        "PYTHONPATH": os.environ["PYTHONPATH"],
    }
    pods = []
    for job in jobs:
        (container,) = job["spec"]["template"]["spec"]["containers"]
        variables = {each["name"]: each.get("value", "secret") for each in container["env"]}
        pods.append(
            subprocess.Popen(container["command"], env=variables | here, stdout=subprocess.PIPE)
        )
    (result,) = json.loads(pods[0].communicate(timeout=200)[0])["results"]
    assert pods[1].communicate(timeout=10)[0] == b""
    assert [rank["role"] for rank in result["ranks"]] == ["trainer", "server"]
