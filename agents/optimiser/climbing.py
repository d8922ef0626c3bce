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
MOST_STRIDE = 16.0
LOWEST = -1e300


class Climb(NamedTuple):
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


VALUE, STRIDE, SCALING, PROMISE = 0, 1, 2, 3
"""The entries of `Climb.state`: the base's value, the step's length, the factor on the first steps, and the slope."""


def new_climb(arena: Arena, size: int) -> Climb:
    return Climb(
        vector(arena, size),
        vector(arena, size),
        matrix(arena, MEMORY, size),
        matrix(arena, MEMORY, size),
        vector(arena, MEMORY),
        vector(arena, MEMORY),
        vector(arena, 4),
    )


def learn(climb: Climb, point: Table, gradient: Table, steps: Table, value: Lanes, size: int, done: int) -> Lanes:
    """Take in the value and gradient at `point`, the climb's trial number `done`. Return what it gained."""
    state = climb.state
    if done == 0:
        for i in down(size):
            climb.base[i], climb.base_gradient[i] = point[i], gradient[i]
        state[VALUE], state[STRIDE], state[SCALING] = at_least(value, LOWEST), 1.0, 0.7
        return 0.0 * value
    slot, gain = (done - 1) % MEMORY, value - state[VALUE]
    better, valid = gain > 0.0, abs(gain) < -LOWEST
    along = reach = 0.0
    for i in down(size):
        move = where(valid, point[i] - climb.base[i], 0.0)
        change = where(valid, climb.base_gradient[i] - gradient[i], 0.0)
        climb.moves[slot, i], climb.changes[slot, i] = move, change
        along += summed(move * change, i)
        reach += summed(change * change * steps[i], i)
        climb.base[i] = where(better, point[i], climb.base[i])
        climb.base_gradient[i] = where(better, gradient[i], climb.base_gradient[i])
    curved = along > 1e-3 * state[PROMISE] + TINY
    climb.curvatures[slot] = where(curved, 1.0 / at_least(along, TINY), 0.0)
    state[SCALING] = where(curved & better, clip(along / (reach + TINY), 0.3 * state[SCALING], 4.0), state[SCALING])
    # A step that kept most of its slope is lengthened, and a refused one is shortened.
    longer = where(
        gain > 0.85 * state[PROMISE], at_most(2.5 * state[STRIDE], MOST_STRIDE), at_most(2.0 * state[STRIDE], 1.0)
    )
    state[STRIDE] = where(better, longer, 0.4 * at_most(state[STRIDE], 1.5))
    state[VALUE] = where(better, value, state[VALUE])
    return where(better, gain, 0.0)


def propose(climb: Climb, point: Table, steps: Table, size: int, done: int) -> Lanes:
    """Put the next trial in `point`. `steps` is the diagonal of the first inverse curvature.

    Return the slope along a whole step, which is twice what the model expects it to gain.
    """
    kept = min(done, MEMORY)
    for i in down(size):
        point[i] = climb.base_gradient[i]
    for age in range(kept):
        slot = (done - 1 - age) % MEMORY
        weight = climb.curvatures[slot] * dot_row(climb.moves, slot, point, size)
        climb.weights[slot] = weight
        for i in down(size):
            point[i] = point[i] - weight * climb.changes[slot, i]
    scaling = climb.state[SCALING]
    for i in down(size):
        point[i] = point[i] * (scaling * steps[i])
    for age in range(kept - 1, -1, -1):
        slot = (done - 1 - age) % MEMORY
        weight = climb.weights[slot] - climb.curvatures[slot] * dot_row(climb.changes, slot, point, size)
        for i in down(size):
            point[i] = point[i] + weight * climb.moves[slot, i]
    stride, promise = climb.state[STRIDE], 0.0
    for i in down(size):
        move = stride * point[i]
        promise += summed(move * climb.base_gradient[i], i)
        point[i] = climb.base[i] + move
    climb.state[PROMISE] = promise
    return promise / stride
