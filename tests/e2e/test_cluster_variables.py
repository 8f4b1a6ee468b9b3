"""Started with a framework's cluster variables."""

import json
from pathlib import Path

import pytest

from support.commands import BRIEF_FLAGS, cli, finish_all, free_port, wait_until
from support.faults import faulty_python, workers
from support.launchers import PODS, TOKEN

pytestmark = pytest.mark.usefixtures("numpy_backend")

RUN = ["run", "lenet", *BRIEF_FLAGS]


def test_tf_config_gives_each_task_its_place(background):
    cluster = {"worker": [f"localhost:{free_port()}", "localhost:1"]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    tasks = [
        background(*RUN, "--framework=numpy", TF_CONFIG=json.dumps(c), **TOKEN) for c in configs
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
        *(background(*RUN, "--framework=numpy", **common, **role) for role in roles)
    )
    assert result["case"]["strategy"] == "ps"
    assert [rank["role"] for rank in result["ranks"]] == ["trainer", "trainer", "server"]


def test_each_repeat_of_a_launchers_tasks_has_fresh_workers(background):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port() - 1)}
    python = f"--python=numpy={faulty_python(workers.note_each_build, 'builds')}"
    flags = [*RUN, "--framework=numpy", python, "--repeats=2"]
    result = finish_all(*(background(*flags, RANK=rank, **job, **TOKEN) for rank in "01"))
    ranks, processes = zip(*map(str.split, Path("builds").read_text().splitlines()), strict=True)
    assert (result["samples"], sorted(ranks), len(set(processes))) == (96, list("0011"), 4)


def test_a_rank_that_never_starts_or_lacks_the_token_is_named(background):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port() - 1)}
    stranger = background(*RUN, RANK="1", TRAINMARK_TOKEN="other", **job)
    finished = cli(*RUN, "--timeout=6", RANK="0", **TOKEN, **job)
    assert finished.returncode == 1
    assert "rank 1 did not join within 6 s" in finished.stderr
    assert "Traceback" not in finished.stderr
    assert stranger.process.wait(10) == 2
    assert "does not hold this token" in stranger.stderr.read_text()


def test_kubeflows_pods_join_and_the_first_says_whom_it_awaits(background):
    job = PODS | TOKEN | {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(free_port() - 1)}
    first = background(*RUN, "--framework=numpy", "--dry-run", **job)
    wait_until(lambda: "waiting" in first.stderr.read_text() or first.process.poll() is not None)
    assert "rank 0 is waiting for rank 1 to join" in first.stderr.read_text()
    second = background(*RUN, "--framework=numpy", "--dry-run", **job | {"PET_NODE_RANK": "1"})
    status, (result,) = first.finish()
    assert (status, result["case"]["nodes"], result["case"]["devices"]) == (0, 2, 4)
    assert (second.process.wait(10), second.stdout.read_text()) == (0, "")
    assert "all 2 ranks have joined" in first.stderr.read_text()
