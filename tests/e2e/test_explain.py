"""`explain`, from the command line to its record."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import trainmark
from support.commands import FRAMEWORKS, ROOT, cli, is_alive, wait_until
from support.faults import faulty_python, steps

NUMPY = ["lenet", "--framework=numpy", "--device=cpu", "--batch-size=8", "--steps=8", "--warmup=1"]
SCRIPT = """\
import sys, time, torch
class Samples(torch.utils.data.{kind}):
    def __len__(self):
        return 10**6
    def __iter__(self):
        return map(self.__getitem__, range(10**6))
    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.ones(8), index % 2
def make(batch_size=8):
    return dict(
        model=torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2)),
        loader=torch.utils.data.DataLoader(Samples(), batch_size),
        loss=lambda model, batch: torch.nn.functional.cross_entropy(model(batch[0]), batch[1]),
    )
if __name__ == "__main__":
    model, loader, loss = make().values()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch in loader:
        optimizer.zero_grad()
        loss(model, batch).backward()
        optimizer.step()
"""
TRAIN = ["--", sys.executable, "train.py"]


def explain(*arguments):
    finished = cli("explain", "--json", *arguments)
    return finished.returncode, json.loads(finished.stdout)["results"]


def until_the_races(background, *arguments):
    """Interrupted there, since a small budget might not even hold the breakdown."""
    command = background("explain", "--json", "--budget=3600", *arguments, as_json=False)
    races = re.compile(r"^\[1/[2-5]\]", re.MULTILINE)
    wait_until(lambda: races.search(command.stderr.read_text()) or command.process.poll(), 600)
    command.process.send_signal(signal.SIGINT)
    status, (row,) = command.finish()
    assert (status, row["reason"]) == (130, None)
    return row


def write_script(kind="Dataset", edit=lambda text: text):
    Path("train.py").write_text(edit(SCRIPT.format(kind=kind)))


def advice_of(row):
    return {each["change"].split(" in place of")[0]: each for each in row["advice"]}


def test_a_script_is_broken_down_and_an_interruption_keeps_that(background):
    # Its lines are found from the user's folder, wherever the script goes.
    write_script(edit=lambda text: text.replace(" torch\n", " torch, os; os.chdir('/')\n", 1))
    row = until_the_races(background, "--steps=24", "--warmup=1", *TRAIN)
    assert row["case"]["framework"] == "torch"
    assert sum(row["shares"].values()) == pytest.approx(1)
    assert max(row["shares"], key=row["shares"].get) == "input"
    place = [row["lines"][0][name] for name in ("file", "line", "function", "source")]
    assert place == ["train.py", 8, "__getitem__", "time.sleep(0.005)"]
    assert "loader workers" in row["advice"][0]["change"]
    compiler = advice_of(row)["the compiler"]
    assert (compiler["ratio"], compiler["verdict"]) == (None, "untried")
    (stored,) = trainmark.load()
    assert stored.explanation.lines[0].line == 8
    assert stored.records[0].settings["fused_optimizer"] is False


@pytest.mark.usefixtures("numpy_backend")
def test_a_difference_is_raced_and_no_trial_is_stored():
    slow = f"--python numpy={faulty_python(steps.slow, 0.1)}"
    status, (row,) = explain(*NUMPY, "--threads=1", "--steps=2", "--b", slow)
    found = row["difference"]
    assert (status, found["verdict"], found["pairs"] >= 4) == (0, "slower", True)
    assert sum(cost["b"] for cost in found["phases"]) == pytest.approx(found["total"]["b"])
    assert [result.repeats for result in trainmark.load()] == [1]


@pytest.mark.usefixtures("numpy_backend")
def test_a_failing_case_gives_its_reason_and_leaves_no_record():
    python = f"--python=numpy={faulty_python(steps.divide_by_zero)}"
    status, (row,) = explain(*NUMPY, python)
    assert (status, row["status"], row["shares"], row["advice"]) == (1, "failed", None, [])
    assert "ZeroDivisionError" in row["reason"]
    assert not trainmark.load()


@pytest.mark.usefixtures("numpy_backend")
def test_the_budget_ends_a_step_that_never_does_and_says_so(background):
    python = f"--python=numpy={faulty_python(steps.slow, 3600)}"
    command = background("explain", *NUMPY, python, "--budget=7")
    command.await_text("start-up")
    started = command.descendants()
    status, (row,) = command.finish()
    assert (status, row["status"]) == (1, "timeout")
    assert "the --budget of 7 s is too small for even the breakdown" in row["reason"]
    assert not any(map(is_alive, started))


def test_a_script_that_ends_while_it_is_sampled_keeps_its_own_exit_status():
    script = """
import time
from trainmark.attribution.sampler import Sampler
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)
last = Slow()
Sampler().__enter__()
raise SystemExit(7)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 7


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_built_in_model_is_explained_in_every_framework(framework):
    finished = cli("explain", "lenet", f"--framework={framework}", "--warmup=2", "--budget=45")
    assert finished.returncode == 0, finished.stdout
    assert "The largest part of the step is the" in finished.stdout
    assert "Costliest operators" in finished.stdout


@pytest.mark.slow
def test_a_script_too_short_to_be_timed_and_then_profiled_is_started_again(background):
    write_script(edit=lambda text: text.replace("return 10**6", "return 8 * 35"))
    row = until_the_races(background, "--steps=32", "--warmup=1", *TRAIN)
    assert row["lines"][0]["line"] == 8
    assert "because the command ended too early, after 35 steps" in row["notes"][-1]


@pytest.mark.slow
def test_a_scripts_model_is_really_compiled_and_still_counted():
    write_script()
    flags = ["--json", "--repeats=1", "--steps=3", "--warmup=1"]
    (row,) = json.loads(cli("run", *flags, *TRAIN, TRAINMARK_CHANGE="compile=0").stdout)["results"]
    assert (row["settings"]["compiler"], row["samples"]) == ("torch.compile", 24)


@pytest.mark.slow
def test_every_change_is_applied_to_a_script_and_raced():
    write_script()
    flags = ["--budget=800", "--steps=16", "--warmup=8", "--threshold=30", "--threads=2"]
    status, (row,) = explain(*flags, *TRAIN)
    workers, *others = row["advice"]
    assert (status, workers["verdict"], workers["changes_mathematics"]) == (0, "faster", True)
    assert [bool(each["ratio"]) for each in others] == [True] * 4, others
    assert len(trainmark.load()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "verdict"), [("Dataset", "faster"), ("IterableDataset", "not applied")]
)
def test_a_functions_loader_gets_workers_unless_they_would_repeat_its_data(kind, verdict):
    write_script(kind)
    _, (row,) = explain("train.py:make", "--threads=1", "--warmup=8")
    assert row["advice"][0]["verdict"] == verdict


@pytest.mark.slow
def test_the_line_that_a_commit_added_accounts_for_the_difference():
    write_script()
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "train.py"], ["commit", "--message=first"]):
        subprocess.run(["git", *identity, *words], check=True, capture_output=True)
    step = "        optimizer.step()\n"
    write_script(edit=lambda text: "\n\n" + text.replace(step, f"{step}        time.sleep(0.04)\n"))
    flags = ["--a=--revision HEAD", "--b=", "--steps=24", "--warmup=2"]
    status, (row,) = explain(*flags, *TRAIN)
    found = row["difference"]
    assert (status, found["verdict"], found["phases"][0]["name"]) == (0, "slower", "other")
    added, *others = found["lines"]
    assert (added["name"], added["a"]) == ("train.py:25 in <module>", 0)
    (moved,) = (cost for cost in others if cost["source"] == "time.sleep(0.005)")
    assert (moved["name"], moved["a"] > 0) == ("train.py:10 in __getitem__", True)


@pytest.mark.slow
def test_a_slow_rank_is_named_with_its_own_line(background):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = ["--nproc-per-node=2", ROOT / "benchmarks/plain/planted.py", "rank"]
    row = until_the_races(background, "--warmup=4", "--", sys.executable, *launcher, *script)
    assert row["slow_rank"]["rank"] == 1
    assert any(line["source"].endswith("# rank") for line in row["lines"])
