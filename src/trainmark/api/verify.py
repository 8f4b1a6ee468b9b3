"""`trainmark.verify`."""

from typing import TYPE_CHECKING, Unpack

from trainmark.api.keyword_types import VerifyKeywords
from trainmark.api.keywords import Models, read_keywords, with_flags_as_keywords
from trainmark.api.progress import watching
from trainmark.api.shown import ShownList
from trainmark.experiments.verify import Verification, verify_models
from trainmark.options.parsing import parse_options

if TYPE_CHECKING:
    from rich.console import Console


class Verifications(ShownList[Verification]):
    """A list of `Verification`."""

    def print_to(self, console: "Console") -> None:
        from trainmark.reporting.verification import print_verifications

        print_verifications(console, self)


@with_flags_as_keywords
def verify(models: Models | None = None, **options: Unpack[VerifyKeywords]) -> Verifications:
    """Check that each framework does the same work, for these models or all of them."""
    _, given = read_keywords("verify", {"models": models, **options})
    with watching() as observer:
        return Verifications(verify_models(parse_options(given), observer) or [])
