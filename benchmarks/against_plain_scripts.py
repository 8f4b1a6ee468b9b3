"""trainmark, tuned and not, against plain scripts and Keras 3: four models in each framework."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable

from plain.workloads import WORKLOADS
from racing import Showing, plain_script, race, ratios, warm_case
from targets import judge

from trainmark.backends.catalog import FRAMEWORKS

EACH_TARGET, MEAN_TARGET, AGREEMENT = 1.0, 1.25, 0.03
PAIRS, WARMUP_STEPS = 12, 1
# Of single steps, there and back.
ROUNDS = {"resnet20": 5, "fcn5": 6, "lstm-ptb": 4, "gpt2": 2}
KERAS_BACKENDS = ("torch", "tensorflow", "jax")
# Where a plain script does not use every core, the untuned case is given as few.
PLAIN_THREADS = {"paddle": 1}

Heats = list[dict[str, Showing]]


def run_heat(framework: str, model: str, number: int) -> dict[str, Showing]:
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
    return race(entrants, WARMUP_STEPS, 1, ROUNDS[model], number, with_peak="tuned")


def judge_cell(name: str, heats: Heats) -> bool:
    tuned, untuned = ([heat[each] for heat in heats] for each in ("tuned", "untuned"))
    mebibytes = [max(each.resident_bytes for each in side) / 2**20 for side in (tuned, untuned)]
    print(
        f"{name}: {statistics.median(each.samples_per_second for each in tuned):.3g} samples/s, "
        f"{statistics.median(each.peak_share for each in tuned):.0%} of peak, "
        f"{mebibytes[0]:.0f} MiB tuned and {mebibytes[1]:.0f} untuned"
    )
    met = [
        judge(f"  over {rival}", ratios(heats, "tuned", rival), EACH_TARGET)
        for rival in ("plain", "Keras")
        if rival in heats[0]
    ]
    agreement = ratios(heats, "untuned", "plain")
    return judge("  untuned over plain", agreement, 1 - AGREEMENT, 1 + AGREEMENT) and all(met)


def over_cells(cells: Iterable[Heats], above: str, below: str) -> list[float]:
    """For each heat's number, the geometric mean of the cells' ratios."""
    columns = [ratios(heats, above, below) for heats in cells if below in heats[0]]
    return [statistics.geometric_mean(row) for row in zip(*columns, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=list(FRAMEWORKS))
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--pairs", type=int, default=PAIRS)
    arguments = parser.parse_args()
    cells: dict[tuple[str, str], Heats] = {
        (framework, model): [] for framework in arguments.frameworks for model in arguments.models
    }
    with tempfile.TemporaryDirectory() as cache:
        # Only shortens the start of each heat, for every entrant alike.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        # A cell's heats are spread over the run, so that no slow spell holds them all.
        for number in range(arguments.pairs):
            print(f"pair {number + 1} of {arguments.pairs}", file=sys.stderr)
            for (framework, model), heats in cells.items():
                heats.append(run_heat(framework, model, number))
    met = [judge_cell(" ".join(cell), heats) for cell, heats in cells.items()]
    for rival in ("plain", "Keras"):
        if means := over_cells(cells.values(), "tuned", rival):
            met.append(judge(f"geometric mean over {rival}", means, MEAN_TARGET))
    means = over_cells(cells.values(), "untuned", "plain")
    met.append(judge("geometric mean, untuned over plain", means, 1 - AGREEMENT, 1 + AGREEMENT))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
