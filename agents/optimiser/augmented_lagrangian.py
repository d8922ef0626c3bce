"""Refining a round's starts by the method of multipliers, and keeping the best design."""

import math
from typing import Any, NamedTuple

from agents.optimiser.estimation_error import measure_spreads
from agents.optimiser.lanes.notation import (
    Lanes,
    across,
    at_least,
    best_lane,
    conj,
    down,
    highest,
    lane,
    squared,
    summed,
    where,
)
from agents.optimiser.lanes.products import product
from agents.optimiser.outer_iteration import forward, outer_iteration
from agents.optimiser.phase_update import nearest_on_grid
from agents.optimiser.problem import HARVEST, RATE, Draw, Effort, Nodes, Setting
from agents.optimiser.reward import transmit_power
from agents.optimiser.split_selection import select_splits
from agents.optimiser.workspace import Workspace
from polar_env.arrays import TINY

FIRST_SMOOTHING, SHARPENING, LEAST_SMOOTHING = 0.12, 0.7, 0.01
"""A hinge's width as a share of its level: at first, its factor in each outer iteration, and its least."""
MOMENTUM = 0.3
"""The share of an outer iteration's gain that later ones may repeat."""
ROUNDING_ITERATIONS = 6
LEAST_SIZE = 1e-9
"""Of the reward, against which gains are measured."""
MOST_BONUS = 0.004
"""Of the reward's size."""
MOST_ROUNDING = 1e-4
"""The share by which the beams' energy may exceed what the search took it to be."""
NOTHING = -1e300


class Answer(NamedTuple):
    """A draw's best design, in plain arrays."""

    beams: Any
    """[K, N], in units of the budget's root."""
    phases: Any
    tilts: Any
    splits: Any
    leaders: Any
    """[LANES]: the best merits that any starts reached, in order."""


def _form_beams(setting: Setting, work: Workspace) -> Lanes:
    """Leave the beams XᴴZ, conjugated, in `channel.ascent`. Return their energy."""
    count, antennas, beams = setting.users, setting.antennas, work.beams
    for k in down(count):
        for j in across(count):
            beams.first_spare[j, k] = conj(beams.mixing[k, j])
    product(work.channel.ascent, beams.first_spare, work.channel.rows, count, count, antennas)
    energy = TINY
    for k in down(count):
        for n in across(antennas):
            energy += summed(summed(squared(work.channel.ascent[k, n]), n), k)
    return energy


def _keep(setting: Setting, work: Workspace, energy: Lanes, which: int, answer: Answer) -> None:
    """Write out one lane's design, after `_form_beams`."""
    count, antennas = setting.users, setting.antennas
    norm = math.sqrt(lane(transmit_power(setting, work.point) / energy, which))
    for k in range(count):
        answer.splits[k] = lane(work.users.splits[k], which)
        work.best_service[k] = lane(work.initial.service[k], which)
        for n in range(antennas):
            answer.beams[k, n] = norm * lane(conj(work.channel.ascent[k, n]), which)
    for node in range(antennas + count):
        answer.phases[node], answer.tilts[node] = (
            lane(work.point.phases[node], which),
            lane(work.point.tilts[node], which),
        )
        work.best_phases[node] = answer.phases[node]


def _round_phases(setting: Setting, nodes: Nodes, work: Workspace, share: float) -> None:
    """Fix the phases that are within this share of half a step from the grid. The rest can make up for them."""
    for node in down(setting.antennas + setting.users):
        phase = work.point.phases[node]
        nearest = nearest_on_grid(nodes.grid_step[node], phase)
        fixed = (abs(nearest - phase) < 0.501 * share * nodes.grid_step[node]) & (work.turns[node] > 0.0)
        work.point.phases[node], work.turns[node] = where(fixed, nearest, phase), where(fixed, 0.0, work.turns[node])


def size_of(value: Lanes, paid: Lanes) -> float:
    """The size of the leader's reward: its objective and its penalties, added."""
    return lane(abs(value) + paid, best_lane(value - paid)) + LEAST_SIZE


def refine(
    setting: Setting,
    nodes: Nodes,
    draw: Draw,
    effort: Effort,
    work: Workspace,
    answer: Answer,
    best: float,
    initial_reward: Lanes,
    size: float,
    steps_left: float,
) -> tuple[Lanes, float, int]:
    """Iterate while some lane might beat `best`. Return each lane's merit, the reward's size, and the steps.

    A design's merit is its reward, with a bonus if it pays no penalty.
    """
    point, users = work.point, work.users
    rounding = ROUNDING_ITERATIONS if setting.on_grid else 0
    merits, smoothing, steps = NOTHING + 0.0 * point.backoff[0], FIRST_SMOOTHING, 0
    last, nearly, energy = initial_reward, False, 0.0 * merits
    for outer in range(effort.outer_iterations + rounding):
        predicted, taken = outer_iteration(setting, nodes, draw, effort, work, smoothing, size)
        steps += taken
        if draw.interrupted[0]:
            break
        if outer < rounding:
            _round_phases(setting, nodes, work, (outer + 1) / rounding)
            forward(setting, draw, point, work.channel, work.beams, users)
        else:
            smoothing = max(smoothing * SHARPENING, LEAST_SMOOTHING)
        for k in down(setting.users):
            users.active[RATE, k], users.active[HARVEST, k] = 1.0, 1.0
        if setting.uncertain:
            measure_spreads(setting, draw, work.beams, users, transmit_power(setting, point))
        value, paid = select_splits(setting, draw, users, point, True)
        if outer + 1 < rounding:
            continue
        size = size_of(value, paid)
        bonus = min(setting.feasibility_bonus, MOST_BONUS * size)
        merit = at_least(value - paid + where(paid <= 1e-3 * bonus, bonus, 0.0), NOTHING)
        if highest(merit) > best:
            # Where Γ is singular, Z can grow until its rounding passes for a gain. Such a lane is not believed.
            energy = _form_beams(setting, work)
            is_sound = energy * work.beams.scale[0] < (1.0 + MOST_ROUNDING) * transmit_power(setting, point)
            merit = where(is_sound, merit, NOTHING)
        merits = at_least(merit, merits)
        if highest(merit) > best:
            best = highest(merit)
            _keep(setting, work, energy, best_lane(merit), answer)
            # A best design that only just misses a level gets the iterations to meet it, whatever they cost.
            nearly = 1e-3 * bonus < lane(paid, best_lane(merit)) < bonus
        predicted = at_least(predicted, value - paid)
        hoped = predicted + MOMENTUM * at_least(predicted - last, 0.0) + where(paid <= 10.0 * bonus, bonus, 0.0)
        hope, last = highest(at_least(hoped, NOTHING)), predicted
        if outer >= rounding and not nearly and (hope <= best + effort.tolerance * size or steps >= steps_left):
            break
    return merits, size, steps
