"""When single precision is enough for the score.

Rounding moves a received amplitude by about 1e-8 of the most that the user could receive. A rate feels that
relative to the noise's amplitude, and a harvest relative to its threshold's, and the reward multiplies both by its
weights and penalties. Draws on which the product could come near 1e-3 are scored in double precision.
"""

import math

from polar_env.model.fields import ScenarioFields

AMPLIFICATION_LIMIT = 1.2e4
"""The most by which the reward may magnify a relative error in the amplitudes."""
AVERAGING_ANTENNAS = 16
"""With fewer antennas than this, their rounding errors average out less."""
PRICE_LIMIT = 2e3
"""The most for the weights and penalties summed over users, which magnify rounding even on a weak channel."""


def single_precision_limit(scenario: ScenarioFields, user_gain: float, pilot_cost_w: float) -> float:
    """The greatest Σ|G|² of a draw whose weighted sum-rate and penalties single precision gets within 1e-3."""
    per_bit = scenario.rate_weights.max() + scenario.rate_penalty
    if scenario.num_users * (per_bit + scenario.harvest_penalty) > PRICE_LIMIT:
        return -math.inf
    least_threshold_w = min((level_w for level_w in scenario.harvest_thresholds_w if level_w), default=math.inf)
    per_amplitude = per_bit / math.sqrt(scenario.noise_w + scenario.decoder_noise_w)
    per_amplitude += scenario.harvest_penalty * math.sqrt((1 + pilot_cost_w / least_threshold_w) / least_threshold_w)
    per_amplitude *= max(1, AVERAGING_ANTENNAS / scenario.num_antennas)
    return float((AMPLIFICATION_LIMIT / per_amplitude) ** 2 / (scenario.max_power_w * user_gain))
