"""The statistics of repeated measurements: their spread, and the ratio between two sets of them."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

FEWEST_RUNS = 3
"""With fewer on either side, nothing useful can be said of the noise."""
USUAL_DRIFT = 0.035
"""The standard deviation assumed between two benches of one setup, on a device whose runs agree perfectly."""
_FEWEST_FOR_DRIFT = 4
_Z = statistics.NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float
    stdev: float | None


def spread(figures: Iterable[float | None]) -> Spread | None:
    """Summarise the figures that were measured, if any were."""
    known = [figure for figure in figures if figure]
    if not known:
        return None
    stdev = round(statistics.stdev(known), 6) if len(known) > 1 else None
    return Spread(round(statistics.median(known), 6), min(known), max(known), stdev)


def median(figures: Iterable[float | None]) -> float | None:
    """The median of the figures that were measured, if any were."""
    found = spread(figures)
    return found.median if found else None


def margin(before: Sequence[float], after: Sequence[float], drift: float | None) -> float | None:
    """The factor to divide and multiply the ratio of two median speeds by, for its 95% interval. None for too few runs.

    This is Welch's t interval on logarithms, with a second level of variance for what changes between benches.
    `drift` is that level's standard deviation, or None for runs that were taken by turns and so shared it.
    """
    if min(len(before), len(after)) < FEWEST_RUNS:
        return None
    variance = 2 * (drift or 0) ** 2
    uncertainty = 0.0
    for runs in (before, after):
        # A median has π/2 times the variance of a mean.
        share = math.pi / 2 / len(runs)
        if drift is not None:
            # What disturbs some runs of a bench can also disturb a whole bench. More runs do not average that out.
            share += 0.5
        part = share * _log_variance(runs)
        variance += part
        uncertainty += part**2 / (len(runs) - 1)
    freedom = variance**2 / uncertainty if uncertainty else math.inf  # Welch and Satterthwaite's formula.
    return math.exp(min(_t_quantile(freedom) * math.sqrt(variance), 10))


def drift_between(pairs: Sequence[tuple[float, float]]) -> float:
    """Estimate a device's drift from pairs of benches that should have agreed. It is never below the usual."""
    if len(pairs) < _FEWEST_FOR_DRIFT:
        return USUAL_DRIFT
    typical = statistics.median(abs(math.log(later / earlier)) for earlier, later in pairs)
    return max(USUAL_DRIFT, typical / statistics.NormalDist(0, math.sqrt(2)).inv_cdf(0.75))


def _log_variance(speeds: Sequence[float]) -> float:
    """Estimate the variance of some speeds' logarithms, in a way that one stalled run among five cannot swamp."""
    logs = sorted(map(math.log, speeds))
    if len(logs) < 5:
        return statistics.variance(logs)
    # The factor makes up for what leaving out the lowest takes from the variance of normal noise.
    return statistics.variance(logs[1:]) * (1 + 2.5 / len(logs))


def _t_quantile(freedom: float) -> float:
    """The 97.5% point of Student's t, by the Cornish-Fisher series. It is within 1% from 2 degrees of freedom up."""
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
