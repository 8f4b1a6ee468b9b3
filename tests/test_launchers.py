"""Started by mpiexec, torchrun, or with a framework's cluster variables."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from support.commands import BRIEF_FLAGS, cli, cli_json, free_port
from support.hosts import CONFINED, require
from trainmark.errors import InputError
from trainmark.launch.launchers import find_launch, first_slurm_host

RUN = ["run", "lenet", *BRIEF_FLAGS]
TOKEN = {"TRAINMARK_TOKEN": "shared"}


@pytest.mark.hosts
def test_under_mpiexec_each_rank_keeps_its_cores_and_one_prints_and_stores():
    require("mpiexec", "unshare", "ip", root=True)
    mpiexec = [*CONFINED, "mpiexec", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    mpiexec += ["--use-hwthread-cpus", "--bind-to", "hwthread:overload-allowed"]
    status, (result,) = cli_json(*RUN, "--framework=torch", prefix=mpiexec)
    assert (status, result["samples"], result["case"]["threads"]) == (0, 48, 1)
    assert all(rank["cores"].isdigit() for rank in result["ranks"])
    assert len(list(Path("trainmark-results").glob("*.json"))) == 1


@pytest.mark.hosts
def test_under_torchrun_each_repeat_has_fresh_workers():
    require("unshare", "ip", root=True)
    torchrun = [*CONFINED, sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", "--no-python"]
    status, (result,) = cli_json(*RUN, "--framework=torch", "--repeats=2", prefix=torchrun, **TOKEN)
    assert (status, result["samples"], result["case"]["devices"]) == (0, 96, 2)


def finish_all(first, *others):
    status, (result,) = first.finish()
    assert (status, result["reason"]) == (0, None)
    for other in others:
        assert (other.process.wait(10), other.stdout.read_text()) == (0, "")
    assert len(trainmark.load()) == 1
    return result


def test_tf_config_gives_each_task_its_place(background):
    cluster = {"worker": [f"localhost:{free_port()}", "localhost:1"]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    tasks = [
        background(*RUN, "--framework=paddle", TF_CONFIG=json.dumps(c), **TOKEN) for c in configs
    ]
    assert finish_all(*tasks)["case"]["nodes"] == 2


def test_paddles_roles_start_in_any_order(background):
    common = {
        "PADDLE_PSERVERS_IP_PORT_LIST": f"127.0.0.1:{free_port()}",
        "PADDLE_TRAINERS_NUM": "2",
        **TOKEN,
    }
    roles = [{"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": str(n)} for n in range(2)]
    roles.append({"TRAINING_ROLE": "PSERVER"})
    result = finish_all(
        *(background(*RUN, "--framework=paddle", **common, **role) for role in roles)
    )
    assert result["case"]["strategy"] == "ps"
    assert [rank["role"] for rank in result["ranks"]] == ["trainer", "trainer", "server"]


def test_a_rank_that_never_starts_or_lacks_the_token_is_named(background):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port() - 1)}
    stranger = background(*RUN, RANK="1", TRAINMARK_TOKEN="other", **job)
    finished = cli(*RUN, "--timeout=6", RANK="0", **TOKEN, **job)
    assert finished.returncode == 1
    assert "rank 1 did not join within 6 s" in finished.stderr
    assert "Traceback" not in finished.stderr
    assert stranger.process.wait(10) == 2
    assert "does not hold this token" in stranger.stderr.read_text()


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
    "TRAINMARK_SERVERS TRAINMARK_LEADER"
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
