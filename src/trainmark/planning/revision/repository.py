"""Asks git about a repository, and copies a commit out of it. Nothing in it is written."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from trainmark.errors import InputError

_SUBMODULE = "160000"
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    # A split index keeps its other half in the repository.
    "core.splitIndex=false",
    # Git LFS would download, and install its hooks.
    "filter.lfs.process=",
    "filter.lfs.smudge=",
    "filter.lfs.clean=",
    "filter.lfs.required=false",
)
# A git hook that runs trainmark has these set, and they would aim every call at its repository.
_REPOSITORY_VARIABLES = {
    f"GIT_{name}" for name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY")
}


class GitError(InputError):
    pass


def _git(folder: Path, *arguments: str | Path, **variables: str) -> str:
    settings = [word for each in _SETTINGS for word in ("-c", each)]
    inherited = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    try:
        ended = subprocess.run(
            ["git", "--no-optional-locks", *settings, "-C", folder, *arguments],
            env=inherited | variables | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise InputError("--revision needs git, which is not installed.") from None
    if ended.returncode:
        raise GitError(f"--revision: git says: {os.fsdecode(ended.stderr).strip()}")
    return os.fsdecode(ended.stdout)


@dataclass(frozen=True)
class Repository:
    # Of its working tree, without links.
    root: Path

    @staticmethod
    def around(path: Path) -> "Repository | None":
        """The path need not exist."""
        folder = next(filter(Path.is_dir, (real := path.resolve(), *real.parents)))
        try:
            return Repository(Path(_git(folder, "rev-parse", "--show-toplevel")[:-1]))
        except GitError as error:
            if "not a git repository" in str(error):
                return None
            raise

    def commit(self, revision: str) -> str:
        if found := self.find(revision):
            return found
        remote = [f"{name}/{revision}" for name in self._ask("remote").split()]
        if known := next(filter(self.find, remote), None):
            advice = f"Did you mean --revision {shlex.quote(known)}?"
        elif self._ask("rev-parse", "--is-shallow-repository") == "true":
            advice = (
                "It is a shallow clone. `git fetch --unshallow` fetches its history, and "
                "`git fetch --depth 1 origin BRANCH` one branch, as --revision FETCH_HEAD."
            )
        else:
            advice = "`git branch --all` lists its branches, and `git fetch` brings new ones."
        raise InputError(f"--revision: {self.root} has no commit {revision!r}. {advice}")

    def find(self, revision: str) -> str | None:
        verify = "rev-parse", "--quiet", "--verify", "--end-of-options"
        try:
            # In two steps, since a search such as `:/fix` would take in the suffix.
            found = self._ask(*verify, revision)
            return self._ask(*verify, f"{found}^{{commit}}") if found.isalnum() else None
        except GitError:
            return None

    def entries(self, commit: str) -> tuple[list[Path], dict[Path, str]]:
        """Its files, and the commit of each of its submodules."""
        files, submodules = [], {}
        for line in self._listed("ls-tree", "-r", "-z", commit):
            about, _, name = line.partition("\t")
            mode, _, target = about.split()
            if mode == _SUBMODULE:
                submodules[Path(name)] = target
            else:
                files.append(Path(name))
        return files, submodules

    def tracked(self) -> list[Path]:
        return list(map(Path, self._listed("ls-files", "-z")))

    def untracked(self) -> list[Path]:
        """With what is ignored. A folder that holds nothing tracked stands for all within it."""
        return list(map(Path, self._listed("ls-files", "-z", "--others", "--directory")))

    def changed_since(self, commit: str) -> list[Path]:
        staged = self._listed("diff-index", "-z", "--cached", "--name-only", commit, "--")
        return list(map(Path, [*staged, *self._listed("ls-files", "-z", "--modified")]))

    def git_path(self, name: str) -> Path:
        """In its git folder, which linked worktrees share."""
        return self.root / self._ask("rev-parse", "--git-common-dir") / name

    def superproject(self) -> "Repository | None":
        found = self._ask("rev-parse", "--show-superproject-working-tree")
        return Repository(Path(found)) if found else None

    def copy_out(self, commit: str, folder: Path) -> None:
        """The copy is a repository that borrows this one's objects, since scripts ask git too."""
        hashes = self._ask("rev-parse", "--show-object-format")
        _git(folder, "init", "--quiet", "--template=", f"--object-format={hashes}")
        own = folder / ".git"
        (own / "objects/info/alternates").write_bytes(bytes(self.git_path("objects")) + b"\n")
        if (shallow := self.git_path("shallow")).exists():
            shutil.copy(shallow, own)
        _git(folder, "update-ref", "--no-deref", "HEAD", commit)
        # With this repository's filters, such as one that decrypts. Unlike `git archive`, this
        # heeds no export attributes.
        source = f"--git-dir={self._ask('rev-parse', '--absolute-git-dir')}", "--work-tree=."
        for command in (("read-tree", commit), ("checkout-index", "--all", "--index")):
            _git(folder, *source, *command, GIT_INDEX_FILE=str(own / "index"))

    def _ask(self, *arguments: str) -> str:
        return _git(self.root, *arguments).removesuffix("\n")

    def _listed(self, *arguments: str) -> list[str]:
        return _git(self.root, *arguments).split("\0")[:-1]
