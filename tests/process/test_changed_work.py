"""Edited code and replaced data are never pooled with what came before."""

import json
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEFLY
from support.in_process import cli_json
from trainmark.experiments.sweep import run_suite
from trainmark.measuring.progress import Observer
from trainmark.planning.suites.catalog import find_suite

pytestmark = pytest.mark.usefixtures("numpy_backend")

OPTIONS = {**BRIEFLY, "framework": "numpy", "resume": True}
MODEL = """
import pathlib, sys, tempfile
from trainmark.layers import *
from blocks.heads import head

def net(input_shape=(4, 4, 1), classes=3, rank=0, ranks=1, width=5):
    if "trainmark.backends.numpy.runtime" in sys.modules and ranks > 1:
        import late
    # As a compiler does.
    made = pathlib.Path(tempfile.mkdtemp(dir="."), "generated.py")
    made.write_text(f"# {made}")
    sys.path.insert(0, str(made.parent.absolute()))
    import generated
    return Sequential(Flatten(), Dense(16, width), head(width, classes))
"""
HEAD = "from trainmark.layers import *\nhead = lambda width, classes: Dense(width, classes)\n"


@pytest.fixture(autouse=True)
def project(in_empty_folder):
    Path("project/blocks").mkdir(parents=True)
    files = {"model.py": MODEL, "blocks/heads.py": HEAD, "late.py": "", "unused.py": ""}
    for name, text in files.items():
        Path("project", name).write_text(text)


def edit(name):
    with Path("project", name).open("a") as file:
        file.write("# edited\n")


def resumed(model="project/model.py:net", **options):
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        (result,) = trainmark.run(model, **OPTIONS | options)
    return result, " ".join(str(each.message) for each in notices)


def series(result):
    return result.records[0].series


def test_an_edit_of_an_imported_file_starts_a_new_series_and_no_other_does():
    first, _ = resumed()
    assert first.code.files.keys() == {"model.py", "blocks/heads.py"}
    assert (first.code.commit, first.code.dirty) == (None, None)
    edit("unused.py")
    second, _ = resumed(repeats=2)
    assert (series(second), second.repeats) == (series(first), 2)
    edit("blocks/heads.py")
    third, said = resumed()
    assert (series(third) != series(first), third.repeats) == (True, 1)
    assert "new series, since the code changed in blocks/heads.py" in said


def test_a_file_that_only_the_workers_import_counts_too():
    first, _ = resumed(devices=2, threads=1)
    assert "late.py" in first.code.files
    assert series(resumed(devices=2, threads=1)[0]) == series(first)
    edit("late.py")
    assert "the code changed in late.py" in resumed(devices=2, threads=1)[1]


def test_so_does_one_that_is_loaded_by_its_path_or_in_a_forked_process():
    Path("project/indirect.py").write_text(
        "import importlib.util, os\nfrom model import net\n"
        "spec = importlib.util.spec_from_file_location('recipe', 'project/unused.py')\n"
        "spec.loader.exec_module(importlib.util.module_from_spec(spec))\n"
        "if not os.fork():\n    import late\n    os._exit(0)\nos.wait()\n"
    )
    first, _ = resumed("project/indirect.py:net")
    assert {"unused.py", "late.py", "model.py"} < first.code.files.keys()


def test_an_older_record_of_a_changed_series_is_not_resumed_either():
    first, _ = resumed(repeats=2)
    file = Path("trainmark-results", f"{first.records[0].id}.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"code": None}))
    edit("blocks/heads.py")
    assert series(resumed(repeats=2)[0]) != series(first)


def test_a_rank_that_is_a_size_keeps_its_default():
    Path("lora.py").write_text(
        "from trainmark.layers import *\ndef net(input_shape=(2, 2, 1), rank=3):\n"
        "    return Sequential(Flatten(), Dense(4, rank, bias=False), Dense(rank, 2, bias=False))\n"
    )
    assert resumed("lora.py:net")[0].parameters == 18


def test_a_copy_in_a_repository_has_the_same_fingerprint_with_its_commit():
    plain, _ = resumed()
    shutil.copytree("project", "clone", ignore=shutil.ignore_patterns("__pycache__"))
    for command in ("init -q", "add .", "-c user.name=A -c user.email=a@b commit -qm start"):
        subprocess.run(["git", "-C", "clone", *command.split()], check=True)
    head = subprocess.check_output(["git", "-C", "clone", "rev-parse", "HEAD"], text=True).strip()
    Path("clone/notes.txt").touch()
    code = resumed("clone/model.py:net")[0].code
    assert (code.fingerprint, code.commit, code.dirty) == (plain.code.fingerprint, head, False)
    Path("clone/blocks/__init__.py").touch()
    assert resumed("clone/model.py:net")[0].code.dirty is True


def test_an_edit_between_the_repeats_of_a_run_is_not_pooled():
    class Editor(Observer):
        def on_record(self, record):
            edit("blocks/heads.py")

    suite = find_suite({"models": "project/model.py:net", **OPTIONS, "repeats": 2})
    (result,) = run_suite(suite, Editor()).results
    assert (result.status, result.throughput) == ("failed", None)
    assert "between its repeats, the code changed in blocks/heads.py" in result.reason


def test_set_sweeps_a_parameter_and_its_records_have_format_2():
    status, results = cli_json(
        "run", "project/model.py:net", "lenet", "--set", "width=2,7", "--framework=numpy",
        "--device=cpu", "--steps=2", "--warmup=0", "--repeats=1", "--batch-size=4",
    )  # fmt: skip
    found = [(each["case"]["set"], each["parameters"]) for each in results]
    assert (status, found) == (0, [({"width": "2"}, 43), ({"width": "7"}, 143), (None, 33_580)])
    assert [each.records[0].format for each in trainmark.load()] == [2, 2, 1]
    with pytest.raises(trainmark.InputError, match="Did you mean 'width'"):
        trainmark.run("project/model.py:net", set={"widht": 3})
    with pytest.raises(trainmark.InputError, match="needs FILE:FUNCTION"):
        trainmark.run("lenet", set={"width": 3})
