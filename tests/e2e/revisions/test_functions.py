"""`FILE:FUNCTION` and `MODULE:FUNCTION` at a revision."""

import signal
import warnings
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEF_FLAGS, BRIEFLY, cli, wait_until
from support.in_process import cli_json
from support.repositories import commit, write

pytestmark = pytest.mark.usefixtures("numpy_backend")

OPTIONS = {**BRIEFLY, "framework": "numpy", "results": "../results"}
RACE = ["--framework=numpy", "--batch-size=8", "--steps=4", "--warmup=1", "--budget=1"]
MODEL = """
import multiprocessing, pathlib, time
from trainmark.layers import *
import sizes

def net(input_shape=(4, 4, 1), classes=3, extra=0):
    width = sizes.WIDTH + extra
    return Sequential(Flatten(), Dense(16, width), Dense(width, classes))

def fails_in_training():
    assert not pathlib.Path("described").exists()
    pathlib.Path("described").touch()
    return {"model": net(), "input_shape": (4, 4, 1)}

def waits():
    pathlib.Path("runs/waiting").touch()
    time.sleep(600)

def spawns():
    child = multiprocessing.get_context("spawn").Process(target=exec, args=[CHILD])
    child.start()
    child.join()
    return {"model": net(), "input_shape": (4, 4, 1)}

CHILD = "import sizes; print(sizes.WIDTH, file=open('runs/widths', 'a'))"
"""


def parameters(width):
    return 17 * width + 3 * (width + 1)


@pytest.fixture(autouse=True)
def first(temporary, monkeypatch):
    found = commit({"model.py": MODEL, "lib/sizes.py": "WIDTH = 5", ".gitignore": "runs"})
    commit({"lib/sizes.py": "WIDTH = 7"})
    write({"runs/notes": ""})
    monkeypatch.setenv("PYTHONPATH", str(Path("lib").absolute()), prepend=":")
    return found


def stored_text():
    return "".join(f.read_text() for f in Path("../results").rglob("*") if f.is_file())


@pytest.mark.parametrize("name", ["{}/model.py:net", "model:net"])
def test_the_record_is_of_the_revision_and_names_no_temporary_path(first, temporary, name):
    write({"model.py": "raise SystemExit('edited')"})
    name = name.format(Path.cwd())
    (result,) = trainmark.run(name, revision="HEAD~", **OPTIONS)
    (record,) = result.records
    assert (record.status, record.workload.parameters) == ("ok", parameters(5))
    assert (record.format, record.flags["revision"], record.case.model) == (2, "HEAD~", name)
    assert (record.code.commit, record.code.dirty) == (first, False)
    assert record.code.folder == str(Path.cwd())
    assert set(record.code.files) == {"model.py", "lib/sizes.py"}
    assert "trainmark-revision" not in stored_text()
    assert not list(temporary.glob("trainmark-revision*"))


def test_a_failure_and_its_log_name_the_users_own_file():
    (result,) = trainmark.run("model.py:fails_in_training", revision="HEAD~", **OPTIONS)
    assert f'File "{Path.cwd()}/model.py"' in result.reason
    assert "trainmark-revision" not in stored_text()


def test_a_process_that_the_function_spawns_imports_the_revision():
    trainmark.run("model.py:spawns", revision="HEAD~", **OPTIONS)
    assert set(Path("runs/widths").read_text().split()) == {"5"}


def test_resume_mixes_no_revisions_and_notices_a_branch_that_has_moved():
    def resumed(**options):
        with warnings.catch_warnings(record=True) as notices:
            warnings.simplefilter("always")
            (result,) = trainmark.run("model.py:net", resume=True, **OPTIONS, **options)
        return result.records[0].series, " ".join(str(each.message) for each in notices)

    of_main, _ = resumed(revision="main")
    assert resumed()[0] != of_main
    write({"lib/sizes.py": "WIDTH = 9"})
    assert resumed(revision="main") == (of_main, "")
    commit({"lib/sizes.py": "WIDTH = 7", "config.yaml": ""})
    later, notice = resumed(revision="main")
    assert later != of_main
    assert "main has moved from commit" in notice


def test_a_race_says_what_changed_in_the_code_and_in_the_work(first):
    _, (race,) = cli_json("ab", "model.py:net", *RACE, "--a=--revision HEAD~ --set extra=1")
    assert f"revision: HEAD~ ({first:.8}) -> working tree" in race["differences"]
    assert race["notes"][:2] == [
        "the code changed in lib/sizes.py",
        f"A and B did different work: {parameters(6)} and {parameters(7)} parameters",
    ]


def test_a_race_of_the_same_code_says_so():
    commit({"README": ""})
    _, (race,) = cli_json("ab", "model.py:net", *RACE, "--a=--revision HEAD~")
    assert race["notes"][0].startswith("A and B imported the same code")


def test_a_built_in_model_is_refused():
    finished = cli("run", "lenet", *BRIEF_FLAGS, "--revision=main")
    assert (finished.returncode, "lenet is built in" in finished.stderr) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_checkout_goes_however_the_run_ends(background, temporary, number):
    command = background("run", "model.py:waits", "--revision=HEAD~")
    command.await_file("runs/waiting")
    assert list(temporary.glob("trainmark-revision*"))
    command.descendants()
    command.process.send_signal(number)
    wait_until(lambda: not list(temporary.glob("trainmark-revision*")))
    assert Path("runs/notes").exists()
