"""Races of an unchanged PyTorch script: two commits, or two settings."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import free_port
from support.in_process import cli
from support.repositories import commit, write

SCRIPT = """
import argparse, fcntl, os, time, torch
from pkg.pace import SECONDS

class Data(torch.utils.data.Dataset):
    def __init__(self, batches, size, wait):
        self.samples, self.wait = batches * size, wait / size
    def __len__(self):
        return self.samples
    def __getitem__(self, index):
        time.sleep(self.wait)
        return torch.ones(3), torch.tensor(SECONDS)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name, default in dict(batch=4, batches=9999, workers=0, wait=0.0, lock="").items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    args = parser.parse_args()
    if args.lock:
        mode = fcntl.LOCK_EX | (fcntl.LOCK_NB if args.lock == "fails" else 0)
        fcntl.flock(held := open("../lock"), mode)
    model = torch.nn.Linear(3, 1)
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(
        Data(args.batches, args.batch, args.wait), args.batch, num_workers=args.workers,
        multiprocessing_context="spawn" if args.workers else None,
    )
    for inputs, seconds in loader:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        time.sleep(seconds[0].item())
        optimizer.step()
"""
TRAIN = ("--", sys.executable, "train.py")
BRIEF = ("--budget=1", "--warmup=2", "--steps=9")


@pytest.fixture(autouse=True)
def first(temporary, monkeypatch):
    files = {"train.py": SCRIPT, "src/pkg/__init__.py": "", "src/pkg/pace.py": "SECONDS = 0.02"}
    found = commit(files)
    commit({"src/pkg/pace.py": "SECONDS = 0.2"})
    write({"../lock": ""})
    monkeypatch.setenv("PYTHONPATH", str(Path("src").absolute()), prepend=":")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return found


def race(*arguments):
    (result,) = json.loads(cli("ab", "--json", *arguments).stdout)["results"]
    return result


def steps(windows):
    return sum(window.steps for window in windows)


def test_two_commits_take_turns_and_a_short_script_is_enough(first):
    found = race("--a=--revision HEAD~", *BRIEF, *TRAIN, "--batches=12")
    assert found["ratio"]["value"] < 0.5
    assert found["notes"][0] == "the code changed in src/pkg/pace.py"
    a, b = trainmark.load()
    assert (a.records[0].code.commit, a.records[0].code.dirty) == (first, False)
    for record in (*a.records, *b.records):
        assert steps(record.windows) == 9 and len(record.windows) > 2
    stored = (file.read_text() for file in Path("trainmark-results").rglob("*.*"))
    assert "trainmark-revision" not in "".join(stored)


@pytest.mark.slow
def test_both_sides_are_timed_from_the_same_step():
    race("--a=--revision HEAD~ --warmup 2", "--b=--warmup 7", "--budget=1", "--steps=4", *TRAIN)
    assert {steps(each.warmup) for side in trainmark.load() for each in side.records} == {8}


@pytest.mark.slow
def test_two_settings_race_and_their_other_work_is_named():
    found = race("--a=--set n=4", "--b=--set n=16", *BRIEF, *TRAIN, "--batch={n}")
    assert found["ratio"]["value"] > 2
    assert found["notes"][0] == "A and B did different work: 4 and 16 samples per step"


@pytest.mark.slow
@pytest.mark.parametrize("wait", [0, 0.5])
def test_only_a_loader_that_is_waited_for_rules_out_turns(wait):
    loading = ("--workers=1", f"--wait={wait}")
    found = race("--a=--revision HEAD", "--budget=1", "--steps=4", *TRAIN, *loading)
    assert found["ratio"]
    assert ("A waits for its input" in found["notes"][0]) == bool(wait)


@pytest.mark.slow
def test_a_loaders_spawned_worker_imports_the_revision():
    cli("run", "--revision=HEAD~", "--repeats=1", "--warmup=2", "--steps=9", *TRAIN, "--workers=1")
    (result,) = trainmark.load()
    # The tree's module would have it sleep for 0.2 s in each step of 4 samples.
    assert result.throughput.value > 20


@pytest.mark.slow
@pytest.mark.parametrize("lock", ["fails", "blocks"])
def test_two_that_need_one_lock_run_one_after_the_other(lock):
    found = race("--a=--revision HEAD~", *BRIEF, *TRAIN, f"--lock={lock}")
    assert found["ratio"]["value"] < 0.5
    assert "B did not start while A was alive" in found["notes"][0]


@pytest.mark.slow
def test_ranks_import_the_revision_and_a_fixed_port_rules_out_turns():
    torchrun = Path(sys.executable).with_name("torchrun")
    command = (torchrun, "--nproc-per-node=2", f"--master-port={free_port()}", "train.py")
    found = race("--a=--revision HEAD~", *BRIEF, "--", *command)
    assert found["ratio"]["value"] < 0.5
    assert "B did not start while A was alive" in found["notes"][0]


@pytest.mark.slow
def test_a_copy_that_both_sides_would_import_gives_no_verdict(monkeypatch):
    shutil.copytree("src", "build/lib")
    monkeypatch.setenv("PYTHONPATH", str(Path("build/lib").absolute()), prepend=":")
    found = race("--a=--revision HEAD~", *BRIEF, *TRAIN)
    assert (found["verdict"], found["ratio"]) == ("missing", None)
    assert found["reason"].startswith("A is failed: pkg.pace was imported from")
