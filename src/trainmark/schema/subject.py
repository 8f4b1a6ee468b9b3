"""The kinds of thing that can be measured."""

from typing import Literal

SubjectKind = Literal[
    # A tree of layers from the catalog.
    "built-in",
    # A tree of layers from the user's function.
    "layers",
    # One framework's own model from the user's function, with its data.
    "native",
    # A model of Transformers, from its config alone.
    "hf",
    # Another tool's script, which reports its own time.
    "plugin",
    # The user's own training script, unchanged, whose steps are counted by hooks.
    "command",
]


def is_own(name: str) -> bool:
    return ":" in name
