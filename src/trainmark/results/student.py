"""Student's t distribution. Importing SciPy's would take a third of the time of `show`."""

import functools
import math
from statistics import NormalDist

_MOST_STEPS, _MOST_TERMS = 100, 10_000


@functools.lru_cache(1024)
def t_quantile(degrees_of_freedom: float, confidence: float) -> float:
    """The t that leaves `confidence` of the distribution between -t and t."""
    if not (degrees_of_freedom > 0 and 0 < confidence < 1):
        return math.nan
    a, outside = degrees_of_freedom / 2, 1 - confidence
    log_beta = math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    normal = -NormalDist().inv_cdf(outside / 2)
    t = normal + (normal**3 + normal) / (8 * a)
    # Newton's method on the logarithms of t and of the tails, which is concave, so it converges.
    for _ in range(_MOST_STEPS):
        ratio = t * t / degrees_of_freedom
        x, rest = 1 / (1 + ratio), ratio / (1 + ratio)
        # Of t times the density. The tails are the incomplete beta function of (x; a, 1/2).
        log_front = math.log(rest) / 2 - a * math.log1p(ratio) - log_beta
        if x < (a + 1) / (a + 2.5):
            log_tails = log_front + math.log(_fraction(x, a, 0.5) / a)
        else:
            log_tails = math.log1p(-2 * math.exp(log_front) * _fraction(rest, 0.5, a))
        step = (log_tails - math.log(outside)) * math.exp(log_tails - log_front) / 2
        t *= math.exp(step)
        if abs(step) < 1e-8:
            break
    return t


def _fraction(x: float, a: float, b: float) -> float:
    """The incomplete beta function's continued fraction, by Lentz's method."""
    above, below, value = 1.0, 0.0, 1.0
    for number in range(1, _MOST_TERMS):
        m = number // 2
        top = -(a + m) * (a + b + m) if number % 2 else m * (b - m)
        term = top * x / ((a + number - 1) * (a + number))
        above, below = 1 + term / above, 1 / (1 + term * below)
        value *= above * below
        if number % 2 and abs(above * below - 1) < 1e-15:
            break
    return 1 / value
