"""Whatever a model or a plug-in prints or starts, little is kept and nothing is left."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

import trainmark
from support.commands import BRIEF_FLAGS, BRIEFLY
from support.faults import disturbances, faulty_python
from trainmark.launch.supervisor import supervise

pytestmark = pytest.mark.usefixtures("numpy_backend")


def run_with(fault, *arguments, **options):
    python = {"numpy": faulty_python(fault, *arguments)}
    (result,) = trainmark.run("lenet", framework="numpy", python=python, **BRIEFLY | options)
    return result


def survivors():
    pids = list(map(int, Path("pids").read_text().split()))
    assert len(pids) == 3
    return list(filter(psutil.pid_exists, pids))


@pytest.mark.parametrize("ending", ["\n", "x"])
def test_a_long_log_keeps_its_beginning_and_its_end(ending):
    result = run_with(disturbances.print_much, 20, ending)
    log = Path("trainmark-results", result.records[0].log).read_text()
    assert len(log) < 6 * 2**20
    assert log.index("the beginning") < log.index("trainmark left out 15,") < log.index("the end")
    assert sum("log is capped" in warning for warning in result.warnings) == 1


def test_a_models_daemons_end_with_the_run():
    assert run_with(disturbances.leave_strays, False).status == "ok"
    assert survivors() == []


@pytest.mark.slow
def test_a_models_daemons_end_on_a_timeout():
    assert run_with(disturbances.leave_strays, True, timeout=8).status == "timeout"
    assert survivors() == []


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_models_daemons_end_on_an_interrupt(background, number):
    python = f"--python=numpy={faulty_python(disturbances.leave_strays, True)}"
    command = background("run", "lenet", "--framework=numpy", *BRIEF_FLAGS, python)
    command.await_file("pids")
    os.killpg(command.process.pid, number)
    assert command.finish()[0] == 130
    assert survivors() == []


def test_a_plug_ins_output_is_capped_and_its_daemons_end_with_it():
    code = disturbances.STRAYS + "print('result'); print('x' * 20 * 2**20); raise SystemExit('why')"
    ended = supervise([sys.executable, "-c", code], Path(), None)
    assert (ended.code, ended.stdout[:7], ended.stderr) == (1, "result\n", "why")
    assert len(ended.stdout) < 6 * 2**20
    assert ended.left_out_bytes == pytest.approx(15 * 2**20, rel=0.01)
    assert survivors() == []


@pytest.mark.slow
def test_a_plug_ins_daemons_end_on_a_timeout():
    with pytest.raises(TimeoutError):
        supervise([sys.executable, "-c", disturbances.STRAYS + "first.wait()"], Path(), 8)
    assert survivors() == []


def test_a_long_tmpdir_holds_a_loaders_socket_and_is_left_as_it_was(monkeypatch):
    folder = Path("é" * 60).absolute()
    folder.mkdir()
    (folder / "staged").touch()
    monkeypatch.setenv("TMPDIR", str(folder))
    result = run_with(disturbances.listen_as_a_loader_does, "staged")
    assert (result.status, result.reason) == ("ok", None)
    assert [each.name for each in folder.iterdir()] == ["staged"]
    assert not Path(Path("tmpdir").read_text()).is_symlink()
