"""The parts of a scenario, as objects that answer for themselves."""

import math

from pydantic.fields import FieldInfo

from polar_env.model.channels import CHANNELS, ChannelModel
from polar_env.model.fields import ScenarioFields
from polar_env.model.harvesters import HARVESTERS, Harvester
from polar_env.model.layout import ActionLayout
from polar_env.model.objectives import OBJECTIVES, Objective
from polar_env.model.pilots import Pilots
from polar_env.model.plugins import plugin_files
from polar_env.model.polarization import polarizations_of
from polar_env.model.precision import single_precision_limit
from polar_env.model.receivers import receiver_of
from polar_env.model.registry import Registry
from polar_env.model.thresholds import Thresholds

__all__ = ["REGISTRIES", "Components", "components_of", "plugin_fields", "plugin_files"]

REGISTRIES = (CHANNELS, HARVESTERS, OBJECTIVES)


class Components:
    """What a scenario's names stand for."""

    def __init__(self, scenario: ScenarioFields) -> None:
        self.scenario, self.registrations = scenario, Registry.changes
        self.bs_polarization, self.user_polarization = ends = polarizations_of(scenario)
        self.harvester = Harvester(scenario)
        self.receiver = receiver_of(scenario, self.harvester)
        self.objective = Objective(scenario)
        self.thresholds = Thresholds(scenario, self.harvester)
        self.pilots = pilots = None if scenario.pilot_power_dbm is None else Pilots(scenario, ends)
        self.layout = ActionLayout(
            scenario.num_users,
            scenario.num_antennas,
            sets_power=self.objective.scales_power,
            chains=self.bs_polarization.chains,
            sets_pilots=pilots is not None and pilots.chosen,
        )
        self.turns = self.bs_polarization.turns or self.user_polarization.turns
        """Whether the action's phases matter at either end."""
        smooth = self.objective.is_weighted_sum and self.harvester.is_linear and not any(end.bits for end in ends)
        limit = single_precision_limit(scenario, self.user_polarization.gain, pilots.cost_w if pilots else 0.0)
        self.single_precision_limit = limit if smooth else -math.inf
        """The score works in double precision on draws whose Σ|G|² is above this."""

    @property
    def channel(self) -> ChannelModel:
        """The channel model. It is looked up only here, since scoring given channels needs none."""
        return ChannelModel(self.scenario)


def components_of(scenario: ScenarioFields) -> Components:
    """The scenario's components, built once.

    Examples:
        >>> from polar_env import Scenario
        >>> parts = components_of(Scenario(user_polarization="circular"))
        >>> parts.bs_polarization.turns, parts.user_polarization.turns, parts.harvester.is_linear
        (True, False, True)
    """
    parts = getattr(scenario, "_components", None)
    if parts is None or parts.registrations != Registry.changes:
        parts = Components(scenario)
        object.__setattr__(scenario, "_components", parts)
    return parts


def plugin_fields() -> dict[str, FieldInfo]:
    """The scenario fields that the components registered so far add to `Scenario.model_fields`."""
    entries = (entry for registry in REGISTRIES for entry in registry.entries.values())
    return {name: field for entry in entries for name, field in entry.fields.items()}
