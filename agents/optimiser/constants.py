"""The search steered by constants, which were tuned on training draws."""

import math

import numpy as np

from agents.optimiser import guide as g
from agents.optimiser import opening as o
from agents.optimiser.starting import Rule
from agents.optimiser.workspace import STEP_FEATURES, STEP_OUTPUTS
from polar_env.arrays import Real

C = dict(
    rate=0.0,
    decay=0.8,
    steady=0.5,
    soften=4.5,
    lr=0.3,
    sr=0.7,
    rr=0.5,
    hr=0.5,
    ramp=0.3,
    loose=-1.0,
    lp=4.0,
    lw=1.5,
    lc=1.0,
    starve=-3.0,
    sp=4.0,
    sd=2.0,
    mute=-4.5,
    mg=2.0,
    mc=1.5,
    mp=2.0,
    fav=-2.5,
    fp=3.0,
    inh=0.0,
    promise=0.5,
    first=-1.0,
)


def constant_direct() -> Real:
    """The guide's linear map. Starts stray further from plain nulling as harvesting asks for more of the power."""
    direct = np.zeros((g.ADVICE, g.FEATURES))
    direct[g.LOOSE, [g.ONE, g.PRESSURE, g.WHIM, g.CROWDING, g.IS_FIRST]] = (
        C["loose"],
        C["lp"],
        C["lw"],
        C["lc"] - 1,
        C["first"],
    )
    direct[g.STARVED, [g.ONE, g.PRESSURE, g.DEMAND, g.IS_FIRST]] = C["starve"], C["sp"] - C["sd"], C["sd"], C["first"]
    direct[g.MUTED, [g.ONE, g.RATE_GAP, g.CROWDING, g.PRESSURE, g.IS_FIRST]] = (
        C["mute"],
        C["mg"],
        C["mc"],
        C["mp"],
        C["first"],
    )
    direct[g.FAVOURED, [g.ONE, g.PRESSURE, g.IS_FIRST]] = C["fav"], C["fp"], C["first"]
    direct[g.PROMISE, g.ONE] = C["promise"]
    direct[g.INHERITS, g.ONE] = C["inh"]
    # Another round gains about the spread of the best four results, over the rounds so far.
    direct[g.REGRET, [g.ONE, g.SPREAD, g.ROUNDS]] = math.log(1e-3), 4.0, -2.0
    return direct


def constant_rates(steps: int) -> Real:
    """How far each step of an opening moves D, the shares and the floors. The phases move first."""
    return np.minimum(np.linspace(0, 1, steps)[:, None] / C["ramp"] + 0.1, 1.0) * [C["lr"], C["sr"], C["rr"], C["hr"]]


def constant_rule(crowding: float, steps: int) -> Rule:
    """For an opening of this many steps, with this many users an antenna."""
    progress = np.linspace(0, 1, steps)
    # Two hidden units: the step's progress, and whether a gradient has kept its sign. A third is constant.
    read, write = np.zeros((steps, 3, STEP_FEATURES)), np.zeros((STEP_OUTPUTS, 3))
    read[:, 0, [o.IS_ANTENNA, o.IS_USER]] = progress[:, None]
    read[:, 1, [o.STEADINESS, o.IS_ANTENNA, o.IS_USER]] = 2.0, 1.0, 1.0
    read[:, 2, [o.IS_ANTENNA, o.IS_USER]] = 1.0
    write[o.LOG_RATE] = -C["decay"], C["steady"], C["rate"] - C["steady"]
    steering = o.Steering(read, write, np.exp([C["soften"] * min(crowding, 1.0)]), constant_rates(steps))
    guide = g.Guide(constant_direct(), np.zeros((0, g.FEATURES)), np.zeros((0, 0)), np.zeros((g.ADVICE, 0)))
    return Rule(steering, guide)
