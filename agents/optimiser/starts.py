"""A round's starts: whom each nulls, feeds and gives up, its phases, and which of them each lane refines."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.optimiser.estimation_error import measure_spreads
from agents.optimiser.guide import (
    ADVICE,
    FAVOURED,
    FEATURES,
    HELD,
    IGNORES_HARVEST,
    IGNORES_RATE,
    INHERITS,
    PROMISE,
    UNPROTECTED,
    Guide,
    advise,
    consensus,
    describe_design,
    describe_draw,
)
from agents.optimiser.initialisation import CLOSING_STEPS, PhaseRule, bound_and_invert, initialise_phases
from agents.optimiser.lanes.notation import (
    Lanes,
    Table,
    at_least,
    at_most,
    down,
    highest,
    in_lanes,
    least,
    part,
    rounded,
    where,
)
from agents.optimiser.phase_update import align, effective_channel, nearest_on_grid
from agents.optimiser.power_allocation import LEAST_HELD, aim, essential, share_power, usual_weight
from agents.optimiser.precoding import received_powers
from agents.optimiser.problem import HARVEST, LEVELS, RATE, TOP, Draw, Effort, Nodes, Setting
from agents.optimiser.random_numbers import (
    FOLLOWS,
    HELD_SHARE,
    HOLDS_ANTENNAS,
    HOLDS_USERS,
    INTERCEPT,
    KICK,
    LEFT_OUT,
    OFFSET,
    SLOPE,
    UNIFORM,
    UNIFORM_PHASE,
    URGENCY,
)
from agents.optimiser.reward import transmit_power
from agents.optimiser.split_selection import select_splits
from agents.optimiser.tables import FULL_SERVICE, STEP_FEATURES, STEP_OUTPUTS
from agents.optimiser.user_selection import select_users
from agents.optimiser.workspace import Workspace
from polar_env.arrays import TINY
from polar_env.model.checks import checked

UNPROTECTED_LOADING, FAVOUR, NEGLECT = 1e3, 30.0, 0.01
FIRST_LOGIT = -2.0
MOVED_NODES = 1.5
"""The phases that a start from the best design moves along the grid, on average."""


class Rule(NamedTuple):
    """What steers the search: a network's weights, or constants in the same form."""

    phase_rule: PhaseRule
    guide: Guide

    def check(self) -> None:
        """Refuse arrays that do not fit together, since compiled code reads them unchecked."""
        steps, width, units = len(self.phase_rule.read), np.shape(self.phase_rule.write)[-1], len(self.guide.read)
        shapes = (
            *((steps, width, STEP_FEATURES), (STEP_OUTPUTS, width), (1,), (steps + CLOSING_STEPS, 4)),
            *((ADVICE, FEATURES), (units, FEATURES), (units, 3 * units), (ADVICE, units)),
        )
        for name, array, shape in zip(
            PhaseRule._fields + Guide._fields, self.phase_rule + self.guide, shapes, strict=True
        ):
            checked(f"the rule's {name}", array, shape, "f")


def choose(setting: Setting, work: Workspace, thresholds: Table, choices: Table) -> None:
    """Make a round's choices from the guide's advice."""
    inherits = consensus(work.activations, INHERITS, setting.users) > thresholds[INHERITS, 0]
    for k in down(setting.users):
        for choice in range(INHERITS):
            choices[choice, k] = where(work.activations.advice[choice, k] > thresholds[choice, k], 1.0, 0.0)
        choices[INHERITS, k] = where(inherits, 1.0, 0.0)


def choose_service(
    setting: Setting, draw: Draw, work: Workspace, factors: Table, variants: Table, inherits: Lanes
) -> None:
    """Some starts select whom to serve, and more do once the best design leaves someone out.

    The others serve everyone or, if they begin from the best design, whom that does.
    """
    service, left_out = work.initial.service, variants[LEFT_OUT, 0]
    for k in down(setting.users):
        left_out = at_most(left_out, least(where(variants[FOLLOWS, 0] > 0.0, work.best_service[k], FULL_SERVICE), k))
    if highest(FULL_SERVICE - left_out) > 0.0:
        select_users(setting, draw, work, factors, variants[URGENCY, 0])
    for k in down(setting.users):
        usual = where(inherits > 0.0, work.best_service[k], FULL_SERVICE)
        service[k] = where(left_out < FULL_SERVICE, at_least(service[k], left_out), usual)


def follow_choices(setting: Setting, draw: Draw, work: Workspace, choices: Table) -> None:
    """Set up the initialisation for the round's choices, and reset the multipliers."""
    users, initial = work.users, work.initial
    for k in down(setting.users):
        users.active[RATE, k], users.active[HARVEST, k] = (
            1.0 - choices[IGNORES_RATE, k],
            1.0 - choices[IGNORES_HARVEST, k],
        )
        left_out = where(initial.service[k] < FULL_SERVICE, 1.0, 0.0)
        initial.loading_factor[k] = 1.0 + UNPROTECTED_LOADING * at_least(choices[UNPROTECTED, k], left_out)
        lower = draw.levels[LEVELS, k] / (draw.levels[TOP, k] + TINY)
        held = essential(draw, k) * where(choices[HELD, k] > 0.0, 1.0, LEAST_HELD)
        initial.least_held[k] = at_least(lower, held)
        favour = where(
            choices[IGNORES_RATE, k] + left_out > 0.0, NEGLECT, where(choices[FAVOURED, k] > 0.0, FAVOUR, 1.0)
        )
        initial.favour[k] = (usual_weight(setting, draw, k) + 1e-3) * favour
        users.least_logits[k] = -math.log(setting.users)
        for hinge in range(2 * LEVELS):
            users.logits[hinge, k] = 0.0 if setting.uncertain else FIRST_LOGIT


def first_design(setting: Setting, draw: Draw, work: Workspace) -> tuple[Lanes, Lanes]:
    """Give an initialised start its beams and splits. Return its objective and its penalties.

    These are reckoned on the interference that the floors were set for. They then predict the refined reward much
    better than the true ones, which pay in full for every floor that is slightly off.
    """
    point, beams, users = work.point, work.beams, work.users
    bound_and_invert(setting, work.channel, beams, work.initial)
    share_power(setting, draw, beams, users, work.initial)
    power = share_power(setting, draw, beams, users, work.initial)
    aim(setting, point, beams, work.initial, power)
    for k in down(setting.users):
        users.rate_gradient[k], users.harvest_gradient[k] = usual_weight(setting, draw, k), 0.0
        users.rate_spreads[k], users.headroom[k], point.slacks[k] = 0.0, 1.0, 0.0
    if setting.uncertain:
        received_powers(setting, draw, point, beams, users, power)
        measure_spreads(setting, draw, beams, users, power)
    else:
        beams.scale[0] = 1.0
        for k in down(setting.users):
            beams.energies[k] = work.initial.powers[k]
    for _ in range(1 + (setting.callback != 0)):  # A user's own objective tells its gradients at the first.
        value, paid = select_splits(setting, draw, users, point, False)
    return value, paid


def _hold_best_phases(setting: Setting, nodes: Nodes, work: Workspace, variants: Table, inherits: Lanes) -> None:
    """Rounding a continuous optimum misses much on a coarse grid. So hold most of the best phases, and move a few."""
    count, holds = setting.antennas + setting.users, variants[HELD_SHARE, 0] * inherits > 0.0
    for node in down(count):
        spot = variants[SLOPE, 0] * (nodes.number[node] * nodes.number[node]) + variants[INTERCEPT, 0]
        spot = 2.0 * (spot - rounded(spot))  # As good as uniform on [-1, 1], with no table as long as the array.
        step = where(spot > 0.0, 1.0, -1.0) * nodes.grid_step[node]
        phase = work.best_phases[node] + where(abs(spot) < MOVED_NODES / count, step, 0.0)
        work.point.phases[node] = where(holds, phase, work.point.phases[node])
        held = holds & (abs(spot * step) < variants[HELD_SHARE, 0] * nodes.grid_step[node])
        work.turns[node] = where(held, 0.0, work.turns[node])


def first_phases(
    setting: Setting, nodes: Nodes, draw: Draw, work: Workspace, offsets: Table, variants: Table, inherits: Lanes
) -> None:
    """Aligned or uniform phases, or in the lanes that inherit, the best so far with some users turned."""
    phases, antennas = work.point.phases, setting.antennas
    of_users, best_of_users = part(phases, antennas, setting.users), part(work.best_phases, antennas, setting.users)
    turns = part(nodes.turns, antennas, setting.users)
    for k in down(setting.users):
        of_users[k] = offsets[OFFSET, k]
    for node in down(antennas + setting.users):
        holds = (
            variants[HOLDS_ANTENNAS, 0] * (1.0 - nodes.is_user[node]) + variants[HOLDS_USERS, 0] * nodes.is_user[node]
        )
        work.turns[node] = where(holds * (1.0 - inherits) * nodes.grid_step[node] > 0.0, 0.0, nodes.turns[node])
    align(setting, nodes, work.turns, draw, work.point, work.channel)
    for node in down(antennas + setting.users):
        uniform = variants[UNIFORM_PHASE, 0] * (2.0 * nodes.is_user[node] - 1.0)
        if setting.on_grid:
            uniform = nearest_on_grid(nodes.grid_step[node], uniform)
        phases[node] = where(variants[UNIFORM, 0] * nodes.turns[node] > 0.0, uniform, phases[node])
    for n in down(antennas):
        phases[n] = where(inherits > 0.0, work.best_phases[n], phases[n])
    for k in down(setting.users):
        of_users[k] = where(inherits > 0.0, best_of_users[k] + turns[k] * offsets[KICK, k], of_users[k])
    if setting.on_grid:
        _hold_best_phases(setting, nodes, work, variants, inherits)


def promise_unit(value: Lanes, paid: Lanes) -> Lanes:
    """What an initialised start has to gain: its penalties, and a little of its objective."""
    return paid + 0.1 * abs(value)


def _swap_kept(setting: Setting, work: Workspace, keep: Lanes, restore: bool) -> None:
    """Keep the present start in these lanes, or else bring the kept one back."""
    kept, phases, initial = work.kept, work.point.phases, work.initial
    for node in down(setting.antennas + setting.users):
        work.kept_phases[node] = where(keep, phases[node], work.kept_phases[node])
        if restore:
            phases[node] = work.kept_phases[node]
    for k in down(setting.users):
        present = (
            work.beams.loading[k],
            initial.shares[k],
            initial.powers[k],
            initial.held[RATE, k],
            initial.held[HARVEST, k],
        )
        for row in range(len(present)):
            kept[row, k] = where(keep, present[row], kept[row, k])
        if restore:
            work.beams.loading[k], initial.shares[k], initial.powers[k] = kept[0, k], kept[1, k], kept[2, k]
            initial.held[RATE, k], initial.held[HARVEST, k] = kept[3, k], kept[4, k]


def initialise_starts(
    setting: Setting,
    nodes: Nodes,
    draw: Draw,
    rule: Rule,
    effort: Effort,
    work: Workspace,
    offsets: Any,
    variants: Table,
    inherits: Lanes,
    features: Table,
    overlaps: Table,
) -> tuple[Lanes, Lanes]:
    """Initialise each lane's starts, and keep its most promising one. Return its objective and its penalties."""
    best = -1e300 + 0.0 * inherits
    value = paid = best
    for start in range(effort.starts + (effort.starts > 1)):
        if start < effort.starts:
            first_phases(setting, nodes, draw, work, in_lanes(offsets[start]), variants, inherits)
            initialise_phases(
                setting,
                nodes,
                work.turns,
                draw,
                work.point,
                work.channel,
                work.beams,
                work.users,
                work.initial,
                rule.phase_rule,
            )
        value, paid = first_design(setting, draw, work)
        if effort.starts > 1:
            describe_draw(setting, draw, work.channel, features, overlaps)
            describe_design(setting, draw, work.beams, work.users, features, True)
        if effort.starts > 1 and start < effort.starts:
            advise(rule.guide, work.activations, features, overlaps, setting.users)
            promise = value - paid + consensus(work.activations, PROMISE, setting.users) * promise_unit(value, paid)
            _swap_kept(setting, work, promise > best, start == effort.starts - 1)
            best = at_least(promise, best)
            if start == effort.starts - 1:
                effective_channel(setting, draw, work.point, work.channel)
    received_powers(setting, draw, work.point, work.beams, work.users, transmit_power(setting, work.point))
    return value, paid
