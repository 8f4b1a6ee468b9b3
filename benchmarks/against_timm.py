"""trainmark's resnet50 against timm's on the CPU, both in one environment that has timm."""

from functools import partial
from pathlib import Path

from racing import most_memory, plain_script, race, ratios, warm_case
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

BATCH_SIZE, IMAGE_SIZE, TARGET = 16, 224, Target(least=1.4)
SHORT_PAIRS, LONG_PAIRS, SHORT_ROUNDS, LONG_ROUNDS = 4, 10, 1, 2
WARMUP_STEPS, TURN_STEPS = 1, 1
# The better of them is the baseline.
RIVALS = {f"timm {layout}": layout for layout in ("channels-first", "channels-last")}


def rows(form: Form, environment: Path) -> list[Row]:
    pairs, rounds = form.count(SHORT_PAIRS, LONG_PAIRS), LONG_ROUNDS if form.long else SHORT_ROUNDS
    python = environment / "bin/python"
    absent = f"{environment} is missing. `make timm-env` builds it, in about 6 GB"
    return [
        Row(
            "timm/resnet50",
            f"{pairs} pairs of {2 * rounds * TURN_STEPS} steps each",
            partial(race_timm, str(python), pairs, rounds),
            obstacle=None if python.exists() else absent,
        )
    ]


def race_timm(python: str, pairs: int, rounds: int) -> list[Figure]:
    timm = ("resnet50", "timm", "cpu", BATCH_SIZE, IMAGE_SIZE)
    options = {"framework": "torch", "python": {"torch": python}, "warmup": 0}
    heats = []
    for number in range(pairs):
        entrants = {
            name: plain_script("torch_rival", BATCH_SIZE, *timm, layout, "eager", python=python)
            for name, layout in RIVALS.items()
        }
        entrants["trainmark"] = warm_case("resnet50", batch_size=BATCH_SIZE, **options)
        turns = WARMUP_STEPS, TURN_STEPS, rounds
        heats.append(race(entrants, *turns, number, with_peak="trainmark"))
    rates = {
        name: geometric_mean(
            f"rate, {name}", "images/s", [heat[name].samples_per_second for heat in heats]
        )
        for name in (*RIVALS, "trainmark")
    }
    best = max(RIVALS, key=lambda name: rates[name].value)
    return [
        *rates.values(),
        geometric_mean(f"over {best}", "x", ratios(heats, "trainmark", best), TARGET),
        geometric_mean("share of peak", "%", [100 * h["trainmark"].peak_share for h in heats]),
        *(most_memory(heats, name) for name in rates),
    ]
