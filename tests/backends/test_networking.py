"""The ports and proxies of the frameworks' own collectives."""

import socket
from pathlib import Path

import pytest

import trainmark
from support.commands import (
    BRIEF_FLAGS,
    BRIEFLY,
    cli_json,
)
from support.faults import faulty_python, workers


@pytest.mark.parametrize("framework", ["tensorflow", "jax"])
def test_a_proxy_sees_no_traffic(framework):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        names = ["http_proxy", "https_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        variables = dict.fromkeys(names, url) | {"no_proxy": "", "NO_PROXY": ""}
        flags = [f"--framework={framework}", "--hosts=localhost,localhost", "--timeout=100"]
        assert cli_json("run", "lenet", *flags, *BRIEF_FLAGS, **variables)[0] == 0
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_two_runs_at_once_share_a_range_of_ports_of_which_the_first_is_taken(background):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        first = taken.getsockname()[1]
        flags = ["--framework=paddle", "--devices=2", f"--ports={first}-{first + 20}"]
        commands = [background("run", "lenet", *flags, *BRIEF_FLAGS) for _ in range(2)]
        assert [command.finish()[0] for command in commands] == [0, 0]


def test_a_port_that_is_lost_before_its_use_is_replaced():
    python = {"paddle": faulty_python(workers.lose_one_port, "stolen")}
    (result,) = trainmark.run("lenet", framework="paddle", devices=2, python=python, **BRIEFLY)
    assert result.reason is None
    assert Path("stolen").exists()
