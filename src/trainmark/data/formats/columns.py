"""Which columns of a table hold the image, the label or the text."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from trainmark.data.files import some
from trainmark.data.formats.findings import Findings
from trainmark.errors import InputError

# A "class" is a column that the file itself declares to hold classes.
Kind = Literal["image", "text", "class", "integer", "number", "other"]
Role = Literal["image", "label", "text", "source", "target"]

_KINDS: dict[Role, tuple[Kind, ...]] = {
    "image": ("image",),
    "label": ("class", "integer", "text", "number"),
    "text": ("text",),
    "source": ("text",),
    "target": ("text",),
}
# A column of this name is a list of messages, which are read as lines of text.
CHAT = re.compile(r"messages|conversations?|dialog(?:ue)?|chat", re.IGNORECASE)
# In order of preference. The first that any column has must be that of only one.
_NAMES: dict[Role, tuple[str, ...]] = {
    "image": (
        r"image/encoded",
        r"image|img|image_raw|img_raw|image_bytes|jpe?g|png|webp",
        r".*(?:image|img).*",
    ),
    "label": (
        r"image/class/label",
        r"(?:.*[/.])?(?:labels?|class|cls|target|sentiment|polarity|y)",
        r"(?:.*[/.])?(?:label|class|cls|category)[-_]?(?:id|idx|index|)",
        r"(?!.*(?:bbox|object|annotator)).*label.*|.*class[-_]?name|topic|intent",
    ),
    "text": (r"text|content|sentence|review|document|body", CHAT.pattern),
    "source": (),
    "target": (),
}
_SPLIT_NAMES = ("split", "subset", "set", "partition", "json.split")
# Columns that say which text a row is, or where it is from.
ABOUT_A_ROW = re.compile(r"(.*[_.])?(id|uu?id|url|source|dataset|lang(uage)?|hash)", re.IGNORECASE)
COLUMNS_SHOWN = 20


class Columns:
    def __init__(self, found: Findings, kinds: Mapping[str, Kind]) -> None:
        self.found, self.kinds = found, kinds
        self._chosen: list[str] = []

    def named(self, role: Role) -> list[str]:
        """The free columns that the role is stated for, or that their names suggest for it."""
        if (stated := getattr(self.found.stated, role)) is not None:
            return [stated] if stated else []
        free = self.free(*_KINDS[role])
        for pattern in _NAMES[role]:
            if names := [name for name in free if re.fullmatch(pattern, name, re.IGNORECASE)]:
                return names
        return self.free("class") if role == "label" else []

    def free(self, *kinds: Kind) -> list[str]:
        return [n for n, kind in self.kinds.items() if kind in kinds and n not in self._chosen]

    def choose(self, role: Role, otherwise: Iterable[str] = ()) -> str:
        names, stated = self.named(role) or list(otherwise), self.found.stated
        if len(names) == 1 and self.kinds.get(names[0]) in _KINDS[role]:
            self._chosen.append(names[0])
            self.found.choices.append(names[0])
            return names[0]
        if len(names) > 1:
            trouble = f"has several columns that could be the {role}: {some(map(repr, names))}"
        elif names:
            trouble = f"has no column {names[0]!r} that can be the {role}"
        else:
            trouble = f"has no column that is clearly the {role}"
        free = [n for n in self.free(*_KINDS[role]) if n in names or not ABOUT_A_ROW.fullmatch(n)]
        example = next((name for name in [*names, *free] if name in free), "COLUMN")
        every = some((f"{name!r} ({kind})" for name, kind in self.kinds.items()), COLUMNS_SHOWN)
        raise InputError(
            f"{self.found.files['train'][0]} {trouble}. It has {every or 'none'}. "
            f"To choose, {stated.advice(**{role: example})}."
        )

    def choose_split(self) -> str | None:
        """The column that names each row's split, if there is one."""
        stated = {getattr(self.found.stated, role) for role in _KINDS}
        free = (name for name in self.free("text", "integer") if name not in stated)
        name = next((name for name in free if name.lower() in _SPLIT_NAMES), None)
        self._chosen += [name] if name else []
        return name

    def leave_out_others(self) -> None:
        if others := [repr(name) for name in self.kinds if name not in self._chosen]:
            used = " and ".join(map(repr, self._chosen))
            columns = f"columns {some(others, COLUMNS_SHOWN)}"
            self.found.left_out[columns] = f"trainmark reads only {used}"


def kinds_of(records: Iterable[Mapping[str, object]]) -> dict[str, Kind]:
    """By the first value of each field that is not null."""
    by_type: dict[type, Kind] = {str: "text", int: "integer", bool: "integer", float: "number"}
    kinds: dict[str, Kind] = {}
    for record in records:
        for name, value in record.items():
            if value is not None:
                kinds.setdefault(name, by_type.get(type(value), "other"))
    return kinds


def flattened(record: Mapping[str, object]) -> dict[str, object]:
    """A nested field is named as in Parquet: `translation.en`."""
    flat: dict[str, object] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update((f"{name}.{inner}", item) for inner, item in value.items())
        else:
            flat[name] = value
    return flat
