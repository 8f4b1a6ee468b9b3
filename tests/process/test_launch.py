"""The protocol between controller, agent and workers."""

import socket
import subprocess
import sys

import psutil
import pytest

from support.commands import wait_until
from support.faults import faulty_python, workers
from support.records import CASE
from trainmark.backends.catalog import required_variables
from trainmark.errors import CaseError
from trainmark.launch.group import WorkerGroup, WorkerSpec
from trainmark.launch.host import Host, local_host
from trainmark.launch.messages import BOOT_SCRIPT, Program
from trainmark.launch.session import Session, open_session
from trainmark.measuring.turns import alternate
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.schema.record import Environment
from trainmark.worker import protocol

pytestmark = pytest.mark.usefixtures("numpy_backend")

PROGRAM = Program(sys.executable, required_variables(CASE))


def build(session):
    options = {"models": "lenet", "framework": "numpy", "batch_size": 4, "device": "cpu"}
    (planned,) = make_plan(parse_options(options))
    session.ask(protocol.Load("numpy", tuning=True), Environment)
    session.ask(protocol.Build(planned.case, planned.recipe, planned.dataset), protocol.Built)


def test_two_live_workers_take_turns_at_the_same_training():
    with open_session(PROGRAM, None) as first, open_session(PROGRAM, None) as second:
        build(first)
        build(second)
        ours, theirs = alternate([first, second], steps=2, rounds=1)
    assert [window.steps for window in ours + theirs] == [2] * 4
    assert [w.last_loss for w in ours] == pytest.approx([w.last_loss for w in theirs], rel=2e-3)


def test_an_agent_serves_over_tcp_and_ends_when_the_connection_drops():
    with socket.create_server(("127.0.0.1", 0)) as server:
        near = socket.create_connection(server.getsockname())
        far, _ = server.accept()
    with far:
        agent = subprocess.Popen([sys.executable, BOOT_SCRIPT, "agent"], stdin=far, stdout=far)
    with agent, near, near.makefile("wb", buffering=0) as outgoing:
        host = Host("node-b", near.makefile("rb"), outgoing)
        with WorkerGroup([WorkerSpec(host, PROGRAM)]) as group:
            try:
                session = Session(group, None)
                build(session)
                assert session.train(3).samples == 12
                (worker,) = psutil.Process(agent.pid).children()
                session.suspend(True)
                wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
            finally:
                near.shutdown(socket.SHUT_WR)
            assert agent.wait(10) == 1
            assert not worker.is_running()


def test_one_rank_that_dies_ends_the_group_and_is_named():
    pythons = faulty_python(workers.never_start), faulty_python(workers.exit_at_start, "no luck")
    programs = list(map(Program, pythons))
    with (
        pytest.raises(CaseError, match=r"rank 1 on localhost exited with status 1 .*: no luck"),
        local_host() as host,
        WorkerGroup([WorkerSpec(host, program) for program in programs]) as group,
    ):
        Session(group, None).ask(protocol.Load("numpy", tuning=True), Environment)
