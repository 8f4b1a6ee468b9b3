"""How often `ab` is right: a case against itself, and against a planted slowdown of 10%."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

TRAINMARK = Path(sys.executable).with_name("trainmark")
LONGEST_SECONDS = 120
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


def race(folder: Path, *arguments: str) -> tuple[str, float]:
    start = time.perf_counter()
    command = [TRAINMARK, "ab", *arguments, "--json"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    (result,) = json.loads(finished.stdout)["results"]
    seconds, pairs = time.perf_counter() - start, result["observations"]
    print(
        f"  {result['verdict']}: {result['ratio']}, {pairs} pairs, {seconds:.0f} s",
        flush=True,
    )
    return result["verdict"], seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lenet")
    parser.add_argument("--framework", default="torch")
    parser.add_argument("--tries", type=int, default=20)
    arguments = parser.parse_args()
    case, tries = [arguments.model, f"--framework={arguments.framework}"], arguments.tries
    with tempfile.TemporaryDirectory() as name:
        python = Path(name, "slowed-python")
        python.write_text(SLOWED.format(python=sys.executable))
        python.chmod(0o755)
        sides = ("", f"--python {arguments.framework}={python}")
        outcomes = [[race(Path(name), *case, f"--b={b}") for b in sides] for _ in range(tries)]
    itself, planted = (Counter(each[side][0] for each in outcomes) for side in (0, 1))
    longest = max(seconds for pair in outcomes for _, seconds in pair)
    print(f"against itself: {dict(itself)}; target 75% same, and at most 5% faster or slower")
    print(f"10% slower: {dict(planted)}; target 90% slower")
    print(f"longest try: {longest:.0f} s, target under {LONGEST_SECONDS} s")
    false_alarms = itself["faster"] + itself["slower"]
    met = itself["same"] >= 0.75 * tries and false_alarms <= 0.05 * tries
    return 0 if met and planted["slower"] >= 0.9 * tries and longest < LONGEST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
