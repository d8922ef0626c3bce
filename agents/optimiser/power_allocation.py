"""A start's first powers: each user's floor, the least that meets its levels, and a share of what is left."""

from agents.optimiser.lanes.notation import (
    Index,
    Lanes,
    Table,
    across,
    at_least,
    at_most,
    clip,
    down,
    exp,
    log,
    same,
    sqrt,
    squared,
    summed,
    where,
)
from agents.optimiser.precoding import column_energy
from agents.optimiser.problem import HARVEST, LEVELS, OTHER, RATE, TOP, Draw, Setting
from agents.optimiser.reception import bump_inverse, sinr_terms
from agents.optimiser.reward import MOST_BACKOFF
from agents.optimiser.tables import NO_SERVICE, Beams, Initialisation, Point, Users
from polar_env.arrays import TINY
from polar_env.units import BITS_PER_NAT

LEAST_SPARE = 0.003
LEAST_SPLIT = 0.001
LEAST_HELD = 0.01
LOADING_RATE, SHARE_RATE, RATE_FLOOR_RATE, HARVEST_FLOOR_RATE = range(4)


def essential(draw: Draw, k: Index) -> Lanes:
    """The part of the top level of harvest that counts as a need: the threshold, or the lower level if that is more."""
    return at_most(at_least(draw.levels[LEVELS, k], 1.0) / (draw.levels[TOP, k] + TINY), 1.0)


def usual_weight(setting: Setting, draw: Draw, k: Index) -> Lanes:
    """About what a unit of this user's rate is worth, above its lower level."""
    per_cost = setting.sum_weight / (setting.fixed_cost + 0.3 * setting.cost_of_budget)
    return draw.rate_weight[k] * (per_cost + setting.least_weight / setting.users) + draw.prices[1, k]


def _least_signal(setting: Setting, interference_noise: Lanes, sinr: Lanes, needed: Lanes) -> Lanes:
    """The least signal with which some split gives both this SINR and this much to the harvester.

    With g the SINR that δ asks for, S = g(B + σ²_id/ζ) and S + B = needed/(1 - ζ). Eliminating ζ leaves a quadratic.
    No power is kept for a SINR that δ puts out of reach.
    """
    room = 1.0 - setting.csi_uncertainty * (1.0 + (setting.users - 1) * sinr)
    asked = where(room > 0.0, sinr / at_least(room, 1e-6), 0.0)
    decoding = asked * setting.decoder_noise
    half = 0.5 * (decoding + needed - (1.0 + asked) * interference_noise)
    return asked * interference_noise + half + sqrt(half * half + decoding * (1.0 + asked) * interference_noise + TINY)


def share_power(setting: Setting, draw: Draw, beams: Beams, users: Users, initial: Initialisation) -> Lanes:
    """New powers for the beams of a diagonal T, given the interference of the last. Return the transmit power."""
    count, shares, floors = setting.users, TINY, 0.0
    for j in across(count):
        beams.energies[j] = column_energy(setting, beams, j)
        initial.spare[j] = initial.powers[j] / beams.energies[j]
        shares += summed(initial.shares[j], j)
    for k in down(count):
        crossed, loading, own = 0.0, beams.loading[k], beams.inverse[k, k].real
        for j in across(count):
            crossed += summed(where(same(k, j, own), 0.0, squared(beams.inverse[k, j]) * initial.spare[j]), j)
        interference_noise = crossed * loading * loading + setting.noise + draw.error[OTHER, k]
        passed = at_least(1.0 - loading * own, 1e-12)
        direct = passed * passed / beams.energies[k]
        rate = (
            at_most(draw.levels[0, k], 100.0)
            * users.active[RATE, k]
            * initial.held[RATE, k]
            * (2.0 if setting.switches_time else 1.0)
        )
        needed = draw.useful_input[k] * users.active[HARVEST, k] * initial.held[HARVEST, k]
        signal = _least_signal(setting, interference_noise, exp(rate / BITS_PER_NAT) - 1.0, needed)
        # No power is kept for a user whom even all of it would hardly help.
        at_stake = direct * (draw.prices[0, k] + draw.prices[TOP, k] * draw.harvest_yield[k])
        initial.floors[k] = where(
            initial.service[k] > NO_SERVICE, clip(signal / direct, 0.0, at_most(at_stake, 1.0)), 0.0
        )
        initial.gains[k] = passed / own
        users.signal[k], users.interference_noise[k] = direct, interference_noise
        floors += summed(initial.floors[k], k)
    power = 1.0 + 0.0 * floors
    if setting.scales_power:
        worthwhile = 0.3 * setting.fixed_cost / setting.cost_of_budget if setting.cost_of_budget else 0.0
        power = clip(1.05 * floors + worthwhile, 2e-4, 0.9)
    spare = at_least(power - floors, LEAST_SPARE * power)
    per_share, shrink = 1.0 / shares, power / (floors + spare)
    for k in down(count):
        initial.shares[k] = initial.shares[k] * per_share
        initial.powers[k] = (initial.floors[k] + spare * initial.shares[k]) * shrink
        users.signal[k] = users.signal[k] * initial.powers[k]
    return power


def _nudge(ratio: Lanes) -> Lanes:
    return clip(log(ratio + TINY), -1.0, 1.0)


def rebalance(
    setting: Setting,
    draw: Draw,
    gram: Table,
    beams: Beams,
    users: Users,
    initial: Initialisation,
    power: Lanes,
    rates: Table,
) -> None:
    """Move D, the shares and the floors toward an optimum.

    Let a be what a unit of signal is worth to a user and c what a unit of interference costs it, when its split just
    fills its harvest. At an optimum g/D = c/a, and a·g is the same for all users above their floors. A floor
    is lowered while the penalty that it avoids is less than what its power would earn elsewhere.
    """
    mean, noise = TINY, setting.decoder_noise
    for k in down(setting.users):
        signal, interference_noise, gain = users.signal[k], users.interference_noise[k], initial.gains[k]
        needed = draw.useful_input[k] * users.active[HARVEST, k] * initial.held[HARVEST, k]
        per_power = 1.0 / (signal + interference_noise)
        split = at_least(1.0 - needed * per_power, LEAST_SPLIT)
        useful, unwanted = sinr_terms(setting, users, k)
        floor = split * unwanted + noise
        denominator = floor * (floor + split * useful)
        # More power lets the split grow, which is worth no more than the harvest's penalty.
        dearest = (
            draw.prices[TOP, k] * draw.levels[TOP, k] / (BITS_PER_NAT * initial.favour[k] * draw.useful_input[k] + TINY)
        )
        through_split = at_most(useful * noise * per_power, dearest * denominator) * (1.0 - split)
        weight = split * (split * interference_noise + noise) * (1.0 - setting.csi_uncertainty) + through_split + TINY
        asked = at_least((split * split * useful - through_split) / (weight * initial.loading_factor[k]), 1e-3)
        now = 1.0 + gain / beams.loading[k]
        moved = now * exp(rates[LOADING_RATE] * clip(log((1.0 + asked) / now), -2.0, 5.0))
        beams.loading[k] = gain / at_least(moved - 1.0, 1e-3)
        initial.spare[k] = initial.favour[k] * gain * weight / denominator + TINY
        mean += summed(initial.shares[k] * initial.spare[k], k)
    price = mean + setting.saving_weight / (BITS_PER_NAT * power)
    for k in down(setting.users):
        initial.shares[k] = initial.shares[k] * exp(rates[SHARE_RATE] * _nudge(initial.spare[k] / mean))
        urgent = initial.spare[k] * (1.0 + draw.prices[0, k] / initial.favour[k])
        held = initial.held[RATE, k] * exp(rates[RATE_FLOOR_RATE] * _nudge(urgent / price))
        initial.held[RATE, k] = clip(held, LEAST_HELD, 1.0)
        stored = draw.prices[TOP, k] * draw.levels[TOP, k] * gram[k, k].real / (draw.useful_input[k] + TINY)
        held = initial.held[HARVEST, k] * exp(rates[HARVEST_FLOOR_RATE] * _nudge(stored / (BITS_PER_NAT * price)))
        initial.held[HARVEST, k] = clip(held, initial.least_held[k], 1.0)


def aim(setting: Setting, point: Point, beams: Beams, initial: Initialisation, power: Lanes) -> None:
    """Set T to the diagonal that gives the initialisation's powers, and the backoff to this transmit power."""
    point.backoff[0] = bump_inverse(log(power) * (-1.0 / MOST_BACKOFF)) if setting.scales_power else 0.0 * power
    for k in down(setting.users):
        target = sqrt(initial.powers[k] / beams.energies[k] + TINY)
        for j in across(setting.users):
            point.targets_real[k, j], point.targets_imag[k, j] = where(same(k, j, power), target, 0.0), 0.0
