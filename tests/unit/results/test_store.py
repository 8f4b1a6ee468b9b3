import json
import os
import shutil
from pathlib import Path

import pytest

import trainmark
from support.commands import ROOT
from support.records import record
from support.stores import saved
from trainmark.results.store import Store, as_document
from trainmark.schema.record import FORMATS

FIXTURES = ROOT / "tests/fixtures"


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("version", FORMATS)
def test_every_format_opens_whole(version):
    folder = FIXTURES / f"format-{version}"
    opened = {each.id: as_document(each) for each in Store(folder).read(pytest.fail)}
    stored = [json.loads(path.read_text()) for path in folder.glob("*.json")]
    assert stored
    assert all(holds(opened[document["id"]], document) for document in stored)


def test_a_commands_record_keeps_its_nulls_and_its_rate():
    (found,) = (each for each in trainmark.load(FIXTURES / "format-2") if each.case.command)
    assert (found.samples, found.throughput.unit, found.case.batch_size) == (384, "samples/s", 64)
    assert found.to_dict()["case"]["seed"] is None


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
        lambda text: text.replace('"format": 1', '"format": 99'),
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
