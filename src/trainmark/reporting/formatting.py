"""Numbers as a person writes them."""

import math

from trainmark.results.statistics import Estimate

MISSING = "-"
# From here on, "3.2 times as fast" reads better than "220% ahead".
MULTIPLE = 2


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return "(1 repeat)"
    return f"{number(estimate.low)}-{number(estimate.high)}"


def ratio(estimate: Estimate) -> str:
    """The bounds are left out where they add nothing, as for the fastest case."""
    digits = 2 if estimate.value >= 0.095 else 3
    if estimate.low is None or estimate.high is None or estimate.value == 1:
        return f"{estimate.value:.{digits}f}x"
    return f"{estimate.value:.{digits}f}x ({estimate.low:.{digits}f}-{estimate.high:.{digits}f})"


def percent(fraction: float) -> str:
    """With a decimal only below 1%."""
    return f"{fraction:.{1 if abs(fraction) < 0.0095 else 0}%}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{number(seconds * 1000)} ms"
    return f"{seconds:.1f} s" if seconds < 99.95 else f"{seconds:,.0f} s"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def size(count: float | None) -> str:
    if count is None:
        return MISSING
    return f"{count / 2**20:.0f} MiB" if count < 1000 * 2**20 else f"{count / 2**30:.1f} GiB"


def flops(value: float) -> str:
    unit, factor = ("T", 1e12) if value >= 999.5e9 else ("G", 1e9)
    return f"{number(value / factor)} {unit}"


def bandwidth(bytes_per_second: float) -> str:
    return f"{bytes_per_second / 1e9:.3g} GB/s"


def dollars(amount: float) -> str:
    """Three digits of a fraction of a cent too."""
    return f"${amount:,.{max(2, 2 - math.floor(math.log10(amount)))}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
