"""Windows and records with chosen figures."""

import itertools

from trainmark.case import Case
from trainmark.record import Record, Window

CASE = Case(
    model="lenet",
    framework="torch",
    batch_size=10,
    global_batch_size=10,
    threads=2,
    optimizer="adam",
    lr=0.001,
)
_serials = itertools.count()


def window(seconds, steps=1, **fields):
    losses = {"first_loss": 2.0, "mean_loss": 1.5, "last_loss": 1.0}
    return Window(
        steps=steps, samples=10 * steps, seconds=seconds, cpu_seconds=seconds, **losses | fields
    )


def record(*seconds, **fields):
    serial = next(_serials)
    defaults = {
        "id": f"record-{serial}",
        "run_id": "run",
        "series": "series",
        "position": 0,
        "repeat": 0,
        "repeats": 1,
        "created": f"2026-01-01T00:00:00.{serial:06}+00:00",
        "label": None,
        "case": CASE,
        "workload": None,
        "status": "ok",
        "warmup": (window(5.0),),
        "windows": tuple(map(window, seconds)),
    }
    return Record(**defaults | fields)
