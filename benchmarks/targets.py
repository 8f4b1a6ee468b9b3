"""How a measured ratio is judged against its target."""

from collections.abc import Sequence

from trainmark.results.statistics import estimate_scale

WIDEST_INTERVAL = 1.05


def judge(
    name: str, ratios: Sequence[float], least: float | None, most: float | None = None
) -> bool:
    """Prints the verdict. A target is missed when its whole interval misses it."""
    ratio = estimate_scale(ratios)
    assert ratio.low and ratio.high
    figure = f"{name}: {ratio.value:.2f}x ({ratio.low:.2f}-{ratio.high:.2f}, {len(ratios)} pairs)"
    if least is None:
        print(figure, flush=True)
        return True
    verdict = "met"
    if ratio.high < least or (most and ratio.low > most):
        verdict = "MISSED"
    elif ratio.high / ratio.value > WIDEST_INTERVAL:
        verdict = "TOO NOISY to count (wider than 5%)"
    target = f"{least:.2f}-{most:.2f}x" if most else f"{least:.2f}x"
    print(f"{figure}, target {target}: {verdict}", flush=True)
    return verdict == "met"
