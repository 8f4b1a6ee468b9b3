"""Measures trainmark against its own targets. Keep the machine otherwise idle.

The exit status is 1 if a target is missed or a row fails, and 3 if a target is left in doubt.
"""

import argparse
import sys
from pathlib import Path

import ab_verdicts
import against_plain_scripts
import against_revision
import against_timm
import controller_cost
import data_formats
import harness_cost
import input_pipelines
import large_store
import llama
import memory_estimate
import nightly_changes
import planted_causes
import planted_slowdown
import ranking
import ranking_coverage
import sampling_cost
import scaling
import script_clock
import standard_score
from runner.origin import ROOT, current_origin
from runner.outcomes import Outcome, OutcomeFolder
from runner.rows import Aggregate, Form, Row, select
from runner.running import Runner
from runner.summary import exit_status, progress, summary

from trainmark.errors import InputError


def declared_rows(form: Form, timm_env: Path, revision: str | None) -> list[Row | Aggregate]:
    return [
        *against_plain_scripts.rows(form),
        *against_timm.rows(form, timm_env),
        *llama.rows(form),
        *input_pipelines.rows(form),
        *data_formats.rows(form),
        *scaling.rows(form),
        *ab_verdicts.rows(form),
        *ranking.rows(form),
        *ranking_coverage.rows(form),
        *nightly_changes.rows(form),
        *standard_score.rows(form),
        *planted_causes.rows(),
        *planted_slowdown.rows(form),
        *harness_cost.rows(form),
        *script_clock.rows(form),
        *controller_cost.rows(form),
        *memory_estimate.rows(form),
        *sampling_cost.rows(form),
        *large_store.rows(form),
        *against_revision.rows(form, revision),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="rows, such as plain/jax/gpt2, or their first parts, such as plain")
    add("--long", action="store_true", help="more rows and more pairs, which take hours")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="name the rows, and run none")
    mode("--resume", action="store_true", help="keep the rows that this code has measured here")
    mode("--summary", action="store_true", help="print the saved rows, and run none")
    add("--pairs", type=int, help="the number of pairs, processes or tries in every row")
    add("--revision", help="adds the rows that race this git revision of trainmark")
    add("--timm-env", type=Path, default=ROOT / ".venv-timm", help="the environment that has timm")
    add("--results", type=Path, default=ROOT / "bench-results", help="where rows are saved")
    arguments = parser.parse_args()
    if arguments.pairs is not None and arguments.pairs < 2:
        parser.error("--pairs must be at least 2, which an interval needs")
    return arguments


def list_rows(rows: list[Row | Aggregate]) -> None:
    width = max(len(row.name) for row in rows)
    for row in rows:
        print(f"{'*' if row.in_form else ' '} {row.name:{width}}  {row.covers}")
    print("Rows without a * run only when they are named.")


def run_rows(rows: list[Row | Aggregate], runner: Runner) -> list[Outcome]:
    outcomes = []
    for number, outcome in enumerate(runner.run(rows), 1):
        print(f"[{number}/{len(rows)}] {progress(outcome)}", file=sys.stderr)
        outcomes.append(outcome)
    return outcomes


def saved_rows(rows: list[Row | Aggregate], folder: OutcomeFolder) -> list[Outcome]:
    saved = {row.name: folder.load(row.name) for row in rows}
    if not any(saved.values()):
        raise InputError(f"{folder.path} holds none of these rows. Run them first.")
    if absent := [name for name, outcome in saved.items() if not outcome]:
        print(f"Not run yet: {', '.join(absent)}.\n")
    outcomes, here = [outcome for outcome in saved.values() if outcome], current_origin()
    if stale := [each.row for each in outcomes if each.origin != here]:
        print(f"Measured with other code, or on another machine: {', '.join(stale)}.\n")
    return outcomes


def bench(arguments: argparse.Namespace) -> int:
    form = Form(arguments.long, arguments.pairs)
    declared = declared_rows(form, arguments.timm_env.absolute(), arguments.revision)
    rows = select(declared, arguments.rows)
    if arguments.list:
        list_rows(rows if arguments.rows else declared)
        return 0
    folder = OutcomeFolder(arguments.results / form.name)
    if arguments.summary:
        outcomes = saved_rows(rows, folder)
    else:
        print(f"Each row is saved in {folder.path} as it ends.", file=sys.stderr)
        outcomes = run_rows(rows, Runner(folder, arguments.resume))
    print(summary(form, outcomes))
    return exit_status(form, outcomes)


def main() -> int:
    try:
        return bench(parse_arguments())
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. To go on, add --resume, or RESUME=1 for make.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
