"""Dataclasses as the values of JSON."""

from typing import Any

from trainmark.schema.case import Case


def plain(value: Any) -> Any:
    """As `dataclasses.asdict` does, several times faster, and without a case's stand-ins."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, Case):
        value = value.stated()
    items = value if isinstance(value, dict) else vars(value)
    return {name: plain(item) for name, item in items.items()}
