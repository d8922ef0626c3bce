"""Limited-memory BFGS, with each lane taking or refusing its own step."""

from typing import NamedTuple

from agents.optimiser.lanes.notation import (
    Arena,
    Lanes,
    Table,
    at_least,
    at_most,
    clip,
    down,
    matrix,
    summed,
    vector,
    where,
)
from agents.optimiser.lanes.products import dot_row
from polar_env.arrays import TINY

MEMORY = 8
MOST_STEP_SIZE = 16.0
LOWEST = -1e300


class Lbfgs(NamedTuple):
    base: Table
    base_gradient: Table
    """The best point so far, and the gradient there."""
    moves: Table
    changes: Table
    """[MEMORY, size]: the last steps, and the fall of the gradient over each."""
    curvatures: Table
    """[MEMORY]: 1 / (move·change), or 0 where that is not positive."""
    weights: Table
    state: Table


VALUE, STEP_SIZE, SCALING, PROMISE = 0, 1, 2, 3
"""The entries of `Lbfgs.state`: the base's value, the step's length, the factor on the first steps, and the slope."""


def new_lbfgs(arena: Arena, size: int) -> Lbfgs:
    return Lbfgs(
        vector(arena, size),
        vector(arena, size),
        matrix(arena, MEMORY, size),
        matrix(arena, MEMORY, size),
        vector(arena, MEMORY),
        vector(arena, MEMORY),
        vector(arena, 4),
    )


def update(lbfgs: Lbfgs, point: Table, gradient: Table, steps: Table, value: Lanes, size: int, done: int) -> Lanes:
    """Take in the value and gradient at `point`, which is trial number `done`. Return what it gained."""
    state = lbfgs.state
    if done == 0:
        for i in down(size):
            lbfgs.base[i], lbfgs.base_gradient[i] = point[i], gradient[i]
        state[VALUE], state[STEP_SIZE], state[SCALING] = at_least(value, LOWEST), 1.0, 0.7
        return 0.0 * value
    slot, gain = (done - 1) % MEMORY, value - state[VALUE]
    better, valid = gain > 0.0, abs(gain) < -LOWEST
    along = reach = 0.0
    for i in down(size):
        move = where(valid, point[i] - lbfgs.base[i], 0.0)
        change = where(valid, lbfgs.base_gradient[i] - gradient[i], 0.0)
        lbfgs.moves[slot, i], lbfgs.changes[slot, i] = move, change
        along += summed(move * change, i)
        reach += summed(change * change * steps[i], i)
        lbfgs.base[i] = where(better, point[i], lbfgs.base[i])
        lbfgs.base_gradient[i] = where(better, gradient[i], lbfgs.base_gradient[i])
    curved = along > 1e-3 * state[PROMISE] + TINY
    lbfgs.curvatures[slot] = where(curved, 1.0 / at_least(along, TINY), 0.0)
    state[SCALING] = where(curved & better, clip(along / (reach + TINY), 0.3 * state[SCALING], 4.0), state[SCALING])
    # A step that kept most of its slope is lengthened, and a refused one is shortened.
    longer = where(
        gain > 0.85 * state[PROMISE],
        at_most(2.5 * state[STEP_SIZE], MOST_STEP_SIZE),
        at_most(2.0 * state[STEP_SIZE], 1.0),
    )
    state[STEP_SIZE] = where(better, longer, 0.4 * at_most(state[STEP_SIZE], 1.5))
    state[VALUE] = where(better, value, state[VALUE])
    return where(better, gain, 0.0)


def propose(lbfgs: Lbfgs, point: Table, steps: Table, size: int, done: int) -> Lanes:
    """Put the next trial in `point`. `steps` is the diagonal of the first inverse curvature.

    Return the slope along a whole step, which is twice what the model expects it to gain.
    """
    kept = min(done, MEMORY)
    for i in down(size):
        point[i] = lbfgs.base_gradient[i]
    for age in range(kept):
        slot = (done - 1 - age) % MEMORY
        weight = lbfgs.curvatures[slot] * dot_row(lbfgs.moves, slot, point, size)
        lbfgs.weights[slot] = weight
        for i in down(size):
            point[i] = point[i] - weight * lbfgs.changes[slot, i]
    scaling = lbfgs.state[SCALING]
    for i in down(size):
        point[i] = point[i] * (scaling * steps[i])
    for age in range(kept - 1, -1, -1):
        slot = (done - 1 - age) % MEMORY
        weight = lbfgs.weights[slot] - lbfgs.curvatures[slot] * dot_row(lbfgs.changes, slot, point, size)
        for i in down(size):
            point[i] = point[i] + weight * lbfgs.moves[slot, i]
    step_size, promise = lbfgs.state[STEP_SIZE], 0.0
    for i in down(size):
        move = step_size * point[i]
        promise += summed(move * lbfgs.base_gradient[i], i)
        point[i] = lbfgs.base[i] + move
    lbfgs.state[PROMISE] = promise
    return promise / step_size
