"""Started by mpiexec or torchrun, in containers, and with peers that never come."""

import os
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, cli, cli_json, finish_all, free_port
from support.faults import faulty_python, workers
from support.hosts import CONFINED, require
from support.launchers import STEP, TOKEN

RUN = ["run", "lenet", *BRIEF_FLAGS]


@pytest.mark.hosts
@pytest.mark.usefixtures("numpy_backend")
def test_under_mpiexec_each_rank_keeps_its_cores_and_one_prints_and_stores():
    require("mpiexec", "unshare", "ip", root=True)
    mpiexec = [*CONFINED, "mpiexec", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    mpiexec += ["--use-hwthread-cpus", "--bind-to", "hwthread:overload-allowed"]
    status, (result,) = cli_json(*RUN, "--framework=numpy", prefix=mpiexec)
    assert (status, result["samples"], result["case"]["threads"]) == (0, 48, 1)
    assert all(rank["cores"].isdigit() for rank in result["ranks"])
    assert len(list(Path("trainmark-results").glob("*.json"))) == 1


@pytest.mark.hosts
def test_under_torchrun_each_repeat_has_fresh_workers():
    require("unshare", "ip", root=True)
    torchrun = [*CONFINED, sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", "--no-python"]
    python = f"--python=torch={faulty_python(workers.note_each_build, 'builds')}"
    flags = ["--framework=torch", python, "--repeats=2"]
    status, (result,) = cli_json(*RUN, *flags, prefix=torchrun, **TOKEN)
    assert (status, result["samples"], result["case"]["devices"]) == (0, 96, 2)
    ranks, processes = zip(*map(str.split, Path("builds").read_text().splitlines()), strict=True)
    assert (sorted(ranks), len(set(processes))) == (list("0011"), 4)


@pytest.mark.hosts
def test_tasks_with_files_of_their_own_on_one_host_train_together(background):
    require("unshare", "mount", root=True)
    Path("private").mkdir()
    mount = 'mount -t tmpfs none private && TMPDIR="$PWD/private" exec "$@"'
    container = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    step = STEP | TOKEN | {"SLURM_JOB_ID": str(os.getpid())}
    flags = [*RUN, "--framework=torch", "--threads=1", "--timeout=60"]
    result = finish_all(
        *(background(*flags, prefix=container, **step | {"SLURM_PROCID": n}) for n in "01")
    )
    assert [rank["address"] for rank in result["ranks"]] == ["127.0.0.1"] * 2
    assert (result["case"]["nodes"], result["samples"]) == (1, 48)
    # With a sampler each, either would take the other task for foreign load.
    assert len(trainmark.load()[0].records[0].sensors) == 1


@pytest.mark.slow
@pytest.mark.parametrize("rank", "01")
@pytest.mark.parametrize("command", ["run", "verify", "health"])
def test_each_command_says_whom_it_awaits_and_keeps_stdout_clean(command, rank):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port() - 1)}
    finished = cli(command, "lenet", "--timeout=2", "--json", RANK=rank, **job, **TOKEN)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert f"rank {rank} is waiting for rank {1 - int(rank)}" in finished.stderr


@pytest.mark.slow
def test_a_host_that_is_slow_to_answer_ssh_is_named():
    finished = cli(*RUN, "--hosts=far", "--ssh=sh -c 'sleep 4'")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "waiting for far to answer over ssh" in finished.stderr
