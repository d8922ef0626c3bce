"""A start's first powers: each user's floor, the least that meets its levels, and a share of what is left."""

from agents.optimiser.beaming import column_energy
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
from agents.optimiser.problem import HARVEST, LEVELS, RATE, TOP, Draw, Setting
from agents.optimiser.reception import bump_inverse, useful_and_clutter
from agents.optimiser.reward import MOST_BACKOFF
from agents.optimiser.workspace import Beams, Opening, Point, Users
from polar_env.arrays import TINY
from polar_env.units import BITS_PER_NAT

LEAST_SPARE = 0.003
LEAST_SPLIT = 0.001
LEAST_HELD = 0.01
LOADING_RATE, SHARE_RATE, RATE_FLOOR_RATE, HARVEST_FLOOR_RATE = range(4)


def essential(draw: Draw, k: Index) -> Lanes:
    """The part of the top level of harvest that counts as a need: the threshold, or the lower level if that is more."""
    return at_most(at_least(draw.levels[LEVELS, k], 1.0) / (draw.levels[TOP, k] + TINY), 1.0)


def _least_signal(setting: Setting, background: Lanes, sinr: Lanes, needed: Lanes) -> Lanes:
    """The least signal with which some split gives both this SINR and this much to the harvester.

    With g the SINR that δ asks for, S = g(B + σ²_id/ζ) and S + B = needed/(1 - ζ). Eliminating ζ leaves a quadratic.
    No power is kept for a SINR that δ puts out of reach.
    """
    room = 1.0 - setting.csi_uncertainty * (1.0 + (setting.users - 1) * sinr)
    asked = where(room > 0.0, sinr / at_least(room, 1e-6), 0.0)
    decoding = asked * setting.decoder_noise
    half = 0.5 * (decoding + needed - (1.0 + asked) * background)
    return asked * background + half + sqrt(half * half + decoding * (1.0 + asked) * background + TINY)


def share_power(setting: Setting, draw: Draw, beams: Beams, users: Users, opening: Opening) -> Lanes:
    """New powers for the beams of a diagonal T, given the interference of the last. Return the transmit power."""
    count, shares, floors = setting.users, TINY, 0.0
    for j in across(count):
        beams.energies[j] = column_energy(setting, beams, j)
        opening.spare[j] = opening.powers[j] / beams.energies[j]
        shares += summed(opening.shares[j], j)
    for k in down(count):
        crossed, loading, own = 0.0, beams.loading[k], beams.inverse[k, k].real
        for j in across(count):
            crossed += summed(where(same(k, j, own), 0.0, squared(beams.inverse[k, j]) * opening.spare[j]), j)
        background = crossed * loading * loading + setting.noise + draw.error[k]
        passed = at_least(1.0 - loading * own, 1e-12)
        direct = passed * passed / beams.energies[k]
        rate = (
            at_most(draw.levels[0, k], 100.0)
            * users.heed[RATE, k]
            * opening.held[RATE, k]
            * (2.0 if setting.switches_time else 1.0)
        )
        needed = draw.needed_input[k] * users.heed[HARVEST, k] * opening.held[HARVEST, k]
        signal = _least_signal(setting, background, exp(rate / BITS_PER_NAT) - 1.0, needed)
        # No power is kept for a user whom even all of it would hardly help.
        at_stake = direct * (draw.prices[0, k] + draw.prices[TOP, k] * draw.harvest_yield[k])
        opening.floors[k] = clip(signal / direct, 0.0, at_most(at_stake, 1.0))
        opening.gains[k] = passed / own
        users.signal[k], users.background[k] = direct, background
        floors += summed(opening.floors[k], k)
    power = 1.0 + 0.0 * floors
    if setting.scales_power:
        worthwhile = 0.3 * setting.fixed_cost / setting.cost_of_budget if setting.cost_of_budget else 0.0
        power = clip(1.05 * floors + worthwhile, 2e-4, 0.9)
    spare = at_least(power - floors, LEAST_SPARE * power)
    per_share, shrink = 1.0 / shares, power / (floors + spare)
    for k in down(count):
        opening.shares[k] = opening.shares[k] * per_share
        opening.powers[k] = (opening.floors[k] + spare * opening.shares[k]) * shrink
        users.signal[k] = users.signal[k] * opening.powers[k]
    return power


def _nudge(ratio: Lanes) -> Lanes:
    return clip(log(ratio + TINY), -1.0, 1.0)


def rebalance(
    setting: Setting, draw: Draw, gram: Table, beams: Beams, users: Users, opening: Opening, power: Lanes, rates: Table
) -> None:
    """Move D, the shares and the floors toward an optimum.

    Let a be what a unit of signal is worth to a user and c what a unit of interference costs it, when its split just
    fills its harvest. At an optimum g/D = c/a, and a·g is the same for all users above their floors. A floor
    is lowered while the penalty that it avoids is less than what its power would earn elsewhere.
    """
    mean, noise = TINY, setting.decoder_noise
    for k in down(setting.users):
        signal, background, gain = users.signal[k], users.background[k], opening.gains[k]
        needed = draw.needed_input[k] * users.heed[HARVEST, k] * opening.held[HARVEST, k]
        per_power = 1.0 / (signal + background)
        split = at_least(1.0 - needed * per_power, LEAST_SPLIT)
        useful, clutter = useful_and_clutter(setting, users, k)
        floor = split * clutter + noise
        per_worth = floor * (floor + split * useful)
        # More power lets the split grow, which is worth no more than the harvest's penalty.
        dearest = (
            draw.prices[TOP, k] * draw.levels[TOP, k] / (BITS_PER_NAT * opening.favour[k] * draw.needed_input[k] + TINY)
        )
        through_split = at_most(useful * noise * per_power, dearest * per_worth) * (1.0 - split)
        worth = split * (split * background + noise) * (1.0 - setting.csi_uncertainty) + through_split + TINY
        asked = at_least((split * split * useful - through_split) / (worth * opening.looseness[k]), 1e-3)
        now = 1.0 + gain / beams.loading[k]
        moved = now * exp(rates[LOADING_RATE] * clip(log((1.0 + asked) / now), -2.0, 5.0))
        beams.loading[k] = gain / at_least(moved - 1.0, 1e-3)
        opening.spare[k] = opening.favour[k] * gain * worth / per_worth + TINY
        mean += summed(opening.shares[k] * opening.spare[k], k)
    price = mean + setting.saving_weight / (BITS_PER_NAT * power)
    for k in down(setting.users):
        opening.shares[k] = opening.shares[k] * exp(rates[SHARE_RATE] * _nudge(opening.spare[k] / mean))
        urgent = opening.spare[k] * (1.0 + draw.prices[0, k] / opening.favour[k])
        held = opening.held[RATE, k] * exp(rates[RATE_FLOOR_RATE] * _nudge(urgent / price))
        opening.held[RATE, k] = clip(held, LEAST_HELD, 1.0)
        stored = draw.prices[TOP, k] * draw.levels[TOP, k] * gram[k, k].real / (draw.needed_input[k] + TINY)
        held = opening.held[HARVEST, k] * exp(rates[HARVEST_FLOOR_RATE] * _nudge(stored / (BITS_PER_NAT * price)))
        opening.held[HARVEST, k] = clip(held, opening.least_held[k], 1.0)


def aim(setting: Setting, point: Point, beams: Beams, opening: Opening, power: Lanes) -> None:
    """Set T to the diagonal that gives the opening's powers, and the backoff to this transmit power."""
    point.backoff[0] = bump_inverse(log(power) * (-1.0 / MOST_BACKOFF)) if setting.scales_power else 0.0 * power
    for k in down(setting.users):
        target = sqrt(opening.powers[k] / beams.energies[k] + TINY)
        for j in across(setting.users):
            point.targets_real[k, j], point.targets_imag[k, j] = where(same(k, j, power), target, 0.0), 0.0
