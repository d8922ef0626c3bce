"""Ascent on the beams themselves, for draws that still pay a penalty.

There the best beams lie at the edge of the closed-form family, where its matrix is nearly singular.
"""

from agents.optimiser.iteration import Problem
from agents.optimiser.prices import Reception, worths
from polar_env.arrays import TINY, Array, at_least, diagonal, namespace, off_diagonal, squared, total
from polar_env.closed_forms.phases import rough_rotors

FIRST_RATE, LAST_RATE = 0.4, 4e-4
"""Of the beams, over the root of their number of entries."""
PHASE_RATE = 1.0
"""Of the phases, as a multiple of the rate above."""


class _Adam:
    """Adam's direction, with one scale for a complex number, so that a common phase changes nothing."""

    def __init__(self) -> None:
        self.mean: Array = 0.0
        self.energy: Array = 0.0
        self.steps = 0

    def __call__(self, gradient: Array) -> Array:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.energy = 0.99 * self.energy + 0.01 * squared(gradient)
        return self.mean / (self.energy / (1 - 0.99**self.steps) + 1e-18) ** 0.5


def polish(problem: Problem, differences: Array, beams: Array, steps: int) -> tuple[Array, Array]:
    """The best phase differences and unit-power beams [n, K, N] seen on the way up from these."""
    scenario, xp = problem.scenario, namespace(differences)
    turning = scenario.polarization == "adaptive" and scenario.phase_bits is None
    entries = (scenario.num_users * scenario.num_antennas) ** 0.5
    for_beams, for_phases = _Adam(), _Adam()
    best_reward, best_differences, best_beams = 0.0 * differences[:, 0] - xp.inf, differences, beams
    for step in range(steps):
        if turning or not step:
            rows, with_antennas, with_users = problem.ports.parts(rough_rotors(differences))
        amplitudes = rows @ beams.mT
        powers = squared(amplitudes)
        reception = Reception.of(scenario, diagonal(powers), total(off_diagonal(powers)) + problem.noise_w)
        better = reception.reward > best_reward
        best_reward = at_least(best_reward, reception.reward)
        best_differences = xp.where(better[:, None], differences, best_differences)
        best_beams = xp.where(better[:, None, None], beams, best_beams)

        worth = worths(scenario, reception, sharpness=10 + 300 * step / steps)
        cross = off_diagonal(amplitudes)
        weighted = worth.interference[..., None] * cross + worth.signal[..., None] * (amplitudes - cross)
        rate = FIRST_RATE * (LAST_RATE / FIRST_RATE) ** (step / steps)
        if turning:
            ascent = weighted @ beams.conj()
            slopes = [xp.vecdot(ascent, with_antennas, axis=-2).imag, xp.vecdot(ascent, with_users).imag]
            differences = differences + (PHASE_RATE * rate) * for_phases(xp.concat(slopes, axis=1))
        gradient = weighted.mT @ rows.conj()
        gradient = gradient - beams * total(xp.vecdot(beams, gradient).real)[:, None, None]
        beams = beams + (rate / entries) * for_beams(gradient)
        beams = beams * ((total(xp.vecdot(beams, beams).real) + TINY) ** -0.5)[:, None, None]
    return best_differences, best_beams
