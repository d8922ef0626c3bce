"""A round's starts: whom each nulls, feeds and gives up, its phases, and which of them each lane refines."""

import math
from typing import Any, NamedTuple

from agents.optimiser.beaming import deliver
from agents.optimiser.doubt import measure_doubt
from agents.optimiser.guide import (
    FAVOURED,
    HELD,
    INHERITS,
    LOOSE,
    MUTED,
    PROMISE,
    STARVED,
    Guide,
    advise,
    consensus,
    describe_design,
    describe_draw,
)
from agents.optimiser.lanes.notation import Lanes, Table, at_least, down, in_lanes, part, where
from agents.optimiser.opening import Steering, bound_and_invert, open_phases
from agents.optimiser.polarizing import align, polarize
from agents.optimiser.powering import LEAST_HELD, aim, essential, share_power
from agents.optimiser.problem import HARVEST, LEVELS, RATE, TOP, Draw, Effort, Nodes, Setting
from agents.optimiser.reward import transmit_power
from agents.optimiser.settling import settle
from agents.optimiser.work import Work
from polar_env.arrays import TINY

LOOSENESS, FAVOUR, NEGLECT = 1e3, 30.0, 0.01
FIRST_LOGIT = -2.0
OFFSET, KICK = 0, 1
"""The rows of `Dice.phases`."""


class Rule(NamedTuple):
    """What steers the search: a network's weights, or constants in the same form."""

    steering: Steering
    guide: Guide


class Dice(NamedTuple):
    """What sets the starts apart. Every draw shares it, so that an action depends on its own draw alone."""

    thresholds: Any
    """[rounds, CHOICES, K, lanes], logistic: a choice is made if its logit is above this."""
    whims: Any
    """[rounds, 3, 1, lanes]: features that differ from lane to lane."""
    phases: Any
    """[rounds, starts, 2, K, lanes]: the users' offsets in a fresh start, and in one from the best phases so far."""


def choose(setting: Setting, draw: Draw, work: Work, thresholds: Table, choices: Table) -> None:
    """Make a round's choices from the guide's advice, and reset the multipliers."""
    users, opening, advice = work.users, work.opening, work.thought.advice
    inherits = consensus(work.thought, INHERITS, setting.users) > thresholds[INHERITS, 0]
    per_cost = setting.sum_weight / (setting.fixed_cost + 0.3 * setting.cost_of_budget)
    for k in down(setting.users):
        for choice in range(INHERITS):
            choices[choice, k] = where(advice[choice, k] > thresholds[choice, k], 1.0, 0.0)
        choices[INHERITS, k] = where(inherits, 1.0, 0.0)
        users.heed[RATE, k], users.heed[HARVEST, k] = 1.0 - choices[MUTED, k], 1.0 - choices[STARVED, k]
        opening.looseness[k] = 1.0 + LOOSENESS * choices[LOOSE, k]
        worth = draw.rate_worth[k] * (per_cost + setting.least_weight / setting.users) + draw.prices[1, k]
        lower = draw.levels[LEVELS, k] / (draw.levels[TOP, k] + TINY)
        held = essential(draw, k) * where(choices[HELD, k] > 0.0, 1.0, LEAST_HELD)
        opening.worths[k], opening.least_held[k] = worth, at_least(lower, held)
        favour = where(choices[MUTED, k] > 0.0, NEGLECT, where(choices[FAVOURED, k] > 0.0, FAVOUR, 1.0))
        opening.favour[k] = (worth + 1e-3) * favour
        users.least_logits[k] = -math.log(setting.users)
        for kink in range(2 * LEVELS):
            users.logits[kink, k] = 0.0 if setting.uncertain else FIRST_LOGIT


def first_design(setting: Setting, draw: Draw, work: Work) -> tuple[Lanes, Lanes]:
    """Turn an opened start into a settled point. Return its objective and its penalties.

    These are reckoned on the interference that the floors were set for. They then foretell the refined reward much
    better than the true ones, which pay in full for every floor that is slightly off.
    """
    point, beams, users = work.point, work.beams, work.users
    bound_and_invert(setting, work.channel, beams)
    share_power(setting, draw, beams, users, work.opening)
    power = share_power(setting, draw, beams, users, work.opening)
    aim(setting, point, beams, work.opening, power)
    for k in down(setting.users):
        users.rate_worth[k], users.harvest_worth[k] = work.opening.worths[k], 0.0
        users.leak[k], users.headroom[k], point.slacks[k] = 0.0, 1.0, 0.0
    if setting.uncertain:
        deliver(setting, point, beams, users, power)
        measure_doubt(setting, draw, beams, users, power)
    else:
        beams.scale[0] = 1.0
        for k in down(setting.users):
            beams.energies[k] = work.opening.powers[k]
    for _ in range(1 + (setting.callback != 0)):  # A user's own objective tells its worths at the first.
        value, paid = settle(setting, draw, users, point, False)
    return value, paid


def first_phases(setting: Setting, nodes: Nodes, draw: Draw, work: Work, offsets: Table, inherits: Lanes) -> None:
    """Aligned phases, or in the lanes that inherit, the best so far with some users turned."""
    phases, antennas = work.point.phases, setting.antennas
    of_users, best_of_users = part(phases, antennas, setting.users), part(work.best_phases, antennas, setting.users)
    turns = part(nodes.turns, antennas, setting.users)
    for k in down(setting.users):
        of_users[k] = offsets[OFFSET, k]
    align(setting, nodes, draw, work.point, work.channel)
    for n in down(antennas):
        phases[n] = where(inherits > 0.0, work.best_phases[n], phases[n])
    for k in down(setting.users):
        of_users[k] = where(inherits > 0.0, best_of_users[k] + turns[k] * offsets[KICK, k], of_users[k])


def promise_unit(value: Lanes, paid: Lanes) -> Lanes:
    """What an opened start has to gain: its penalties, and a little of its objective."""
    return paid + 0.1 * abs(value)


def _swap_kept(setting: Setting, work: Work, keep: Lanes, restore: bool) -> None:
    """Keep the present start in these lanes, or else bring the kept one back."""
    kept, phases, opening = work.kept, work.point.phases, work.opening
    for node in down(setting.antennas + setting.users):
        work.kept_phases[node] = where(keep, phases[node], work.kept_phases[node])
        if restore:
            phases[node] = work.kept_phases[node]
    for k in down(setting.users):
        present = (
            work.beams.loading[k],
            opening.shares[k],
            opening.powers[k],
            opening.held[RATE, k],
            opening.held[HARVEST, k],
        )
        for row in range(len(present)):
            kept[row, k] = where(keep, present[row], kept[row, k])
        if restore:
            work.beams.loading[k], opening.shares[k], opening.powers[k] = kept[0, k], kept[1, k], kept[2, k]
            opening.held[RATE, k], opening.held[HARVEST, k] = kept[3, k], kept[4, k]


def open_starts(
    setting: Setting,
    nodes: Nodes,
    draw: Draw,
    rule: Rule,
    effort: Effort,
    work: Work,
    offsets: Any,
    inherits: Lanes,
    features: Table,
    overlaps: Table,
) -> tuple[Lanes, Lanes]:
    """Open each lane's starts, and leave its most promising one settled. Return its objective and its penalties."""
    best = -1e300 + 0.0 * inherits
    value = paid = best
    for start in range(effort.starts + (effort.starts > 1)):
        if start < effort.starts:
            first_phases(setting, nodes, draw, work, in_lanes(offsets[start]), inherits)
            open_phases(
                setting, nodes, draw, work.point, work.channel, work.beams, work.users, work.opening, rule.steering
            )
        value, paid = first_design(setting, draw, work)
        if effort.starts > 1:
            describe_draw(setting, draw, work.channel, features, overlaps)
            describe_design(setting, draw, work.beams, work.users, features, True)
        if effort.starts > 1 and start < effort.starts:
            advise(rule.guide, work.thought, features, overlaps, setting.users)
            promise = value - paid + consensus(work.thought, PROMISE, setting.users) * promise_unit(value, paid)
            _swap_kept(setting, work, promise > best, start == effort.starts - 1)
            best = at_least(promise, best)
            if start == effort.starts - 1:
                polarize(setting, draw, work.point, work.channel)
    deliver(setting, work.point, work.beams, work.users, transmit_power(setting, work.point))
    return value, paid
