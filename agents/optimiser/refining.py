"""Refining a round's starts in laps, with the kinks sharper on each, and keeping the best design."""

import math
from typing import Any, NamedTuple

from agents.optimiser.doubt import measure_doubt
from agents.optimiser.lanes.notation import (
    Lanes,
    across,
    at_least,
    best_lane,
    conj,
    down,
    highest,
    lane,
    rounded,
    squared,
    summed,
    where,
)
from agents.optimiser.lanes.products import product
from agents.optimiser.lap import realise, run_lap
from agents.optimiser.problem import HARVEST, RATE, Draw, Effort, Nodes, Setting
from agents.optimiser.reward import transmit_power
from agents.optimiser.settling import settle
from agents.optimiser.work import Work
from polar_env.arrays import TINY

FIRST_SMOOTHING, SHARPENING, LEAST_SMOOTHING = 0.12, 0.7, 0.01
"""A kink's width as a share of its level: on the first lap, its factor from lap to lap, and its least."""
MOMENTUM = 0.3
"""The share of a lap's gain that the laps after it may repeat."""
SNAPPING_LAPS = 6
LEAST_SIZE = 0.1
"""Of the reward, against which gains are measured."""
NOTHING = -1e300


class Answer(NamedTuple):
    """A draw's best design, in plain arrays."""

    beams: Any
    """[K, N], in units of the budget's root."""
    phases: Any
    tilts: Any
    splits: Any


def _keep(setting: Setting, work: Work, which: int, answer: Answer) -> None:
    """Write out one lane's design."""
    count, antennas, beams = setting.users, setting.antennas, work.beams
    for k in down(count):
        for j in across(count):
            beams.first_spare[j, k] = conj(beams.mixing[k, j])
    product(work.channel.ascent, beams.first_spare, work.channel.rows, count, count, antennas)
    energy = TINY
    for k in down(count):
        for n in across(antennas):
            energy += summed(summed(squared(work.channel.ascent[k, n]), n), k)
    norm = math.sqrt(lane(transmit_power(setting, work.point) / energy, which))
    for k in range(count):
        answer.splits[k] = lane(work.users.splits[k], which)
        for n in range(antennas):
            answer.beams[k, n] = norm * lane(conj(work.channel.ascent[k, n]), which)
    for node in range(antennas + count):
        answer.phases[node], answer.tilts[node] = (
            lane(work.point.phases[node], which),
            lane(work.point.tilts[node], which),
        )
        work.best_phases[node] = answer.phases[node]


def _snap(setting: Setting, work: Work, share: float) -> None:
    """Fix the phases that are within this share of half a step from the grid. The rest can make up for them."""
    for node in down(setting.antennas + setting.users):
        phase = work.point.phases[node]
        nearest = setting.grid_step * rounded(phase * (1.0 / setting.grid_step))
        fixed = (abs(nearest - phase) <= 0.501 * share * setting.grid_step) & (work.turns[node] > 0.0)
        work.point.phases[node], work.turns[node] = where(fixed, nearest, phase), where(fixed, 0.0, work.turns[node])


def size_of(value: Lanes, paid: Lanes) -> float:
    """The size of the leader's reward: its objective and its penalties, added."""
    return lane(abs(value) + paid, best_lane(value - paid)) + LEAST_SIZE


def refine(
    setting: Setting,
    nodes: Nodes,
    draw: Draw,
    effort: Effort,
    work: Work,
    answer: Answer,
    best: float,
    opened: Lanes,
    size: float,
    steps_left: float,
) -> tuple[Lanes, float, int]:
    """Run laps while some lane might still beat `best`. Return each lane's merit, the reward's size, and the steps.

    A design's merit is its reward, with a bonus if it pays no penalty.
    """
    point, users = work.point, work.users
    for node in down(setting.antennas + setting.users):
        work.turns[node] = nodes.turns[node]
    snapping = SNAPPING_LAPS if setting.grid_step else 0
    merits, smoothing, steps = NOTHING + 0.0 * point.backoff[0], FIRST_SMOOTHING, 0
    last, nearly = opened, False
    for lap in range(effort.most_laps + snapping):
        foretold, taken = run_lap(setting, nodes, draw, effort, work, smoothing, effort.tolerance * size)
        steps += taken
        if lap < snapping:
            _snap(setting, work, (lap + 1) / snapping)
            realise(setting, draw, point, work.channel, work.beams, users)
        else:
            smoothing = max(smoothing * SHARPENING, LEAST_SMOOTHING)
        for k in down(setting.users):
            users.heed[RATE, k], users.heed[HARVEST, k] = 1.0, 1.0
        if setting.uncertain:
            measure_doubt(setting, draw, work.beams, users, transmit_power(setting, point))
        value, paid = settle(setting, draw, users, point, True)
        if lap + 1 < snapping:
            continue
        bonus, size = setting.feasibility_bonus, size_of(value, paid)
        merit = at_least(value - paid + where(paid <= 1e-3 * bonus, bonus, 0.0), NOTHING)
        merits = at_least(merit, merits)
        if highest(merit) > best:
            best = highest(merit)
            _keep(setting, work, best_lane(merit), answer)
            # A best design that only just misses a level gets the laps to meet it, whatever they cost.
            nearly = 1e-3 * bonus < lane(paid, best_lane(merit)) < bonus
        foretold = at_least(foretold, value - paid)
        hoped = foretold + MOMENTUM * at_least(foretold - last, 0.0) + where(paid <= 10.0 * bonus, bonus, 0.0)
        hope, last = highest(at_least(hoped, NOTHING)), foretold
        if lap >= snapping and not nearly and (hope <= best + effort.tolerance * size or steps >= steps_left):
            break
    return merits, size, steps
