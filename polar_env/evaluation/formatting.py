"""How tables and figures write a quantity: its unit, and a mean with its interval."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.summary import Row

_PREFIXES = {"": 1.0, "m": 1e-3, "µ": 1e-6, "n": 1e-9, "p": 1e-12}


class Quantity(NamedTuple):
    """A column of a summary, in the unit in which it is shown."""

    name: str
    label: str
    """With the unit in brackets."""
    scale: float
    """The size of that unit, in the column's own."""

    @classmethod
    def of(cls, name: str, rows: Iterable[Row]) -> "Quantity":
        """Shares are in per cent, and powers in the unit that suits the largest in the rows.

        >>> Quantity.of("transmit_w", [{"transmit_w": 0.02}]).label
        'Transmit power (mW)'
        """
        if name not in METRICS:
            return cls(name, name.replace("_", " ").capitalize(), 1.0)
        label = METRICS[name].label
        if label.endswith("(W)"):
            prefix = _prefix(max((abs(row.get(name, 0)) for row in rows), default=0))
            return cls(name, label.replace("(W)", f"({prefix}W)"), _PREFIXES[prefix])
        return cls(name, label, 0.01 if METRICS[name].share else 1.0)

    @property
    def unit(self) -> str:
        return self.label.partition("(")[2].removesuffix(")")

    @property
    def is_share(self) -> bool:
        return self.name in METRICS and METRICS[self.name].share

    def estimate(self, row: Row) -> tuple[float, float, float]:
        """The mean and the ends of its interval; NaN where the row has none."""
        mean, low, high = (row.get(self.name + end, math.nan) / self.scale for end in ("", "_low", "_high"))
        return mean, low, high

    def text(self, row: Row) -> str:
        """The mean with its interval. A power keeps three digits.

        >>> Quantity.of("reward", []).text({"reward": 2.0, "reward_low": 1.5, "reward_high": 2.5})
        '2.00 ±0.50'
        >>> Quantity.of("feasible", []).text({"feasible": 0.5, "feasible_low": 0.4, "feasible_high": 0.7})
        '50.0 [40.0, 70.0]'
        """
        mean, low, high = self.estimate(row)
        if self.is_share:
            return f"{mean:.1f}" + ("" if math.isnan(low) else f" [{low:.1f}, {high:.1f}]")
        is_power = self.name.endswith("_w") and abs(mean) > 1e-4
        decimals = max(0, 2 - math.floor(math.log10(abs(mean)))) if is_power else 2
        return f"{mean:z.{decimals}f}" + ("" if math.isnan(low) else f" ±{(high - low) / 2:.{decimals}f}")


def duration(seconds: float) -> str:
    """Two or three digits, in the unit that suits them.

    >>> duration(1.93e-5)
    '19 µs'
    """
    if math.isnan(seconds):
        return "n/a"
    number = seconds / _PREFIXES[prefix := _prefix(seconds)]
    return f"{number:.{1 if number < 10 else 0}f} {prefix}s"


def significant(number: float) -> str:
    """Three digits, or all of those before the point.

    >>> significant(0.012345), significant(12345.6)
    ('0.0123', '12,346')
    """
    return f"{number:,.{max(0, 2 - math.floor(math.log10(number or 1)))}f}"


def _prefix(size: float) -> str:
    return next((prefix for prefix, unit in _PREFIXES.items() if size >= unit), "")
