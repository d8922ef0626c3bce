"""A picture of one step: users, beams, polarizations, each user against its thresholds, batteries and queues."""

import threading

from polar_env.arrays import Array
from polar_env.envs.render import panels
from polar_env.envs.render.sheet import sheet_for
from polar_env.envs.scene import Scene
from polar_env.model.components import components_of
from polar_env.model.encoding import design_from_action
from polar_env.model.fields import PILOT_FIELDS
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, score
from polar_env.model.support import STANDARD_FIELDS, Support
from polar_env.model.thresholds import FEASIBILITY_TOLERANCE
from polar_env.plotting import styled

BEAMS_SUPPORT = Support(
    *STANDARD_FIELDS, *PILOT_FIELDS, "receiver", "antenna_power_dbm", "insertion_loss_db", "polarization"
)
"""The beam patterns and ellipses assume a half-wavelength grid."""
_DRAWING = threading.Lock()
"""Envs share their sheets."""


def frame(scenario: Scenario, scene: Scene) -> Array:
    """The picture as uint8 [600, 960, 3], or [800, 960, 3] with batteries and queues."""
    outcome = None if scene.action is None else score(scenario, scene.channels, scene.action)
    lacking = BEAMS_SUPPORT.lacks(scenario)
    with _DRAWING, styled(font_size=8):
        box_m = None if scene.positions_m is None else scenario.box_m
        if box_m and scenario.user_positions_m:
            box_m = tuple((min(axis), max(axis)) for axis in zip(*scenario.user_positions_m, strict=True))
        sheet = sheet_for(scenario.num_users, box_m, scene.history is not None)
        with sheet.cleared_afterwards():
            if scene.positions_m is None:
                panels.gains(sheet.users, scene.channels)
            else:
                panels.positions(sheet.users, scene.positions_m)
            if scene.action is not None and not lacking:
                design = design_from_action(scenario, scene.action)
                transmit, receive = panels.polarization_vectors(scenario, design)
                panels.beams(sheet.beams, scenario, design.beams, transmit, scene.positions_m)
                panels.ellipses(sheet.ellipses, transmit, receive)
            panels.rates(sheet.rates, scenario, outcome)
            panels.harvests(sheet.harvests, scenario, outcome)
            if scene.history is not None:
                batteries, queues = sheet.storage
                panels.storage(batteries, queues, scenario, scene.history)
            note = f"; no beams drawn for {lacking}" if lacking else ""
            return sheet.picture(_headline(scenario, scene, outcome) + note)


def _headline(scenario: Scenario, scene: Scene, outcome: Score | None) -> str:
    parts, history = components_of(scenario), scene.history
    setting = f"K = {scenario.num_users}, N = {scenario.num_antennas}"
    if parts.receiver.switches_time:
        setting += ", time switching"
    if parts.pilots:
        setting += f", pilots {parts.pilots.share:.0%}"
    if outcome is None:
        return f"{setting}: waiting for an action"
    reward, verdict = outcome.reward, "feasible" if outcome.feasible else "not feasible"
    if history is not None and scene.slot is not None:
        setting += f", slot {history.first_slot + len(history.battery) - 1}"
        losses = {"outage": scene.slot.harvest_shortfall, "dropped": scene.slot.rate_shortfall}
        lost = [f"{name} {amount:.2f}" for name, amount in losses.items() if amount > FEASIBILITY_TOLERANCE]
        reward, verdict = scene.slot.reward, ", ".join(lost) or "no outage, nothing dropped"
    figures = [f"reward {reward:.2f}", f"sum-rate {outcome.sum_rate:.2f}"]
    if not parts.objective.is_plain_sum:
        name = "weighted" if parts.objective.is_weighted_sum else scenario.objective
        figures.append(f"{name} {outcome.objective:.2f}")
    if parts.objective.scales_power or scenario.antenna_power_dbm is not None:
        figures.append(f"sends {outcome.transmit_w:.3g} W")
    return f"{setting}: {', '.join(figures)}, {verdict}"
