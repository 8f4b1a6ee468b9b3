"""`trainmark verify`."""

from typing import Any

from trainmark.api.verify import Verifications
from trainmark.cli.display import progress_display
from trainmark.cli.exit_status import FAILED
from trainmark.cli.output import apart_from_stderr
from trainmark.cli.printing import print_found
from trainmark.experiments.verify import verify_models
from trainmark.options.commands import Printing
from trainmark.options.parsing import parse_options


def main(own: Printing, given: dict[str, Any]) -> int:
    options = parse_options(given)
    with progress_display() as display:
        verifications = verify_models(options, display)
    if verifications is None:
        return 0
    with apart_from_stderr():
        print_found(Verifications(verifications), own)
    return 0 if all(verification.passed for verification in verifications) else FAILED
