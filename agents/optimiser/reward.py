"""The smoothed reward of what the users receive, with its derivatives."""

import math

from agents.optimiser.hinges import smooth_penalty
from agents.optimiser.lanes.notation import Index, Lanes, down, exp, summed
from agents.optimiser.objective import objective
from agents.optimiser.problem import HARVEST, RATE, Draw, Setting
from agents.optimiser.reception import Reception, bump, bump_slope, receive
from agents.optimiser.tables import Point, Users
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
    setting: Setting, draw: Draw, users: Users, point: Point, gradient: Point, smoothing: float, reward_size: float
) -> tuple[Lanes, Lanes]:
    """The smoothed reward, and its derivative in the logarithm of the beams' power.

    It fills in the users' gradients and curvatures, and the gradient in the slacks and the backoff.
    """
    power, width = transmit_power(setting, point), smoothing * reward_size / 3.0
    if setting.couples_users:
        for k in down(setting.users):
            got = reception_at(setting, draw, users, point, k, smoothing)
            users.rates[k], users.harvests[k] = got.rate, got.harvest
    value, by_power = objective(setting, draw, users, power, width)
    paid = by_beams = 0.0
    for k in down(setting.users):
        got = reception_at(setting, draw, users, point, k, smoothing)
        users.rates[k], users.harvests[k] = got.rate, got.harvest
        for_rate, rate_price, rate_curvature = smooth_penalty(draw, users, RATE, k, got.rate)
        for_harvest, harvest_price, harvest_curvature = smooth_penalty(draw, users, HARVEST, k, got.harvest)
        paid += summed(for_rate + for_harvest, k)
        rate_price, rate_curvature = rate_price + users.rate_gradient[k], rate_curvature + users.rate_curvature[k]
        harvest_price = harvest_price + users.harvest_gradient[k]

        split_gradient = rate_price * got.rate_by_split + harvest_price * got.harvest_by_split
        power_gradient = harvest_price * got.harvest_by_power + split_gradient * got.split_by_power
        signal_gradient = rate_price * got.rate_by_signal + power_gradient
        interference_gradient = rate_price * got.rate_by_interference + power_gradient
        users.signal_gradient[k], users.interference_gradient[k] = signal_gradient, interference_gradient
        users.interference_price[k] = -rate_price * got.rate_by_interference
        gradient.slacks[k] = split_gradient * got.split_by_slack * bump_slope(point.slacks[k])
        by_beams += summed(signal_gradient * users.signal[k] + interference_gradient * users.interference[k], k)

        through_split = got.rate_by_split * got.split_by_power
        by_signal, by_interference = got.rate_by_signal + through_split, got.rate_by_interference + through_split
        harvest_by_power = got.harvest_by_power + got.harvest_by_split * got.split_by_power
        shared_curvature = (
            abs(split_gradient) * got.split_curvature + harvest_curvature * harvest_by_power * harvest_by_power
        )
        users.signal_curvature[k] = (
            by_signal * by_signal * (abs(rate_price) / BITS_PER_NAT + rate_curvature) + shared_curvature
        )
        users.interference_curvature[k] = by_interference * by_interference * rate_curvature + shared_curvature
        split_by_variable = got.split_by_slack * bump_slope(point.slacks[k])
        rate_by_variable, harvest_by_variable = (
            got.rate_by_split * split_by_variable,
            got.harvest_by_split * split_by_variable,
        )
        users.slack_curvature[k] = (
            abs(harvest_price * got.harvest_by_split) * got.split_by_slack
            + abs(rate_price)
            + 0.5 * rate_curvature * rate_by_variable * rate_by_variable
            + 0.5 * harvest_curvature * harvest_by_variable * harvest_by_variable
        )
    if not setting.couples_users:
        value, by_power = objective(setting, draw, users, power, width)
    gradient.backoff[0] = -MOST_BACKOFF * bump_slope(point.backoff[0]) * (by_power + by_beams)
    return value - paid, by_beams
