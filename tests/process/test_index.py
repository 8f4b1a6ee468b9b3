"""The index, under real commands in awkward folders."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import TRAINMARK, cli, wait_until
from support.hosts import require
from support.nights import night
from support.records import store_case
from trainmark.results.store import as_document

SHOW = f"{TRAINMARK} show store --json"


def rates(printed):
    return [round(each["throughput"]["value"]) for each in json.loads(printed)["results"]]


def with_own_mounts(script):
    require("unshare", "mount", root=True)
    command = ["unshare", "--mount", "sh", "-ec", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_showing_one_run_imports_nothing_heavy_and_leaves_git_clean():
    store_case("store", [100, 100])
    subprocess.run(["git", "init", "-q"], check=True)
    command = [sys.executable, "-X", "importtime", "-m", "trainmark", "show", "store"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "sqlite3" in imported
    assert not imported & {"numpy", "scipy", "trainmark.planning"}
    untracked = subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True)
    assert Path("store/.trainmark-index/index.sqlite").exists()
    assert [Path(line).suffix for line in untracked.splitlines()] == [".json"] * 2


@pytest.mark.parametrize("is_indexed", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_read_only_folder_gives_all_its_records(is_indexed):
    store_case("store", [100], run="first")
    if is_indexed:
        cli("show", "store")
    store_case("store", [200], run="second")
    shown = with_own_mounts(f"mount --bind -o ro store store; ! touch store/new 2>&-; {SHOW}")
    assert (rates(shown.stdout), shown.stderr) == ([100, 200], "")


@pytest.mark.slow
def test_a_full_disk_gives_all_its_records_and_keeps_no_draft():
    store_case("records", [100])
    Path("store").mkdir()
    fill = "mount -t tmpfs -o size=24k none store; cp records/*.json store"
    shown = with_own_mounts(f"{fill}; {SHOW}; ls -A store/.trainmark-index >&2")
    assert (rates(shown.stdout), shown.stderr) == ([100], ".gitignore\n")


@pytest.mark.slow
def test_another_users_index_does_not_stand_in_for_a_record_that_is_private():
    require("setpriv", root=True)
    store_case("store", [100], run="first", id="private")
    store_case("store", [200], run="second")
    Path("store/private.json").chmod(0o600)
    os.chown("store/private.json", 12345, 12345)
    assert rates(cli("show", "store", "--json").stdout) == [100, 200]
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    shown = cli("show", "store", "--json", "--last=1", prefix=unprivileged)
    assert rates(shown.stdout) == [200]
    assert "skipped store/private.json: [Errno 13]" in shown.stderr


@pytest.mark.slow
def test_readers_that_are_killed_as_they_save_harm_no_other():
    Path("store").mkdir()
    for number in range(500):
        for each in night(number, 100 + number):
            Path(f"store/{each.id}.json").write_text(json.dumps(as_document(each)))
    readers = [subprocess.Popen(SHOW.split(), stdout=subprocess.PIPE) for _ in range(3)]
    wait_until(Path("store/.trainmark-index").exists)
    for each in readers[1:]:
        each.kill()
    first, *_ = [each.communicate()[0] for each in readers]
    assert rates(first) == rates(cli("show", "store", "--json").stdout) == list(range(100, 600))
