"""Reads dlbench's `.config` files."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from trainmark.data.files import settings_lines
from trainmark.errors import InputError, unknown_name
from trainmark.planning.plan import check_size

_KEYS = (
    *("flag", "tools", "experiments", "host_file", "cpu_name", "gpu_name", "device_name"),
    *("cpu_count", "cuda", "cudnn", "cuda_driver"),
)
_FIELDS = "type; network; device ids; device count; batch; epochs; epoch size; learning rate"
# These become parts of paths and arguments.
_WORD = re.compile(r"[a-z0-9_][a-z0-9_-]{0,39}")


@dataclass(frozen=True, kw_only=True)
class Row:
    origin: str
    kind: str
    network: str
    # Empty for the CPU, where `count` is threads.
    device_ids: tuple[int, ...]
    count: int
    batch_size: int
    epochs: int
    # None for all the data.
    epoch_size: int | None
    lr: float


@dataclass(frozen=True, kw_only=True)
class Config:
    path: Path
    tools: tuple[str, ...]
    rows: tuple[Row, ...]
    # The other keys that have a value, and where each stands.
    settings: dict[str, str]
    origins: dict[str, str]

    @property
    def gpu_name(self) -> str:
        return self.settings.get("gpu_name") or self.settings.get("device_name", "gpu")

    def threads(self, row: Row) -> int:
        """Older files put 1 in the row, and the real count in a key."""
        return int(self.settings.get("cpu_count", 1)) if row.count == 1 else row.count


def read_config(path: Path) -> Config:
    settings: dict[str, str] = {}
    origins: dict[str, str] = {}
    rows: list[Row] = []
    opened: str | None = None
    for number, line in enumerate(settings_lines(path), 1):
        origin = f"{path}, line {number}"
        for piece in re.split(r"([{}])", line.partition("#")[0]):
            text = piece.strip().rstrip(",; \t")
            if text in ("{", "}"):
                if (text == "{") == bool(opened):
                    raise InputError(f"{origin}: this {text} has no partner.")
                opened = origin if text == "{" else None
            elif text and opened:
                rows.append(_row(text, origin))
            elif text:
                key, value = _setting(text, origin)
                if value.lower() not in ("", "none"):
                    settings[key], origins[key] = value, origin
    if opened:
        raise InputError(f"{opened}: this {{ is never closed.")
    if "tools" not in settings or not rows:
        raise InputError(f"{path} needs a line 'tools: ...', and experiments between {{ and }}.")
    if "cpu_count" in settings:
        settings["cpu_count"] = str(
            _count(settings["cpu_count"], "cpu_count", origins["cpu_count"])
        )
    names = filter(None, re.split(r"[,;\s]+", settings["tools"]))
    tools = tuple(dict.fromkeys(_word(name, "tool", origins["tools"]) for name in names))
    check_size(len(tools) * len(rows), f"{path} makes")
    return Config(path=path, tools=tools, rows=tuple(rows), settings=settings, origins=origins)


def _setting(text: str, origin: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    key = "".join(name.split()).lower()
    if not colon:
        raise InputError(
            f"{origin}: cannot read {text[:60]!r}. Write KEY: VALUE, or a row in {{ }}."
        )
    if key not in _KEYS:
        raise InputError(f"{origin}: {unknown_name('key', name[:60], _KEYS)}")
    if key == "experiments" and value.strip():
        raise InputError(f"{origin}: experiments go between {{ and }}.")
    return key, value.strip()


def _row(text: str, origin: str) -> Row:
    parts = [part.strip() for part in text.split(";")]
    if len(parts) != 8:
        raise InputError(f"{origin}: a row has 8 fields, and this has {len(parts)}: {_FIELDS}.")
    kind, network, ids, count, batch, epochs, epoch_size, lr = parts
    numbers = [] if ids == "-1" else [part.strip() for part in ids.rstrip(", ").split(",")]
    device_ids = tuple(_count(each, "a device id", origin, lowest=0) for each in numbers)
    if len(set(device_ids)) < len(device_ids):
        raise InputError(f"{origin}: the device ids {ids} name one device twice.")
    rate = float(lr) if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", lr, re.A | re.I) else 0
    if not 0 < rate < math.inf:
        raise InputError(f"{origin}: the learning rate must be a number above 0, not {lr[:40]!r}.")
    return Row(
        origin=origin,
        kind=_word(kind, "network type", origin),
        network=_word(network, "network", origin),
        device_ids=device_ids,
        count=_count(count, "the device count", origin),
        batch_size=_count(batch, "the batch size", origin),
        epochs=_count(epochs, "the number of epochs", origin),
        epoch_size=None if epoch_size == "-1" else _count(epoch_size, "the epoch size", origin),
        lr=rate,
    )


def _count(text: str, what: str, origin: str, lowest: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < lowest:
        raise InputError(
            f"{origin}: {what} must be a whole number from {lowest}, not {text[:40]!r}."
        )
    return int(text)


def _word(text: str, what: str, origin: str) -> str:
    if not _WORD.fullmatch(text.lower()):
        raise InputError(f"{origin}: a {what} is letters, digits, _ and -, not {text[:60]!r}.")
    return text.lower()
