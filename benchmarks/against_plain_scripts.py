"""trainmark's resnet20 against a plain script in each framework, in alternating turns."""

import argparse
import statistics
import sys

from racing import plain_script, warm_case
from targets import judge

from trainmark.analysis.statistics import rate
from trainmark.runner.turns import alternate

TARGETS = {"torch": 1.25, "tensorflow": 1.25, "jax": 1.0, "paddle": 1.0}
BATCH_SIZE, PAIRS, TURN_STEPS, WARMUP_STEPS = 64, 16, 2, 3
# Rounds of A B B A in each pair. The quicker or noisier the steps, the more.
ROUNDS = {"torch": 10, "tensorflow": 4, "jax": 4, "paddle": 3}


def race_one_pair(framework: str) -> tuple[float, float]:
    options = {"framework": framework, "batch_size": BATCH_SIZE, "warmup": WARMUP_STEPS}
    with (
        plain_script(f"resnet20_{framework}", BATCH_SIZE) as plain,
        warm_case("resnet20", **options) as session,
    ):
        plain.train(1 + WARMUP_STEPS)
        theirs, ours = alternate(plain, session, TURN_STEPS, ROUNDS[framework])
    return rate(theirs), rate(ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=list(TARGETS))
    parser.add_argument("--pairs", type=int, default=PAIRS)
    arguments = parser.parse_args()
    met = []
    for framework in arguments.frameworks:
        pairs = [race_one_pair(framework) for _ in range(arguments.pairs)]
        plain, tuned = map(statistics.median, zip(*pairs, strict=True))
        name = f"{framework} (medians: plain {plain:.0f}, trainmark {tuned:.0f} samples/s)"
        met.append(judge(name, [ours / theirs for theirs, ours in pairs], TARGETS[framework]))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
