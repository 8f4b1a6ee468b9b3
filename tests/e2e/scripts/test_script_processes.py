"""How a command is started, stopped and blamed. A plain step function keeps these quick."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

import trainmark
from support.commands import is_alive, wait_until

LOOP = "while True:\n    step()\n"
PYTHON = sys.executable


def script(body="", loop=LOOP, name="train.py"):
    step = "import os, sys, time\ndef step():\n    time.sleep(0.001)\n"
    Path(name).write_text(f"{step}{textwrap.dedent(body)}\n{loop}")


def measured(*command, **options):
    options = {"warmup": 2, "steps": 5, "repeats": 1, "step_function": "step"} | options
    (result,) = trainmark.run(command=list(command or [PYTHON, "train.py"]), **options)
    return result


def pids():
    return [int(pid) for pid in Path("pids").read_text().split()]


def test_it_is_stopped_after_its_last_timed_step_without_any_handler_or_next_line():
    script(
        """
        import atexit, signal, subprocess
        def save(*_):
            open("saved", "w")
        atexit.register(save)
        for name in "TERM INT HUP USR1".split():
            signal.signal(getattr(signal, "SIG" + name), save)
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        print(os.getpid(), daemon.pid, file=open("pids", "w"), flush=True)
        """,
        "try:\n    while True:\n        print('begins')\n        step()\nfinally:\n    save()\n",
    )
    Path("run.sh").write_text(f"trap 'touch saved' EXIT TERM HUP\n{PYTHON} train.py\ntouch saved\n")
    result = measured("sh", "run.sh")
    assert (result.reason, result.samples, result.throughput.unit) == (None, None, "steps/s")
    assert any("--samples-per-step" in warning for warning in result.warnings)
    assert Path("trainmark-results", result.records[0].log).read_text().count("begins") == 1 + 2 + 5
    assert not Path("saved").exists()
    assert not any(map(psutil.pid_exists, pids()))


def test_it_runs_as_it_would_alone(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    monkeypatch.setenv("MASTER_PORT", "29511")
    show = """
        import json, sitecustomize
        own = [name for name in os.environ if not name.startswith("TRAINMARK_")]
        json.dump([sitecustomize.MINE, sys.argv[1:], sys.path, sorted(own)], open("seen", "w"))
        """
    script(show, "for _ in range(8):\n    step()\n")
    command = [PYTHON, "-m", "train", "a b", "$HOME"]
    subprocess.run(command, check=True)
    alone = Path("seen").read_text()
    Path("seen").unlink()
    result = measured(*command, samples_per_step=3)
    assert (result.reason, result.samples, result.throughput.unit) == (None, 15, "samples/s")
    assert Path("seen").read_text() == alone


def test_its_environment_needs_no_package_at_all():
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", "bare"], check=True)
    script()
    result = measured("bare/bin/python", "train.py")
    assert result.reason is None
    assert "numpy" not in result.environment.versions


@pytest.mark.parametrize(
    "command",
    [
        ["PYTHONPATH=lib", PYTHON, "train.py"],
        ["sh", "-c", "PYTHONPATH=lib python train.py"],
        ["sh", "run.sh"],
    ],
)
def test_it_may_replace_pythonpath(command, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(PYTHON).parent), prepend=os.pathsep)
    Path("lib").mkdir()
    Path("lib/helper.py").touch()
    Path("run.sh").write_text("export PYTHONPATH=lib\npython3 train.py\n")
    script("import helper")
    assert measured(*command).reason is None


@pytest.mark.parametrize(
    ("loop", "status", "words"),
    [
        ("step(); step(); raise KeyError('lost')", "failed", ["status 1", "KeyError: 'lost'"]),
        ("step(); step(); os.abort()", "failed", ["killed by SIGABRT"]),
        ("for _ in range(6): step()", "failed", ["after 6 steps", "--warmup 1 --steps 4"]),
        ("print('nothing to do')", "failed", ["never trained", "nothing to do"]),
        ("input('Overwrite? ')", "failed", ["waited for input", "Overwrite?"]),
        ("import getpass; getpass.getpass()", "failed", ["waited for input"]),
        ("step(); raise MemoryError('no room')", "oom", ["out of memory"]),
        ("print('ready'); time.sleep(600)", "timeout", ["had not trained", "ready"]),
    ],
)
def test_a_script_that_gives_no_number_says_why(loop, status, words):
    script(loop=loop)
    result = measured(timeout=3 if status == "timeout" else None)
    assert (result.status, result.throughput) == (status, None)
    assert [each for each in words if each not in result.reason] == []


def test_a_python_that_shuts_the_hooks_out_is_named_as_the_cause():
    script(loop="step()")
    assert "-I, -E, -S" in measured(PYTHON, "-I", "train.py").reason


def test_two_unrelated_trainers_are_never_added_up():
    script()
    result = measured("sh", "-c", f"{PYTHON} train.py & {PYTHON} train.py", steps=1_000_000)
    assert result.status == "unsupported"
    assert "ranks of one job" in result.reason


def test_a_secret_that_it_echoes_is_stored_nowhere():
    script(loop="sys.exit(f'cannot log in with {sys.argv[2]}')")
    result = measured(PYTHON, "train.py", "--hf_token", "swordfish99")
    assert "cannot log in with ***" in result.reason
    stored = [file.read_text() for file in Path("trainmark-results").rglob("*") if file.is_file()]
    assert len(stored) > 1 and "swordfish99" not in "".join(stored)


@pytest.mark.parametrize(
    ("victim", "number"),
    [("controller", signal.SIGINT), ("controller", signal.SIGKILL), ("agent", signal.SIGKILL)],
)
def test_nothing_outlives_trainmark(background, victim, number):
    script(
        """
        import subprocess
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("ready", "w")
        """
    )
    words = ["run", "--step-function=step", "--steps=1000000", "--", PYTHON, "train.py"]
    running = background(*words, as_json=False)
    running.await_file("ready")
    started = running.descendants()
    assert "sleep" in [process.name() for process in started]
    (running.find("agent") if victim == "agent" else running.process).send_signal(number)
    wait_until(lambda: not any(map(is_alive, started)), 30)
