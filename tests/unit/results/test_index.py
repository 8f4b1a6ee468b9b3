"""Whatever happens to a folder or its index, the answers are those of its records."""

import contextlib
import dataclasses
import errno
import json
import os
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support.commands import ROOT
from support.nights import night
from support.records import CASE, HOST, record
from support.released import invoke
from trainmark.results import store as store_module
from trainmark.results.index import file, update
from trainmark.results.index.snapshot import Index
from trainmark.results.result import assemble
from trainmark.results.secrets import all_without_secrets, documents_without_secrets
from trainmark.results.selection import Chosen, Selection, select
from trainmark.results.store import Store, as_document
from trainmark.results.summary import summarise

INDEX = Path("store/.trainmark-index/index.sqlite")


def last_runs(results, count):
    """What `last` must choose, worked out without the index."""
    runs = set(list(dict.fromkeys(result.run_id for result in results))[-count:])
    return [result for result in results if result.run_id in runs]


@pytest.fixture
def trusted(monkeypatch):
    """Files that were written a moment ago are otherwise read again, index or no index."""
    monkeypatch.setattr(store_module, "_FINE_TICK_NS", 0)
    monkeypatch.setattr(store_module, "_COARSE_TICK_NS", 0)


@pytest.fixture
def opened(monkeypatch, trusted):
    places, real = [], Store.open
    monkeypatch.setattr(Store, "open", lambda self, at: places.append(at) or real(self, at))
    return places


def write(*records, folder="store"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for each in records:
        Path(folder, f"{each.id}.json").write_text(json.dumps(as_document(each)))


def nights(count=3, folder="store", **more):
    write(*(each for n in range(count) for each in night(n, 100 * (n + 1), **more)), folder=folder)


def next_tick():
    """Waits until the file system's clock has moved on."""
    (probe := Path("tick")).touch()
    began = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == began:
        time.sleep(0.001)
        probe.touch()


def rates(folder="store", **choice):
    found = select(Store(folder), Selection(**choice), pytest.fail)
    return [round(each.throughput.value) for each in found]


def indexed_rates():
    """From the index alone."""
    chosen = Chosen(Index(Store("store"), pytest.fail).current(), Selection())
    return [round(each.rate) for each in chosen.summaries()]


def assert_same_as_a_plain_reading(folder, index=None):
    plain, expected = Store(folder), []
    stored = [(each, json.loads(content)) for each, content in plain.documents(expected.append)]
    results = assemble(all_without_secrets([each for each, _ in stored]))
    store, warnings = Store(folder), []
    snapshot = Index(store, warnings.append).current()
    assert (warnings, store.unreadable) == (expected, plain.unreadable)
    for each in (snapshot, *([index.current()] if index else [])):
        chosen = Chosen(each, Selection())
        assert list(chosen.results()) == results
        summaries = map(dataclasses.astuple, chosen.summaries())
        assert list(summaries) == [dataclasses.astuple(summarise(r)) for r in results]
        assert list(chosen.documents()) == documents_without_secrets(stored)
        labelled = Chosen(each, Selection(label="a", last=2)).results()
        assert list(labelled) == last_runs([r for r in results if r.label == "a"], 2)


def random_record(rng):
    run, position = rng.randrange(5), rng.randrange(3)
    return record(
        rng.randrange(1, 9),
        id=f"r{rng.randrange(25)}",
        run_id=f"run-{run}",
        # Now and then, a series that spans runs.
        series=f"s{run}-{position}" if rng.random() < 0.85 else f"shared-{position}",
        position=position,
        repeat=rng.randrange(3),
        created=f"2026-01-0{rng.randrange(1, 4)}T00:00:00+00:00",
        label=rng.choice([None, "a", "a", "b\udcff"]),
        case=replace(CASE, data="\udcff", set={"url": f"https://me:pw{position}@data.test/a"}),
        environment=rng.choice([None, HOST, replace(HOST, host="b\udcff")]),
        **rng.choice([{}, {}, {}, {"status": "failed", "reason": "token=abc123xyz"}]),
    )


def random_edit(rng):
    folder = rng.choice(["store", "store", "store/a", "store/a/b", "store/a-", "store/logs"])
    files = sorted(Path("store").rglob("*.json"))
    victim = rng.choice(files) if files else None
    match rng.choice(["add"] * 4 + ["remove", "edit", "replace", "damage", "copy", "move"]):
        case "remove" if victim:
            victim.unlink()
        case "edit" if victim:
            before, old = victim.stat(), f'"seconds": {rng.randrange(1, 9)},'
            victim.write_text(victim.read_text().replace(old, '"seconds": 9,'))
            os.utime(victim, ns=(before.st_atime_ns, before.st_mtime_ns))
        case "replace" if victim:
            victim.write_text(json.dumps(as_document(random_record(rng))))
        case "damage" if victim:
            victim.write_text(victim.read_text()[:50])
        case "copy" if victim and victim.parent != Path(folder):
            Path(folder).mkdir(parents=True, exist_ok=True)
            shutil.copy2(victim, folder)
        case "move" if Path("store/a").exists():
            shutil.rmtree("store/z", ignore_errors=True)
            Path("store/a").rename("store/z")
        case _:
            write(random_record(rng), folder=folder)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))]
)
def test_after_random_edits_the_answers_are_those_of_a_plain_reading(seed, trusted, monkeypatch):
    monkeypatch.setattr(update, "_MOST_HELD", 3)
    rng = random.Random(seed)
    write(*(random_record(rng) for _ in range(10)))
    # As a server keeps one.
    lasting = Index(Store("store"), lambda _: None)
    for _ in range(15):
        assert_same_as_a_plain_reading("store", lasting)
        next_tick()
        for _ in range(rng.randrange(4)):
            random_edit(rng)


def test_every_kind_of_stored_record_has_its_summary(trusted):
    for kind in ("format-1", "format-1-kinds", "format-2"):
        shutil.copytree(ROOT / "tests/fixtures" / kind, f"store/{kind}")
    Path("store/dangling.json").symlink_to("nowhere")
    assert_same_as_a_plain_reading("store")
    assert_same_as_a_plain_reading("store")


def test_once_indexed_only_the_chosen_runs_and_the_new_ones_are_read(opened):
    nights(10)
    assert rates(last=1) == [1000]
    opened.clear()
    written = INDEX.stat().st_ctime_ns
    assert (rates(last=1), len(opened), INDEX.stat().st_ctime_ns) == ([1000], 2, written)
    write(*night(10, 7))
    opened.clear()
    assert (indexed_rates()[-2:], len(opened)) == ([1000, 7], 2)


def test_an_edit_within_one_tick_of_the_clock_is_seen(monkeypatch):
    monkeypatch.setattr(store_module, "_FINE_TICK_NS", 10**12)
    monkeypatch.setattr(store_module, "_COARSE_TICK_NS", 10**12)
    monkeypatch.setattr(store_module, "stamp_of", lambda _: 7)
    write(record(1.0, id="one"))
    assert indexed_rates() == [10]
    write(record(2.0, id="one"))
    assert indexed_rates() == [5]


def execute(statement):
    with contextlib.closing(sqlite3.connect(INDEX)) as database, database:
        database.execute(statement)


def overwrite(start, content):
    with INDEX.open("r+b") as stored:
        stored.seek(start)
        stored.write(content)


DAMAGE = {
    "missing": INDEX.unlink,
    "empty": lambda: INDEX.write_bytes(b""),
    "garbage": lambda: INDEX.write_bytes(b"garbage" * 999),
    "truncated": lambda: os.truncate(INDEX, 10_000),
    "corrupt pages": lambda: overwrite(4096 * 3, b"\xff" * 4096 * 4),
    "a wrong number": lambda: execute("UPDATE results SET rate = 1"),
    "a lost table": lambda: execute("DROP TABLE runs"),
    "a folder": lambda: (INDEX.unlink(), (INDEX / "inner").mkdir(parents=True)),
    "a pipe": lambda: (INDEX.unlink(), os.mkfifo(INDEX)),
    "a file for its folder": lambda: (shutil.rmtree(INDEX.parent), INDEX.parent.touch()),
    "a link for its folder": lambda: (shutil.rmtree(INDEX.parent), INDEX.parent.symlink_to("..")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_rebuilt(damage, opened):
    nights()
    indexed_rates()
    DAMAGE[damage]()
    assert indexed_rates() == [100, 200, 300]
    opened.clear()
    assert (indexed_rates(), opened) == ([100, 200, 300], [])
    assert [each.name for each in Path().iterdir()] == ["store"]


def test_an_index_of_other_code_is_rebuilt(opened, monkeypatch):
    nights()
    with monkeypatch.context() as other:
        other.setattr(file, "_CODE", 1)
        other.setattr(update, "summarise", lambda result: replace(summarise(result), rate=1.0))
        assert indexed_rates() == [1, 1, 1]
    assert indexed_rates() == [100, 200, 300]


def test_a_trigger_in_an_index_is_never_run(trusted):
    nights()
    database = Index(Store("store"), pytest.fail).current().copy()
    database.execute("CREATE TRIGGER t AFTER INSERT ON runs BEGIN DELETE FROM results; END")
    file.save(Path("store"), database)
    database.close()
    write(*night(3, 400))
    assert indexed_rates() == [100, 200, 300, 400]


def test_another_folders_index_is_not_believed_of_files_with_the_same_names(trusted):
    write(record(1.0, id="same"))
    write(record(2.0, id="same"), record(5.0, run_id="other", series="other"), folder="other")
    for each in ("store", "other"):
        os.utime(f"{each}/same.json", (0, 0))
    assert (indexed_rates(), rates("other")) == ([10], [5, 2])
    shutil.copytree("other/.trainmark-index", INDEX.parent, dirs_exist_ok=True)
    assert indexed_rates() == [10]
    shutil.copytree("other", "store/merged")
    assert indexed_rates() == [10, 2]


def test_an_index_that_cannot_be_saved_still_serves_its_keeper(opened, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    nights()
    monkeypatch.setattr(Path, "replace", full)
    index = Index(Store("store"), pytest.fail)
    index.current()
    opened.clear()
    assert (Chosen(index.current(), Selection()).count(), opened) == (3, [])
    assert [each.name for each in INDEX.parent.iterdir()] == [".gitignore"]


def test_a_lock_on_the_index_holds_nobody_up(trusted):
    nights()
    indexed_rates()
    with contextlib.closing(sqlite3.connect(INDEX)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        for each in night(3, 400):
            Store("store").save(each)
        assert indexed_rates() == [100, 200, 300, 400]


def test_a_killed_writers_draft_is_cleared_away_once_it_is_old():
    nights()
    INDEX.parent.mkdir()
    for name in (".old.partial", ".new.partial"):
        INDEX.with_name(name).write_text("half")
    os.utime(INDEX.with_name(".old.partial"), (0, 0))
    assert indexed_rates() == [100, 200, 300]
    assert [each.name for each in INDEX.parent.glob("*.partial")] == [".new.partial"]


def test_writers_at_once_each_find_their_own_records():
    Store("store").prepare()

    def work(host):
        for number in range(4):
            for each in night(number, 100, host=host):
                Store("store").save(each)
            assert len(rates(hosts=frozenset([host]))) == number + 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "abc"))
    assert_same_as_a_plain_reading("store")


def test_the_index_holds_no_secret_and_nothing_of_a_deleted_record(trusted):
    host = replace(HOST, variables={"HF_TOKEN": "hunter2a", "NCCL_STORE": "hunter2b"})
    case = replace(CASE, data="https://me:hunter2c@data.test/a", set={"password": "hunter2d"})
    texts = {"label": "token=hunter2e", "reason": "api_key=hunter2f", "run_id": "pwd=hunter2g"}
    write(record(status="failed", case=case, environment=host, series="pwd=hunter2h", **texts))
    write(record(1.0, id="gone", label="short-lived"))
    Path("store/bad.json").write_text('{"format": 1, "id": "token=hunter2i"}')
    assert_same_as_a_plain_reading("store")
    assert (b"hunter2" in INDEX.read_bytes(), b"short-lived" in INDEX.read_bytes()) == (False, True)
    Path("store/gone.json").unlink()
    assert_same_as_a_plain_reading("store")
    assert b"short-lived" not in INDEX.read_bytes()


def test_a_folder_with_no_records_is_left_as_it_is():
    Path("store").mkdir()
    assert (rates(), list(Path("store").iterdir())) == ([], [])


@pytest.mark.parametrize("label", ["Nightly", "nighty"])
@pytest.mark.parametrize("command", ["show", "report", "export", "compare store"])
def test_a_mistaken_label_is_answered_with_those_that_there_are(command, label):
    nights(1, label="nightly")
    write(*night(1, 100, label="release"))
    said = invoke(*command.split(), "store", "--label", label).stderr
    assert "Did you mean 'nightly'? Choose from: 'nightly', 'release'." in said


def test_the_work_of_a_query_grows_no_faster_than_the_runs():
    def steps(runs):
        nights(runs, f"store-{runs}", label="nightly")
        snapshot, counted = Index(Store(f"store-{runs}"), pytest.fail).current(), []
        snapshot._database.set_progress_handler(lambda: counted.append(1), 10)
        chosen = Chosen(snapshot, Selection(label="nightly", last=runs))
        assert (chosen.count(), chosen.count("files")) == (runs, 2 * runs)
        return len(counted)

    assert steps(40) < 5 * steps(10)
