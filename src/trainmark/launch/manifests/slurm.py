"""An sbatch script. One task on each host starts that host's replicas, and any servers."""

import shlex

from trainmark.errors import InputError
from trainmark.launch.manifests.job import Job


def sbatch_script(job: Job) -> str:
    if job.volume:
        raise InputError("--volume is for kubernetes. Slurm writes results where you run sbatch.")
    directives = {
        "job-name": job.name,
        "nodes": job.nodes,
        "ntasks-per-node": 1,
        "gres": f"gpu:{job.gpus}" if job.gpus else None,
        "cpus-per-task": job.cpus,
        "mem": f"{job.mebibytes}M" if job.mebibytes else None,
        "time": _clock(job.seconds) if job.seconds else None,
        "partition": job.partition,
        "account": job.account,
    }
    lines = [f"#SBATCH --{name}={value}" for name, value in directives.items() if value]
    # srun inherits sbatch's --export=NONE, which would withhold the token and all that --setup set.
    srun = ["srun", "--export=ALL", "--kill-on-bad-exit=1"]
    if job.cpus:
        # srun does not inherit the count of cores in every release.
        srun.append(f"--cpus-per-task={job.cpus}")
    else:
        lines += ["#SBATCH --exclusive", *([] if job.mebibytes else ["#SBATCH --mem=0"])]
        srun.append("--cpu-bind=none")
    if job.image:
        srun += [f"--container-image={job.image}"]
    mount = ' --container-mounts="$PWD:$PWD" --container-workdir="$PWD"' if job.image else ""
    launch = f"{shlex.join(srun)}{mount} {shlex.join(['trainmark', *job.command])}"
    token = "export TRAINMARK_TOKEN=\"$(od -An -N24 -tx1 /dev/urandom | tr -d ' \\n')\""
    return "\n".join(["#!/bin/bash", *lines, "", "set -e", *job.setup, token, launch, ""])


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
