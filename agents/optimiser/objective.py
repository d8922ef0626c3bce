"""The objective and its derivatives, from its terms or from a user's own function."""

from agents.optimiser.lanes.notation import Lanes, at_most, call_back, down, exp, least, log, summed, where
from agents.optimiser.problem import Draw, Setting
from agents.optimiser.tables import Users
from polar_env.arrays import TINY
from polar_env.compiling import inlined

RATES, HARVESTS, TOTALS = 0, 1, 2
POWER, VALUE = 0, 1
"""The rows of `Draw.exchange`, and the columns of its last. The callback replaces each argument by its derivative."""
_NEVER = 1e30


@inlined
def objective(setting: Setting, draw: Draw, users: Users, power: Lanes, width: float) -> tuple[Lanes, Lanes]:
    """Its value and its derivative in log(power). The users' gradients are left in `users`.

    The least rate is smoothed over `width`, which is 0 for the true value.
    """
    if setting.callback:
        return _called(setting, draw, users, power)
    per_cost = 1.0 / (setting.fixed_cost + setting.cost_of_budget * power)
    value = 0.0
    for k in down(setting.users):
        weight = setting.sum_weight * per_cost * draw.rate_weight[k]
        users.rate_gradient[k], users.harvest_gradient[k], users.rate_curvature[k] = weight, 0.0, 0.0
        value += summed(weight * users.rates[k], k)
    by_power = -value * setting.cost_of_budget * power * per_cost - setting.saving_weight
    if setting.saving_weight:
        value -= setting.saving_weight * log(power)
    if setting.least_weight:
        value += setting.least_weight * _least_rate(setting, draw, users, width)
    return value, by_power


def _least_rate(setting: Setting, draw: Draw, users: Users, smoothing: float) -> Lanes:
    """-width·log Σ_k π_k·exp(-R_k / (w_k·width)), which meets the least R_k / w_k once the multipliers π are right."""
    lowest, spreads, counted = _NEVER, 0.0, TINY
    for k in down(setting.users):
        lowest = at_most(lowest, least(_weighted(draw, users, k), k))
        counts = where(draw.rate_weight[k] + 0.0 * users.rates[k] > 0.0, 1.0, 0.0)
        spreads += summed(counts * users.rate_spreads[k] / (draw.rate_weight[k] + TINY), k)
        counted += summed(counts, k)
    # Under an estimation error the mean of the least rate is smooth of itself.
    width, total = (spreads / counted if setting.uncertain else smoothing + 0.0 * counted) + 1e-15, TINY
    for k in down(setting.users):
        total += summed(exp(users.least_logits[k] + (lowest - _weighted(draw, users, k)) / width), k)
    for k in down(setting.users):
        share = exp(users.least_logits[k] + (lowest - _weighted(draw, users, k)) / width) / total
        per_rate = where(draw.rate_weight[k] + 0.0 * share > 0.0, 1.0 / (draw.rate_weight[k] + TINY), 0.0)
        users.rate_gradient[k] += setting.least_weight * share * per_rate
        users.rate_curvature[k] = setting.least_weight * share * (1.0 - share) * per_rate * per_rate / width
    return lowest - width * log(total)


def _weighted(draw: Draw, users: Users, k: int) -> Lanes:
    rate = users.rates[k]
    return where(draw.rate_weight[k] + 0.0 * rate > 0.0, rate / (draw.rate_weight[k] + TINY), _NEVER)


def _called(setting: Setting, draw: Draw, users: Users, power: Lanes) -> tuple[Lanes, Lanes]:
    for k in down(setting.users):
        draw.exchange[RATES, k], draw.exchange[HARVESTS, k] = users.rates[k], users.harvests[k]
    draw.exchange[TOTALS, POWER] = power
    call_back(setting.callback)
    for k in down(setting.users):
        users.rate_gradient[k], users.harvest_gradient[k] = draw.exchange[RATES, k], draw.exchange[HARVESTS, k]
        users.rate_curvature[k] = 0.0
    return draw.exchange[TOTALS, VALUE], draw.exchange[TOTALS, POWER] * power
