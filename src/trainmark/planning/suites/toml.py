"""A suite file: defaults, matrices, extra cases and exclusions."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from trainmark.data.files import settings_lines
from trainmark.errors import InputError, unknown_name
from trainmark.models.own import is_file_model
from trainmark.options.declarations import (
    PARSERS,
    EntryRules,
    Options,
    check_together,
    overridden,
)
from trainmark.options.values import list_items
from trainmark.planning.plan import check_size, count_cases
from trainmark.planning.suite import Entry, Suite
from trainmark.schema.case import SYNTHETIC, Case

_SECTIONS = {"defaults": "defaults", "matrix": "matrix", "cases": "cases", "exclude": "exclude"}
_SECTIONS |= {"case": "cases", "include": "cases", "excludes": "exclude", "exclusions": "exclude"}
_ALIASES = {"model": "models", "frameworks": "framework", "batch_sizes": "batch_size"}
_ALIASES |= {
    "precisions": "precision",
    "strategies": "strategy",
    "modes": "mode",
    "layouts": "layout",
}
# A file may neither run a command nor choose where things are written.
_FLAGS_ONLY = ("results", "ssh", "post", "dry_run")
_WHOLE_RUN = (
    "hosts",
    "hostfile",
    "server_hosts",
    "python",
    "label",
    "resume",
    "timeout",
    "profile",
)
_LISTS = {"models", "framework", "devices", "nodes", "batch_size", "global_batch_size"}
_LISTS |= {"precision", "compile", "layout", "mode", "strategy", "device_ids"}
_CASE_FIELDS = {field.name for field in fields(Case)} | {"models"}
_HEADER = re.compile(r"""\[+\s*["']?([\w-]+)""")
_ASSIGNMENT = re.compile(r"""([\w"'.-]+\s*=\s*)([^#]*?)\s*[,;]*\s*(#[^"']*)?""")


@dataclass(frozen=True)
class _Table:
    section: str
    origin: str
    # The alternatives for each option, parsed.
    values: dict[str, list[Any]]


def read_suite(path: Path, overrides: Mapping[str, Any]) -> Suite:
    tables = list(_Reader(path).tables())
    defaults: dict[str, list[Any]] = {}
    for table in (each for each in tables if each.section == "defaults"):
        if twice := defaults.keys() & table.values.keys():
            raise InputError(f"{table.origin}: '{min(twice)}' is also set at the top of the file.")
        defaults |= table.values
    sweeps = [table for table in tables if table.section in ("matrix", "cases")]
    sweeps = sweeps or [_Table("matrix", str(path), {})]
    varied = [
        {n: v for n, v in (defaults | t.values).items() if n not in overrides} for t in sweeps
    ]
    check_size(sum(math.prod(map(len, each.values())) for each in varied), f"{path} makes at least")
    entries = [
        Entry(_options(table, dict(zip(choices, chosen, strict=True)), overrides), table.origin)
        for table, choices in zip(sweeps, varied, strict=True)
        for chosen in itertools.product(*choices.values())
    ]
    check_size(sum(count_cases(entry.sweep) for entry in entries), f"{path} makes")
    assert isinstance(entries[0].sweep, Options)
    exclusions = tuple(_exclusion(table) for table in tables if table.section == "exclude")
    return Suite(options=entries[0].sweep, entries=tuple(entries), exclusions=exclusions)


def _options(table: _Table, chosen: dict[str, Any], overrides: Mapping[str, Any]) -> Options:
    own = {name: value for name, value in chosen.items() if name in table.values}
    inherited = {name: value for name, value in chosen.items() if name not in own}
    values = overridden(overridden(inherited, own), overrides)
    try:
        if "models" not in values:
            raise InputError("no 'model' is named here, or in the defaults.")
        options = Options(**values)
        check_together(options)
    except InputError as error:
        raise InputError(f"{table.origin}: {error}") from None
    sizes_are_own = own.keys() & {"image_size", "seq_len"}
    return replace(options, rules=EntryRules(shares_sizes=not sizes_are_own))


def _exclusion(table: _Table) -> dict[str, list[Any]]:
    if not table.values:
        raise InputError(f"{table.origin}: an empty exclusion would drop every case.")
    return {
        "model" if name == "models" else name: list(values[0]) if name in _LISTS else values
        for name, values in table.values.items()
    }


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = [_as_toml(line) for line in settings_lines(path)]

    def tables(self) -> Iterator[_Table]:
        try:
            document = tomllib.loads("\n".join(self._lines))
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            raise InputError(f"{self._path} is not valid TOML: {error}.") from None
        sections = {key: _SECTIONS[key.lower()] for key in document if key.lower() in _SECTIONS}
        top = {
            k: v for k, v in document.items() if k not in sections and k.lower() != "description"
        }
        yield self._table("defaults", top, 0)
        for key, section in sections.items():
            starts = [n for n, line in enumerate(self._lines) if _header(line) == key]
            contents = document[key] if isinstance(document[key], list) else [document[key]]
            for number, content in enumerate(contents):
                start = starts[number] if starts[number:] else self._line_of(key, 0)
                if not isinstance(content, dict):
                    raise InputError(f"{self._at(start)}: '{key}' must be a table: [[{key}]].")
                yield self._table(section, content, start)

    def _table(self, section: str, content: dict[str, Any], start: int) -> _Table:
        values: dict[str, list[Any]] = {}
        for key, value in content.items():
            name = key.lower().replace("-", "_")
            name = _ALIASES.get(name, name)
            try:
                _check_key(key, name, section)
                if name in values:
                    raise InputError(f"'{key}' is given twice.")
                values[name] = self._parse(key, name, value)
            except InputError as error:
                raise InputError(f"{self._at(self._line_of(key, start))}: {error}") from None
        return _Table(section, self._at(start), values)

    def _parse(self, key: str, name: str, value: Any) -> list[Any]:
        is_swept = isinstance(value, list) and name not in (*_LISTS, *_WHOLE_RUN)
        if value == []:
            raise InputError(f"'{key}' is empty.")
        if isinstance(value, dict) != (name == "python"):
            raise InputError(f"'{key}' must {'' if name == 'python' else 'not '}be a table.")
        if isinstance(value, list) and name in ("label", "hostfile"):
            raise InputError(f"'{key}' takes one value.")
        flag = "model" if name == "models" else key
        return [
            PARSERS[name](flag, self._placed(name, v)) for v in (value if is_swept else [value])
        ]

    def _placed(self, name: str, value: Any) -> Any:
        """Paths count from the file's own folder."""

        def beside(path: Any) -> str:
            return str(self._path.parent / Path(str(path)).expanduser())

        if name == "models":
            return [beside(each) if is_file_model(each) else each for each in list_items(value)]
        if name == "python":
            return {key: beside(path) if "/" in str(path) else path for key, path in value.items()}
        is_path = name == "hostfile" or (name == "data" and str(value).lower() != SYNTHETIC)
        return beside(value) if is_path and value != "" else value

    def _line_of(self, key: str, start: int) -> int:
        mention = re.compile(rf"""(^|[\[{{,.])\s*["']?{re.escape(key)}["']?\s*[=\].]""")
        lines = range(start, len(self._lines))
        return next((number for number in lines if mention.search(self._lines[number])), start)

    def _at(self, line: int) -> str:
        return f"{self._path}, line {line + 1}"


def _check_key(key: str, name: str, section: str) -> None:
    if name not in PARSERS:
        known = [
            "model",
            *(each for each in PARSERS if each not in _FLAGS_ONLY),
            *_SECTIONS.values(),
        ]
        raise unknown_name("key", key, dict.fromkeys(known))
    if name in _FLAGS_ONLY:
        raise InputError(f"'{key}' can only be given as a flag: --{name.replace('_', '-')}.")
    if name in _WHOLE_RUN and section != "defaults":
        raise InputError(f"'{key}' holds for the whole run, so it belongs at the top of the file.")
    if section == "exclude" and (name not in _CASE_FIELDS or name == "device_ids"):
        raise InputError(f"cases cannot be excluded by '{key}'.")


def _header(line: str) -> str | None:
    match = _HEADER.match(line)
    return match[1] if match else None


def _as_toml(line: str) -> str:
    """Forgives `True` and `FALSE`, and a comma or semicolon after a value."""
    match = _ASSIGNMENT.fullmatch(line) if len(line) < 1000 else None
    if not match:
        return "" if not line.strip(",; \t") else line
    value = match[2]
    if any(value.count(a) != value.count(b) for a, b in ("[]", "{}")) or value.count('"') % 2:
        return line
    if value.count("'") % 2 and '"' not in value:
        return line
    return match[1] + (value.lower() if value.lower() in ("true", "false") else value)
