"""How often `ab` is right: a case against itself, and against a planted slowdown of 10%."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner.rows import Form, Row
from targets import Figure, Target, share_of_tries

from trainmark.backends.catalog import FRAMEWORKS

TRAINMARK = Path(sys.executable).with_name("trainmark")
SHORT_TRIES, LONG_TRIES = 3, 20
LONGEST_TRY = Target(most=120)
# For each kind of B: the percentage of tries that may end in each group of verdicts.
TARGETS = {
    "same": {("same",): Target(least=75), ("faster", "slower"): Target(most=5)},
    "slowed": {("slower",): Target(least=90)},
}
# An interpreter whose every step is followed by a ninth of its own time, spent busy.
SLOWED = """#!{python}
import runpy, sys, time
from trainmark.backends.base import Trainer
train = Trainer.train
def slowed(self, steps):
    start = time.perf_counter()
    train(self, steps)
    self.wait()
    end = start + (time.perf_counter() - start) / 0.9
    while time.perf_counter() < end:
        pass
Trainer.train = slowed
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], {{}}, "__main__")
"""


def rows(form: Form) -> list[Row]:
    tries = form.count(SHORT_TRIES, LONG_TRIES)
    return [
        Row(
            f"ab/{framework}/{kind}",
            f"{tries} tries with `lenet`",
            partial(try_ab, framework, kind, tries),
            in_form=framework == "torch",
        )
        for framework in FRAMEWORKS
        for kind in TARGETS
    ]


def race(folder: Path, *arguments: str) -> tuple[dict, float]:
    start = time.perf_counter()
    command = [TRAINMARK, "ab", "--json", *arguments]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not finished.stdout:
        raise RuntimeError(f"ab failed:\n{finished.stderr}")
    (result,) = json.loads(finished.stdout)["results"]
    if result["verdict"] == "missing":
        raise RuntimeError(f"ab failed: {result['reason']}")
    return result, time.perf_counter() - start


def try_ab(framework: str, kind: str, tries: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        python = Path(name, "slowed-python")
        python.write_text(SLOWED.format(python=sys.executable))
        python.chmod(0o755)
        b = f"--python {framework}={python}" if kind == "slowed" else ""
        arguments = ("lenet", f"--framework={framework}", f"--b={b}")
        results, seconds = zip(*(race(Path(name), *arguments) for _ in range(tries)), strict=True)
    verdicts = [result["verdict"] for result in results]
    return [*shares(kind, verdicts), Figure("longest try", "s", max(seconds), target=LONGEST_TRY)]


def shares(kind: str, verdicts: Sequence[str]) -> list[Figure]:
    figures = []
    for counted, target in TARGETS[kind].items():
        hits, tries = sum(verdict in counted for verdict in verdicts), len(verdicts)
        name = f"{' or '.join(f'`{each}`' for each in counted)}, in {hits} of {tries} tries"
        figure = share_of_tries(name, hits, tries, target)
        # The targets are counts out of 20, so with that many an interval would only loosen them.
        figures.append(replace(figure, interval=None) if tries >= LONG_TRIES else figure)
    return figures
