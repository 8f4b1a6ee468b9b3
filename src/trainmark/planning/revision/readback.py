"""Whether the modules that came from outside a checkout hid the revision's own."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from trainmark.errors import CaseError
from trainmark.planning.revision.overlay import Overlay
from trainmark.revision_imports import is_installed


class ImportCheck:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay, self._tracked = overlay, overlay.at_revision | overlay.tracked_now
        # By the dotted name that each would have, if it were installed.
        self._modules: dict[str, list[Path]] = defaultdict(list)
        for file in sorted(each for each in self._tracked if each.suffix == ".py"):
            parts = file.relative_to(overlay.tree.parent).with_suffix("").parts
            parts = parts[:-1] if file.stem == "__init__" else parts
            for start in range(len(parts)):
                if overlay.tree.parent.joinpath(*parts[:start], "__init__.py") not in self._tracked:
                    self._modules[".".join(parts[start:])].append(file)

    def names(self) -> list[str]:
        """The first word of each."""
        return sorted({name.partition(".")[0] for name in self._modules})

    def warnings(self, loaded: Iterable[tuple[str, Path]]) -> list[str]:
        """Raises `CaseError` where the difference between the two would go unmeasured."""
        doubts: dict[str, str] = {}
        for name, file in loaded:
            if file in self._tracked:
                self._check_tracked(file)
            elif doubt := self._check_copy(name, file):
                doubts.setdefault(name.partition(".")[0], doubt)
        return list(doubts.values())

    def _check_tracked(self, file: Path) -> None:
        if _contents(file) != _contents(self._overlay.twin(file)):
            raise CaseError(
                "failed",
                f"it ran your tree's {file.relative_to(self._overlay.tree)}, and not the "
                "revision's. Name that file by a relative path, or import it by its name",
            )

    def _check_copy(self, name: str, file: Path) -> str | None:
        """Such as an install that is not editable, or `build/lib`."""
        tree, ran = self._overlay.tree, _contents(file)
        is_copy = is_installed(file) or file.is_relative_to(tree)
        for original in self._modules.get(name, ()) if is_copy else ():
            then, now = _contents(self._overlay.twin(original)), _contents(original)
            is_ours = bool(ran and ran in (then, now)) or self._is_in_package(name, file, original)
            if then == now and (then == ran or not is_ours):
                continue
            found = f"{name} was imported from {file}, and not from {original.relative_to(tree)}"
            if then == now:
                return f"{found}, which differs from that copy"
            if not is_ours:
                return f"{found}. If they are one module, its change has not been measured"
            raise CaseError(
                "failed",
                f"{found}, so the revision makes no difference to it. "
                "Install the project with `pip install --editable`, or put it on PYTHONPATH",
            )
        return None

    def _is_in_package(self, name: str, file: Path, original: Path) -> bool:
        """A lone name, such as `utils`, or a mere folder's, may well be another project's."""
        if "." not in name or file.name != original.name:
            return False
        top = original.parents[name.count(".") - (original.stem != "__init__")]
        return top / "__init__.py" in self._tracked


def _contents(file: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return file.read_bytes()
    return None
