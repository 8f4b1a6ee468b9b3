"""Lays out a checkout: a commit's files, with links to all that git does not track."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trainmark.errors import InputError
from trainmark.planning.revision.repository import Repository

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_LONGEST_POINTER = 1024
_COMPILED_SOURCES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs"}
SCRIPT_SUFFIXES = (".py", ".sh")


@dataclass
class Overlay:
    """Every path in these sets is the one that it has in the user's tree."""

    tree: Path
    # Stands for /, so that a relative path that leaves the tree leads where it always did.
    mirror: Path
    at_revision: set[Path] = field(default_factory=set)
    tracked_now: set[Path] = field(default_factory=set)
    # From the revision to the tree as it is, with the edits that are not committed.
    changed: set[Path] = field(default_factory=set)
    untracked: set[Path] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    def twin(self, path: Path) -> Path:
        return self.mirror / path.relative_to("/")

    def build(self, commit: str) -> None:
        self.twin(self.tree).mkdir(parents=True)
        self._add(Repository(self.tree), commit)
        self._link_data_folders()
        for path in sorted(self.untracked):
            self._link(path)
        for folder in self.tree.parents:
            for neighbour in _entries(folder):
                if neighbour != self.mirror.parent and not os.path.lexists(self.twin(neighbour)):
                    self.twin(neighbour).symlink_to(neighbour)
        self._check_extensions()

    def open_up(self, path: Path) -> None:
        """Replaces the links on the way to an untracked script or working folder, and that itself.

        Through a link, `..` and a script's own place would lead back to the user's tree.
        """
        for each in (*reversed(path.parents), path):
            twin = self.twin(each)
            if twin.is_symlink() and twin.readlink() != each:
                return
            if twin.is_symlink():
                twin.unlink()
                if each.is_dir():
                    twin.mkdir()
                    for entry in _entries(each):
                        self._link(entry)
                else:
                    shutil.copy2(each, twin)
            elif each.is_dir() and not twin.exists():
                twin.mkdir()

    def _add(self, repository: Repository, commit: str) -> None:
        root = repository.root
        repository.copy_out(commit, self.twin(root))
        files, submodules = repository.entries(commit)
        self.at_revision.update(root / name for name in files)
        self.tracked_now.update(root / name for name in repository.tracked())
        self.changed.update(root / name for name in repository.changed_since(commit))
        self.untracked.update(root / name for name in repository.untracked())
        for name in files:
            if (twin := self.twin(root / name)).is_symlink():
                target = self._link_target(twin)
                twin.unlink()
                twin.symlink_to(target)
            elif pointer := _lfs_pointer(twin):
                self._fill_in(root / name, pointer, repository)
        for name, pinned in submodules.items():
            self._add_submodule(root / name, pinned)

    def _add_submodule(self, folder: Path, commit: str) -> None:
        name = folder.relative_to(self.tree)
        if not (folder / ".git").exists():
            if folder not in self.tracked_now:
                self.warnings.append(f"your tree has no submodule {name}, so it is empty")
        elif Repository(folder).find(commit):
            self._add(Repository(folder), commit)
        else:
            raise InputError(
                f"--revision needs commit {commit:.8} of the submodule {name}. "
                f"Run `git fetch origin {commit}` in that folder."
            )

    def _fill_in(self, file: Path, digest: str, repository: Repository) -> None:
        stored = repository.git_path(f"lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}")
        if stored.is_file():
            shutil.copyfile(stored, self.twin(file))
        elif not _lfs_pointer(file):
            self.warnings.append(
                f"{file.relative_to(self.tree)} is only a Git LFS pointer at the revision. "
                "`git lfs fetch --all` brings its contents"
            )

    def _link_data_folders(self) -> None:
        """Links a folder such as `data/` whole, although its README is tracked.

        `os.walk` would not enter the linked folders within it.
        """
        own = (file for file in self.at_revision if _knows_its_place(self.twin(file)))
        kept = {folder for file in (*own, *self.changed) for folder in file.parents}
        holders = {
            up for path in self.untracked if path.name != "__pycache__" for up in path.parents
        }
        for folder in sorted(holders - kept - {self.tree, *self.tree.parents}):
            twin = self.twin(folder)
            if twin.is_dir() and twin.resolve() == twin:
                shutil.rmtree(twin)
                twin.symlink_to(folder)

    def _link(self, path: Path) -> None:
        twin = self.twin(path)
        # Never through a link, which may lead into the user's tree.
        if path.name in ("__pycache__", ".git") or twin.parent.resolve() != twin.parent:
            return
        if not os.path.lexists(twin):
            # The revision may have a file where the tree has a folder.
            with contextlib.suppress(FileExistsError, NotADirectoryError):
                twin.parent.mkdir(parents=True, exist_ok=True)
                twin.symlink_to(self._link_target(path) if path.is_symlink() else path)
        elif twin.is_dir() and not path.is_symlink():
            for entry in _entries(path):
                self._link(entry)

    def _link_target(self, link: Path) -> Path:
        target = link.readlink()
        return self.twin(target) if target.is_relative_to(self.tree) else target

    def _check_extensions(self) -> None:
        edited = {file for file in self.changed if file.suffix in _COMPILED_SOURCES}
        for built in sorted(path for path in self.untracked if path.suffix == ".so"):
            # Cython and mypyc put it beside its module, which it then hides.
            module = built.with_name(f"{built.name.partition('.')[0]}.py")
            if sources := edited | ({module} & self.changed):
                self.warnings.append(
                    f"{min(sources).relative_to(self.tree)} differs at the revision, but nothing "
                    f"is built anew: {built.relative_to(self.tree)} is that of your tree"
                )
                return


def _knows_its_place(file: Path) -> bool:
    """Code and links find their neighbours from where they really are."""
    return file.suffix in SCRIPT_SUFFIXES or file.is_symlink() or os.access(file, os.X_OK)


def _entries(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        yield from folder.iterdir()


def _lfs_pointer(file: Path) -> str | None:
    """The digest of the contents that it stands for."""
    is_small = file.is_file() and file.stat().st_size <= _LONGEST_POINTER
    found = _LFS_POINTER.match(file.read_bytes()) if is_small else None
    return found[1].decode() if found else None
