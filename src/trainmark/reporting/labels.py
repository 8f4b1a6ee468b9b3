"""The names of cases."""

import functools
from collections.abc import Collection, Sequence

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.reporting.formatting import plural
from trainmark.schema.case import SYNTHETIC, Case

# Named only where they tell cases apart.
MINOR_FACETS = ("optimizer", "lr", "seed", "steps")


@functools.lru_cache(4096)
def facets(case: Case) -> dict[str, str]:
    """A few words for each way in which the cases of a sweep can differ."""
    return {
        "device": case.device,
        "nodes": plural(case.nodes, "host"),
        "devices": plural(case.devices, "device"),
        "threads": plural(case.threads, "thread"),
        "batch": f"batch {case.batch_size}"
        if case.scaling == "weak"
        else f"global batch {case.global_batch_size}",
        "precision": case.precision,
        "compile": "compiled" if case.compile == "on" and not _always_compiles(case) else "",
        "layout": case.layout or "",
        "mode": "fit" if case.mode == "fit" else "",
        "strategy": "" if case.strategy == "allreduce" else case.strategy,
        "servers": plural(case.servers, "server") if case.servers else "",
        "optimizer": case.optimizer,
        "lr": f"lr {case.lr:g}" if case.lr else "",
        "seed": f"seed {case.seed}",
        "classes": f"{case.classes} classes" if case.classes else "",
        "ids": f"GPU {','.join(map(str, case.device_ids))}" if case.device_ids else "",
        "steps": plural(case.steps, "step") if case.steps else "",
        "tuning": "" if case.tuning else "untuned",
        "epochs": plural(case.epochs, "epoch") if case.epochs and not case.target_accuracy else "",
        "target": f"target {case.target_accuracy:g}" if case.target_accuracy else "",
        "size": f"{case.image_size} px" if case.image_size else "",
        "length": f"length {case.seq_len}" if case.seq_len else "",
        "input": "input only" if case.input_only else "",
        "data": "" if case.data == SYNTHETIC else case.data,
    }


def _always_compiles(case: Case) -> bool:
    return case.framework in FRAMEWORKS and FRAMEWORKS[case.framework].always_compiles


def varying_facets(cases: Sequence[Case]) -> list[str]:
    if len(cases) < 2:
        return []
    described = [facets(case) for case in cases]
    return [name for name in described[0] if len({each[name] for each in described}) > 1]


def case_name(case: Case, shown: Collection[str]) -> str:
    return " ".join([case.framework, *(w for n, w in facets(case).items() if n in shown and w)])


def full_names(cases: Sequence[Case]) -> list[str]:
    """As short as still tells them apart."""
    by_model: dict[str, list[Case]] = {}
    for case in cases:
        by_model.setdefault(case.model, []).append(case)
    varying = {model: varying_facets(alike) for model, alike in by_model.items()}
    return [f"{case.model} {case_name(case, varying[case.model])}" for case in cases]


def lasting_name(case: Case) -> str:
    """The same whatever stands beside it, for tools that keep a history by name."""
    shown = set(facets(case)) - {"steps", "threads"}
    return f"{case.model} {case_name(case, shown)}"
