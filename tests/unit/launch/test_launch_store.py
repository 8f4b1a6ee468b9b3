"""What tasks learn from mpiexec's key-value store, and from the processes above them."""

import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainmark.errors import InputError
from trainmark.launch.ancestors import Ancestor
from trainmark.launch.launchers import find_launch
from trainmark.launch.rendezvous import locate_leader
from trainmark.launch.slurm_step import runs_alone
from trainmark.launch.waiting import numbered

MPICH = {"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "1"}


def test_mpich_across_hosts_hears_of_rank_0_from_the_store():
    """The replies are those of MPICH 5's mpiexec."""
    ours, proxy = socket.socketpair()
    with ours, proxy:
        ours.set_inheritable(True)
        proxy.sendall(
            b"cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=2\n"
            b"cmd=my_kvsname rc=0 kvsname=kvs_7248_0_1143959225_login\ncmd=barrier_out tag=0\n"
            b"cmd=get_result rc=0 value=9a24,27596,node2,10.78.0.2\ncmd=finalize_ack rc=0\n"
        )
        launch = find_launch(MPICH | {"PMI_FD": str(ours.fileno())})
        found = locate_leader(launch, 5)
        assert proxy.recv(4096).endswith(b"cmd=finalize\n")
    assert (found.meeting, found.other_addresses) == (("node2", 27596), ("10.78.0.2",))
    assert found.token == "9a24"


def test_a_file_that_took_the_number_of_pmis_socket_is_left_alone():
    with Path("log").open("w") as log, pytest.raises(InputError, match="TRAINMARK_LEADER"):
        locate_leader(find_launch(MPICH | {"PMI_FD": str(log.fileno()), "PMI_SIZE": "3"}), 5)
    assert Path("log").read_text() == ""


def test_rank_0_refuses_a_guess_that_is_another_host():
    job = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0", "PMIX_SERVER_URI4": ""}
    with pytest.raises(InputError, match="TRAINMARK_LEADER"):
        locate_leader(find_launch(job | {"PMIX_NAMESPACE": "prterun-192.0.2.1-7@1"}), 5)


@pytest.mark.parametrize(
    ("has_terminal", "controls_jobs", "daemon", "alone"),
    [
        pytest.param(True, True, "1.0", True, id="typed at the prompt"),
        pytest.param(True, False, "1.0", False, id="a script given to srun --pty"),
        pytest.param(False, False, "1.1", False, id="a further srun"),
        pytest.param(False, False, "2.batch", True, id="sbatch from the prompt"),
    ],
)
def test_the_task_above_tells_whether_the_others_will_come(
    has_terminal, controls_jobs, daemon, alone
):
    lineage = [
        Ancestor(9, "trainmark run", has_terminal, False),
        Ancestor(8, "bash", has_terminal, controls_jobs),
        Ancestor(7, f"slurmstepd: [{daemon}]", False, False),
    ]
    variables = {"SLURM_PTY_PORT": "44305", "SLURM_PROCID": "0", "SLURM_TASK_PID": "8"}
    assert runs_alone(variables, lineage) == alone


@given(st.sets(st.integers(0, 30), min_size=1))
def test_ranges_name_exactly_the_awaited_ranks(ranks):
    noun, _, ranges = numbered("rank", ranks).partition(" ")
    bounds = [[int(bound) for bound in each.split("-")] for each in ranges.split(", ")]
    assert [n for each in bounds for n in range(each[0], each[-1] + 1)] == sorted(ranks)
    assert noun == ("ranks" if len(ranks) > 1 else "rank")
