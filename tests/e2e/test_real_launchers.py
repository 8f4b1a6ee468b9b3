"""Open MPI 4 and 5, MPICH and Slurm start the command on two hosts, from a third."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.cluster import ADDRESSES, TOOLS
from support.commands import BRIEF_FLAGS, TRAINMARK, cli
from support.datasets import fashion_mnist
from support.hosts import require

pytestmark = [pytest.mark.hosts, pytest.mark.slow]

MPIEXEC = {
    "openmpi4": "/usr/bin/mpiexec.openmpi --allow-run-as-root --bind-to none "
    "--mca plm_rsh_agent {rsh} --mca plm_rsh_no_tree_spawn 1 --host {hosts}",
    "openmpi5": f"{TOOLS}/openmpi5/bin/mpiexec --allow-run-as-root --bind-to none "
    "--prtemca plm_ssh_agent {rsh} --prtemca plm_ssh_no_tree_spawn 1 --host {hosts}",
    "mpich": f"{TOOLS}/mpich/bin/mpiexec -launcher ssh -launcher-exec {{rsh}} "
    "-genvnone -hosts {hosts} -n 2",
}
# The hosts are one machine, whose cores each would otherwise take for itself.
FLAGS = ["--framework=torch", "--device=cpu", "--threads=1", "--timeout=120", "--json"]
BRIEF_RUN = shlex.join([TRAINMARK, "run", "lenet", *BRIEF_FLAGS, *FLAGS])


def one_epoch():
    return ["run", "lenet", f"--data={fashion_mnist()}", "--epochs=1", "--repeats=1", *FLAGS]


def check_epoch(output, hosts, record_property):
    (result,) = json.loads(output)["results"]
    record_property("figures", (result["samples"], result["accuracy"]))
    assert (result["reason"], result["samples"]) == (None, 60_000 // 256 * 256)
    places = [(rank["host"], rank["address"]) for rank in result["ranks"]]
    assert places == [(host, ADDRESSES[host]) for host in hosts]
    assert result["accuracy"] > 0.75
    assert len(list(Path("trainmark-results").glob("*.json"))) == 1


def mpiexec(name, cluster, hosts="node2,node1", on="login"):
    words = MPIEXEC[name].format(rsh=cluster.rsh, hosts=hosts).split()
    require(words[0], advice="`make tools` installs Open MPI 5 and MPICH")
    return [*cluster.on(on), *words]


def finish(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.mark.parametrize("name", MPIEXEC)
def test_mpiexec_on_a_login_host_trains_on_two_others(name, cluster, record_property):
    finished = cli(*one_epoch(), prefix=mpiexec(name, cluster))
    assert finished.returncode == 0, finished.stderr
    check_epoch(finished.stdout, ["node2", "node1"], record_property)


def test_open_mpi_5_forwards_the_json_whole(cluster):
    # Several times, since it takes a message on stderr at just the wrong moment.
    for _ in range(5):
        finished = finish([*mpiexec("openmpi5", cluster), *shlex.split(BRIEF_RUN)])
        assert json.loads(finished.stdout)["results"][0]["status"] == "ok"


@pytest.mark.parametrize("name", MPIEXEC)
def test_a_task_may_run_a_second_command(name, cluster):
    twice = f"export TRAINMARK_TOKEN=shared; {BRIEF_RUN} --dry-run && {BRIEF_RUN} --dry-run"
    finished = finish([*mpiexec(name, cluster, "node1,node2", on="node1"), "sh", "-c", twice])
    assert (finished.returncode, finished.stdout.count('"nodes": 2')) == (0, 2), finished.stderr


@pytest.mark.parametrize("name", MPIEXEC)
def test_rank_0_is_found_although_its_name_resolves_nowhere(name, cluster):
    rename = f"hostname $(hostname)-inside; exec {BRIEF_RUN} --dry-run"
    finished = finish([*mpiexec(name, cluster), "unshare", "--uts", "sh", "-c", rename])
    assert (finished.returncode, finished.stdout.count('"nodes": 2')) == (0, 1), finished.stderr


@pytest.mark.parametrize("name", MPIEXEC)
def test_a_rank_that_never_starts_is_named(name, cluster):
    script = f'[ "$(hostname)" = node1 ] && exec sleep 15; exec {BRIEF_RUN} --timeout=3'
    finished = finish([*mpiexec(name, cluster), "sh", "-c", script])
    assert (bool(finished.returncode), '"results"' in finished.stdout) == (True, False)
    assert "rank 0 is waiting for rank 1" in finished.stderr
    assert "rank 1 did not join within 3 s" in finished.stderr


@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_slurm_runs_the_manifest(export, cluster, record_property):
    cluster.start_slurm()
    setup = f"--setup=export PATH={Path(TRAINMARK).parent}:$PATH HOME=$(mktemp -d -p .)"
    command = [*one_epoch(), "--nodes=2"]
    assert cli("manifest", "slurm", setup, "--output=job.sh", "--", *command).returncode == 0
    sbatch = [*cluster.on("login"), "sbatch", "--wait", "--output=out", "--error=err", "job.sh"]
    finished = finish(sbatch, env={**os.environ, "SBATCH_EXPORT": export})
    assert finished.returncode == 0, finished.stderr + Path("err").read_text()
    check_epoch(Path("out").read_text(), ["node1", "node2"], record_property)


@pytest.mark.parametrize("shell", ["srun -N2 -n2 --pty bash --norc", "salloc -N2 -n2"])
def test_a_command_at_slurms_prompt_runs_alone_and_a_launcher_there_joins(shell, cluster):
    require("script")
    cluster.start_slurm()
    plan = f"{BRIEF_RUN} --dry-run"
    lines = {
        "alone": BRIEF_RUN,
        "substituted": f'echo "$({plan})"',
        "srun": f"srun --overlap -N2 -n2 {plan}",
        "mpiexec": f"{TOOLS}/mpich/bin/mpiexec -launcher fork -hosts node1 -n 2 {plan}",
    }
    require(lines["mpiexec"].split()[0], advice="`make tools` installs it")
    typed = [f"{line} >{name} </dev/null" for name, line in lines.items()]
    typed.append(f"sbatch --output=batch --wrap={shlex.quote(plan)}")
    terminal = [*cluster.on("login"), "TRAINMARK_TOKEN=shared", "script", "-qc", shell, "/dev/null"]
    finish(terminal, input="\n".join([*typed, "exit\n"]))
    cluster.run("login", 'while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done')
    results = {name: json.loads(Path(name).read_text())["results"][0] for name in [*lines, "batch"]}
    sizes = {name: (r["case"]["nodes"], r["case"]["devices"]) for name, r in results.items()}
    alone = dict.fromkeys(("alone", "substituted", "batch"), (1, 1))
    assert sizes == {**alone, "srun": (2, 1), "mpiexec": (1, 2)}
    assert results["alone"]["samples"] == 24


def test_tasks_join_when_srun_gives_the_terminal_to_the_command_itself(cluster):
    cluster.start_slurm()
    srun = shlex.join(["srun", "-N2", "-n2", "--pty", "bash", "-c", f"{BRIEF_RUN} --dry-run; true"])
    terminal = [*cluster.on("login"), "TRAINMARK_TOKEN=shared", "script", "-qc", srun, "/dev/null"]
    assert '"nodes": 2' in finish(terminal, input="").stdout
