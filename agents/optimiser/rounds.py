"""The search of one draw: rounds of starts, for as long as the guide expects another to be worth its time."""

import math
from typing import Any, NamedTuple

from agents.optimiser.guide import (
    BEHIND,
    INHERITS,
    IS_FIRST,
    IS_OPENED,
    REGRET,
    ROUNDS,
    RUNNER_UP,
    SPREAD,
    WHIM,
    advise,
    consensus,
    describe_design,
    describe_draw,
)
from agents.optimiser.lanes.notation import (
    LANES,
    Lanes,
    Table,
    arena_in,
    average,
    clip,
    down,
    in_lanes,
    lane,
    log,
    shared,
)
from agents.optimiser.polarizing import polarize
from agents.optimiser.problem import Draw, Effort, Nodes, Setting
from agents.optimiser.refining import NOTHING, Answer, refine, size_of
from agents.optimiser.starting import Dice, Rule, choose, first_phases, open_starts
from agents.optimiser.work import Work, new_work

BEFORE, OPENED = 0, 1
"""The two moments of a round at which the guide is asked."""
OPENED_VALUE, OPENED_PAID, MERIT, SIZE, STEPS = range(5)
RESULTS = 5
LEAST_GAP = 1e-5


class Trace(NamedTuple):
    """What the guide saw and what followed, [draws, rounds, ...]. A shorter axis reuses its last entry."""

    features: Any
    """[2, FEATURES, K, lanes]."""
    overlaps: Any
    """[2, K, K, lanes]."""
    choices: Any
    """[CHOICES, K, lanes]."""
    results: Any
    """[RESULTS, 1, lanes]."""


class Batch(NamedTuple):
    """The arrays behind each `Draw`. Those with one row serve every draw."""

    ports: Any
    """[draws, 4, K, N]."""
    errors: Any
    worths: Any
    needed_inputs: Any
    levels: Any
    prices: Any
    yields: Any
    kinks: Any
    curve: Any
    exchange: Any


def _row(array: Any, index: int) -> Any:
    return array[min(index, len(array) - 1)]


def draw_of(batch: Batch, index: int) -> Draw:
    ports = batch.ports[index]
    return Draw(
        shared(ports[0]),
        shared(ports[1]),
        shared(ports[2]),
        shared(ports[3]),
        shared(_row(batch.errors, index)),
        shared(_row(batch.worths, index)),
        shared(_row(batch.needed_inputs, index)),
        shared(batch.yields),
        shared(_row(batch.levels, index)),
        shared(_row(batch.prices, index)),
        shared(_row(batch.kinks, index)),
        shared(batch.curve),
        in_lanes(batch.exchange),
    )


def nodes_of(table: Any) -> Nodes:
    return Nodes(shared(table[0]), shared(table[1]), shared(table[2]), shared(table[3]), shared(table[4]))


def _gap_level(gap: Lanes, size: float) -> Lanes:
    return 0.25 * log(clip(gap / size, LEAST_GAP, 0.1) * 1e3)


def _describe_progress(
    users: int, features: Table, moment: int, whims: Table, done: int, leaders: Any, merits: Lanes, size: float
) -> None:
    known = 1.0 * (done > 0 and moment == BEFORE)
    for k in down(users):
        features[IS_OPENED, k], features[IS_FIRST, k] = 1.0 * (moment == OPENED), 1.0 * (done == 0)
        features[ROUNDS, k] = 0.5 * math.log(max(done, 1))
        features[RUNNER_UP, k] = known * _gap_level(leaders[0] - leaders[1], size)
        features[SPREAD, k] = known * _gap_level(leaders[0] - leaders[LANES - 1], size)
        features[BEHIND, k] = known * _gap_level(leaders[0] - merits, size)
        for whim in range(3):
            features[WHIM + whim, k] = whims[whim, 0]


def _rank(leaders: Any, merits: Lanes) -> None:
    """Keep the best merits so far, in order."""
    for which in range(LANES):
        merit = lane(merits, which)
        for place in range(LANES):
            leaders[place], merit = max(leaders[place], merit), min(leaders[place], merit)


def _search(
    setting: Setting,
    nodes: Nodes,
    draw: Draw,
    rule: Rule,
    effort: Effort,
    dice: Dice,
    work: Work,
    trace: Trace,
    answer: Answer,
    leaders: Any,
) -> None:
    count, size, steps = setting.users, 1.0, 0.0
    merits = 0.0 * work.turns[0]
    for place in range(LANES):
        leaders[place] = NOTHING
    first_phases(setting, nodes, draw, work, in_lanes(dice.phases[0, 0]), merits)
    polarize(setting, draw, work.point, work.channel)
    for done in range(effort.most_rounds):
        features, overlaps = _row(trace.features, done), _row(trace.overlaps, done)
        for moment in range(2):
            whims = in_lanes(dice.whims[done])
            _describe_progress(count, in_lanes(features[moment]), moment, whims, done, leaders, merits, size)
        describe_draw(setting, draw, work.channel, in_lanes(features[BEFORE]), in_lanes(overlaps[BEFORE]))
        describe_design(setting, draw, work.beams, work.users, in_lanes(features[BEFORE]), done > 0)
        advise(rule.guide, work.thought, in_lanes(features[BEFORE]), in_lanes(overlaps[BEFORE]), count)
        regret = average(consensus(work.thought, REGRET, count))
        if done >= effort.least_rounds and regret < math.log(effort.worthwhile):
            return

        choices, results = in_lanes(_row(trace.choices, done)), in_lanes(_row(trace.results, done))
        choose(setting, draw, work, in_lanes(dice.thresholds[done]), choices)
        inherits = choices[INHERITS, 0] * (1.0 * (leaders[0] > NOTHING))
        opened, linked = in_lanes(features[OPENED]), in_lanes(overlaps[OPENED])
        value, paid = open_starts(setting, nodes, draw, rule, effort, work, dice.phases[done], inherits, opened, linked)
        steps += 0.5 * effort.starts * len(rule.steering.rates)
        left = effort.most_steps - steps
        merits, size, taken = refine(
            setting, nodes, draw, effort, work, answer, leaders[0], value - paid, size_of(value, paid), left
        )
        steps += taken
        _rank(leaders, merits)
        results[OPENED_VALUE, 0], results[OPENED_PAID, 0], results[MERIT, 0] = value, paid, merits
        results[SIZE, 0], results[STEPS, 0] = size, steps
        if steps * (done + 2) > effort.most_steps * (done + 1):
            return


def search_batch(
    setting: Setting,
    node_table: Any,
    batch: Batch,
    rule: Rule,
    effort: Effort,
    dice: Dice,
    memory: Any,
    leaders: Any,
    trace: Trace,
    answers: Answer,
    first: int,
    stop: int,
) -> None:
    """Search the draws from `first` up to `stop`, and fill their rows of `answers`."""
    nodes, width = nodes_of(node_table), rule.steering.write.shape[1]
    work = new_work(arena_in(memory), setting.users, setting.antennas, width, len(rule.guide.read))
    for i in range(first, stop):
        own = Trace(_row(trace.features, i), _row(trace.overlaps, i), _row(trace.choices, i), _row(trace.results, i))
        answer = Answer(answers.beams[i], answers.phases[i], answers.tilts[i], answers.splits[i])
        _search(setting, nodes, draw_of(batch, i), rule, effort, dice, work, own, answer, leaders)
