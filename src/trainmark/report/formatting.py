"""Numbers and cases as a person writes them."""

from collections.abc import Collection, Sequence

from trainmark.case import Case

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


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def facets(case: Case) -> dict[str, str]:
    """A few words for each way in which the cases of a sweep can differ."""
    return {
        "device": case.device,
        "devices": plural(case.devices, "device"),
        "threads": plural(case.threads, "thread"),
        "batch": f"batch {case.batch_size}",
        "precision": case.precision,
        "compile": "compiled" if case.compile == "on" else "",
        "mode": "fit" if case.mode == "fit" else "",
        "strategy": "" if case.strategy == "allreduce" else case.strategy,
        "tuning": "" if case.tuning else "untuned",
        "epochs": plural(case.epochs, "epoch") if case.epochs else "",
        "data": f"{case.data} data" if case.data == "synthetic" else case.data,
    }


def varying_facets(cases: Sequence[Case]) -> list[str]:
    described = [facets(case) for case in cases]
    return [name for name in described[0] if len({each[name] for each in described}) > 1]


def case_name(case: Case, shown: Collection[str]) -> str:
    return " ".join([case.framework, *(w for n, w in facets(case).items() if n in shown and w)])
