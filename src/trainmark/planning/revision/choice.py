"""Which repository a revision is of, for a function or a command."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from trainmark.errors import InputError
from trainmark.launch.fleet import Fleet
from trainmark.launch.links import LocalLink
from trainmark.models.own import is_file_model, is_own
from trainmark.models.sending.names import is_sent
from trainmark.options.declarations import Options
from trainmark.planning.revision.checkout import Checkout, open_checkout
from trainmark.planning.revision.overlay import SCRIPT_SUFFIXES
from trainmark.planning.revision.repository import Repository
from trainmark.revision_imports import is_installed
from trainmark.schema.case import SYNTHETIC


class Checkouts:
    """Those of one plan. They last as long as `stack`; without one, a revision is refused."""

    def __init__(self, fleet: Fleet, stack: contextlib.ExitStack | None) -> None:
        self._fleet, self._stack = fleet, stack
        self._open: dict[tuple[Path, str], Checkout] = {}

    def for_model(self, name: str, options: Options) -> Checkout | None:
        if not options.revision:
            return None
        if is_sent(name):
            raise InputError(
                f"--revision runs your own code at another commit, and {name} is in memory. "
                "Name it by its file: FILE.py:FUNCTION."
            )
        if not is_own(name):
            raise InputError(
                f"--revision runs your own code at another commit, and {name} is built in. "
                "Give FILE:FUNCTION, or a command after --."
            )
        checkout = self._for([name.rpartition(":")[0]] * is_file_model(name), options.revision)
        if options.data != SYNTHETIC and checkout.differs_in(Path(options.data)):
            raise InputError(
                f"--data {options.data} is tracked, and differs at --revision {options.revision}. "
                "Give a copy that git does not track."
            )
        return checkout

    def for_command(self, words: Sequence[str], options: Options) -> Checkout | None:
        if not options.revision:
            return None
        parts = (part for word in words for part in (word, *word.split()))
        scripts = [part for part in parts if part.endswith(SCRIPT_SUFFIXES) and _is_file(part)]
        # An interpreter may lie in a repository of its own, as pyenv's and Homebrew's do.
        if "/" in words[0] and Path(words[0]).parent.name != "bin":
            scripts.append(words[0])
        return self._for(scripts[:1], options.revision)

    def _for(self, scripts: list[str], revision: str) -> Checkout:
        if self._stack is None:
            raise InputError("only run, ab and explain take --revision.")
        if not all(isinstance(link, LocalLink) for link in self._fleet.links):
            raise InputError(
                "--revision is checked out on this machine alone, so it cannot run on other hosts "
                "or under a launcher. Check it out on each host, and run it there."
            )
        repository = _repository_of(scripts)
        # Once, so that a branch that moves meanwhile cannot split a sweep.
        if (key := (repository.root, revision)) not in self._open:
            opened = open_checkout(repository.root, repository.commit(revision))
            self._open[key] = self._stack.enter_context(opened)
        for script in scripts:
            self._open[key].take_script(script)
        return self._open[key]


def _is_file(word: str) -> bool:
    with contextlib.suppress(OSError):  # Too long for a name.
        return Path(word).is_file()
    return False


def _repository_of(scripts: list[str]) -> Repository:
    """The script's, unless it has none or is a part of the working folder's."""
    here = Repository.around(Path.cwd())
    paths = [Path(name).expanduser() for name in scripts]
    own = next((Repository.around(p) for p in paths if not is_installed(p.resolve())), None)
    outer = own
    while outer and outer != here:
        outer = outer.superproject()
    if found := outer or own or here:
        return found
    where = " or ".join([*scripts, str(Path.cwd())])
    raise InputError(f"--revision needs a git repository, and there is none around {where}.")
