"""trainmark, tuned and not, against plain scripts and Keras 3: four models in each framework."""

import math
import os
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

from plain.workloads import WORKLOADS
from racing import Showing, most_memory, plain_script, race, ratios, warm_case
from runner.rows import Aggregate, Form, Row
from targets import Figure, Target, geometric_mean

from trainmark.backends.catalog import FRAMEWORKS

EACH_TARGET, MEAN_TARGET, AGREEMENT = Target(least=1.0), Target(least=1.25), Target(0.97, 1.03)
MEAN_TARGETS = {
    "over plain": MEAN_TARGET,
    "over Keras": MEAN_TARGET,
    "untuned over plain": AGREEMENT,
}
SHORT_PAIRS, LONG_PAIRS, WARMUP_STEPS = 4, 12, 1
# Of single steps, there and back. The short form has half as many.
ROUNDS = {"resnet20": 5, "fcn5": 6, "lstm-ptb": 4, "gpt2": 2}
KERAS_BACKENDS = ("torch", "tensorflow", "jax")
# Where a plain script does not use every core, the untuned case is given as few.
PLAIN_THREADS = {"paddle": 1}


def rows(form: Form) -> list[Row | Aggregate]:
    pairs = form.count(SHORT_PAIRS, LONG_PAIRS)
    # Each framework and each model once, paired in the order of their lists and not by any result.
    diagonal = list(zip(FRAMEWORKS, WORKLOADS, strict=True))
    cells = []
    for framework, model in product(FRAMEWORKS, WORKLOADS):
        rounds = ROUNDS[model] if form.long else math.ceil(ROUNDS[model] / 2)
        cells.append(
            Row(
                f"plain/{framework}/{model}",
                f"{pairs} pairs of {2 * rounds} steps each",
                partial(race_cell, framework, model, pairs, rounds),
                in_form=form.long or (framework, model) in diagonal,
            )
        )
    parts = tuple(row.name for row in cells if row.in_form)
    covers = f"all {len(cells)} rows"
    if not form.long:
        covers = f"only {len(parts)} of the {len(cells)} rows: each framework and each model once"
    return [*cells, Aggregate("plain/mean", covers, parts, mean_over_cells)]


def run_heat(framework: str, model: str, rounds: int, number: int) -> dict[str, Showing]:
    work = WORKLOADS[model]
    options = {"framework": framework, "batch_size": work.batch_size, "warmup": 0}
    options["seq_len"] = work.shape[0] if len(work.shape) == 1 else None
    entrants = {
        "plain": plain_script(f"in_{framework}", work.batch_size, model),
        "untuned": warm_case(
            model, no_tuning=True, threads=PLAIN_THREADS.get(framework), **options
        ),
        "tuned": warm_case(model, **options),
    }
    if framework in KERAS_BACKENDS:
        entrants["Keras"] = plain_script("in_keras", work.batch_size, model, framework)
    return race(entrants, WARMUP_STEPS, 1, rounds, number, with_peak="tuned")


def race_cell(framework: str, model: str, pairs: int, rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        # Only shortens the start of each heat, for every entrant alike.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        heats = [run_heat(framework, model, rounds, number) for number in range(pairs)]
    tuned = [heat["tuned"] for heat in heats]
    return [
        geometric_mean("rate", "samples/s", [each.samples_per_second for each in tuned]),
        geometric_mean("share of peak", "%", [100 * each.peak_share for each in tuned]),
        *(
            geometric_mean(f"over {rival}", "x", ratios(heats, "tuned", rival), EACH_TARGET)
            for rival in ("plain", "Keras")
            if rival in heats[0]
        ),
        geometric_mean("untuned over plain", "x", ratios(heats, "untuned", "plain"), AGREEMENT),
        *(most_memory(heats, side) for side in ("tuned", "untuned")),
    ]


def mean_over_cells(cells: Mapping[str, Sequence[Figure]]) -> list[Figure]:
    """The nth pairs of all cells make one observation, so the interval is for these cells alone."""
    means = []
    for name, target in MEAN_TARGETS.items():
        columns = [
            each.observations for cell in cells.values() for each in cell if each.name == name
        ]
        by_pair = [statistics.geometric_mean(pair) for pair in zip(*columns, strict=True)]
        means.append(geometric_mean(f"{name}, mean of {len(columns)} rows", "x", by_pair, target))
    return means
