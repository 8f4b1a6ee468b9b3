"""What a launcher's variables say of a task's place, and whom it waits for."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.commands import free_port
from support.launchers import PODS, STEP
from trainmark.errors import CaseError, InputError
from trainmark.launch.ancestors import Ancestor
from trainmark.launch.gathering import Gathering
from trainmark.launch.launchers import Launch, find_launch, first_slurm_host
from trainmark.launch.slurm_step import runs_alone


def test_every_task_that_waits_names_its_peers_within_5_s(capsys, monkeypatch):
    """Two jobs with a server lack trainer 2 and trainer 0. A third lacks its server."""
    monkeypatch.setenv("TRAINMARK_TOKEN", "shared")
    ports = [free_port() for _ in range(3)]

    def join(port, task):
        launch = Launch(
            launcher="PADDLE_TRAINING_ROLE",
            task=task,
            tasks=4,
            servers=1,
            job=str(port),
            meeting=("127.0.0.1", port),
            greeter=3,
        )
        with pytest.raises(CaseError), contextlib.ExitStack() as stack:
            gathering = Gathering(launch, patience=2.5)
            gathering.follow() if task else stack.enter_context(gathering.lead())

    started = time.monotonic()
    with ThreadPoolExecutor(6) as pool:
        tasks = [(ports[0], 0), (ports[0], 3), (ports[1], 1), (ports[1], 3), (ports[2], 2)]
        list(pool.map(join, *zip(*tasks, strict=True)))
    stdout, stderr = capsys.readouterr()
    assert (stdout, time.monotonic() < started + 5) == ("", True)
    assert sorted(line.rpartition(", for up to")[0] for line in stderr.splitlines()) == [
        "server 0 (rank 3) is waiting for trainers 0, 2 (ranks 0, 2) to join",
        "server 0 (rank 3) is waiting for trainers 1-2 (ranks 1-2) to join",
        "trainer 0 (rank 0) is waiting for trainers 1-2 and server 0 (ranks 1-3) to join",
        "trainer 1 (rank 1) is waiting for server 0 (rank 3) to hear from trainers 0, 2 "
        "(ranks 0, 2)",
        f"trainer 2 (rank 2) is waiting for server 0 (rank 3) on 127.0.0.1:{ports[2]}",
    ]


def test_an_interactive_shell_of_srun_is_no_launch_but_a_launcher_in_it_is():
    shell = STEP | {"SLURM_PTY_PORT": "40000"}
    assert find_launch(shell) is None
    assert find_launch(shell | {"SLURM_PROCID": "1"}).launcher == "srun"
    assert find_launch(shell | {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "a"}).tasks == 2


@pytest.mark.parametrize("has_terminal", [True, False])
def test_a_task_whose_container_hides_srun_runs_alone_only_at_a_terminal(has_terminal):
    inherited = STEP | {"SLURM_PTY_PORT": "40000", "SLURM_TASK_PID": "7175"}
    assert runs_alone(inherited, [Ancestor(1, "trainmark", has_terminal, False)]) == has_terminal


def test_open_mpi_5_names_mpiexecs_host_in_the_job():
    job = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"}
    host, port = find_launch(job | {"PMIX_NAMESPACE": "prterun-gpu-07.lab-7175@1"}).meeting
    assert (host, port // 10_000) == ("gpu-07.lab", 2)


def test_kubeflows_variables_give_way_to_the_torchrun_that_they_start():
    assert find_launch(PODS).meeting == ("job-node-0-0.job", 29501)
    assert find_launch(PODS | {"PET_NPROC_PER_NODE": "auto"}).devices == "all"
    pytorch_job = PODS | {"RANK": "0", "WORLD_SIZE": "8", "MASTER_ADDR": "job-master-0"}
    assert find_launch(pytorch_job).tasks == 2
    assert find_launch(pytorch_job | {"LOCAL_RANK": "0"}).tasks == 8
    with pytest.raises(InputError, match="needs a fixed count"):
        find_launch(PODS | {"PET_NNODES": "2:4"})
    with pytest.raises(InputError, match="no PET_NODE_RANK"):
        find_launch({"PET_NNODES": "2:4", "PET_RDZV_ENDPOINT": "job-worker-0:23456"})
    one_each = pytorch_job | {"WORLD_SIZE": "2", "PET_NPROC_PER_NODE": "auto"}
    assert find_launch(one_each).devices == "all"


def test_kubeflows_jax_runtime_is_a_launch():
    job = {"JAX_NUM_PROCESSES": "3", "JAX_PROCESS_ID": "2", "JAX_COORDINATOR_ADDRESS": "a.b:29500"}
    launch = find_launch(job)
    assert (launch.task, launch.tasks, launch.meeting) == (2, 3, ("a.b", 29500))
    job["JAX_COORDINATOR_ADDRESS"] = "a.b"
    assert find_launch(job | {"JAX_COORDINATOR_PORT": "1234"}).meeting == ("a.b", 1234)
    assert find_launch(job | {"JAX_NUM_PROCESSES": "1", "JAX_PROCESS_ID": "0"}) is None


def test_a_batch_script_or_a_single_task_is_no_launch():
    assert find_launch({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}) is None
    assert find_launch({"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "a"}) is None


@pytest.mark.parametrize(
    ("hosts", "first"), [("a", "a"), ("node[07-09,12],big1", "node07"), ("r[1-2]n[3,4]", "r1n3")]
)
def test_slurms_first_host(hosts, first):
    assert first_slurm_host(hosts) == first


NAMES = (
    "RANK WORLD_SIZE MASTER_ADDR MASTER_PORT OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_RANK TF_CONFIG "
    "PADDLE_TRAINER_ID PADDLE_TRAINER_IPS PADDLE_PSERVER_IPS PADDLE_TRAINERS PADDLE_TRAINING_ROLE "
    "TRAINMARK_SERVERS TRAINMARK_LEADER PET_NNODES PET_NODE_RANK PET_NPROC_PER_NODE "
    "PET_MASTER_ADDR PMI_RANK PMI_SIZE PMI_FD PMI_PORT MPI_LOCALNRANKS PMIX_NAMESPACE "
    "JAX_NUM_PROCESSES JAX_PROCESS_ID JAX_COORDINATOR_ADDRESS"
)


VALUES = (
    st.sampled_from(["0", "1", "2", "-1", "a,b", "a:1", "TRAINER", "PSERVER", "[1]"]) | st.text()
)


@given(st.dictionaries(st.sampled_from(NAMES.split()), VALUES))
def test_any_variables_give_a_sound_place_or_a_clear_error(variables):
    try:
        launch = find_launch(variables)
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert launch is None or (0 <= launch.task < launch.tasks and launch.servers < launch.tasks)
