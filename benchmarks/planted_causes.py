"""Whether `explain` names a planted cause first, with the share that the script itself times."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from runner.rows import Row
from targets import Figure, Target

SCRIPT = Path(__file__).parent / "plain/planted.py"
TRAINMARK = Path(sys.executable).with_name("trainmark")
TWO_RANKS = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
# For each: its description, and the phase that it belongs to.
CAUSES = {
    "getitem": ("a slow `__getitem__`", "input"),
    "short": ("plain Python in `__getitem__`, in a step of a few ms", "input"),
    "forward": ("a Python loop in `forward`", "forward"),
    "update": ("an update of 600 tensors, one at a time", "update"),
    "rank": ("a slow rank, of 2 under torchrun", None),
}
# Enough for the breakdown. The races that it leaves no time for are not what is measured.
BUDGET, OWN_STEPS = 40, 100
NAMED_FIRST, WITHIN = Target(least=1), Target(least=-10, most=10)


def rows() -> list[Row]:
    return [
        Row(f"explain/{cause}", f"{covers}, once", partial(explain_cause, cause))
        for cause, (covers, _) in CAUSES.items()
    ]


def explain_cause(cause: str) -> list[Figure]:
    launcher = (*TWO_RANKS, "--nproc-per-node=2") if cause == "rank" else ()
    command = [sys.executable, *launcher, str(SCRIPT), cause]
    own_line, own_phase = map(float, output_of([*command, str(OWN_STEPS)]).split())
    printed = output_of([str(TRAINMARK), "explain", f"--budget={BUDGET}", "--json", "--", *command])
    (row,) = json.loads(printed)["results"]
    return figures(cause, row, own_line, own_phase)


def figures(cause: str, row: dict[str, Any], own_line: float, own_phase: float) -> list[Figure]:
    """The script marks each cause's line with the cause's name."""
    marked = [line for line in row["lines"] if line["source"].endswith(f"# {cause}")]
    line_share = sum(line["share"] for line in marked)
    if phase := CAUSES[cause][1]:
        share = row["shares"][phase]
        is_first = share == max(row["shares"].values())
    else:
        slow = row["slow_rank"] or {"rank": None, "share": 0.0}
        share, is_first = slow["share"], slow["rank"] == 1
    what = f"`{phase}`" if phase else "the wait for the rank"
    is_first = is_first and bool(marked) and marked[0] == row["lines"][0]
    return [
        Figure(f"{what} and the line are named first", "of 1", int(is_first), target=NAMED_FIRST),
        Figure("the cause's share, by the script's own clock", "%", 100 * own_line),
        Figure(f"the error in {what}", "points", 100 * (share - own_phase), target=WITHIN),
        Figure("the error in the line", "points", 100 * (line_share - own_line), target=WITHIN),
    ]


def output_of(command: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{finished.stdout}{finished.stderr[-2000:]}")
    return finished.stdout
