"""Greedy user selection: whom a start serves, when a user may cost the others more than it brings.

Users are added one at a time, for as long as that raises the value of the rates that MMSE beams of equal power would
give. Γ + D is swept on each user that is added. A served user's diagonal entry is then -[(Γ_S + D_S)⁻¹]_kk, which gives
its SINR, and any other's is the gain that it would have if it were added.
"""

from agents.optimiser.lanes.notation import (
    Index,
    Lanes,
    Table,
    across,
    at_least,
    at_most,
    conj,
    down,
    highest,
    least,
    log,
    same,
    squared,
    summed,
    where,
)
from agents.optimiser.power_allocation import usual_weight
from agents.optimiser.problem import OTHER, Draw, Setting
from agents.optimiser.workspace import Workspace
from polar_env.arrays import TINY
from polar_env.compiling import inlined
from polar_env.units import BITS_PER_NAT

_NEVER = 1e300


@inlined
def _value(
    setting: Setting, draw: Draw, work: Workspace, k: Index, inverse: Lanes, served: int, urgency: Lanes
) -> Lanes:
    """What user k's rate is worth, given its entry of (Γ_S + D_S)⁻¹ and the number of users that share the power."""
    per_user, error = min(setting.users, setting.antennas) / served, draw.error[OTHER, k]
    sinr = at_least(1.0 / (work.beams.loading[k] * inverse) - 1.0, 0.0) * per_user
    sinr = sinr * (1.0 + error) / (1.0 + error * (1.0 - 1.0 / served))  # Its own beam's error does not interfere.
    loss = setting.csi_uncertainty
    rate = BITS_PER_NAT * log(1.0 + (1.0 - loss) * sinr / (1.0 + loss * (setting.users - 1) * sinr))
    return usual_weight(setting, draw, k) * rate + urgency * draw.prices[0, k] * at_most(rate, draw.levels[0, k])


def select_users(setting: Setting, draw: Draw, work: Workspace, factors: Table, urgency: Lanes) -> None:
    """Fill `initial.service` with 1 or 0. `factors` [K] scale the users' values, so that starts choose differently."""
    count, swept, served, losses = setting.users, work.beams.inverse, work.initial.service, work.initial.spare
    gram, loading, column, chosen = work.channel.gram, work.beams.loading, work.beams.spare_column, work.initial.floors
    for k in down(count):
        loading[k] = min(count, setting.antennas) * (1.0 + draw.error[OTHER, k]) + 1e-12 * gram[k, k].real
        served[k] = 0.0
        for j in across(count):
            swept[k, j] = gram[k, j] + where(same(k, j, gram[k, j].real), loading[k], 0.0)
    present = _NEVER + 0.0 * loading[0]
    for size in range(1, count + 1):
        lowest = _NEVER + 0.0 * present
        for j in across(count):
            per_gain = 1.0 / at_least(swept[j, j].real, loading[j])
            value = factors[j, 0] * _value(setting, draw, work, j, per_gain, size, urgency)
            for k in down(count):
                inverse = abs(swept[k, k].real) + squared(swept[k, j]) * per_gain
                value += summed(served[k] * factors[k, 0] * _value(setting, draw, work, k, inverse, size, urgency), k)
            losses[j] = where(served[j] > 0.0, _NEVER, -value)
            lowest = at_most(lowest, least(losses[j], j))
        adds = where(lowest <= present, 1.0, 0.0)
        if highest(adds) == 0.0:
            return
        present = where(adds > 0.0, lowest, -_NEVER)
        first = _NEVER + 0.0 * present  # Of users that tie.
        for j in across(count):
            first = at_most(first, least(where(losses[j] <= lowest, factors[j, 0], _NEVER), j))
        pivot = TINY
        for j in across(count):
            chosen[j] = where((losses[j] <= lowest) & (factors[j, 0] <= first), adds, 0.0)
            pivot += summed(chosen[j] * at_least(swept[j, j].real, loading[j]), j)
        for k in down(count):
            entry = 0j
            for j in across(count):
                entry += summed(chosen[j] * swept[k, j], j)
            # With -1 in the pivot's place, one update sweeps its row and column too.
            column[k] = (1.0 - chosen[k]) * entry - chosen[k]
            served[k] = served[k] + chosen[k]
        for k in down(count):
            for j in across(count):
                kept = (1.0 - chosen[k]) * (1.0 - chosen[j])
                swept[k, j] = kept * swept[k, j] - column[k] * conj(column[j]) * (1.0 / pivot)
