import kubernetes_validate
import pytest
import yaml

from support.commands import ROOT
from support.in_process import cli
from trainmark.launch.manifests.job import parse_time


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


def test_a_claim_that_pods_share_is_said_to_need_read_write_many():
    def streams(*flags):
        finished = cli("manifest", "kubernetes", "--image=image", "--volume=kept", *flags)
        return finished.stdout, finished.stderr

    assert all("ReadWriteMany" in stream for stream in streams("--nodes=2"))
    assert not any("ReadWriteMany" in stream for stream in streams())


def test_the_nightly_workflow_installs_no_cuda_build():
    workflow = yaml.safe_load((ROOT / "examples/nightly.yml").read_text())
    (step,) = (s for s in workflow["jobs"]["race"]["steps"] if "venv" in s.get("run", ""))
    assert step["env"]["PIP_EXTRA_INDEX_URL"].endswith("/whl/cpu")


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
