"""`show`, over stored records."""

import dataclasses
from pathlib import Path

from support.in_process import cli
from support.records import record
from support.stores import saved


def test_show_prints_the_figures_the_reasons_and_the_damage():
    case = dataclasses.replace(record(1.0).case, framework="jax")
    saved(
        "store",
        record(1.0, label="[red]x"),
        record(4.0, series="b", position=1, case=case),
        record(series="c", position=2, status="oom", reason="it was [/full]"),
    )
    Path("store/broken.json").write_text("{")
    finished = cli("show", "store")
    assert finished.returncode == 0
    assert "broken.json" in finished.stderr
    rows = [" ".join(line.split()) for line in finished.stdout.splitlines()]
    assert "torch 10.0 (1 repeat) 1.0 s 1.00x" in rows
    assert "jax 2.50 (1 repeat) 4.0 s 0.25x" in rows
    assert "torch: it was [/full]" in rows
    assert "run run, [red]x" in rows


def test_show_names_a_missing_folder():
    finished = cli("show", "--results", "absent")
    assert finished.returncode == 2
    assert "no results folder at absent" in finished.stderr
