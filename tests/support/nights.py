"""Made-up histories: records of many nights, hosts and GPUs."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from support.records import CASE, HOST, WORK, record, window
from trainmark.results.overview import Overview
from trainmark.results.result import assemble
from trainmark.results.summary import summarise
from trainmark.schema.record import Rank, SuiteRow

FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=UTC)
H100, A100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB"


def date_of(number):
    return (FIRST_NIGHT + timedelta(days=number)).date().isoformat()


def night(number, rate, *, case=None, host="node-a", gpu=None, spread=0.002, machine=None, **more):
    """Two repeats about that rate. `machine` holds what differs from the usual environment."""
    chosen = replace(CASE, **{"device": "gpu" if gpu else "cpu"} | (case or {}))
    seen = replace(HOST, **{"host": host, "gpus": (gpu,) if gpu else ()} | (machine or {}))
    seconds = chosen.global_batch_size / rate
    return [
        _record(number, host, chosen, repeat=repeat, repeats=2, **fields)
        for repeat, sign in enumerate((1, -1))
        for each in [
            replace(window(seconds * (1 + sign * spread)), samples=chosen.global_batch_size)
        ]
        for fields in [{"environment": seen, "windows": (each,)} | more]
    ]


def scored_night(number, teraflops, **more):
    """A run of the suite `standard` with that score."""
    row = SuiteRow(name="standard", version=1, scored=True)
    return [
        replace(each, windows=(replace(each.windows[0], flops=10**12),))
        for model in ("resnet50", "vit-s16", "llama-135m")
        for each in night(number, 10 * teraflops, case={"model": model}, suite=row, **more)
    ]


def failed_start(number, host="node-a", *, case=None, status="failed", **more):
    """No worker described its host. With `host=None`, its ranks were not placed either."""
    place = {"address": None, "replicas": 1, "device_ids": None, "cores": "0", "numa_nodes": ()}
    ranks = (Rank(rank=0, role="trainer", host=host, **place),) if host else ()
    fields = {"status": status, "reason": "it did not start", "ranks": ranks, "warmup": ()}
    return [_record(number, host, replace(CASE, **case or {}), **fields | more)]


def overview_of(*nights):
    return Overview([summarise(each) for each in results_of(*nights)])


def results_of(*nights):
    return assemble(each for records in nights for each in records)


def _record(number, host, case, **fields):
    run = fields.get("run_id", f"run-{number}-{host}")
    created = (FIRST_NIGHT + timedelta(days=number)).isoformat()
    usual = {"run_id": run, "series": f"{run}-{fields.get('label')}", "created": created}
    return record(**usual | {"case": case, "workload": WORK} | fields)
