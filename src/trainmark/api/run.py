"""`trainmark.run`."""

from typing import Unpack

from trainmark.api.keyword_types import RunKeywords
from trainmark.api.keywords import Models, read_keywords, with_flags_as_keywords
from trainmark.api.load import Results
from trainmark.api.progress import watching
from trainmark.experiments.sweep import run_suite
from trainmark.planning.suites.catalog import find_suite


@with_flags_as_keywords
def run(models: Models | None = None, **options: Unpack[RunKeywords]) -> Results:
    """Measure and store models, a function or a suite.

    `command=["python", "train.py"]` measures that command, in place of a model.

    A case that fails is returned with its status and reason. Bad input raises `InputError`.
    On Ctrl-C, finished repeats are already stored, and `KeyboardInterrupt` is raised.
    Under a launcher, ranks other than 0 return an empty list.
    """
    _, given = read_keywords("run", {"models": models, **options})
    suite = find_suite(given)
    with watching() as observer:
        outcome = run_suite(suite, observer)
        if outcome and outcome.interrupted:
            raise KeyboardInterrupt
    return Results(outcome.results if outcome else [])
