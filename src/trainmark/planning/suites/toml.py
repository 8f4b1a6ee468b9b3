"""A suite file: defaults, matrices, extra cases and exclusions."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainmark.data.files import settings_lines
from trainmark.errors import InputError, unknown_name
from trainmark.models.own import is_file_model
from trainmark.options.declarations import OPTIONS, EntryRules, Options
from trainmark.options.option import Option
from trainmark.options.overriding import overridden
from trainmark.options.parsing import checked_options
from trainmark.options.values import list_items
from trainmark.planning.plan import check_size, count_cases
from trainmark.planning.suite import Entry, Suite

_SECTIONS = {"defaults": "defaults", "matrix": "matrix", "cases": "cases", "exclude": "exclude"}
_SECTIONS |= {"case": "cases", "include": "cases", "excludes": "exclude", "exclusions": "exclude"}
_ALIASES = {alias: name for name, option in OPTIONS.items() for alias in option.suite_aliases}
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
    notices: list[str] = []
    entries = [
        _entry(table, dict(zip(choices, chosen, strict=True)), overrides, notices)
        for table, choices in zip(sweeps, varied, strict=True)
        for chosen in itertools.product(*choices.values())
    ]
    check_size(sum(count_cases(entry.sweep) for entry in entries), f"{path} makes")
    assert isinstance(entries[0].sweep, Options)
    return Suite(
        options=entries[0].sweep,
        entries=tuple(entries),
        exclusions=tuple(_exclusion(table) for table in tables if table.section == "exclude"),
        notices=tuple(dict.fromkeys(notices)),
    )


def _entry(
    table: _Table, chosen: dict[str, Any], overrides: Mapping[str, Any], notices: list[str]
) -> Entry:
    def notify(notice: str) -> None:
        notices.append(f"{table.origin}: {notice}")

    own = {name: value for name, value in chosen.items() if name in table.values}
    inherited = {name: value for name, value in chosen.items() if name not in own}
    values = overridden(overridden(inherited, own, notify), overrides, notify)
    try:
        if "models" not in values:
            raise InputError("no 'model' is named here, or in the defaults.")
        options = checked_options(values)
    except InputError as error:
        raise InputError(f"{table.origin}: {error}") from None
    rules = EntryRules(shares_sizes=not own.keys() & {"image_size", "seq_len"})
    return Entry(replace(options, rules=rules), table.origin)


def _exclusion(table: _Table) -> dict[str, list[Any]]:
    if not table.values:
        raise InputError(f"{table.origin}: an empty exclusion would drop every case.")
    return {
        name: list(values[0]) if OPTIONS[name].sweeps else values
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
                values[name] = self._parse(key, OPTIONS[name], value)
            except InputError as error:
                raise InputError(f"{self._at(self._line_of(key, start))}: {error}") from None
        return _Table(section, self._at(start), values)

    def _parse(self, key: str, option: Option, value: Any) -> list[Any]:
        is_table = option.name == "python"
        if value == []:
            raise InputError(f"'{key}' is empty.")
        if isinstance(value, dict) != is_table:
            raise InputError(f"'{key}' must {'' if is_table else 'not '}be a table.")
        takes_list = option.sweeps or option.repeatable
        alternatives = value if isinstance(value, list) and not takes_list else [value]
        parsed = [option.parse(self._placed(option, each), key) for each in alternatives]
        if not option.in_case and any(each != parsed[0] for each in parsed):
            raise InputError(
                f"'{key}' takes one value, since it does not make another case. "
                f"Run the suite once for each, with {option.flag}."
            )
        return parsed

    def _placed(self, option: Option, value: Any) -> Any:
        """Paths count from the file's own folder."""

        def beside(path: Any) -> str:
            return str(self._path.parent / Path(str(path)).expanduser())

        if option.name == "models":
            return [beside(each) if is_file_model(each) else each for each in list_items(value)]
        if option.name == "python":
            return {key: beside(path) if "/" in str(path) else path for key, path in value.items()}
        is_path = option.is_path and str(value).lower() != option.default
        return beside(value) if is_path and value != "" else value

    def _line_of(self, key: str, start: int) -> int:
        mention = re.compile(rf"""(^|[\[{{,.])\s*["']?{re.escape(key)}["']?\s*[=\].]""")
        lines = range(start, len(self._lines))
        return next((number for number in lines if mention.search(self._lines[number])), start)

    def _at(self, line: int) -> str:
        return f"{self._path}, line {line + 1}"


def _check_key(key: str, name: str, section: str) -> None:
    if not (option := OPTIONS.get(name)):
        keys = (each.name for each in OPTIONS.values() if each.in_suite != "never")
        raise unknown_name("key", key, dict.fromkeys(["model", *keys, *_SECTIONS.values()]))
    if option.in_suite == "never":
        raise InputError(f"'{key}' can only be given as a flag: {option.flag}.")
    if option.in_suite == "top" and section != "defaults":
        raise InputError(f"'{key}' holds for the whole run, so it belongs at the top of the file.")
    if section == "exclude" and (not option.in_case or option.repeatable):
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
