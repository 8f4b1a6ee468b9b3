"""`trainmark.json`, in which a user settles what the files beside it leave open."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from trainmark.data.files import settings_lines
from trainmark.errors import InputError, unknown_name

NAME = "trainmark.json"


@dataclass(frozen=True)
class Stated:
    # Where it is, or would be.
    file: Path
    # Patterns for the files of each split, from that folder.
    train: str | None = None
    test: str | None = None
    # Columns. An empty label means that the text is running text.
    image: str | None = None
    label: str | None = None
    text: str | None = None
    source: str | None = None
    target: str | None = None
    first_label: int | None = None

    def advice(self, **example: object) -> str:
        """The end of a message, such as 'To choose, ...'."""
        return f"put {json.dumps(example, ensure_ascii=False)} in {self.file}"


def read_stated(path: Path) -> Stated:
    file = (path if path.is_dir() else path.parent) / NAME
    values = read_json(file)
    known = [field.name for field in fields(Stated)[1:]]
    for key, value in values.items():
        if key not in known:
            raise InputError(f"{file}: {unknown_name('key', key, known)}")
        if key == "label" and value is None:
            values[key] = ""
        elif type(value) is not (int if key == "first_label" else str):
            kind = "a whole number" if key == "first_label" else "text in quotes"
            raise InputError(f"{file}: '{key}' must be {kind}, not {json.dumps(value)}.")
    return Stated(file, **values)


def read_json(file: Path) -> dict[str, Any]:
    """Empty, if there is no such file."""
    if not file.is_file():
        return {}
    try:
        values = json.loads("\n".join(settings_lines(file)))
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    if not isinstance(values, dict):
        raise InputError(f"{file} must hold one JSON object, in braces.")
    return values
