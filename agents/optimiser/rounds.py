"""The search of one draw: rounds of starts, for as long as the guide expects another to be worth its time."""

import math
from typing import Any, NamedTuple

from agents.optimiser.augmented_lagrangian import NOTHING, Answer, refine, size_of
from agents.optimiser.guide import (
    BEHIND,
    INHERITS,
    IS_FIRST,
    IS_INITIALISED,
    NOISE,
    REGRET,
    ROUNDS,
    RUNNER_UP,
    SPREAD,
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
    highest,
    in_lanes,
    lane,
    log,
    shared,
    where,
)
from agents.optimiser.phase_update import effective_channel
from agents.optimiser.problem import Draw, Effort, Nodes, Setting
from agents.optimiser.random_numbers import RandomNumbers
from agents.optimiser.starts import Rule, choose, choose_service, first_phases, follow_choices, initialise_starts
from agents.optimiser.tables import FULL_SERVICE
from agents.optimiser.workspace import Workspace, new_workspace

BEFORE, INITIALISED = 0, 1
"""The two moments of a round at which the guide is asked."""
INITIAL_VALUE, INITIAL_PAID, MERIT, SIZE, STEPS = range(5)
RESULTS = 5
LEAST_GAP = 1e-5
AGREEMENT = 2.5
"""Two results agree if they differ by less than this many tolerances."""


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
    """[draws, 2, K]."""
    weights: Any
    needed_inputs: Any
    useful_inputs: Any
    levels: Any
    prices: Any
    yields: Any
    hinges: Any
    curve: Any
    exchange: Any
    interrupted: Any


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
        shared(_row(batch.weights, index)),
        shared(_row(batch.needed_inputs, index)),
        shared(_row(batch.useful_inputs, index)),
        shared(batch.yields),
        shared(_row(batch.levels, index)),
        shared(_row(batch.prices, index)),
        shared(_row(batch.hinges, index)),
        shared(batch.curve),
        in_lanes(batch.exchange),
        shared(batch.interrupted),
    )


def nodes_of(table: Any) -> Nodes:
    return Nodes(
        shared(table[0]),
        shared(table[1]),
        shared(table[2]),
        shared(table[3]),
        shared(table[4]),
        shared(table[5]),
        shared(table[6]),
    )


def _gap_level(gap: Lanes, size: float) -> Lanes:
    return 0.25 * log(clip(gap / size, LEAST_GAP, 0.1) * 1e3)


def _describe_progress(
    users: int, features: Table, moment: int, noise_features: Table, done: int, leaders: Any, merits: Lanes, size: float
) -> None:
    known = 1.0 * (done > 0 and moment == BEFORE)
    for k in down(users):
        features[IS_INITIALISED, k], features[IS_FIRST, k] = 1.0 * (moment == INITIALISED), 1.0 * (done == 0)
        features[ROUNDS, k] = 0.5 * math.log(max(done, 1))
        features[RUNNER_UP, k] = known * _gap_level(leaders[0] - leaders[1], size)
        features[SPREAD, k] = known * _gap_level(leaders[0] - leaders[LANES - 1], size)
        features[BEHIND, k] = known * _gap_level(leaders[0] - merits, size)
        for noise in range(3):
            features[NOISE + noise, k] = noise_features[noise, 0]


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
    randoms: RandomNumbers,
    work: Workspace,
    trace: Trace,
    answer: Answer,
) -> None:
    count, size, steps, leaders = setting.users, 1.0, 0.0, answer.leaders
    merits, agreeing = 0.0 * work.turns[0], 0.0
    for place in range(LANES):
        leaders[place] = NOTHING
    for k in down(count):
        work.best_service[k] = FULL_SERVICE
    first_phases(setting, nodes, draw, work, in_lanes(randoms.phases[0, 0]), in_lanes(randoms.variants[0]), merits)
    effective_channel(setting, draw, work.point, work.channel)
    for done in range(effort.most_rounds):
        features, overlaps = _row(trace.features, done), _row(trace.overlaps, done)
        for moment in range(2):
            noise_features = in_lanes(randoms.noise_features[done])
            _describe_progress(count, in_lanes(features[moment]), moment, noise_features, done, leaders, merits, size)
        describe_draw(setting, draw, work.channel, in_lanes(features[BEFORE]), in_lanes(overlaps[BEFORE]))
        describe_design(setting, draw, work.beams, work.users, in_lanes(features[BEFORE]), done > 0)
        advise(rule.guide, work.activations, in_lanes(features[BEFORE]), in_lanes(overlaps[BEFORE]), count)
        regret = average(consensus(work.activations, REGRET, count))
        agreed = agreeing >= effort.agreeing or steps >= effort.patience
        if done >= effort.least_rounds and agreed and regret < math.log(effort.worthwhile):
            return

        choices, results = in_lanes(_row(trace.choices, done)), in_lanes(_row(trace.results, done))
        choose(setting, work, in_lanes(randoms.thresholds[done]), choices)
        inherits, variants = choices[INHERITS, 0] * (1.0 * (leaders[0] > NOTHING)), in_lanes(randoms.variants[done])
        choose_service(setting, draw, work, in_lanes(randoms.factors[done]), variants, inherits)
        follow_choices(setting, draw, work, choices)
        initial_reward, linked = in_lanes(features[INITIALISED]), in_lanes(overlaps[INITIALISED])
        value, paid = initialise_starts(
            setting, nodes, draw, rule, effort, work, randoms.phases[done], variants, inherits, initial_reward, linked
        )
        steps += 0.5 * effort.starts * len(rule.phase_rule.rates)
        left = effort.most_steps - steps
        merits, size, taken = refine(
            setting, nodes, draw, effort, work, answer, leaders[0], value - paid, size_of(value, paid), left
        )
        steps += taken
        near = AGREEMENT * effort.tolerance * size
        agreeing *= highest(merits) < leaders[0] + near
        _rank(leaders, merits)
        agreeing += LANES * average(where(merits > leaders[0] - near, 1.0, 0.0))
        results[INITIAL_VALUE, 0], results[INITIAL_PAID, 0], results[MERIT, 0] = value, paid, merits
        results[SIZE, 0], results[STEPS, 0] = size, steps
        if steps * (done + 2) > effort.most_steps * (done + 1) or draw.interrupted[0]:
            return


def search_batch(
    setting: Setting,
    node_table: Any,
    batch: Batch,
    rule: Rule,
    effort: Effort,
    randoms: RandomNumbers,
    memory: Any,
    trace: Trace,
    answers: Answer,
    first: int,
    stop: int,
) -> None:
    """Search the draws from `first` up to `stop`, and fill their rows of `answers`."""
    nodes, width = nodes_of(node_table), rule.phase_rule.write.shape[1]
    work = new_workspace(arena_in(memory), setting.users, setting.antennas, width, len(rule.guide.read))
    for i in range(first, stop):
        if batch.interrupted[0]:
            return
        own = Trace(_row(trace.features, i), _row(trace.overlaps, i), _row(trace.choices, i), _row(trace.results, i))
        answer = Answer(answers.beams[i], answers.phases[i], answers.tilts[i], answers.splits[i], answers.leaders[i])
        _search(setting, nodes, draw_of(batch, i), rule, effort, randoms, work, own, answer)
