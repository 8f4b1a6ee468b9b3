"""What the relay leaves for each Python of a command to read as it starts."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

# Names the folder that holds the settings and the socket. sitecustomize.py spells it out too.
HOOKS_VARIABLE = "TRAINMARK_HOOKS"
_SETTINGS = "settings.json"


@dataclass(frozen=True)
class HookSettings:
    step_function: str | None = None
    samples_per_step: int | None = None
    # Filled in by the relay.
    socket: str = ""


def write_settings(folder: Path, settings: HookSettings) -> None:
    (folder / _SETTINGS).write_text(json.dumps(asdict(settings)))


def read_settings(folder: str) -> HookSettings:
    return HookSettings(**json.loads(Path(folder, _SETTINGS).read_text()))
