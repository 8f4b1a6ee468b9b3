"""The working tree against an earlier revision: the time of `--help`, and resnet20's rate.

Each side is a copy in a temporary folder, compiled to bytecode, with its own controller process.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from runner.origin import ROOT, git
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.errors import InputError
from trainmark.measuring.turns import alternate
from trainmark.results.statistics import rate
from trainmark.schema.record import Window

NO_SLOWER, SAME_RATE = Target(most=1.0), Target(0.97, 1.03)
HELP_PAIRS, RATE_PAIRS, ROUNDS = 40, 10, 10
FOLDERS = ("src", "benchmarks")
CONTROLLER = Path(__file__).parent / "plain" / "in_revision.py"


def rows(form: Form, revision: str | None) -> list[Row]:
    commit = known_commit(revision) if revision else ""
    # With the commit in its name, a saved row cannot pass for a race against another.
    prefix = f"revision/{commit}".rstrip("/")
    obstacle = None if commit else "name a revision with --revision, or REV= for make"
    helps, rates = form.count(HELP_PAIRS, HELP_PAIRS), form.count(RATE_PAIRS, RATE_PAIRS)
    return [
        Row(
            f"{prefix}/help",
            f"`trainmark --help`, {helps} pairs of processes",
            partial(race_help, commit, helps),
            in_form=bool(commit),
            obstacle=obstacle,
        ),
        *(
            Row(
                f"{prefix}/resnet20/{framework}",
                f"{rates} pairs of {2 * ROUNDS} steps each",
                partial(race_resnet20, commit, framework, rates),
                in_form=bool(commit) and (form.long or framework == "torch"),
                obstacle=obstacle,
            )
            for framework in FRAMEWORKS
        ),
    ]


def known_commit(revision: str) -> str:
    try:
        return git("rev-parse", "--quiet", "--verify", "--short", f"{revision}^{{commit}}")
    except subprocess.CalledProcessError:
        raise InputError(f"git knows no revision {revision!r}. See `git log`.") from None


@contextmanager
def both_trees(commit: str) -> Iterator[tuple[Path, Path]]:
    with tempfile.TemporaryDirectory() as name:
        old, new, archive = Path(name, "old"), Path(name, "new"), Path(name, "old.tar")
        git("archive", f"--output={archive}", commit, *FOLDERS)
        shutil.unpack_archive(archive, old)
        for folder in FOLDERS:
            shutil.copytree(
                ROOT / folder, new / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        compileall.compile_dir(name, quiet=1)
        yield old, new


def variables(tree: Path) -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": os.pathsep.join(str(tree / each) for each in FOLDERS)}


def in_order(trees: tuple[Path, Path], number: int) -> tuple[Path, ...]:
    """Each side goes first in every other pair."""
    return trees[::-1] if number % 2 else trees


def compared(
    what: str, unit: str, commit: str, old: list[float], new: list[float], target: Target
) -> list[Figure]:
    ratios = [ours / theirs for theirs, ours in zip(old, new, strict=True)]
    return [
        geometric_mean(f"{what} at {commit}", unit, old),
        geometric_mean(f"{what} of the working tree", unit, new),
        geometric_mean(f"{what} over that at {commit}", "x", ratios, target),
    ]


def help_seconds(tree: Path) -> float:
    command, start = [sys.executable, "-m", "trainmark", "--help"], time.perf_counter()
    subprocess.run(command, cwd=tree, env=variables(tree), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def race_help(commit: str, pairs: int) -> list[Figure]:
    with both_trees(commit) as trees:
        seconds: dict[Path, list[float]] = {tree: [] for tree in trees}
        for tree in trees:
            # Untimed, so that neither side pays for reading the libraries from disk.
            help_seconds(tree)
        for number in range(pairs):
            for tree in in_order(trees, number):
                seconds[tree].append(help_seconds(tree))
    return compared("time", "s", commit, *seconds.values(), NO_SLOWER)


@dataclass
class Controller:
    process: subprocess.Popen[str]

    def train(self, steps: int) -> Window:
        print(steps, file=self.process.stdin, flush=True)
        samples, seconds = self.answer().split()
        return Window(steps=steps, samples=int(samples), seconds=float(seconds), cpu_seconds=0)

    def suspend(self, suspended: bool) -> None:
        """Its worker is suspended whenever it is not training, and it waits on its input."""

    def answer(self) -> str:
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"a controller ended with status {self.process.wait()}")
        return line.strip()


@contextmanager
def warm_controller(tree: Path, framework: str) -> Iterator[Controller]:
    command = [sys.executable, CONTROLLER, "resnet20", framework]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables(tree), text=True, **pipes) as process:
        controller = Controller(process)
        if not Path(package := controller.answer()).is_relative_to(tree):
            raise RuntimeError(f"the controller of {tree} imported {package}")
        yield controller


def race_resnet20(commit: str, framework: str, pairs: int) -> list[Figure]:
    with both_trees(commit) as trees:
        rates: dict[Path, list[float]] = {tree: [] for tree in trees}
        for number in range(pairs):
            order = in_order(trees, number)
            with ExitStack() as stack:
                live = [stack.enter_context(warm_controller(tree, framework)) for tree in order]
                for tree, windows in zip(order, alternate(live, 1, ROUNDS), strict=True):
                    rates[tree].append(rate(windows))
    return compared("rate", "samples/s", commit, *rates.values(), SAME_RATE)
