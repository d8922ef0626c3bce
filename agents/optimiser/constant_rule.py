"""The iteration steered by constants, which a random search on training draws of three presets chose."""

import math

import numpy as np

from agents.optimiser.iteration import Point, Problem, State, diagnose, moved, phase_slopes
from agents.optimiser.search import Memory, crowding
from polar_env.arrays import TINY, clip

CONTROL_RATES = (0.36, 0.75, 0.78, 0.45)
RATE_DECAY = 0.04
SOFTENING = 4.5
PHASE_RATE, MOMENTUM = 0.9, 0.62
GROWTH, SHRINKAGE = 0.56, 0.12


class ConstantRule:
    """Damped moves toward the optimality conditions, and phase ascent with momentum and an adaptive rate."""

    def begin(self, problem: Problem, state: State) -> tuple[State, Memory]:
        """Crowded arrays begin with softer nulls. The memory is the last turns and gradient, and the phase rate."""
        still = np.zeros_like(state.differences)
        weights = state.weights * math.exp(-SOFTENING * crowding(problem.scenario))
        return state._replace(weights=weights), (still, still, np.full((len(still), 1), PHASE_RATE))

    def steer(self, problem: Problem, state: State, point: Point, memory: Memory, layer: int) -> tuple[State, Memory]:
        turns, last_gradient, rate = memory
        residuals = diagnose(problem, state, point)
        gradient = phase_slopes(problem, point.parts, point.family, residuals.dual_powers).imag
        sizes = np.vecdot(gradient, gradient) * np.vecdot(last_gradient, last_gradient)
        agreement = (np.vecdot(gradient, last_gradient) / np.sqrt(sizes + TINY))[:, None]
        rate = clip(rate * np.exp(np.where(agreement > 0, GROWTH, SHRINKAGE) * agreement), 0.01, 5.0)
        turns = clip(rate * gradient + MOMENTUM * turns, -1.0, 1.0)
        moves = residuals.nudges * (np.array(CONTROL_RATES)[:, None, None] / (1 + RATE_DECAY * layer))
        return moved(problem, state, point, residuals, moves, turns), (turns, gradient, rate)
