"""Change points and slow hosts in words."""

from collections.abc import Sequence

from rich.console import Console

from trainmark.reporting import formatting
from trainmark.reporting.console import print_lines, styled
from trainmark.reporting.names import full_names, hosts_name
from trainmark.reporting.text import printable
from trainmark.results.changes import Change, Difference, differences_of
from trainmark.results.history import History
from trainmark.results.naming import listed
from trainmark.results.overview import Overview, SlowHost

_MOST_DIFFERENCES, _LONGEST_VALUE, _MOST_PRINTED = 8, 80, 30


def history_names(overview: Overview) -> dict[History, str]:
    places = [(line.case, line.machine) for line in overview.histories]
    return dict(zip(overview.histories, full_names(places), strict=True))


def change_text(change: Change) -> str:
    value, low, high = change.ratio.value, change.ratio.low or 1, change.ratio.high or 1
    sign = 1 if value > 1 else -1
    ends = " to ".join(f"{end:.1%}" for end in sorted(sign * (each - 1) for each in (low, high)))
    start, earliest, latest, until = _moments(change)
    span = f"from {start} until {until}" if until else f"since {start}"
    cause = differences_text(change.differences)
    rates = " to ".join(map(formatting.number, (change.before, change.after)))
    is_overtaken = not until and change.now != change.after
    sentences = [
        f"{abs(value - 1):.0%} {change.verdict} {span}" + f", when {cause}" * bool(cause),
        f"The rate went from {rates} {change.unit} (95% interval {ends} {change.verdict})",
        f"After later changes it is {formatting.number(change.now)}" * is_overtaken,
        f"It began between {earliest} and {latest}" * (earliest != latest),
        "Nothing that is recorded differed at that point" * (not cause),
    ]
    return ". ".join(filter(None, sentences)) + "."


def dated_change_text(overview: Overview, change: Change) -> str:
    line = overview.history_of(change)
    last = f" It was last measured on {line.measured[-1].date}." * overview.is_dormant(line)
    return change_text(change) + last


def _moments(change: Change) -> list[str]:
    """With the time of day where a date would not say which side a result is on."""
    moments = change.created, change.earliest, change.latest, change.until or ""
    if change.created[:10] in (change.previous[:10], moments[-1][:10]):
        return [each and f"{each[:10]} {each[11:16]} UTC" for each in moments]
    return [each[:10] for each in moments]


def differences_text(differences: Sequence[Difference]) -> str:
    words = list(map(_difference_text, differences[:_MOST_DIFFERENCES]))
    if more := len(differences[_MOST_DIFFERENCES:]):
        words.append(f"{more} more changed")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def slow_host_texts(overview: Overview) -> list[tuple[History, str]]:
    """One for each host, about the case in which it is furthest behind."""
    by_host: dict[tuple[str, ...], list[SlowHost]] = {}
    for each in overview.slow_hosts:
        by_host.setdefault(each.result.hosts, []).append(each)
    return [(slow.history, _slow_host_text(slow, len(rest))) for slow, *rest in by_host.values()]


def _slow_host_text(slow: SlowHost, other_cases: int) -> str:
    found, rate = slow.result, slow.result.rate or 0
    peers = "the other host" if slow.peers == 1 else f"the median of {slow.peers + 1:,} hosts"
    rates = " against ".join(map(formatting.number, (rate, slow.usual_rate)))
    unlike = [
        f"{each.name} ({_short(each.after or 'unset')}, not {_short(each.before or 'unset')})"
        for each in differences_of(dict(slow.usual.facts), dict(found.facts))
    ]
    return "".join(
        [
            f"{hosts_name(found.hosts)} is {1 - rate / slow.usual_rate:.0%} slower than {peers} of "
            f"equal hardware: {rates} {found.unit}, on {found.date}.",
            f" It differs in {listed(unlike)}." * bool(unlike),
            f" It is slow in {formatting.plural(other_cases, 'other case')} too."
            * bool(other_cases),
        ]
    )


def print_changes(console: Console, overview: Overview) -> None:
    """With the slow hosts. Each list comes after an empty line, if there is any."""
    if not (overview.changes or overview.slow_hosts):
        return
    names = history_names(overview)
    lists = {
        "What changed": [
            (overview.history_of(c), dated_change_text(overview, c)) for c in overview.changes
        ],
        "Slow hosts": slow_host_texts(overview),
    }
    for title, found in lists.items():
        lines = [printable(f"{names[line]}: {text}") for line, text in found[:_MOST_PRINTED]]
        if more := len(found[_MOST_PRINTED:]):
            lines.append(f"`trainmark report` has {more:,} more.")
        if lines:
            print_lines(console, ["", styled(console, title, "bold"), *lines])


def _difference_text(each: Difference) -> str:
    before, after = (_short(value) for value in (each.before, each.after))
    if each.before is None:
        return f"{each.name} became {after}"
    if each.after is None:
        return f"{each.name} was no longer {before}"
    return f"{each.name} went from {before} to {after}"


def _short(value: str | None) -> str:
    text = value or '""'
    return (
        text
        if len(text) <= 2 * _LONGEST_VALUE
        else f"{text[:_LONGEST_VALUE]}...{text[-_LONGEST_VALUE:]}"
    )
