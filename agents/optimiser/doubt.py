"""Planning for errors in the channel estimate. Every margin follows from the error's variance."""

from agents.optimiser.lanes.notation import Lanes, across, at_least, at_most, down, sqrt, squared, summed
from agents.optimiser.problem import LEVELS, Draw, Setting
from agents.optimiser.workspace import Beams, Users
from polar_env.arrays import TINY
from polar_env.units import BITS_PER_NAT

LOGISTIC_WIDTH = 0.55
"""The softplus of this width is the mean of a kink under an error of unit deviation: √3/π."""
DEVIATIONS = 4.0
"""More harvest than this many deviations above the full level is worth nothing."""


def measure_doubt(setting: Setting, draw: Draw, beams: Beams, users: Users, power: Lanes) -> None:
    """Set each user's leak and headroom, and its kinks' widths, for the present beams.

    An error of variance v adds v·p_j to the mean power from beam j, and 2·v·p_j·A_kj to its variance.
    """
    count, scale = setting.users, beams.scale[0]
    for k in down(count):
        variance = TINY
        for j in across(count):
            variance += summed(squared(beams.amplitudes[k, j]) * beams.energies[j], j)
        leak = draw.error[k] * at_least(1.0 - scale * beams.energies[k] / power, 0.0)
        background = users.interference[k] + setting.noise + leak * power
        deviation = sqrt(2.0 * draw.error[k] * variance) * scale / (users.signal[k] + background)
        deviation = at_most(deviation, 1.0) + 1e-4
        users.leak[k], users.background[k], users.headroom[k] = leak, background, 1.0 + DEVIATIONS * deviation
        # The leak is a sum of K - 1 exponential terms.
        leaked = leak * power / (background + setting.decoder_noise)
        of_sinr = sqrt(deviation * deviation + leaked * (2.0 - leaked) / max(count - 1, 1))
        for kink in range(LEVELS):
            level = draw.levels[kink, k] + 1e-3
            users.widths[kink, k] = LOGISTIC_WIDTH * of_sinr * BITS_PER_NAT * level / (level + 1.0)
            users.widths[LEVELS + kink, k] = LOGISTIC_WIDTH * deviation * (draw.levels[LEVELS + kink, k] + 1e-3)
