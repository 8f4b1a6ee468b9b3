"""Recognises a path's format, and checks it before any work. Only the controller does this."""

from pathlib import Path

from trainmark.data.dataset import Dataset
from trainmark.data.files import naming_errors
from trainmark.data.formats import table
from trainmark.data.formats.kinds import Format
from trainmark.errors import InputError


def check_dataset(path: Path) -> Dataset:
    with naming_errors(path):
        if not path.exists():
            raise InputError(f"no data at {path}. Give --data a folder or a file, or 'synthetic'.")
        data_format = _recognise(path)
        return data_format.check(data_format.name, path)


def _recognise(path: Path) -> Format:
    for index, first in enumerate(table.FORMATS):
        if not first.recognises(path):
            continue
        rivals = [each for each in table.FORMATS[index + 1 :] if first.distinct and each.distinct]
        if others := [each.name for each in rivals if each.recognises(path)]:
            names = " and ".join([first.name, *others])
            raise InputError(f"{path} holds both {names} data. Name one set's folder.")
        return first
    *titles, last = (each.title for each in sorted(table.FORMATS, key=lambda f: f.title_place))
    raise InputError(
        f"{path} is no data set that trainmark knows. It reads {', '.join(titles)} and {last}."
    )
