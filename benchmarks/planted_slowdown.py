"""How often `ab --revision` is right about two commits of an unchanged training script."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from ab_verdicts import LONGEST_TRY, race
from runner.origin import ROOT
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean, share_of_tries

SHORT_TRIES, LONG_TRIES = 3, 10
# For each kind of second commit: the verdicts that are counted, and their percentage of the tries.
TARGETS = {
    "slower": (("slower",), Target(least=90)),
    "same": (("faster", "slower"), Target(most=10)),
}
LOOP = "        for images, labels in train:\n"
# Each step is followed by a ninth of a usual step's time, spent busy, so the rate falls by 10%.
# Not of its own time, which may hold the other side's whole turn.
PACE = """import collections
import statistics
import time

recent = collections.deque(maxlen=9)


def paced(batches):
    start = time.perf_counter()
    for batch in batches:
        yield batch
        recent.append((now := time.perf_counter()) - start)
        end = now + statistics.median_low(recent) * {extra}
        while (start := time.perf_counter()) < end:
            pass
"""


def rows(form: Form) -> list[Row]:
    tries = form.count(SHORT_TRIES, LONG_TRIES)
    return [
        Row(
            f"commits/{kind}",
            f"{tries} tries with `examples/train.py`",
            partial(try_ab, kind, tries),
        )
        for kind in TARGETS
    ]


def make_repository(folder: Path, is_slowed: bool) -> None:
    """`main` has the example, and the branch edits a module that it imports."""

    def git(*arguments: str) -> None:
        author = "-c", "user.name=Bench", "-c", "user.email=bench@example.com"
        command = ["git", *author, "-c", "commit.gpgSign=false", *arguments]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    script = (ROOT / "examples/train.py").read_text()
    assert LOOP in script
    script = script.replace(LOOP, LOOP.replace("train", "paced(train)"))
    (folder / "train.py").write_text(f"from pace import paced\n{script}")
    (folder / "pace.py").write_text(PACE.format(extra="0"))
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--message=Train")
    git("switch", "--create", "branch")
    (folder / "pace.py").write_text(PACE.format(extra="1 / 9" if is_slowed else "0.0"))
    git("commit", "--all", "--message=Edit the loop")


def try_ab(kind: str, tries: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        make_repository(Path(name), kind == "slower")
        arguments = ("--a=--revision main", "--b=", "--", sys.executable, "train.py")
        results, seconds = zip(*(race(Path(name), *arguments) for _ in range(tries)), strict=True)
    verdicts = [result["verdict"] for result in results]
    counted, target = TARGETS[kind]
    hits = sum(verdict in counted for verdict in verdicts)
    named = " or ".join(f"`{each}`" for each in counted)
    share = share_of_tries(f"{named}, in {hits} of {tries} tries", hits, tries, target)
    return [
        # The targets are counts out of 10, so with that many an interval would only loosen them.
        replace(share, interval=None) if tries >= LONG_TRIES else share,
        Figure("`inconclusive`", "tries", verdicts.count("inconclusive")),
        geometric_mean("B over A", "x", [result["ratio"]["value"] for result in results]),
        Figure("longest try", "s", max(seconds), target=LONGEST_TRY),
    ]
