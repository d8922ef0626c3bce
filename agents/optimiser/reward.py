"""The smoothed reward of what the users receive, with its derivatives."""

import math

from agents.optimiser.kinks import smooth_penalty
from agents.optimiser.lanes.notation import Index, Lanes, down, exp, summed
from agents.optimiser.objective import objective
from agents.optimiser.problem import HARVEST, RATE, Draw, Setting
from agents.optimiser.reception import Reception, bump, bump_slope, receive
from agents.optimiser.workspace import Point, Users
from polar_env.compiling import inlined
from polar_env.model.objectives import LEAST_POWER_SHARE
from polar_env.units import BITS_PER_NAT

MOST_BACKOFF = -math.log(LEAST_POWER_SHARE)
CORNER = 0.003
"""The slack's least root, for each unit of smoothing. It rounds the corner where a user decodes nothing."""


def transmit_power(setting: Setting, point: Point) -> Lanes:
    backoff = point.backoff[0]
    return exp(-MOST_BACKOFF * bump(backoff)) if setting.scales_power else 1.0 + 0.0 * backoff


@inlined
def reception_at(setting: Setting, draw: Draw, users: Users, point: Point, k: Index, smoothing: float) -> Reception:
    least = (CORNER * smoothing) ** 2
    return receive(setting, draw, users, k, least + (1.0 - least) * bump(point.slacks[k]))


def smooth_reward(
    setting: Setting, draw: Draw, users: Users, point: Point, gradient: Point, smoothing: float
) -> tuple[Lanes, Lanes]:
    """The smoothed reward, and its derivative in the logarithm of the beams' power.

    It fills in the users' worths and bends, and the gradient in the slacks and the backoff.
    """
    power = transmit_power(setting, point)
    if setting.couples_users:
        for k in down(setting.users):
            got = reception_at(setting, draw, users, point, k, smoothing)
            users.rates[k], users.harvests[k] = got.rate, got.harvest
    value, by_power = objective(setting, draw, users, power, 3.0 * smoothing)
    paid = by_beams = by_leak = 0.0
    for k in down(setting.users):
        got = reception_at(setting, draw, users, point, k, smoothing)
        users.rates[k], users.harvests[k] = got.rate, got.harvest
        for_rate, rate_price, rate_bend = smooth_penalty(draw, users, RATE, k, got.rate)
        for_harvest, harvest_price, harvest_bend = smooth_penalty(draw, users, HARVEST, k, got.harvest)
        paid += summed(for_rate + for_harvest, k)
        rate_price, rate_bend = rate_price + users.rate_worth[k], rate_bend + users.rate_bend[k]
        harvest_price = harvest_price + users.harvest_worth[k]

        split_worth = rate_price * got.rate_by_split + harvest_price * got.harvest_by_split
        power_worth = harvest_price * got.harvest_by_power + split_worth * got.split_by_power
        signal_worth = rate_price * got.rate_by_signal + power_worth
        background_worth = rate_price * got.rate_by_background + power_worth
        users.signal_worth[k], users.background_worth[k] = signal_worth, background_worth
        users.harm[k] = -rate_price * got.rate_by_background
        gradient.slacks[k] = split_worth * got.split_by_slack * bump_slope(point.slacks[k])
        by_beams += summed(signal_worth * users.signal[k] + background_worth * users.interference[k], k)
        by_leak += summed(background_worth * users.leak[k] * power, k)

        through_split = got.rate_by_split * got.split_by_power
        by_signal, by_background = got.rate_by_signal + through_split, got.rate_by_background + through_split
        harvest_by_power = got.harvest_by_power + got.harvest_by_split * got.split_by_power
        shared_bend = abs(split_worth) * got.split_bend + harvest_bend * harvest_by_power * harvest_by_power
        users.signal_bend[k] = by_signal * by_signal * (abs(rate_price) / BITS_PER_NAT + rate_bend) + shared_bend
        users.background_bend[k] = by_background * by_background * rate_bend + shared_bend
        split_by_variable = got.split_by_slack * bump_slope(point.slacks[k])
        rate_by_variable, harvest_by_variable = (
            got.rate_by_split * split_by_variable,
            got.harvest_by_split * split_by_variable,
        )
        users.slack_bend[k] = (
            abs(harvest_price * got.harvest_by_split) * got.split_by_slack
            + abs(rate_price)
            + 0.5 * rate_bend * rate_by_variable * rate_by_variable
            + 0.5 * harvest_bend * harvest_by_variable * harvest_by_variable
        )
    if not setting.couples_users:
        value, by_power = objective(setting, draw, users, power, 3.0 * smoothing)
    gradient.backoff[0] = -MOST_BACKOFF * bump_slope(point.backoff[0]) * (by_power + by_beams + by_leak)
    return value - paid, by_beams
