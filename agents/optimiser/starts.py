"""Where the search begins."""

import math
from functools import lru_cache

import numpy as np

from agents.optimiser.iteration import Problem, State
from polar_env.arrays import Array, like, namespace
from polar_env.closed_forms.beams import rzf_weight
from polar_env.data.sampler import generator


@lru_cache(maxsize=16)
def variations(users: int, starts: int, seed: int) -> Array:
    """What sets the starts apart, [4, starts, K]. Every draw shares it, so an action depends on its draw alone.

    The rows are offsets of the users' phases, factors on λ, power shares, and harvesting floors. The first start
    has none. The rest differ in their phases, and every second one in the other rows too.
    """
    uniforms = generator(seed, "agent").random((starts, 4, users)).swapaxes(0, 1)
    varied = (np.arange(starts) % 2 == 0)[:, None] & (np.arange(starts) > 0)[:, None]
    offsets = 2 * math.pi * uniforms[0] * (np.arange(starts) > 0)[:, None]
    factors, shares = np.exp(varied * (uniforms[1:3] - 0.5) * np.array([6, 4])[:, None, None])
    floors = np.where(varied & (uniforms[3] < 0.3), 0.0, 1.0)
    return np.stack([offsets, factors, shares / shares.sum(-1, keepdims=True), floors])


def first_state(problem: Problem, variation: Array) -> State:
    """One start for each row of `problem`, from its row of `variations`.

    Users begin at their principal polarization, which favours no antenna phases, and the antennas align to them.
    """
    alignment = problem.alignment
    offsets, factors, shares, floors = like(variation, problem.sides)
    xp, users = namespace(offsets), alignment.principal_for_users() + offsets
    differences = xp.concat([alignment.best_for_antennas(users), users], axis=1)
    return State(differences, factors * rzf_weight(problem.scenario), shares, xp.ones_like(floors), floors, shares)
