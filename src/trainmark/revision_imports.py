"""Has a process import a revision's checkout in place of the user's tree.

An editable install, PYTHONPATH or the script itself may name the tree. This runs in the user's own
processes, so it needs only the standard library, and it leaves every judgement to the controller.
"""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

# Names a JSON file with the arguments of `_Redirect`.
VARIABLE = "TRAINMARK_REVISION"
# The tree may be trainmark's own, and both sides need the same harness.
_HARNESS = Path(__file__).resolve().parent


def install() -> None:
    """Does nothing unless a revision is being run."""
    if VARIABLE in os.environ and not _installed():
        # A process that has outlived its run finds no file.
        with contextlib.suppress(OSError):
            _Redirect(**json.loads(Path(os.environ[VARIABLE]).read_bytes())).install()


def in_revision(path: str) -> str:
    """The same file in the checkout, if a revision is being run and the path leads to the tree."""
    redirect = _installed()
    return str((redirect and redirect.twin(os.path.expanduser(path))) or path)  # noqa: PTH111


def is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _installed() -> Any:
    # Not by its class, since a spawned process may load this file twice.
    return next((each for each in sys.meta_path if hasattr(type(each), "trainmark_revision")), None)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class _Redirect:
    trainmark_revision = True

    def __init__(
        self, tree: str, checkout: str, absent: list[str], names: list[str], log: str
    ) -> None:
        """`absent` is tracked now, and not at the revision. `names` may be the project's modules.

        `log` gets the name and file of each module that did not come from the checkout.
        """
        self._tree, self._checkout, self._log = Path(tree), Path(checkout), Path(log)
        self._absent, self._names = set(map(Path, absent)), set(names)
        self._asking: set[tuple[int, str]] = set()

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._finder_for_entry)
        sys.path_importer_cache.clear()
        self._watch_loads()
        if sys.argv and Path(sys.argv[0]).is_file():
            self._note("__main__", sys.argv[0])

    def twin(self, path: str) -> Path | None:
        """Where the revision has it, or would. None for what is not the revision's to decide."""
        real = _real(path)
        if not real.is_relative_to(self._tree) or real.is_relative_to(_HARNESS):
            return None
        inside = real.relative_to(self._tree)
        twin = self._checkout / inside
        is_own = os.path.lexists(twin) and _real(twin) != real
        return twin if is_own or inside in self._absent else None

    def _finder_for_entry(self, entry: str) -> Any:
        """For an entry of `sys.path`, or of a package's `__path__`."""
        if twin := self.twin(entry):
            for hook in sys.path_hooks:
                with contextlib.suppress(ImportError):
                    return hook(str(twin))
            if Path(entry).is_dir():
                return FileFinder(str(twin))  # It finds nothing.
        raise ImportError

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """For an editable install's own finder, and for links into the tree."""
        # Another finder may ask all the others in the same way.
        if (key := (threading.get_ident(), name)) in self._asking:
            return None
        self._asking.add(key)
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(key)
        origin = spec.origin if spec and spec.has_location else None
        if spec and origin and self._may_be_users(name, origin) and (twin := self.twin(origin)):
            return self._moved(spec, twin)
        return spec

    def _moved(self, spec: ModuleSpec, twin: Path) -> ModuleSpec:
        folders = spec.submodule_search_locations
        if twin.is_file():
            moved = spec_from_file_location(spec.name, twin)
        else:
            # A module may since have become a package, or the reverse.
            moved = PathFinder.find_spec(spec.name, [str(twin.parents[bool(folders)])])
        if not moved:
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        if folders and isinstance(own := moved.submodule_search_locations, list):
            # A build folder among them may hold the package's extensions.
            own += [folder for folder in folders if str(self.twin(folder)) not in own]
        return moved

    def _watch_loads(self) -> None:
        """These see a file that is loaded by its path too."""
        path_stats, set_data = SourceFileLoader.path_stats, SourceFileLoader.set_data

        def noting(loader: SourceFileLoader, path: str) -> Any:
            self._note(loader.name, path)
            return path_stats(loader, path)

        def caching(loader: SourceFileLoader, path: str, data: Any, **options: Any) -> None:
            if is_installed(real := _real(path)) or not real.is_relative_to(self._tree):
                set_data(loader, path, data, **options)

        SourceFileLoader.path_stats = noting  # type: ignore[method-assign,assignment]
        SourceFileLoader.set_data = caching  # type: ignore[method-assign,assignment]
        for name, module in sys.modules.copy().items():
            if isinstance(loader := getattr(module, "__loader__", None), SourceFileLoader):
                self._note(name, loader.path)

    def _may_be_users(self, name: str, file: str) -> bool:
        return name.partition(".")[0] in self._names or not is_installed(Path(file))

    def _note(self, name: str, file: str) -> None:
        if not self._may_be_users(name, file):
            return
        real = _real(file)
        is_named = name.partition(".")[0] in self._names
        is_exempt = real.is_relative_to(self._checkout) or real.is_relative_to(_HARNESS)
        if not is_exempt and (is_named or real.is_relative_to(self._tree)):
            with contextlib.suppress(OSError), self._log.open("a") as log:
                log.write(json.dumps([name, str(real)]) + "\n")
