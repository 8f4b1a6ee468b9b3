"""Atomic writes, and what each of their three callers promises."""

import errno
import os
import stat

import pytest

from trainmark.atomic import write_atomically
from trainmark.cli.output import write_text
from trainmark.errors import InputError
from trainmark.launch.tokens import read_or_make_token
from trainmark.results.store import Store

WRITERS = {
    "record": lambda path: Store(path.parent).add(path.stem, "{}"),
    "token": read_or_make_token,
    "output": lambda path: write_text("new", str(path)),
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    umask = os.umask(0o022)
    yield tmp_path / "folder/a.json"
    os.umask(umask)


@pytest.fixture
def no_links(monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))


@pytest.fixture
def rival(monkeypatch, path):
    """Another writer, which finishes while the draft is being written."""
    monkeypatch.setattr(os, "fsync", lambda _: path.write_text("the rival's"))


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_draft_is_hidden_whole_and_synced_before_it_gets_its_name(monkeypatch, path):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(contents(path.parent)))
    write_atomically(path, b"whole", publish=os.replace)
    ((name, content),) = synced[0].items()
    assert (name[0], content) == (".", "whole")
    assert contents(path.parent) == {"a.json": "whole"}


def test_an_interrupted_write_leaves_the_older_file_and_no_draft(path):
    def interrupt(draft, final):
        raise KeyboardInterrupt

    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, b"new", publish=interrupt)
    assert contents(path.parent) == {"a.json": "old"}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_no_file(monkeypatch, path, writer):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(InputError if writer == "output" else OSError, match="No space left"):
        WRITERS[writer](path)
    assert contents(path.parent) == {}


@pytest.mark.parametrize(
    ("writer", "mode"), [("record", 0o644), ("token", 0o600), ("output", 0o644)]
)
def test_only_a_token_is_private_and_it_is_so_from_its_creation(monkeypatch, path, writer, mode):
    modes, create = [], os.open

    def watched(*arguments):
        descriptor = create(*arguments)
        modes.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    monkeypatch.setattr(os, "open", watched)
    WRITERS[writer](path)
    assert (modes, stat.S_IMODE(path.stat().st_mode)) == ([mode], mode)


def test_a_record_that_another_writer_saves_first_stays(path, rival):
    assert Store(path.parent).add("a", "{}") is False
    assert contents(path.parent) == {"a.json": "the rival's"}


def test_a_token_that_another_process_makes_first_is_the_one_read(path, rival):
    assert read_or_make_token(path) == "the rival's"
    assert contents(path.parent) == {"a.json": "the rival's"}


def test_without_hard_links_a_record_is_saved_and_then_never_replaced(path, no_links):
    store = Store(path.parent)
    assert (store.add("a", "first"), store.add("a", "second")) == (True, False)
    assert contents(path.parent) == {"a.json": "first\n"}


def test_without_hard_links_no_token_is_made_since_ranks_could_read_different_ones(path, no_links):
    with pytest.raises(PermissionError):
        read_or_make_token(path)
    assert contents(path.parent) == {}


def test_output_replaces_the_target_of_a_symlink_and_keeps_the_link(path, no_links):
    path.write_text("old")
    (link := path.parent.parent / "link").symlink_to(path)
    write_text("new", str(link))
    assert (link.readlink(), contents(path.parent)) == (path, {"a.json": "new"})


def test_output_to_a_pipe_such_as_dev_stdout_is_written_in_place():
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe:
        with os.fdopen(writing, "w"):
            write_text("new", f"/dev/fd/{writing}")
        assert pipe.read() == "new"
