"""How fast code says which scenarios it understands.

Code that repeats part of the score lists the fields that it handles. A field that it does not list must be at its
default, so a new field is caught without anyone editing a list. For the same reason the tuples here are spelt out:
add a name to one only if all the code that lists the tuple is right for it.
"""

from collections.abc import Callable, Collection
from typing import Any

from polar_env.errors import InputError
from polar_env.model.channels import CHANNEL_FIELDS
from polar_env.model.components import REGISTRIES, Components, components_of
from polar_env.model.fields import ScenarioFields

DRAW_FIELDS = (
    *("num_users", "antennas_x", "antennas_z", "channel", *CHANNEL_FIELDS),
    *("fading_correlation", "blockage_db", "blocked_share", "blocked_slots"),
)
"""They only shape the channels, so code that is handed channels is right for any value."""
SLOT_FIELDS = ("slots", "battery_slots", "buffer_slots", "arrival_probability")
"""They act between slots, and leave each slot's rates and harvested powers alone."""
PAPER_FIELDS = (
    "max_power_dbm",
    "rate_threshold",
    "harvest_threshold_dbm",
    "noise_dbm",
    "decoder_noise_dbm",
    "csi_uncertainty",
    "harvest_efficiency",
    "rate_penalty",
    "harvest_penalty",
)
"""The numbers in the paper's score."""
HARVESTER_FIELDS = ("harvester", "harvester_saturation_dbm", "harvester_midpoint_dbm", "harvester_steepness_per_w")
"""Any harvester, for code that asks the scenario's `Harvester` for its curve."""
OBJECTIVE_FIELDS = ("objective", "rate_weight", "amplifier_efficiency", "circuit_power_dbm")
"""Any objective, for code that asks the scenario's `Objective` for its value or its terms."""
STANDARD_FIELDS = (
    *DRAW_FIELDS,
    *SLOT_FIELDS,
    *PAPER_FIELDS,
    *HARVESTER_FIELDS,
    *OBJECTIVE_FIELDS,
    *("estimation_nmse_db", "phase_bits", "user_gain_db"),
)
"""All of those, with an estimation error, coarse phases and the users' gain."""
POLARIZATION_KINDS = ("adaptive", "amplitude-phase", "switchable-slant", "linear", "circular", "slant")
"""The kinds that an end's `turns`, `tilts`, `bits`, `tilt` and `phase` describe in full."""
RECEIVER_KINDS = ("power-splitting", "time-switching")
"""The receivers that `Receiver.switches_time` tells apart."""

_ENDS = ("bs_polarization", "user_polarization")


class Support:
    """The scenarios that some code understands.

    A component's own parameters follow the field that chooses it, except that a component which is listed by its
    name is understood only with their defaults.

    Args:
        fields: the fields that it handles at any value.
        limited: the fields that it handles in part, each with its values, or with a test of the scenario's
            `Components`. What is given for `polarization` holds for each end that is not listed itself.

    Examples:
        >>> from polar_env import Scenario
        >>> support = Support(*DRAW_FIELDS, *PAPER_FIELDS, polarization=("adaptive", "slant"))
        >>> support.lacks(Scenario(num_users=2, user_polarization="slant"))
        >>> support.lacks(Scenario(phase_bits=2))
        'phase_bits=2'
    """

    def __init__(self, *fields: str, **limited: Collection[Any] | Callable[[Components], bool]) -> None:
        self._handled: dict[str, Any] = dict.fromkeys(fields, lambda parts: True) | limited
        self._last: tuple[ScenarioFields | None, str | None] = None, None
        if "polarization" in self._handled:
            kinds = self._handled["polarization"]
            self._handled = dict.fromkeys(_ENDS, kinds if callable(kinds) else (None, *kinds)) | self._handled

    def lacks(self, scenario: ScenarioFields) -> str | None:
        """The first thing about the scenario that is not understood, as `field=value`; None if there is none."""
        if scenario is not (last := self._last)[0]:  # The forms ask at every step.
            self._last = last = scenario, self._first_lacking(scenario)
        return last[1]

    def _first_lacking(self, scenario: ScenarioFields) -> str | None:
        handled = dict(self._handled)
        defaults = {name: field.default for name, field in type(scenario).model_fields.items()}
        for registry in REGISTRIES:
            entry = registry.entries.get(getattr(scenario, registry.field))
            # A stored scenario may name a channel model whose plugin is not loaded.
            parameters = dict(entry.parameters() if entry.parameters else ()) if entry else scenario.model_extra or {}
            defaults |= parameters
            if callable(test := handled.get(registry.field)):
                handled |= dict.fromkeys(parameters, test)
        if all(getattr(scenario, end) for end in _ENDS):
            handled["polarization"] = [scenario.polarization]
        for name, value in scenario:
            values = handled.get(name, [defaults.get(name, ...)])
            if not (values(components_of(scenario)) if callable(values) else value in values):
                return f"{name}={value}"
        return None

    def require(self, scenario: ScenarioFields, who: str) -> None:
        """Refuse a scenario that is not understood. `who` names the agent or function."""
        if lacking := self.lacks(scenario):
            advice = "; gradient-ascent and multistart do" * (scenario.sounding != "one-round")
            raise InputError(f"{who} does not handle {lacking}{advice}")
