"""What the functions return also shows itself in a notebook."""

import html
import io
from typing import TYPE_CHECKING, Any, Protocol, Self, SupportsIndex, TypeVar, overload

from trainmark.schema.redaction import redacted

# The check of a GPU machine calls `run` and `verify` where rich may be absent.
if TYPE_CHECKING:
    from rich.console import Console

# Jupyter would take the text between two dollar signs for a formula.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"
_MOST_LINES = 300
_WIDTH = 120


class _Row(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


T = TypeVar("T", bound=_Row)


class Shown:
    """As its command prints it, without colours, so that it suits any theme."""

    def print_to(self, console: "Console") -> None:
        raise NotImplementedError

    def _text(self) -> str:
        from rich.console import Console

        file = io.StringIO()
        # A kernel sets FORCE_COLOR, and rich would send its own display in place of writing.
        console = Console(
            file=file,
            width=_WIDTH,
            force_terminal=False,
            force_jupyter=False,
            color_system=None,
            markup=False,
            emoji=False,
            highlight=False,
        )
        self.print_to(console)
        lines = file.getvalue().strip("\n").splitlines()
        if rest := lines[_MOST_LINES:]:
            lines[_MOST_LINES:] = [f"... and {len(rest):,} more lines"]
        return "\n".join(lines) or "No results."

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._text())

    def _repr_html_(self) -> str:
        style = "white-space: pre; overflow-x: auto"
        return f'<pre class="{NO_FORMULAS}" style="{style}">{html.escape(self._text())}</pre>'


class ShownList(Shown, list[T]):
    """The `results` of a command's JSON. What stands beside them there is an attribute."""

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints, but for its `format`."""
        return redacted(self._document())

    def _document(self) -> dict[str, Any]:
        return {"results": [each.to_dict() for each in self]}

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: SupportsIndex | slice) -> T | Self:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        part = type(self)(super().__getitem__(index))
        vars(part).update(vars(self))
        return part
