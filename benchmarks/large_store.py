"""Reading large stores: copies of a real record, as many nights of many cases.

Years of them are raced against the last revision that had no index.
"""

import atexit
import json
import random
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from against_revision import both_trees, in_order, known_commit, variables
from runner.origin import ROOT
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

from trainmark.results.store import INDEX_FOLDER

TRAINMARK = [sys.executable, "-m", "trainmark"]
RECORDS, YEARS_OF_RECORDS, REPEATS, PROCESSES, PAIRS = 10_000, 50_000, 3, 5, 3
TARGETS = {"show": Target(most=2), "report": Target(most=10)}
BEFORE, STORE, TOKEN = "81c5c04", "trainmark-results", "benchmark"
COMMAND_SPEED, COMMAND_MEMORY = Target(least=15), Target(most=150)
PAGE_SPEED, SERVER_MEMORY = Target(least=10), Target(most=300)
COMMANDS = {
    "show": ["show", "--last=1"],
    "compare": ["compare", STORE, STORE, "--base-label=nightly", "--new-label=candidate"],
}
CASES = [
    {"model": model, "framework": framework, "batch_size": batch, "global_batch_size": batch}
    for model in ("lenet", "resnet20", "vgg16", "resnet50")
    for framework in ("torch", "tensorflow", "jax", "paddle")
    for batch in (32, 64, 128)
]
# A child's peak starts at its parent's size, so a command's parent must be small.
_PEAK_OF_COMMAND = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def rows(form: Form) -> list[Row]:
    processes, pairs = form.count(PROCESSES, PROCESSES), form.count(PAIRS, 2 * PAIRS)
    # The first row that needs it fills it, and the others share it.
    years = Path(tempfile.gettempdir(), f"trainmark-years-{secrets.token_hex(8)}")
    atexit.register(shutil.rmtree, years, ignore_errors=True)
    size = f"{YEARS_OF_RECORDS:,} records"
    raced = f"{size}, once indexed, {pairs} pairs with {BEFORE}"
    return [
        Row(
            "store/whole",
            f"{RECORDS:,} records, once indexed, {processes} processes for each command",
            partial(time_commands, processes),
        ),
        Row("store/indexing", f"the first reading of {size}", partial(time_indexing, years)),
        *(
            Row(f"store/{name}", raced, partial(race_command, years, name, pairs))
            for name in COMMANDS
        ),
        Row("store/page", raced, partial(race_page, years, pairs)),
        Row(
            "store/records",
            f"{size}, once indexed, one pair with {BEFORE}",
            partial(race_records, years),
        ),
    ]


def fill(folder: Path, count: int) -> None:
    """The last whole night is labelled as a candidate, and the others as nightly."""
    measure = ["run", "lenet", "--framework=torch", "--repeats=1", "--results=real"]
    own = variables(ROOT)
    subprocess.run([*TRAINMARK, *measure], cwd=folder, env=own, check=True, capture_output=True)
    (draft := folder / "draft").mkdir()
    # The first night is the one that is cut short.
    first = -count % (REPEATS * len(CASES))
    last_night = (first + count - 1) // (REPEATS * len(CASES))
    for record in copies(folder, range(first, first + count)):
        label = "candidate" if record["run_id"] == f"run-{last_night}" else "nightly"
        (draft / f"{record['id']}.json").write_text(json.dumps(record | {"label": label}, indent=1))
    draft.rename(folder / STORE)


def copies(folder: Path, numbers: range) -> Iterator[dict]:
    real = json.loads(next(folder.glob("real/*.json")).read_text())
    noise, start = random.Random(numbers[0]), datetime(2026, 1, 1, tzinfo=UTC)
    for number in numbers:
        series, repeat = divmod(number, REPEATS)
        run, position = divmod(series, len(CASES))
        # Every eighth case slows down one night, so that there are changes to find.
        pace = noise.lognormvariate(0.15 * (position % 8 == 0 and run > 200), 0.05)
        yield real | {
            "id": f"record-{number}",
            "series": f"series-{series}",
            "run_id": f"run-{run}",
            "position": position,
            "repeat": repeat,
            "repeats": REPEATS,
            "created": (start + timedelta(days=run, seconds=position)).isoformat(),
            "case": real["case"] | CASES[position],
            "windows": [each | {"seconds": each["seconds"] * pace} for each in real["windows"]],
        }


def filled(years: Path) -> Path:
    if not (years / STORE).exists():
        shutil.rmtree(years, ignore_errors=True)
        years.mkdir()
        fill(years, YEARS_OF_RECORDS)
    return years


def cost_of(words: list[str], folder: Path, tree: Path) -> Cost:
    command = [sys.executable, "-S", "-c", _PEAK_OF_COMMAND, *TRAINMARK, *words]
    ended = subprocess.run(command, cwd=folder, env=variables(tree), capture_output=True, text=True)
    status, seconds, kibibytes = ended.stdout.split()
    # The statuses of `compare` are its verdicts, which it gives without a word on stderr.
    if int(status) and (ended.stderr or words[0] != "compare"):
        raise RuntimeError(f"`{words[0]}` ended with status {status}: {ended.stderr}")
    return Cost(float(seconds), int(kibibytes) * 1024 / 1e6)


def time_commands(processes: int) -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory() as name, both_trees("HEAD") as (_, tree):
        fill(folder := Path(name), RECORDS)
        cost_of(COMMANDS["show"], folder, tree)
        for command, target in TARGETS.items():
            times = [cost_of([command], folder, tree).seconds for _ in range(processes)]
            figures.append(geometric_mean(f"time of `{command}`", "s", times, target))
        size = (folder / "trainmark-report.html").stat().st_size
    return [*figures, Figure("size of the report", "MB", size / 1e6)]


def time_indexing(years: Path) -> list[Figure]:
    index = filled(years) / STORE / INDEX_FOLDER
    shutil.rmtree(index, ignore_errors=True)
    with both_trees("HEAD") as (_, tree):
        cost = cost_of(COMMANDS["show"], years, tree)
    return [
        Figure("time", "s", cost.seconds),
        Figure("peak memory", "MB", cost.megabytes),
        Figure("size of the index", "MB", sum(f.stat().st_size for f in index.iterdir()) / 1e6),
    ]


@contextmanager
def indexed(years: Path) -> Iterator[tuple[Path, Path]]:
    with both_trees(known_commit(BEFORE)) as trees:
        cost_of(COMMANDS["show"], filled(years), trees[1])
        yield trees


def race(
    trees: tuple[Path, Path], pairs: int, measure: Callable[[Path], Cost]
) -> tuple[list[Cost], list[Cost]]:
    costs: dict[Path, list[Cost]] = {tree: [] for tree in trees}
    for number in range(pairs):
        for tree in in_order(trees, number):
            costs[tree].append(measure(tree))
    return costs[trees[0]], costs[trees[1]]


def speeds(old: list[Cost], new: list[Cost], target: Target, when: str = "") -> list[Figure]:
    ratios = [theirs.seconds / ours.seconds for theirs, ours in zip(old, new, strict=True)]
    return [
        geometric_mean(f"time{when}", "s", [each.seconds for each in new]),
        geometric_mean(f"speed{when}, over that at {BEFORE}", "x", ratios, target),
    ]


def raced_figures(old: list[Cost], new: list[Cost], speed: Target) -> list[Figure]:
    before = geometric_mean(f"time at {BEFORE}", "s", [each.seconds for each in old])
    return [before, *speeds(old, new, speed)]


def peaks(old: list[Cost], new: list[Cost], target: Target) -> list[Figure]:
    return [
        Figure(f"peak memory at {BEFORE}", "MB", max(each.megabytes for each in old)),
        Figure("peak memory", "MB", max(each.megabytes for each in new), target=target),
    ]


def race_command(years: Path, name: str, pairs: int) -> list[Figure]:
    with indexed(years) as trees:
        old, new = race(trees, pairs, partial(cost_of, COMMANDS[name], years))
    return [*raced_figures(old, new, COMMAND_SPEED), *peaks(old, new, COMMAND_MEMORY)]


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[str]

    def ask(self, route: str, body: bytes | None = None, query: str = "") -> Cost:
        """Its memory is the server's peak so far."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        start = time.perf_counter()
        with opener.open(f"{self.url}{route}?token={TOKEN}{query}", body) as answer:
            while answer.read(2**20):
                pass
        seconds = time.perf_counter() - start
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return Cost(seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6)


@contextmanager
def serving(years: Path, tree: Path) -> Iterator[Server]:
    command = [*TRAINMARK, "serve", "--port=0", f"--token={TOKEN}"]
    own = {"cwd": years, "env": variables(tree), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **own) as process:
        try:
            server = Server(re.search(r"http://\S+", process.stderr.readline())[0], process)
            # Untimed, so that no request waits for the server to start.
            server.ask("/api/records", b"[]")
            yield server
        finally:
            process.kill()


def race_page(years: Path, pairs: int) -> list[Figure]:
    """After each pair a night is pushed, the page is asked for again, and the night is removed."""
    size, after_push = REPEATS * len(CASES), []
    start = YEARS_OF_RECORDS + -YEARS_OF_RECORDS % size

    def measure(tree: Path) -> Cost:
        cost = (server := servers[tree]).ask("/")
        if tree == trees[1]:
            night = list(copies(years, range(start, start + size)))
            server.ask("/api/records", json.dumps(night).encode())
            after_push.append(server.ask("/"))
            for each in night:
                (years / STORE / f"{each['id']}.json").unlink()
            # It brings the index up to date, and leaves nothing of the page to be reused.
            server.ask("/api/records", query="&limit=1")
        return cost

    with indexed(years) as trees, ExitStack() as stack:
        servers = {tree: stack.enter_context(serving(years, tree)) for tree in trees}
        old, new = race(trees, pairs, measure)
    return [
        *raced_figures(old, new, PAGE_SPEED),
        *speeds(old, after_push, PAGE_SPEED, " after a push"),
        *peaks(old, after_push, SERVER_MEMORY),
    ]


def race_records(years: Path) -> list[Figure]:
    """Its only target is of memory, which one pair settles."""

    def measure(tree: Path) -> Cost:
        with serving(years, tree) as server:
            return server.ask("/api/records")

    with indexed(years) as trees:
        old, new = race(trees, 1, measure)
    return [
        Figure(f"time at {BEFORE}", "s", old[0].seconds),
        Figure("time", "s", new[0].seconds),
        *peaks(old, new, SERVER_MEMORY),
    ]
