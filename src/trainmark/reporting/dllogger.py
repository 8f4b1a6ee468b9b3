"""DLLogger's two forms of a line."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

Step = str | tuple[int, ...]

UNITS = {"train_throughput": "images/s"}


def text_line(time: datetime, step: Step, metrics: Mapping[str, Any]) -> str:
    figures = " ".join(f"{name} : {value} {UNITS.get(name, '')}" for name, value in metrics.items())
    return f"DLL {_clock(time)} - {step} {figures}"


def json_line(time: datetime, start: datetime, step: Step, metrics: Mapping[str, Any]) -> str:
    return _line(time, start, type="LOG", step=step, data=metrics)


def unit_lines(start: datetime, units: Mapping[str, str]) -> list[str]:
    return [
        _line(start, start, type="METADATA", metric=metric, metadata={"unit": unit})
        for metric, unit in units.items()
    ]


def _line(time: datetime, start: datetime, **content: Any) -> str:
    times = {
        "timestamp": str(time.timestamp()),
        "datetime": _clock(time),
        "elapsedtime": str((time - start).total_seconds()),
    }
    return f"DLLL {json.dumps(times | content)}"


def _clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S.%f}"
