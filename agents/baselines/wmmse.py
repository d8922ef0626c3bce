"""`wmmse`: the weighted-MMSE iteration, alternating with updates of the phases, the splits and the users' weights."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.base import Options, Solver
from agents.optimiser.iteration import Problem, phase_slopes
from agents.optimiser.prices import Reception
from polar_env import Design, Scenario
from polar_env.arrays import TINY, Array, clip, off_diagonal, squared, total
from polar_env.closed_forms.beams import MAX_LOADING, BeamFamily, complete, rzf_family, unit_beams
from polar_env.closed_forms.phases import Ports, aligned_rows, rough_rotors
from polar_env.closed_forms.split import rate_slopes
from polar_env.model.score import received_w

WEIGHT_RATE = 0.15
PHASE_RATE, MOMENTUM = 0.6, 0.6


class WmmseOptions(Options):
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 200
    """Rounds of updates."""


class Wmmse(Solver):
    """Starts from `rzf`, and keeps the best design seen.

    The beam update is b = (Σ_k c_k h_k h_kᴴ + μI)⁻¹ Σ_k h_k t_k, with c_k = α_k w_k |u_k|² for the MMSE receiver
    u_k and its inverse error w_k. μ has its closed form for a scaled sum-power constraint. With no constraints t_k
    is α_k w_k u_k for user k's own beam, as in the textbook; harvesting adds its weighted tangent.
    """

    options_class = WmmseOptions

    def __init__(self, scenario: Scenario, options: WmmseOptions) -> None:
        super().__init__(scenario, options)
        self.iterations = options.iterations

    def solve(self, channels: Array) -> Design:
        scenario, ports = self.scenario, Ports.of(self.scenario, channels)
        turning = scenario.polarization == "adaptive" and scenario.phase_bits is None
        differences, rows = aligned_rows(scenario, ports)
        beams = unit_beams(rzf_family(scenario, rows).directions(rows), 1.0)
        problem, parts = Problem(scenario, ports), ports.parts(rough_rotors(differences))
        price = problem.input_price
        rate_weights, input_weights = np.ones(beams.shape[:2]), np.zeros(beams.shape[:2])
        turns, best_reward = np.zeros_like(differences), np.full(len(beams), -np.inf)
        best_differences, best_beams = differences.copy(), beams.copy()
        for iteration in range(self.iterations + 1):
            got = Reception.of(scenario, *received_w(scenario, rows, beams))
            better = got.reward > best_reward
            best_reward[better] = got.reward[better]
            best_differences[better], best_beams[better] = differences[better], beams[better]
            if iteration == self.iterations:
                break

            # A missed threshold raises its user's weight, up to the scenario's penalty.
            by_signal, by_background, by_split = rate_slopes(scenario, got.signal_w, got.background_w, got.splits)
            urgency = clip(scenario.rate_threshold - got.rates, -1.0, 1.0)
            rate_weights = clip(rate_weights * np.exp(2 * WEIGHT_RATE * urgency), 1.0, 1 + scenario.rate_penalty)
            asked = np.minimum(rate_weights * by_split / (got.signal_w + got.background_w), price)
            input_weights += WEIGHT_RATE * (np.where(got.harvest_gaps > 1e-9, price, asked) - input_weights)

            stored, curvature = input_weights * (1 - got.splits), -rate_weights * by_background
            own = rate_weights * by_signal + stored
            interference_w = got.background_w - scenario.noise_w
            multiplier = np.maximum(total(own * got.signal_w + (stored - curvature) * interference_w), 0)
            own = own + curvature
            multiplier = multiplier + total(curvature * got.signal_w) / MAX_LOADING + TINY
            amplitudes = rows @ beams.mT
            cross = off_diagonal(amplitudes)
            targets = stored[..., None] * cross + own[..., None] * (amplitudes - cross)
            weights = curvature / multiplier[:, None]

            if turning:
                family = BeamFamily.of(rows, weights)
                gradient = phase_slopes(problem, parts, family, got.signal_w / family.filtered_gains_w).imag
                turns = PHASE_RATE * (1 - iteration / self.iterations) * gradient + MOMENTUM * turns
                differences = differences + turns
                parts = ports.parts(rough_rotors(differences))
                rows = parts[0]
            beams = targets.mT @ BeamFamily.of(rows, weights).directions(rows)
            beams /= np.sqrt(squared(beams).sum((1, 2), keepdims=True)) + TINY
        rows = ports.rows(best_differences)
        return complete(scenario, rows, best_differences, best_beams, total(squared(best_beams)))
