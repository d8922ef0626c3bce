"""Means with 95% intervals. Values are read a piece at a time, so they may be larger than memory."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from polar_env.arrays import Array
from polar_env.evaluation.columns import spans

_NORMAL_QUANTILE = 1.959963984540054


class Interval(NamedTuple):
    """A mean and the ends of its interval, which are NaN where there is only one value."""

    mean: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        """As the columns `name`, `name_low` and `name_high`."""
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}

    def within(self, least: float, most: float) -> "Interval":
        """With its ends held to the values that are possible."""
        return Interval(self.mean, max(self.low, least), min(self.high, most))


def pieces(values: Array) -> Iterator[Array]:
    """Values [training runs, episodes], a bounded number of episodes at a time."""
    return (values[:, span] for span in spans(values.shape[1]))


def _half_width(variance: float, count: float) -> float:
    """Of Student's interval for a mean, from the values' variance about that mean."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / (count - 1)) if count > 1 else math.nan


def _spreads(parts: Iterable[Array]) -> tuple[float, float, float]:
    """The mean, and the half-widths due to the episodes and to the training runs."""
    found = [(part.shape[1], part.mean(1), part.mean(0).var()) for part in parts]
    counts, means, variances = map(np.array, zip(*found, strict=True))
    shares = counts / counts.sum()
    by_run = shares @ means
    mean = float(by_run.mean())
    variance = shares @ (variances + (means.mean(1) - mean) ** 2)
    between_runs = _half_width(by_run.var(), len(by_run)) if len(by_run) > 1 else 0.0
    return mean, _half_width(variance, counts.sum()), between_runs


def _student(parts: Iterable[Array]) -> Interval:
    mean, *halves = _spreads(parts)
    return Interval(mean, mean - math.hypot(*halves), mean + math.hypot(*halves))


def mean_of(values: Array) -> Interval:
    """Student's interval for values [training runs, episodes]. Several runs add their own spread, in quadrature.

    >>> [round(end, 2) for end in mean_of(np.array([[1.0, 2.0, 3.0]]))]
    [2.0, -0.48, 4.48]
    """
    return _student(pieces(values))


def gap_of(leader: Array, values: Array) -> Interval:
    """The paired difference `leader` - `values`, each [training runs, episodes]; positive where `values` is lower.

    The interval holds the spread of both agents' training runs.

    >>> gap_of(np.array([[3.0, 5.0]]), np.array([[1.0, 3.0]])).mean
    2.0
    """
    pairs = zip(pieces(leader), pieces(values), strict=True)
    mean, *halves = _spreads(ahead.mean(0) - behind for ahead, behind in pairs)
    half = math.hypot(*halves, _spreads(pieces(leader))[2])
    return Interval(mean, mean - half, mean + half)


def share_of(flags: Array) -> Interval:
    """Wilson's interval for flags [training runs, episodes], which stays honest at 0% and 100%.

    >>> round(share_of(np.ones((1, 10), bool)).low, 2)
    0.72
    """
    share, _, between_runs = _spreads(pieces(flags))
    share, pad = min(share, 1.0), _NORMAL_QUANTILE**2 / flags.shape[1]
    centre = (share + pad / 2) / (1 + pad)
    half = math.sqrt(pad * share * (1 - share) + pad**2 / 4) / (1 + pad)
    below, above = (math.hypot(side, between_runs) for side in (share - centre + half, centre + half - share))
    return Interval(share, share - below, share + above).within(0.0, 1.0)


def time_of(calls: float, decisions: float, seconds: float, weighted_squares: float) -> Interval:
    """Seconds a decision; NaN if no call was timed. The interval is over calls, each weighted by its decisions.

    `weighted_squares` is the sum over calls of seconds² / decisions.

    >>> time_of(calls=2, decisions=8, seconds=4.0, weighted_squares=2.0).mean
    0.5
    """
    if not decisions:
        return Interval(math.nan, math.nan, math.nan)
    mean = seconds / decisions
    half = _half_width(max(weighted_squares / decisions - mean**2, 0.0), calls)
    return Interval(mean, mean - half, mean + half).within(0.0, math.inf)
