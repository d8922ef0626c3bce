"""Which fields have no effect on a scenario, and why."""

from polar_env.model.channels import CHANNELS
from polar_env.model.components import REGISTRIES
from polar_env.model.fields import BOX_FIELDS, PILOT_FIELDS, TIME_FIELDS, ScenarioFields
from polar_env.model.objectives import OBJECTIVES
from polar_env.model.polarization import polarizations_of
from polar_env.model.tracing import unread_fields


def switched_off(scenario: ScenarioFields) -> dict[str, str]:
    """The fields of parts that the scenario does not have, each with the reason. A scenario refuses them."""
    reasons: dict[str, str] = {}
    used: set[str] = set()
    for registry in REGISTRIES:
        chosen = registry.chosen(scenario)
        used |= {*chosen.fields, *(registry.family if chosen.reads is None else chosen.reads)}
        offered = [*registry.family, *(name for entry in registry.entries.values() for name in entry.fields)]
        reasons |= dict.fromkeys(offered, f"with {chosen.title}")
    reasons = {name: reason for name, reason in reasons.items() if name not in used}
    turning = [end for end in polarizations_of(scenario) if end.turns]
    if all(end.switches for end in turning):
        reasons["phase_bits"] = "on a switchable antenna, which has one bit"
    if not turning:
        of_turning = ("phase_bits", "insertion_loss_db", "sounding")
        reasons |= dict.fromkeys(of_turning, "with a fixed polarization at both ends")
    if scenario.user_positions_m is not None:
        reasons |= dict.fromkeys(BOX_FIELDS, "with user_positions_m")
    if scenario.bs_polarization and scenario.user_polarization:
        reasons["polarization"] = "when bs_polarization and user_polarization are both set"
    if scenario.blockage_db == 0:
        reasons |= dict.fromkeys(("blocked_share", "blocked_slots"), "with blockage_db = 0")
    if not scenario.sequential:
        reasons |= dict.fromkeys((*TIME_FIELDS[1:], "sounding"), "with slots = 1")
    if scenario.pilot_power_dbm is None:
        reasons |= dict.fromkeys(PILOT_FIELDS[1:], "without pilot_power_dbm")
    return reasons


def unused_fields(scenario: ScenarioFields, from_file: bool = False) -> dict[str, str]:
    """The fields whose values change no reward, each with a reason that completes "has no effect ...".

    Args:
        scenario: the scenario.
        from_file: whether the channels come from a file, in place of the scenario's model.

    Examples:
        >>> from polar_env import Scenario
        >>> unused_fields(Scenario(), from_file=True)["inverse_xpd"]
        'on channels from a file'
    """
    reasons: dict[str, str] = {}
    if not scenario.rate_thresholds.any():
        reasons |= dict.fromkeys(("rate_penalty", "buffer_slots", "arrival_probability"), "with no rate threshold")
    if not scenario.harvest_thresholds_w.any():
        reasons |= dict.fromkeys(("harvest_penalty", "battery_slots"), "with no harvesting threshold")
    if scenario.blocked_share == 0:
        reasons |= dict.fromkeys(("blockage_db", "blocked_slots"), "with blocked_share = 0")
    objective = OBJECTIVES.chosen(scenario)
    terms = objective.traits["terms"] and objective.traits["terms"](scenario)
    if terms and not (terms.sum_weight or terms.least_weight):
        reasons["rate_weight"] = f"with {objective.title}"
    for registry in REGISTRIES:
        chosen = registry.chosen(scenario)
        if chosen.reads is None and not (from_file and registry is CHANNELS):
            reasons |= dict.fromkeys(sorted(unread_fields(scenario, registry)), f"with {chosen.title}")
    if from_file:
        in_time = ("fading_correlation", "blockage_db", "blocked_share", "blocked_slots")
        of_model = ("channel", *CHANNELS.family, *CHANNELS.chosen(scenario).fields, *in_time)
        reasons |= dict.fromkeys(of_model, "on channels from a file")
    return switched_off(scenario) | reasons
