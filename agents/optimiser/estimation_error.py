"""Planning for errors in the channel estimate. Every margin follows from the error's variance."""

from agents.optimiser.lanes.notation import Lanes, across, at_least, at_most, down, same, sqrt, squared, summed, where
from agents.optimiser.problem import LEVELS, OTHER, OWN, Draw, Setting
from agents.optimiser.tables import Beams, Users
from polar_env.arrays import TINY
from polar_env.units import BITS_PER_NAT

LOGISTIC_WIDTH = 0.55
"""The softplus of this width is the mean of a hinge under an error of unit deviation: √3/π."""
DEVIATIONS = 4.0
"""More harvest than this many deviations above the full level is worth nothing."""


def measure_spreads(setting: Setting, draw: Draw, beams: Beams, users: Users, power: Lanes) -> None:
    """Set each user's headroom, and its hinges' widths, for the present beams.

    An error of variance v along beam j adds 2·v·p_j·A_kj + (v·p_j)² to the variance of the power from beam j.
    """
    count, scale = setting.users, beams.scale[0]
    for k in down(count):
        error, own_error, variance = draw.error[OTHER, k], draw.error[OWN, k], TINY
        for j in across(count):
            met = where(same(k, j, scale), own_error + 0.0 * scale, error + 0.0 * scale)
            variance += summed(met * squared(beams.amplitudes[k, j]) * beams.energies[j], j)
        own, interference_noise = scale * beams.energies[k], users.interference_noise[k]
        deviation = sqrt(2.0 * variance * scale * scale + (own_error * own) * (own_error * own)) / (
            users.signal[k] + interference_noise
        )
        deviation = at_most(deviation, 1.0) + 1e-4
        users.headroom[k] = 1.0 + DEVIATIONS * deviation
        # What the other beams add through the error is a sum of K - 1 exponential terms.
        from_error = error * at_least(power - own, 0.0) / (interference_noise + setting.decoder_noise)
        of_sinr = sqrt(deviation * deviation + from_error * (2.0 - from_error) / max(count - 1, 1))
        decoded = users.signal[k] / (users.signal[k] + interference_noise + setting.decoder_noise)
        users.rate_spreads[k] = LOGISTIC_WIDTH * of_sinr * BITS_PER_NAT * decoded
        for hinge in range(LEVELS):
            level = draw.levels[hinge, k] + 1e-3
            users.widths[hinge, k] = LOGISTIC_WIDTH * of_sinr * BITS_PER_NAT * level / (level + 1.0)
            users.widths[LEVELS + hinge, k] = LOGISTIC_WIDTH * deviation * (draw.levels[LEVELS + hinge, k] + 1e-3)
