"""The penalties: each is price·relu(level - x), for x a user's rate or harvest.

For L-BFGS, a hinge is smoothed to a softplus. Moving that sideways until its slope at the level is the constraint's
multiplier (the method of multipliers) makes the smooth optimum the true one, without making it sharp.
"""

from agents.optimiser.lanes.notation import Index, Lanes, at_least, clip, down, exp, log, summed, where
from agents.optimiser.problem import LEVELS, Draw, Setting
from agents.optimiser.tables import Users
from polar_env.compiling import inlined

MOST_LOGIT = 8.0
RATE_MARGIN, HARVEST_MARGIN = 0.1, 0.025
"""How far inside a level the aim is, in widths of its smoothed hinge."""


@inlined
def exact_penalty(draw: Draw, users: Users, side: int, k: Index, amount: Lanes) -> Lanes:
    """What a user pays for its rate or its harvest."""
    paid = 0.0 * amount
    for hinge in range(side * LEVELS, (side + 1) * LEVELS):
        paid = paid + draw.prices[hinge, k] * at_least(draw.levels[hinge, k] - amount, 0.0)
    return paid * users.active[side, k]


@inlined
def _excess(draw: Draw, users: Users, hinge: int, k: Index, amount: Lanes) -> Lanes:
    """The softplus's argument."""
    return users.logits[hinge, k] + (draw.levels[hinge, k] - amount) / users.widths[hinge, k]


@inlined
def _softplus(draw: Draw, users: Users, hinge: int, k: Index, amount: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """One smoothed hinge at a price of 1, how fast it falls, and how fast that slope falls."""
    excess, width = _excess(draw, users, hinge, k, amount), users.widths[hinge, k]
    small = exp(-abs(excess))
    nearer = 1.0 / (1.0 + small)
    paid, slope = width * (at_least(excess, 0.0) - log(nearer)), where(excess > 0.0, nearer, small * nearer)
    return paid, slope, small * nearer * nearer / width


@inlined
def smooth_penalty(draw: Draw, users: Users, side: int, k: Index, amount: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """What a user pays for its rate or its harvest, how fast that falls, and how fast that slope falls."""
    paid = slope = curvature = 0.0 * amount
    for hinge in range(side * LEVELS, (side + 1) * LEVELS):
        if draw.hinges[hinge]:
            price = draw.prices[hinge, k] * users.active[side, k]
            own_paid, own_slope, own_curvature = _softplus(draw, users, hinge, k, amount)
            paid, slope, curvature = (
                paid + price * own_paid,
                slope + price * own_slope,
                curvature + price * own_curvature,
            )
    return paid, slope, curvature


def update_multipliers(setting: Setting, draw: Draw, users: Users) -> Lanes:
    """Take each smoothed hinge's slope as its multiplier. Return what the smoothing takes off the Lagrangian.

    The Lagrangian prices each distance from a level at its multiplier, and so predicts the reward at convergence.
    """
    taken = 0.0 * users.rates[0]
    for k in down(setting.users):
        if setting.least_weight and not setting.uncertain:
            share = users.rate_gradient[k] * draw.rate_weight[k] / setting.least_weight
            users.least_logits[k] = log(share + 1e-4)
        for hinge in range(2 * LEVELS):
            if draw.hinges[hinge] and not setting.uncertain:
                amount = users.rates[k] if hinge < LEVELS else users.harvests[k]
                paid, slope, _ = _softplus(draw, users, hinge, k, amount)
                price = draw.prices[hinge, k] * users.active[hinge // LEVELS, k]
                taken = taken + summed(price * (paid - slope * (draw.levels[hinge, k] - amount)), k)
                margin = RATE_MARGIN if hinge < LEVELS else HARVEST_MARGIN
                users.logits[hinge, k] = clip(_excess(draw, users, hinge, k, amount), -MOST_LOGIT, MOST_LOGIT) + margin
    return taken
