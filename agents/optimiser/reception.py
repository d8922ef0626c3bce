"""One user's rate and harvest (Eqs. 8 to 11), and their derivatives.

The split is not a variable of its own. With h the split that just fills the harvest and s ≥ 0 a slack, it is the root
of ζ(ζ - h) = s(1 - h). So no split harvests more than is worth anything, and the reward has no hinge there.
"""

from typing import NamedTuple

from agents.optimiser.lanes.notation import Index, Lanes, at_most, clip, exp, log, looked_up, rounded, sqrt, where
from agents.optimiser.problem import HARVEST, TOP, Draw, Setting
from agents.optimiser.tables import Users
from polar_env.arrays import TINY
from polar_env.compiling import inlined
from polar_env.units import BITS_PER_NAT

MOST_DEMAND = 1e6


class Reception(NamedTuple):
    split: Lanes
    rate: Lanes
    harvest: Lanes
    rate_by_signal: Lanes
    rate_by_interference: Lanes
    rate_by_split: Lanes
    """These three each hold the other two variables still."""
    harvest_by_power: Lanes
    harvest_by_split: Lanes
    split_by_power: Lanes
    split_by_slack: Lanes
    split_curvature: Lanes
    """The split's second derivative in the received power."""


def bump(z: Lanes) -> Lanes:
    """A share from 0 at z = 0 to 1 at z = 2, and level at both: a bounded number as a free variable."""
    root = z / (1.0 + 0.25 * z * z)
    return root * root


def bump_slope(z: Lanes) -> Lanes:
    shrink = 1.0 / (1.0 + 0.25 * z * z)
    return 2.0 * z * (1.0 - 0.25 * z * z) * shrink * shrink * shrink


def bump_inverse(share: Lanes) -> Lanes:
    return 2.0 * sqrt(share) / (1.0 + sqrt(1.0 - share))


@inlined
def harvester(setting: Setting, draw: Draw, power: Lanes) -> tuple[Lanes, Lanes]:
    """The curve's output and its slope."""
    if not setting.curved:
        return power, 1.0 + 0.0 * power
    place = (log(power + TINY) - setting.curve_start) / setting.curve_step
    point = rounded(clip(place - 0.5, 0.0, setting.curve_points - 2.0))
    below = looked_up(draw.curve, point)
    rise = looked_up(draw.curve, point + 1.0) - below
    output = exp(below + rise * (place - point))
    return output, output * rise / (setting.curve_step * (power + TINY))


@inlined
def demand_of(setting: Setting, draw: Draw, users: Users, k: Index) -> tuple[Lanes, Lanes]:
    """The share of the power or the time that a full harvest takes, and how fast its logarithm falls with the power."""
    power = users.signal[k] + users.interference_noise[k]
    if setting.switches_time:
        output, slope = harvester(setting, draw, power)
        return draw.levels[TOP, k] / (draw.harvest_yield[k] * output + TINY), slope / (output + TINY)
    return draw.needed_input[k] / power, 1.0 / power


@inlined
def allowed(setting: Setting, users: Users, k: Index, demand: Lanes) -> Lanes:
    """1 - h: the most that the search lets the harvester take."""
    if setting.values_harvest:
        return MOST_DEMAND + 0.0 * demand
    return at_most(demand * users.active[HARVEST, k] * users.headroom[k], MOST_DEMAND)


def slack_for(split: Lanes, demand: Lanes) -> Lanes:
    """The slack that gives this split, or the nearest that there is."""
    return clip(split * (split - 1.0 + demand) / (demand + TINY), 0.0, 1.0)


@inlined
def sinr_terms(setting: Setting, users: Users, k: Index) -> tuple[Lanes, Lanes]:
    """The SINR's numerator and denominator before the split, after the loss ξ = δ·signal."""
    lost = setting.csi_uncertainty * users.signal[k]
    return users.signal[k] - lost, users.interference_noise[k] + (setting.users - 1) * lost


@inlined
def receive(setting: Setting, draw: Draw, users: Users, k: Index, slack: Lanes) -> Reception:
    power = users.signal[k] + users.interference_noise[k]
    demand, fall = demand_of(setting, draw, users, k)
    demand = allowed(setting, users, k, demand)
    fall = where(demand < MOST_DEMAND, fall, 0.0)
    filling = 1.0 - demand
    root = sqrt(filling * filling + 4.0 * slack * demand + TINY)
    split = where(filling > 0.0, 0.5 * (filling + root), 2.0 * slack * demand / (root + abs(filling)))
    rest = demand * (1.0 - slack) / (split + demand)
    per_root, filling_by_power = 1.0 / root, demand * fall

    useful, unwanted = sinr_terms(setting, users, k)
    whole = 1.0 + 0.0 * split
    of_power, of_time = (whole, split) if setting.switches_time else (split, whole)
    floor = of_power * unwanted + setting.decoder_noise
    per_floor, decoded = 1.0 / floor, of_power * useful
    capacity = BITS_PER_NAT * log(1.0 + decoded * per_floor)
    slope = of_time * BITS_PER_NAT * per_floor / (floor + decoded)
    kept = 1.0 - setting.csi_uncertainty
    if setting.switches_time:
        output, gain = harvester(setting, draw, power)
        harvest, rate_by_split, harvest_by_split = rest * output, capacity, -output
    else:
        harvest, gain = harvester(setting, draw, rest * power)
        rate_by_split, harvest_by_split = slope * useful * setting.decoder_noise, -gain * power
    return Reception(
        split,
        of_time * capacity,
        harvest * draw.harvest_yield[k],
        slope * of_power * (of_power * users.interference_noise[k] + setting.decoder_noise) * kept,
        -slope * of_power * decoded,
        rate_by_split,
        gain * rest * draw.harvest_yield[k],
        harvest_by_split * draw.harvest_yield[k],
        (split - slack) * per_root * filling_by_power,
        demand * per_root,
        2.0 * slack * (filling_by_power * per_root) * (filling_by_power * per_root) * per_root,
    )
