"""What `ab` and `compare` share: their printing, and their exit status."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from trainmark.cli.exit_status import FAILED, INCONCLUSIVE
from trainmark.cli.output import write_text
from trainmark.cli.printing import print_found
from trainmark.options.commands import Comparing
from trainmark.results.verdicts import Comparison

if TYPE_CHECKING:
    from trainmark.api.ab import Races
    from trainmark.api.compare import Comparisons


def print_verdicts(found: "Races | Comparisons", own: Comparing) -> None:
    if own.markdown:
        write_text(found.to_markdown(), None)
    else:
        print_found(found, own)


def exit_status(comparisons: Sequence[Comparison]) -> int:
    verdicts = {each.verdict for each in comparisons}
    if not verdicts or verdicts & {"slower", "missing"}:
        return FAILED
    return INCONCLUSIVE if "inconclusive" in verdicts else 0
