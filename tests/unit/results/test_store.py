import dataclasses
import json
import os
import shutil
from pathlib import Path

import pytest

import trainmark
from support.commands import ROOT, cli
from support.records import record
from trainmark.results.store import Store
from trainmark.schema.record import FORMAT

FIXTURES = ROOT / "tests/fixtures"


def saved(folder, *records):
    store = Store(folder)
    store.prepare()
    for each in records:
        store.save(each)
    return store


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_format_opens_whole(version):
    folder = FIXTURES / f"format-{version}"
    opened = {each.id: dataclasses.asdict(each) for each in Store(folder).read(pytest.fail)}
    stored = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    assert stored
    assert all(holds(opened[document["id"]], document) for document in stored)


def test_folders_merge_by_copying_and_a_copy_counts_once():
    saved("a", record(1.0))
    saved("b", record(2.0, series="other", run_id="other"))
    shutil.copytree("a", "b", dirs_exist_ok=True)
    shutil.copytree("a", "b/again")
    assert [(r.throughput.value, r.repeats) for r in trainmark.load("b")] == [(10.0, 1), (5.0, 1)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: "[1, 2]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"seconds": 2.0', '"seconds": 0'),
        lambda text: text.replace('"seconds": 2.0', '"seconds": "soon"'),
        lambda text: text.replace('"last_loss": 1.0', '"last_loss": NaN'),
        lambda text: text.replace('"last_loss": 1.0', '"last_loss": 1e999'),
        lambda text: text.replace('"status": "ok"', '"status": "fine"'),
        lambda text: text.replace(f'"format": {FORMAT}', '"format": 99'),
    ],
)
def test_a_damaged_record_is_named_and_skipped(damage):
    saved("store", record(1.0), record(2.0, id="victim", series="other"))
    path = Path("store/victim.json")
    path.write_text(damage(path.read_text()))
    with pytest.warns(UserWarning, match="victim.json"):
        (result,) = trainmark.load("store")
    assert result.throughput.value == 10.0


def test_a_save_that_fails_leaves_no_half_record(monkeypatch):
    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    store = saved("store")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        store.save(record(1.0))
    assert [path.name for path in Path("store").iterdir()] == ["logs"]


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
    assert "torch 10.0 (1 repeat) 1.0 s 1.00x - -" in rows
    assert "jax 2.50 (1 repeat) 4.0 s 0.25x - -" in rows
    assert "torch: it was [/full]" in rows
    assert "run run, [red]x" in rows


def test_show_names_a_missing_folder():
    finished = cli("show", "--results", "absent")
    assert finished.returncode == 2
    assert "no results folder at absent" in finished.stderr
