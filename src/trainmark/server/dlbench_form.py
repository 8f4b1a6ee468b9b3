"""The form that dlbench's `post_record.py` sends, as a record."""

import hashlib
import json
import urllib.parse
from datetime import UTC, datetime

from trainmark.schema.batching import Batching
from trainmark.schema.case import Case
from trainmark.schema.record import Record, Window

_NEEDED = ("tool_name", "network", "batch_size", "average_time", "create_time")


def record_of_form(body: bytes) -> Record:
    """Raises `ValueError`. The id comes from the content, so the same form is stored once."""
    (data,) = urllib.parse.parse_qs(body.decode()).get("data", ["null"])
    sent = json.loads(data)
    if not isinstance(sent, dict) or any(sent.get(name) is None for name in _NEEDED):
        raise ValueError(f"the field 'data' must be a JSON object with {', '.join(_NEEDED)}")
    form = {name: str(value) for name, value in sent.items() if value is not None}
    gpus, threads, batch = (
        int(form.get("gpu_count", 1)),
        form.get("cpu_count", ""),
        int(form["batch_size"]),
    )
    # For a CPU, the old tool sent its name as the count of cores, and the threads as that of GPUs.
    on_cpu = (
        not gpus
        or form.get("device_name") == form.get("cpu_name", "")
        or threads == form.get("cpu_name")
    )
    batching = Batching(batch, devices=1 if on_cpu else gpus)
    name = f"dlbench-{hashlib.sha256(json.dumps(form, sort_keys=True).encode()).hexdigest()[:24]}"
    try:
        created = datetime.fromtimestamp(int(form["create_time"]) / 1000, UTC)
    except OSError:
        raise ValueError("create_time must be milliseconds since 1970") from None
    case = Case(
        model=form["network"],
        framework=form["tool_name"],
        device="cpu" if on_cpu else "gpu",
        **batching.case_fields(),
        threads=int(threads) if threads.isdecimal() else gpus if on_cpu else 1,
        data="the tool's own",
        optimizer="own",
        lr=None,
    )
    seconds = float(form["average_time"])
    return Record(
        id=name,
        run_id=name,
        series=name,
        position=0,
        repeat=0,
        repeats=1,
        created=created.isoformat(timespec="microseconds"),
        label=form.get("flag"),
        case=case,
        workload=None,
        status="ok",
        windows=(Window(steps=1, samples=batching.global_size, seconds=seconds, cpu_seconds=None),),
        settings=dict(form),
        warnings=("this was posted in dlbench's form, and trainmark cannot vouch for it",),
    )
