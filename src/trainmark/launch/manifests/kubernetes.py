"""An Indexed Job with a headless Service. Servers get a second Job, so that they hold no GPU."""

import re
import secrets
import shlex
from typing import Any

import yaml

from trainmark.errors import InputError
from trainmark.launch.manifests.job import Job

_Document = dict[str, Any]
_WORKING_FOLDER = "/trainmark"
# Kubernetes would expand $(NAME), and halve $$.
_EXPANDED = re.compile(r"\$(?=\$|\(\w+\))")


def kubernetes_manifest(job: Job) -> str:
    if not job.image:
        raise InputError("kubernetes needs --image: one that has trainmark and the frameworks.")
    secret = _document(job, "v1", "Secret", job.name)
    secret["stringData"] = {"token": secrets.token_hex(24)}
    service = _document(job, "v1", "Service", job.name)
    service["spec"] = {
        "clusterIP": "None",
        "selector": _labels(job),
        "publishNotReadyAddresses": True,
    }
    jobs = [_job(job, job.name, "trainer", 0, job.nodes, job.gpus)]
    if job.servers:
        jobs.append(_job(job, f"{job.name}-servers", "server", job.nodes, job.servers, 0))
    note = volume_notice(job)
    documents = yaml.safe_dump_all([secret, service, *jobs], sort_keys=False, width=120)
    return f"# Note: {note}\n{documents}" if note else documents


def volume_notice(job: Job) -> str | None:
    """With another access mode, the pods on all machines but one would never start."""
    if not job.volume or job.nodes + job.servers == 1:
        return None
    return f"every pod mounts the claim {job.volume}, so its access mode must be ReadWriteMany."


def _labels(job: Job) -> dict[str, str]:
    return {"app.kubernetes.io/name": "trainmark", "app.kubernetes.io/instance": job.name}


def _document(job: Job, version: str, kind: str, name: str) -> _Document:
    metadata = {"name": name, "labels": _labels(job)}
    namespace = {"namespace": job.account} if job.account else {}
    return {"apiVersion": version, "kind": kind, "metadata": metadata | namespace}


def _job(job: Job, name: str, role: str, first_rank: int, pods: int, gpus: int) -> _Document:
    document = _document(job, "batch/v1", "Job", name)
    if job.partition:
        document["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = job.partition
    work = {"persistentVolumeClaim": {"claimName": job.volume}} if job.volume else {"emptyDir": {}}
    labels = _labels(job) | {"app.kubernetes.io/component": role}
    pod = {
        "affinity": {"podAntiAffinity": _anti_affinity(job, labels, role)},
        "subdomain": job.name,
        "restartPolicy": "Never",
        "containers": [_container(job, first_rank, gpus)],
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}, {"name": "work", **work}],
    }
    document["spec"] = {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "backoffLimit": 0,
        **({"activeDeadlineSeconds": job.seconds} if job.seconds else {}),
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return document


def _anti_affinity(job: Job, labels: dict[str, str], role: str) -> _Document:
    """Two trainers on one machine would be measured as two hosts. Servers may sit beside them."""

    def apart_from(selected: dict[str, str]) -> _Document:
        return {"labelSelector": {"matchLabels": selected}, "topologyKey": "kubernetes.io/hostname"}

    if role == "trainer":
        # A copy, or the YAML would have an alias.
        return {"requiredDuringSchedulingIgnoredDuringExecution": [apart_from(dict(labels))]}
    wish = {"weight": 100, "podAffinityTerm": apart_from(_labels(job))}
    return {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}


def _container(job: Job, first_rank: int, gpus: int) -> _Document:
    script = [
        "set -e",
        *job.setup,
        f"export RANK=$((JOB_COMPLETION_INDEX + {first_rank}))",
        f"exec {shlex.join(['trainmark', *job.command])}",
    ]
    variables = {
        "WORLD_SIZE": job.nodes + job.servers,
        "MASTER_ADDR": f"{job.name}-0.{job.name}",
        "TRAINMARK_SERVERS": job.servers,
    }
    token = {"secretKeyRef": {"name": job.name, "key": "token"}}
    limits = {
        "nvidia.com/gpu": gpus,
        "cpu": job.cpus,
        "memory": f"{job.mebibytes}Mi" if job.mebibytes else None,
    }
    return {
        "name": "trainmark",
        "image": job.image,
        "workingDir": _WORKING_FOLDER,
        # bash, since setup lines are often `source` or `conda activate`.
        "command": ["bash", "-c", _EXPANDED.sub("$$", "\n".join(script))],
        "env": [
            *({"name": name, "value": str(value)} for name, value in variables.items()),
            {"name": "TRAINMARK_TOKEN", "valueFrom": token},
        ],
        "resources": {"limits": {name: str(value) for name, value in limits.items() if value}},
        "volumeMounts": [
            {"name": "shm", "mountPath": "/dev/shm"},
            {"name": "work", "mountPath": _WORKING_FOLDER},
        ],
    }
