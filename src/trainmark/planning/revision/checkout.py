"""A revision's temporary checkout, and the way from the user's paths to it and back."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from trainmark import revision_imports
from trainmark.errors import CaseError, InputError
from trainmark.planning.revision.overlay import SCRIPT_SUFFIXES, Overlay
from trainmark.planning.revision.readback import ImportCheck
from trainmark.schema.record import Code, Record

T = TypeVar("T")

# It waits for its input to close, so it acts even if the controller is killed. Workers may then
# still be writing. rm follows no links.
_REMOVER = 'read _; rm -rf -- "$0" || { sleep 2; rm -rf -- "$0"; }'


class Checkout:
    def __init__(self, tree: Path, commit: str, holder: Path) -> None:
        self.tree, self.commit = tree, commit
        self._overlay = overlay = Overlay(tree, holder / "root")
        overlay.build(commit)
        self._check, self._loaded = ImportCheck(overlay), holder / "loaded.jsonl"
        self.warnings = tuple(overlay.warnings)
        # Those of its repeats, whose tracebacks name the checkout.
        self.logs: list[Path] = []
        self._is_inside = (here := Path.cwd()).is_relative_to(tree)
        if self._is_inside:
            overlay.open_up(here)
        self.folder = str(overlay.twin(here) if self._is_inside else here)
        if not Path(self.folder).is_dir():
            raise InputError(f"--revision: {here} is no folder at commit {commit:.8}.")
        self.variables = {revision_imports.VARIABLE: str(holder / "imports.json")}
        (holder / "imports.json").write_text(json.dumps(self._for_processes()))

    def _for_processes(self) -> dict[str, object]:
        overlay = self._overlay
        added = overlay.tracked_now - overlay.at_revision
        paths = {each for file in added for each in (file, *file.parents)}
        absent = (each for each in paths if not os.path.lexists(overlay.twin(each)))
        return {
            "tree": str(self.tree),
            "checkout": str(overlay.twin(self.tree)),
            "absent": [str(each.relative_to(self.tree)) for each in absent],
            "names": self._check.names(),
            "log": str(self._loaded),
        }

    def path(self, path: Path) -> Path:
        """In the checkout, for a path in the tree."""
        real = path.resolve()
        return self._overlay.twin(real) if real.is_relative_to(self.tree) else path

    def differs_in(self, path: Path) -> bool:
        """Whether git knows of a change to that file or folder."""
        real = path.resolve()
        return any(file.is_relative_to(real) for file in self._overlay.changed)

    def take_script(self, name: str) -> None:
        """Makes sure that the checkout has it."""
        file = Path(os.path.expanduser(name)).resolve()  # noqa: PTH111
        if not file.is_relative_to(self.tree) or not file.is_file():
            return
        if not self._overlay.twin(file).is_file():
            raise InputError(
                f"--revision: commit {self.commit:.8} has no {file.relative_to(self.tree)}. "
                "Choose a later revision, or run a copy of that file that git does not track."
            )
        if file.suffix in SCRIPT_SUFFIXES and not revision_imports.is_installed(file):
            self._overlay.open_up(file)

    def command(self, words: tuple[str, ...]) -> tuple[str, ...]:
        """With the paths that lead to the tree led to the checkout. PATH may lead there too."""
        if words and "/" not in words[0] and (program := shutil.which(words[0])):
            words = (program if self._moved(program) != program else words[0], *words[1:])
        return tuple(map(self._word, words))

    def _word(self, word: str) -> str:
        flag, equals, value = word.partition("=")
        before, text = (flag + equals, value) if equals and "/" not in flag else ("", word)
        if text.startswith("/") or not self._is_inside:
            is_named = os.path.lexists(text) and ("/" in text or Path(text).is_file())
            if is_named and (moved := self._moved(text)) != text:
                return before + moved
        # Several in a shell's line, or a file that only the revision has.
        inside = rf"(?<![\w./-]){re.escape(str(self.tree))}(?![\w.-])[^\s:,;'\"]*"
        return re.sub(inside, lambda found: self._moved(found[0]), word)

    def _moved(self, text: str) -> str:
        # An interpreter is a link out of its environment, and a tracked link may have changed.
        path = Path(os.path.realpath(Path(text).parent), Path(text).name)
        for each in (path, Path(os.path.realpath(path))):
            twin = self._overlay.twin(each)
            if each.is_relative_to(self.tree) and os.path.realpath(twin) != os.path.realpath(each):
                return str(twin) + "/" * text.endswith("/")
        return text

    def as_in_tree(self, value: T) -> T:
        """A copy of some text, or of a dataclass, that names the tree in place of the checkout."""
        found: T = _without(str(self._overlay.mirror), value)
        return found

    def code(self, found: Code | None) -> Code:
        if not found:
            return Code(commit=self.commit, dirty=False, fingerprint=self.commit[:16])
        folder = self.as_in_tree(found.folder)
        files = {
            os.path.relpath(self.as_in_tree(os.path.normpath(Path(found.folder, name))), folder): d
            for name, d in found.files.items()
        }
        return replace(found, commit=self.commit, dirty=False, folder=folder, files=files)

    def check_imports(self) -> list[str]:
        """Warnings about those since the last check. Raises `CaseError` if other code has run."""
        if not self._loaded.exists():
            return []
        taken = self._loaded.replace(self._loaded.with_suffix(".taken"))
        lines = dict.fromkeys(taken.read_text().split("\n")[:-1])
        return self._check.warnings((name, Path(file)) for name, file in map(json.loads, lines))

    def read_back(self, record: Record) -> Record:
        """The record as it is to be stored."""
        record = self.as_in_tree(replace(record, code=self.code(record.code)))
        try:
            warnings = self.check_imports()
        except CaseError as error:
            reason = error.reason if record.status == "ok" else f"{error.reason}. {record.reason}"
            return replace(record, status=error.status, reason=reason)
        assert record.code
        files = {Path(os.path.normpath(Path(record.code.folder, f))) for f in record.code.files}
        if record.status == "ok" and files.isdisjoint(self._overlay.at_revision):
            warnings.append(f"it imported nothing that {self.tree} tracks at the revision")
        return replace(record, warnings=tuple(dict.fromkeys([*record.warnings, *warnings])))

    def rewrite_logs(self) -> None:
        for log in self.logs:
            for file in (log, *log.parent.glob(f"{log.stem}-rank*")):
                with contextlib.suppress(OSError):
                    file.write_bytes(file.read_bytes().replace(bytes(self._overlay.mirror), b""))


@contextlib.contextmanager
def open_checkout(tree: Path, commit: str) -> Iterator[Checkout]:
    if (temporary := Path(tempfile.gettempdir()).resolve()).is_relative_to(tree):
        raise InputError(f"--revision: {temporary} is inside {tree}. Set TMPDIR to another folder.")
    holder = tempfile.mkdtemp(prefix="trainmark-revision-", dir=temporary)
    with subprocess.Popen(
        ["/bin/sh", "-c", _REMOVER, holder], stdin=subprocess.PIPE, start_new_session=True
    ):
        try:
            checkout = Checkout(tree, commit, Path(holder))
        except OSError as error:
            raise InputError(
                f"--revision: no checkout could be made in {temporary}: {error.strerror}. "
                "Set TMPDIR to another folder."
            ) from None
        try:
            yield checkout
        finally:
            checkout.rewrite_logs()


def _without(prefix: str, value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(prefix, "")
    if isinstance(value, tuple | list):
        return type(value)(_without(prefix, item) for item in value)
    if isinstance(value, dict):
        return {_without(prefix, key): _without(prefix, item) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return replace(value, **_without(prefix, fields))
    return value
