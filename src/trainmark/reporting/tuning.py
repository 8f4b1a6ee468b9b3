"""What `tune` says."""

import shlex
from collections.abc import Sequence

from rich.console import Console

from trainmark.experiments.trials import Trial
from trainmark.experiments.tune import Tuning
from trainmark.reporting import formatting, labels
from trainmark.reporting.columns import written
from trainmark.reporting.console import print_grid, print_lines, styled
from trainmark.reporting.text import printable
from trainmark.results.metrics import GPU_MEMORY, HOST_MEMORY, THROUGHPUT
from trainmark.schema.case import Case

_FACETS = (
    *("batch_size", "accumulate", "precision", "layout", "compile"),
    *("strategy", "shard_size", "tensor_parallel", "recompute"),
)


def print_tuning(console: Console, tuning: Tuning, command: str | None, threshold: float) -> None:
    case = tuning.case
    title = f"{case.model} {case.framework}, {case.device}, in {formatting.clock(tuning.seconds)}"
    print_lines(console, [styled(console, printable(title), "bold")])
    _print_trials(console, tuning.trials)
    lines = [f"{_name(trial.case)}: {trial.reason}" for trial in tuning.trials if trial.reason]
    print_lines(console, [printable(line) for line in lines])
    if not tuning.samples_per_second:
        return
    rate = f"{written(THROUGHPUT, tuning.samples_per_second)} {THROUGHPUT.unit}"
    fastest = f"Fastest: {_name(case)}, at {rate}."
    exports = [f"export {name}={shlex.quote(value)}" for name, value in tuning.variables.items()]
    lines = [_confirmation(tuning, threshold), _capacity(tuning), ""]
    lines += ["To measure it:", f"  {command}"] if command else []
    for heading, settings in (("In your shell:", exports), ("In your script:", tuning.script)):
        lines += [heading, *(f"  {line}" for line in settings)] if settings else []
    print_lines(console, ["", styled(console, fastest, "bold green"), *map(printable, lines)])


def _print_trials(console: Console, trials: Sequence[Trial]) -> None:
    table = {
        "Trial, one process each": [_name(trial.case) for trial in trials],
        THROUGHPUT.heading: [
            written(THROUGHPUT, each.samples_per_second) if each.samples_per_second else each.status
            for each in trials
        ],
    }
    for figure, sizes in (
        (HOST_MEMORY, [trial.peak_resident_bytes for trial in trials]),
        (GPU_MEMORY, [trial.peak_device_bytes for trial in trials]),
    ):
        if any(sizes):
            table[figure.heading] = [written(figure, size) for size in sizes]
    print_grid(console, list(table), list(zip(*table.values(), strict=True)))


def _name(case: Case) -> str:
    facets = labels.facets(case)
    return ", ".join(facets[name] for name in _FACETS if facets[name])


def _confirmation(tuning: Tuning, threshold: float) -> str:
    race = tuning.confirmation
    if not tuning.runner_up:
        return "Nothing else trained, so there was no race."
    rival = f"the runner-up ({_name(tuning.runner_up)})"
    if not (race and race.ratio and race.ratio.low and race.ratio.high):
        why = race.reason if race else "the --budget left no time for a race"
        return f"Not confirmed against {rival}: {why}."
    value, low, high = race.ratio.value - 1, race.ratio.low - 1, race.ratio.high - 1
    figures = (
        f"{value:+.1%} in alternating turns, 95% interval {low:+.1%} to "
        f"{high:+.1%}, {formatting.plural(race.observations, 'pair')}"
    )
    if race.verdict == "faster":
        return f"Confirmed faster than {rival}: {figures}."
    if race.verdict == "same":
        return f"The same as {rival} within {100 * threshold:g}%: {figures}."
    return f"Not told apart from {rival}: {figures}. A larger --budget may settle it."


def _capacity(tuning: Tuning) -> str:
    found, cap = tuning.capacity, tuning.memory_cap_bytes
    assert found
    where = f" in {formatting.size(cap)}" if cap else ""
    fits = f"at least {found.fits}" if found.reason else str(found.fits)
    beyond = f"; {found.too_large} runs out of memory" if found.too_large else ""
    return f"Largest batch that fits{where}: {fits}{beyond}" + (
        f" ({found.reason.rstrip('.')})." if found.reason else "."
    )
