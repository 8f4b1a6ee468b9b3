"""What `health` says, and what `show` says of its stored verdicts."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from trainmark.reporting.console import print_grid
from trainmark.reporting.health_tables import headline, health_tables, verdict_title
from trainmark.reporting.text import printable
from trainmark.results.health import Health
from trainmark.results.health_verdict import StoredVerdict
from trainmark.results.pairs import summarise_pairs

_STYLES = {"failed": "bold red", "partial": "bold", "passed": "bold green"}


def print_health(console: Console, health: Health) -> None:
    # It brings in all of planning, which `show` has no time for.
    from trainmark.experiments.health_plan import describe_work

    console.print(printable(describe_work(health.case)), style="bold", soft_wrap=True)
    pairs = summarise_pairs(health.pairs)
    for table in health_tables(health.devices, health.links, pairs, health.problems):
        rows = [[Text(cell.text, "red" * cell.is_bad) for cell in row] for row in table.rows]
        print_grid(console, table.headings, rows)
        console.print()
    _print_verdict(console, health)


def print_verdicts(console: Console, verdicts: Sequence[StoredVerdict]) -> None:
    """Each after an empty line."""
    for each in verdicts:
        console.print()
        console.print(printable(verdict_title(each)), style="bold", soft_wrap=True)
        _print_verdict(console, each)


def _print_verdict(console: Console, found: Health | StoredVerdict) -> None:
    console.print(headline(found), style=_STYLES.get(found.verdict), soft_wrap=True)
    for problem in found.problems:
        console.print(printable(problem.message), style="bold red", soft_wrap=True)
    for each in found.unjudged:
        console.print(printable(f"Unjudged: {each.message}."), soft_wrap=True)
