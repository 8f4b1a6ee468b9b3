"""What `ab` and `compare` say, as text or Markdown."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from trainmark.reporting import formatting, labels
from trainmark.reporting.columns import written
from trainmark.reporting.console import print_grid
from trainmark.reporting.formatting import MISSING
from trainmark.reporting.scores import score_rows, score_sentence
from trainmark.reporting.text import markdown, markdown_table, printable
from trainmark.results import metrics
from trainmark.results.score import ScoreComparison
from trainmark.results.verdicts import Comparison, Side
from trainmark.schema.case import Case

_STYLES = {"slower": "bold red", "missing": "bold red", "faster": "green", "inconclusive": "yellow"}
_SCORE_HEADINGS = ("Machine", "Base", "New")
_HEADINGS = ("Case", "Base", "New", "Change", "95% interval", "Verdict")


def sentence(found: Comparison, threshold: float) -> str:
    ratio = found.ratio
    if not ratio or ratio.low is None or ratio.high is None:
        return f"No verdict: {found.reason}"
    if found.verdict in ("slower", "faster"):
        low, high = sorted(abs(100 * (bound - 1)) for bound in (ratio.low, ratio.high))
        return (
            f"B is {abs(ratio.value - 1):.0%} {found.verdict} than A, "
            f"95% interval {low:.0f}-{high:.0f}%"
        )
    figures = f"{ratio.value - 1:+.1%}, 95% interval {_interval(found)}"
    if found.verdict == "same":
        return f"B is the same as A within {100 * threshold:g}%: {figures}"
    return f"Inconclusive: B is at {figures}; {_explanation(found, 'pairs')}"


def print_race(console: Console, found: Comparison, threshold: float) -> None:
    case = found.b.case if found.b else found.case
    name = labels.subject(case) if case.command else labels.full_names([case])[0]
    title = f"{name}: "
    said = printable(sentence(found, threshold))
    console.print(
        Text.assemble((printable(title), "bold"), (said, _STYLES.get(found.verdict, ""))),
        soft_wrap=True,
    )
    if not (found.a and found.b):
        return
    a, b = found.a, found.b
    figures = (
        *((each, _rate_in(unit, a), _rate_in(unit, b)) for unit, each in metrics.RATES.items()),
        (metrics.COST, a.cost_per_million_samples, b.cost_per_million_samples),
        (metrics.ENERGY, a.joules_per_sample, b.joules_per_sample),
        (metrics.FIRST_LOSS, a.first_loss, b.first_loss),
        (metrics.HOST_MEMORY, a.peak_resident_bytes, b.peak_resident_bytes),
        (metrics.GPU_MEMORY, a.peak_device_bytes, b.peak_device_bytes),
        (metrics.FIRST_STEP_ALONE, a.first_step_seconds, b.first_step_seconds),
    )
    rows = [
        [figure.heading, written(figure, of_a), written(figure, of_b)]
        for figure, of_a, of_b in figures
        if (of_a, of_b) != (None, None)
    ]
    print_grid(console, [formatting.plural(found.observations, "pair"), "A", "B"], rows)
    gap = found.loss_difference
    losses = "do not train alike, so their losses are not compared"
    if gap is not None:
        losses = f"have losses within {gap:.1e} of each other over the first steps, relatively"
    changes = [f"  {each}" for each in found.differences]
    lines = [f"A and B {losses}.", "From A to B:" if changes else "Nothing recorded differs."]
    if gap is None and case.command:
        del lines[0]  # Its losses are not known, so nor is whether they train alike.
    console.print(printable("\n".join([*lines, *changes, *found.notes])), soft_wrap=True)


def _rate_in(unit: str, side: Side) -> float | None:
    return side.rate if side.unit == unit else None


def _rate_cell(side: Side | None) -> str:
    """The headings name no unit, so the unusual one stands beside its figure."""
    text = written(metrics.THROUGHPUT, side.rate if side else None)
    return f"{text} {side.unit}" if side and side.unit != metrics.THROUGHPUT.unit else text


def print_comparisons(
    console: Console,
    comparisons: Sequence[Comparison],
    added: Sequence[Case],
    threshold: float,
    scores: ScoreComparison | None = None,
) -> None:
    if scores:
        if rows_of_scores := score_rows([scores.base, scores.new]):
            print_grid(console, _SCORE_HEADINGS, rows_of_scores)
        console.print(printable(score_sentence(scores)) + "\n", soft_wrap=True)
    rows: list[list[str | Text]] = [
        [*row[:-1], Text(row[-1], _STYLES.get(row[-1], ""))] for row in _rows(comparisons, added)
    ]
    print_grid(console, _HEADINGS, rows)
    if expenses := _expenses(comparisons, added):
        console.print()
        print_grid(console, expenses[0], expenses[1:])
    for line in [*_notes(comparisons, added), _summary(comparisons, threshold)]:
        console.print(printable(line), soft_wrap=True)


def comparisons_as_markdown(
    comparisons: Sequence[Comparison],
    added: Sequence[Case],
    threshold: float,
    scores: ScoreComparison | None = None,
    observations: str = "repeats",
) -> str:
    notes = "".join(f"- {markdown(note)}\n" for note in _notes(comparisons, added, observations))
    table = markdown_table(_HEADINGS, _rows(comparisons, added))
    if expenses := _expenses(comparisons, added):
        table += f"\n{markdown_table(expenses[0], expenses[1:])}"
    if scores:
        rows = score_rows([scores.base, scores.new])
        of_scores = f"{markdown_table(_SCORE_HEADINGS, rows)}\n" if rows else ""
        table = f"{of_scores}{markdown(score_sentence(scores))}\n\n{table}"
    return f"**trainmark: {_summary(comparisons, threshold)}**\n\n{table}\n{notes}"


def _names(comparisons: Sequence[Comparison], added: Sequence[Case]) -> tuple[list[str], list[str]]:
    """Named together, so that a case that is new differs by name from one that has gone."""
    names = labels.full_names([*(each.case for each in comparisons), *added])
    return names[: len(comparisons)], names[len(comparisons) :]


def _rows(comparisons: Sequence[Comparison], added: Sequence[Case]) -> list[list[str]]:
    names, _ = _names(comparisons, added)
    return [
        [
            name,
            *map(_rate_cell, (each.a, each.b)),
            f"{each.ratio.value - 1:+.1%}" if each.ratio else MISSING,
            _interval(each),
            each.verdict,
        ]
        for name, each in zip(names, comparisons, strict=True)
    ]


def _expenses(comparisons: Sequence[Comparison], added: Sequence[Case]) -> list[list[str]]:
    """A table with its headings, or nothing if no side has a price or a power sensor."""
    columns = [["Case", *_names(comparisons, added)[0]]]
    for figure, unit, gain in (
        (metrics.COST, "per M samples", "per_dollar"),
        (metrics.ENERGY, "J/sample", "per_joule"),
    ):
        bases = [getattr(each.a, figure.name, None) for each in comparisons]
        news = [getattr(each.b, figure.name, None) for each in comparisons]
        if any(bases) or any(news):
            gains = [getattr(each, gain) for each in comparisons]
            columns += [
                [f"Base {unit}", *(written(figure, value) for value in bases)],
                [f"New {unit}", *(written(figure, value) for value in news)],
                [f"Work {gain.replace('_', ' ')}", *(written(metrics.VS_BEST, g) for g in gains)],
            ]
    return list(map(list, zip(*columns, strict=True))) if columns[1:] else []


def _notes(
    comparisons: Sequence[Comparison], added: Sequence[Case], observations: str = "repeats"
) -> list[str]:
    names, new = _names(comparisons, added)
    notes = [
        f"{name}: {note}"
        for name, each in zip(names, comparisons, strict=True)
        for note in (_explanation(each, observations), *each.notes)
        if note
    ]
    notes += [f"{name}: new, so it has no base" for name in new]
    changes = dict.fromkeys(change for each in comparisons for change in each.differences)
    return notes + [f"changed {change}" for change in changes]


def _summary(comparisons: Sequence[Comparison], threshold: float) -> str:
    counts = Counter(each.verdict for each in comparisons)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return f"{verdicts or 'nothing to compare'}, at a threshold of {100 * threshold:g}%"


def _explanation(found: Comparison, unit: str) -> str:
    needed = found.observations_needed
    advice = needed and f"about {needed} {unit}, in place of {found.observations}, would settle it"
    if found.verdict == "inconclusive" and not (advice or found.reason):
        return f"the change lies too near the threshold for more {unit} to settle it"
    return "; ".join(str(part) for part in (found.reason, advice) if part)


def _interval(found: Comparison) -> str:
    if not found.ratio or found.ratio.low is None or found.ratio.high is None:
        return MISSING
    return f"{found.ratio.low - 1:+.1%} to {found.ratio.high - 1:+.1%}"
