import json
import os
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from support.commands import BRIEF_FLAGS, ROOT, cli, free_port
from trainmark.cli.manifest import manifest
from trainmark.launch.manifests.job import parse_time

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


def test_a_kubernetes_manifest_fits_the_schema():
    flags = ["--time=1-0", "--cpus=8", "--memory=64G", "--volume=kept", "--account=lab"]
    command = ["run", "vgg16", "--nodes=3", "--devices=4", "--strategy=ps", "--servers=2"]
    documents = kubernetes(*flags, "--partition=queue", *command)
    for document in documents:
        kubernetes_validate.validate(
            document, kubernetes_validate.utils.latest_version(), strict=True
        )
    _, service, trainers, servers = (document.get("spec") for document in documents)
    assert service["clusterIP"] == "None"
    assert [job["completions"] for job in (trainers, servers)] == [3, 2]
    limits = [
        j["template"]["spec"]["containers"][0]["resources"]["limits"] for j in (trainers, servers)
    ]
    assert [each.get("nvidia.com/gpu") for each in limits] == ["4", None]


def test_trainers_pods_keep_to_machines_of_their_own_and_servers_may_join_them():
    _, service, *jobs = kubernetes("run", "lenet", "--nodes=2", "--strategy=ps")
    trainer, server = (job["spec"]["template"] for job in jobs)
    hard = "requiredDuringSchedulingIgnoredDuringExecution"
    (rule,) = trainer["spec"]["affinity"]["podAntiAffinity"][hard]
    assert rule["topologyKey"] == "kubernetes.io/hostname"

    def selected(labels):
        return [labels.items() <= pod["metadata"]["labels"].items() for pod in (trainer, server)]

    assert selected(rule["labelSelector"]["matchLabels"]) == [True, False]
    assert selected(service["spec"]["selector"]) == [True, True]
    assert hard not in server["spec"]["affinity"]["podAntiAffinity"]


def test_a_claim_that_pods_share_is_said_to_need_read_write_many(capsys):
    given = {"scheduler": "kubernetes", "image": "image", "volume": "kept"}
    manifest(given | {"nodes": "2"}, as_json=False)
    assert all("ReadWriteMany" in stream for stream in capsys.readouterr())
    manifest(given, as_json=False)
    assert not any("ReadWriteMany" in stream for stream in capsys.readouterr())


def test_a_pods_setup_may_source_a_file(capsys):
    Path("activate").write_text("echo active; exit")
    manifest({"scheduler": "kubernetes", "image": "i", "setup": ["source activate"]}, as_json=False)
    *_, job = yaml.safe_load_all(capsys.readouterr().out)
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert subprocess.check_output(container["command"], env={"PATH": "/bin"}) == b"active\n"


def test_the_nightly_workflow_installs_no_cuda_build():
    workflow = yaml.safe_load((ROOT / "examples/nightly.yml").read_text())
    (step,) = (s for s in workflow["jobs"]["race"]["steps"] if "venv" in s.get("run", ""))
    assert step["env"]["PIP_EXTRA_INDEX_URL"].endswith("/whl/cpu")


def test_the_pods_commands_train_together():
    _, _, *jobs = kubernetes(
        "run", "lenet", "--framework=paddle", "--strategy=ps", *BRIEF_FLAGS, "--json"
    )
    here = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port() - 1),
        "JOB_COMPLETION_INDEX": "0",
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


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("5", 300), ("5:07", 307), ("1:00:07", 3607), ("2-3", 183_600), ("1-0:30", 88_200)],
)
def test_times_are_read_as_slurm_reads_them(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["slurm", "run", "resnet5"], "Did you mean"),
        (["slurm", "run", "--bach-size=3"], "--bach-size"),
        (["slurm", "--partition=a\nrm x"], "without spaces"),
        (["slurm", "run", "--hosts=a,b"], "chooses the hosts"),
        (["kubernetes"], "needs --image"),
    ],
)
def test_a_bad_job_is_refused_before_it_is_queued(flags, words):
    finished = cli("manifest", *flags)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert words in finished.stderr
