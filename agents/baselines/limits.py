"""Refusing the problems that a baseline's method does not cover."""

from polar_env import InputError, Scenario
from polar_env.model.components import components_of


def require(agent: str, scenario: Scenario, field: str, holds: bool, need: str) -> None:
    """Refuse the scenario's value of `field` unless the condition `holds`."""
    if not holds:
        raise InputError(f"{agent} cannot honour {field}={getattr(scenario, field)!r}: it needs {need}; use multistart")


def polarization_field(scenario: Scenario, at_base_station: bool) -> str:
    """The field that sets one end's polarization."""
    field = "bs_polarization" if at_base_station else "user_polarization"
    return field if getattr(scenario, field) else "polarization"


def require_power_splitting(agent: str, scenario: Scenario) -> None:
    require(agent, scenario, "receiver", not components_of(scenario).receiver.switches_time, "power splitting")


def require_the_papers_problem(agent: str, scenario: Scenario) -> None:
    """Refuse all but a weighted sum-rate, with power splitting and no free amplitudes."""
    parts = components_of(scenario)
    require(agent, scenario, "objective", parts.objective.is_weighted_sum, "a weighted sum-rate")
    require_power_splitting(agent, scenario)
    field = polarization_field(scenario, parts.bs_polarization.tilts)
    tilts = parts.bs_polarization.tilts or parts.user_polarization.tilts
    require(agent, scenario, field, not tilts, "the ports' amplitudes to be fixed")
