"""How a table writes a mean with its interval, and a duration."""

import math

from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.summary import Row

_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))


def with_interval(row: Row, name: str) -> str:
    """A column of a summary's row with its interval. A share is in per cent, and watts keep three digits.

    >>> with_interval({"reward": 2.0, "reward_low": 1.5, "reward_high": 2.5}, "reward")
    '2.00 ±0.50'
    >>> with_interval({"feasible": 0.5, "feasible_low": 0.4, "feasible_high": 0.7}, "feasible")
    '50.0 [40.0, 70.0]'
    """
    mean, low, high = (row[f"{name}{end}"] for end in ("", "_low", "_high"))
    if name in METRICS and METRICS[name].share:
        return f"{100 * mean:.1f}" + ("" if math.isnan(low) else f" [{100 * low:.1f}, {100 * high:.1f}]")
    exponent = math.floor(math.log10(mean)) if name.endswith("_w") and 0 < mean < 0.1 else 0
    mean, half = mean / 10**exponent, (high - low) / 2 / 10**exponent
    return f"{mean:.2f}" + ("" if math.isnan(half) else f" ±{half:.2f}") + (f" e{exponent}" if exponent else "")


def duration(seconds: float) -> str:
    """Two or three digits, in the unit that suits them.

    >>> duration(1.93e-5)
    '19 µs'
    """
    if math.isnan(seconds):
        return "n/a"
    unit, size = next(((unit, size) for unit, size in _TIME_UNITS if seconds >= size), _TIME_UNITS[-1])
    return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}"
