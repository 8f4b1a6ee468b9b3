"""Which of the user's own modules this process has imported, and what they held.

It runs inside a user's command too, so it needs only the standard library.
"""

import contextlib
import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from trainmark.schema.record import Code

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
# Wherever they lie: what the worker itself starts with, and the frameworks.
_FRAMEWORKS = ("torch", "tensorflow", "jax", "paddle")
_LIBRARIES = {*(name.partition(".")[0] for name in sys.modules), "__mp_main__", *_FRAMEWORKS}
_GIT_SECONDS = 20


def file_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


class CodeWatch:
    """Made before any of the user's code is imported. `main_file` gives None until that is."""

    def __init__(self, main_file: Callable[[], Path | None]) -> None:
        self._main_file, self._began = main_file, time.time()
        self._digests: dict[Path, str] = {}
        self._loaded = _LoadedSources()

    def look(self) -> None:
        """A file keeps its first digest, since a later edit does not reach this process."""
        own = self._main_file()
        for file in {*_users_files(own), *self._loaded.files()} - self._digests.keys():
            with contextlib.suppress(OSError):  # In an archive, or gone.
                # Compilers write modules. So may an editor, and then nobody knows which was run.
                if file == own or not self._began <= file.stat().st_mtime <= time.time():
                    self._digests[file] = file_digest(file)

    def code(self, with_commit: bool = True) -> Code | None:
        self.look()
        if not (own := self._main_file()):
            return None
        folder, digests = own.parent, sorted(self._digests.items())
        # Without the folders, so that a copy elsewhere matches.
        contents = sorted((file.name, digest) for file, digest in digests)
        commit, dirty = self._commit(own) if with_commit else (None, None)
        return Code(
            commit=commit,
            dirty=dirty,
            fingerprint=hashlib.sha256(ascii(contents).encode()).hexdigest()[:16],
            folder=str(folder),
            files={os.path.relpath(file, folder): digest for file, digest in digests},
        )

    def _commit(self, own: Path) -> tuple[str | None, bool | None]:
        return _git_state(own, list(self._digests))


class SentCodeWatch(CodeWatch):
    """For a function from the caller's memory, which counts as a file at `place`."""

    def __init__(self, place: Path, digest: str, script: str | None) -> None:
        super().__init__(lambda: place)
        self._digests[place], self._script = digest, script

    def _commit(self, own: Path) -> tuple[str | None, bool | None]:
        commit, dirty = _git_state(own, [*self._digests, Path(self._script or own)])
        # No commit holds what was typed into a session.
        return commit, dirty if self._script or not commit else True


class _LoadedSources:
    """Also those that `sys.modules` lacks: loaded by path, or in a loader's forked process."""

    def __init__(self) -> None:
        self._list = tempfile.TemporaryFile("ab+", buffering=0)  # noqa: SIM115
        path_stats = SourceFileLoader.path_stats

        # Every load calls this, and it has returned before any error of the module's own.
        def noting(loader: SourceFileLoader, path: str) -> Mapping[str, Any]:
            file = Path(path).absolute()
            if loader.name.partition(".")[0] not in _LIBRARIES and not _is_installed(file):
                with contextlib.suppress(OSError):
                    self._list.write(os.fsencode(file) + b"\0")
            return path_stats(loader, path)

        SourceFileLoader.path_stats = noting  # type: ignore[method-assign,assignment]

    def files(self) -> list[Path]:
        listed = os.pread(self._list.fileno(), os.fstat(self._list.fileno()).st_size, 0)
        return [Path(os.fsdecode(name)) for name in listed.split(b"\0")[:-1]]


def _users_files(own: Path | None) -> Iterator[Path]:
    """Of the packages that are not installed, and of the model's own even if it is."""
    files = {name: file_of(module) for name, module in sys.modules.copy().items()}
    packages: dict[str, list[Path]] = {}
    for name, file in files.items():
        package = name.partition(".")[0]
        if file and package in files:
            packages.setdefault(package, []).append(file)
    for package, members in packages.items():
        is_library = package in _LIBRARIES or _is_installed(files[package] or members[0])
        if own in members or not is_library:
            yield from members


def file_of(module: object) -> Path | None:
    # Not `getattr`, which would wake a lazy module.
    if not issubclass(type(module), ModuleType):
        return None
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return Path(file).absolute() if isinstance(file, str) else None


def _is_installed(file: Path) -> bool:
    in_site = {"site-packages", "dist-packages"} & set(file.parts)
    return bool(in_site) or file.resolve().is_relative_to(_STANDARD_LIBRARY)


def _git_state(own: Path, files: list[Path]) -> tuple[str | None, bool | None]:
    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
        output = subprocess.check_output(
            command, cwd=own.parent, stderr=subprocess.DEVNULL, timeout=_GIT_SECONDS
        )
        return os.fsdecode(output)

    try:
        root, commit = git("rev-parse", "--show-toplevel", "HEAD").splitlines()
        inside = [str(real) for file in files if (real := file.resolve()).is_relative_to(root)]
        edited = git("status", "--porcelain", "--untracked-files=no")
        return commit, bool(edited or git("ls-files", "--others", "--", *inside or [own.name]))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None, None
