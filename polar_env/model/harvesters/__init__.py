"""Harvesters: the power stored from the radio power that reaches the rectifier."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polar_env.arrays import Real
from polar_env.model.fields import ScenarioFields
from polar_env.model.harvesters.linear import Linear
from polar_env.model.harvesters.logistic import Logistic
from polar_env.model.registry import Registry
from polar_env.settings import FieldError

_LOGISTIC_FIELDS = ("harvester_saturation_dbm", "harvester_midpoint_dbm", "harvester_steepness_per_w")
HARVESTERS = Registry("harvester", ("scenario",), ("harvest_efficiency", *_LOGISTIC_FIELDS))

_INPUTS_W = np.geomspace(1e-24, 1e8, 1025)
"""Where a curve is examined, up to ten times the transmit power or 10 W."""
_ROUNDING = 1e-9


def register_harvester(name: str, cls: Callable[..., Any], *, reads: tuple[str, ...] | None = None) -> None:
    """Make a harvester available as `harvester=name`.

    Args:
        name: its name in scenarios.
        cls: `cls(scenario).output_w(input_w)` gives the harvested watts for an array of input watts, in code that
            NumPy and torch both run. It must never fall, nor exceed its input. The inverse, `input_w(output_w)` for
            one number, is optional. Keyword parameters of `cls` with plain defaults become scenario fields.
        reads: which built-in harvester fields it uses, so that setting another is refused.

    Examples:
        >>> import polar_env
        >>> class Soft:
        ...     def __init__(self, scenario, knee_w=1e-5):
        ...         self.knee_w = knee_w
        ...     def output_w(self, input_w):
        ...         return 0.5 * input_w / (1 + input_w / self.knee_w)
        >>> polar_env.register_harvester("soft", Soft)
        >>> polar_env.Scenario(harvester="soft", knee_w=2e-5).knee_w
        2e-05
    """
    HARVESTERS.add(name, cls, reads)


class Harvester:
    """A scenario's harvester: its registered curve, the curve's inverse, and what can be seen of its shape."""

    def __init__(self, scenario: ScenarioFields) -> None:
        self._entry = entry = HARVESTERS.chosen(scenario)
        self._curve = entry.call(entry.bound(scenario))
        self._inputs_w = _INPUTS_W[: np.searchsorted(_INPUTS_W, 10 * max(scenario.max_power_w, 1))]
        self.is_linear = False
        """Whether the output is a fixed share of the input."""
        self._outputs_w = self._examine(self._inputs_w)
        efficiencies = self._outputs_w / self._inputs_w
        self._efficiency = float(self._examine(np.ones(1))[0])
        self.is_linear = bool(0 < efficiencies.max() - _ROUNDING * self._efficiency < efficiencies.min())

    def output_w(self, input_w: Real) -> Real:
        """The harvested power."""
        if self.is_linear:
            return self._efficiency * input_w
        entry, copy = self._entry, input_w * 1.0
        return entry.checked(entry.call(lambda: self._curve.output_w(copy)), copy.shape, copy)

    def input_w(self, output_w: float) -> float:
        """The least input that gives `output_w`; infinite if none does."""
        if self.is_linear or output_w <= 0:
            return output_w / self._efficiency if self.is_linear else 0.0
        if hasattr(self._curve, "input_w"):
            with np.errstate(all="ignore"):
                input_w = float(self._entry.call(self._curve.input_w, output_w))
            # Beyond the curve's top, a formula for the inverse may give anything.
            if 0 <= input_w < math.inf and math.isclose(self._examine(np.array([input_w]))[0], output_w, rel_tol=1e-9):
                return input_w
        low, inputs_w, outputs_w = 0.0, self._inputs_w, self._outputs_w
        if outputs_w[-1] < output_w:
            return math.inf
        for _ in range(8):  # Each round narrows the bracket 128 times.
            enough = min(int(np.searchsorted(outputs_w >= output_w, True)), len(inputs_w) - 1)
            low, high = inputs_w[enough - 1] if enough else low, inputs_w[enough]
            inputs_w = np.linspace(low, high, 129)[1:]
            outputs_w = self._examine(inputs_w)
        return float(high)

    def check_physical(self) -> None:
        """Refuse a curve that is negative, falls, or gives out more than it takes in."""
        inputs_w, outputs_w, title = self._inputs_w, self._outputs_w, self._entry.title
        slack_w = 1e-13 * abs(outputs_w).max() * (not self.is_linear)  # A difference of large terms rounds so.
        falls = (np.diff(outputs_w, prepend=0.0) < -slack_w).nonzero()[0]
        if len(falls):
            where = f"{inputs_w[falls[0]]:.3g} W"
            raise FieldError(f"{title} must never be negative or fall, but does at an input of {where}", "harvester")
        for _ in range(0 if self.is_linear else 3):  # A steep curve peaks between the points.
            peak = int(((outputs_w - slack_w) / inputs_w).argmax())
            inputs_w = np.linspace(inputs_w[max(peak - 1, 0)], inputs_w[min(peak + 1, len(inputs_w) - 1)], 65)
            outputs_w = self._examine(inputs_w)
        efficiencies = (outputs_w - slack_w) / inputs_w
        if efficiencies.max() > 1 + _ROUNDING:
            peak_at = f"{efficiencies.max():.1%}, at an input of {inputs_w[efficiencies.argmax()]:.3g} W"
            raise FieldError(f"{title} gives out more than it takes in: its peak efficiency is {peak_at}", "harvester")

    def _examine(self, inputs_w: Real) -> Real:
        with np.errstate(all="ignore"):
            return self.output_w(inputs_w)


register_harvester("linear", Linear, reads=("harvest_efficiency",))
register_harvester("logistic", Logistic, reads=_LOGISTIC_FIELDS)
