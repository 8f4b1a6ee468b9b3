"""Numbers and cases as a person writes them."""

from collections.abc import Collection, Sequence

from trainmark.backends.catalog import FRAMEWORKS
from trainmark.case import SYNTHETIC, Case

MISSING = "-"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    if seconds < 0.9995:
        return f"{number(seconds * 1000)} ms"
    return f"{seconds:.1f} s" if seconds < 99.95 else f"{seconds:,.0f} s"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def size(count: int | None) -> str:
    if count is None:
        return MISSING
    return f"{count / 2**20:.0f} MiB" if count < 1000 * 2**20 else f"{count / 2**30:.1f} GiB"


def flops(value: float | None) -> str:
    if value is None:
        return MISSING
    unit, factor = ("T", 1e12) if value >= 999.5e9 else ("G", 1e9)
    return f"{number(value / factor)} {unit}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
        "mode": "fit" if case.mode == "fit" else "",
        "strategy": "" if case.strategy == "allreduce" else case.strategy,
        "servers": plural(case.servers, "server") if case.servers else "",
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
    described = [facets(case) for case in cases]
    return [name for name in described[0] if len({each[name] for each in described}) > 1]


def case_name(case: Case, shown: Collection[str]) -> str:
    return " ".join([case.framework, *(w for n, w in facets(case).items() if n in shown and w)])
