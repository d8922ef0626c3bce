"""One outer iteration: quasi-Newton steps in all the variables, with D and the smoothing held."""

from agents.optimiser.hinges import update_multipliers
from agents.optimiser.lanes.notation import Lanes, at_least, clip, down, highest, log, part, summed, where
from agents.optimiser.lbfgs import VALUE, propose, update
from agents.optimiser.phase_update import backward_phases, backward_tilts, effective_channel
from agents.optimiser.precoding import backward_beams, invert, rebase, received_powers
from agents.optimiser.problem import LEVELS, TOP, Draw, Effort, Nodes, Setting
from agents.optimiser.reception import allowed, bump_inverse, bump_slope, demand_of, slack_for
from agents.optimiser.reward import MOST_BACKOFF, reception_at, smooth_reward, transmit_power
from agents.optimiser.tables import Beams, Channel, Point, Users, point_size
from agents.optimiser.workspace import Workspace
from polar_env.arrays import TINY

PHASE_STEP = 1.6
"""A phase's inverse curvature, times the reward at stake at its node."""
HEADROOM = 5.0
"""How far a harvest may pass its top level, in widths of the smoothed hinge."""
LEAST_STEPS = 3
PACE_MEMORY, SIGHT, HOPE = 0.4, 3.4, 0.3
"""A lane's prospect is its recent gains, fading by the first each step, plus the second times its next step's slope.
The third is the part of that prospect which counts toward another outer iteration."""


def forward(setting: Setting, draw: Draw, point: Point, channel: Channel, beams: Beams, users: Users) -> None:
    """What the users receive at `point`."""
    if setting.turns:
        effective_channel(setting, draw, point, channel)
        invert(setting, channel, beams)
    received_powers(setting, draw, point, beams, users, transmit_power(setting, point))


def _smooth_hinges(setting: Setting, draw: Draw, point: Point, users: Users, smoothing: float) -> None:
    """Set the hinges' widths. At first, a harvest's multiplier is what its split shows it to be worth."""
    for k in down(setting.users):
        got = reception_at(setting, draw, users, point, k, smoothing)
        shown = (users.rate_gradient[k] + 0.1) * got.rate_by_split / (TINY - got.harvest_by_split * draw.prices[TOP, k])
        shown = shown + setting.saving_weight / (setting.users * draw.prices[TOP, k] + TINY)
        shown = where(got.harvest < 0.8 * draw.levels[TOP, k], 0.95, clip(shown, 0.003, 0.4))
        users.logits[TOP, k] = where(users.headroom[k] > 1.0, users.logits[TOP, k], log(shown / (1.0 - shown)))
        users.headroom[k] = 1.0 + HEADROOM * smoothing
        for hinge in range(LEVELS):
            users.widths[hinge, k] = smoothing * clip(draw.levels[hinge, k], 1e-3, 1.5)
            users.widths[LEVELS + hinge, k] = smoothing * clip(draw.levels[LEVELS + hinge, k], 1e-3, 3.0)


def _scale_steps(setting: Setting, nodes: Nodes, work: Workspace, power_price: Lanes) -> None:
    """The inverse curvature in every variable but T."""
    count, antennas, steps, users = setting.users, setting.antennas, work.steps, work.users
    for n in down(antennas):
        steps.phases[n] = PHASE_STEP * antennas / power_price
    of_users, stiffness = part(steps.phases, antennas, count), 0.0
    for k in down(count):
        stake = abs(users.signal_gradient[k] * users.signal[k] + users.interference_gradient[k] * users.interference[k])
        of_users[k] = PHASE_STEP / (stake + 0.1 * power_price / count)
        steps.slacks[k] = 0.4 / (users.slack_curvature[k] + 0.01 * power_price / count)
        stiffness += summed(users.signal[k] * users.signal[k] * users.signal_curvature[k], k)
    for node in down(antennas + count):
        steps.tilts[node] = 0.25 * nodes.tilts[node] * steps.phases[node]
        steps.phases[node] = work.turns[node] * steps.phases[node]
    reach = MOST_BACKOFF * bump_slope(work.point.backoff[0])
    steps.backoff[0] = (1.0 if setting.scales_power else 0.0) / ((stiffness + power_price) * (reach * reach + 1.0))


def backward(setting: Setting, nodes: Nodes, draw: Draw, work: Workspace, by_beams: Lanes) -> None:
    """The gradient in T and the angles, from the users' gradients and `smooth_reward`'s second result."""
    count, gradient = setting.antennas + setting.users, work.gradient
    power_price = by_beams / transmit_power(setting, work.point)
    backward_beams(setting, draw, work.channel, work.beams, work.users, gradient, power_price)
    if not setting.turns:
        return
    backward_phases(setting, work.channel)
    for node in down(count):
        gradient.phases[node] = 2.0 * work.turns[node] * work.channel.slopes[node].imag
    if setting.tilts:
        backward_tilts(setting, work.point, work.channel, gradient)
        for node in down(count):
            gradient.tilts[node] = where(nodes.tilts[node] > 0.0 * work.turns[node], gradient.tilts[node], 0.0)


def outer_iteration(
    setting: Setting, nodes: Nodes, draw: Draw, effort: Effort, work: Workspace, smoothing: float, reward_size: float
) -> tuple[Lanes, int]:
    """Ascend from a point with chosen splits, and stay at the best. Return the reward that it predicts, and its steps.

    The outer iteration ends once no lane, at its recent pace, would pass the leader by more than the tolerance.
    """
    point, gradient, channel, beams, users = work.point, work.gradient, work.channel, work.beams, work.users
    size = point_size(setting.users, setting.antennas, 2 if setting.tilts else int(setting.turns))
    if not setting.uncertain:
        _smooth_hinges(setting, draw, point, users, smoothing)
    for k in down(setting.users):
        most = allowed(setting, users, k, demand_of(setting, draw, users, k)[0])
        point.slacks[k] = bump_inverse(slack_for(users.splits[k], most))
        if setting.couples_users:  # Off the ends, where the gradient is zero whichever way the split should go.
            point.slacks[k] = clip(point.slacks[k], 0.01, 1.9)
    pace, prospect, done, finished = 0.0, 0.0, 0, False
    while True:
        value, by_beams = smooth_reward(setting, draw, users, point, gradient, smoothing, reward_size)
        if finished:
            return value + update_multipliers(setting, draw, users) + HOPE * prospect, done + 2
        if done == 0:
            power = transmit_power(setting, point)
            power_price = at_least(by_beams, 0.05 * min(setting.users, reward_size))
            rebase(setting, channel, beams, users, point, work.steps, power_price / power)
            received_powers(setting, draw, point, beams, users, power)
            _scale_steps(setting, nodes, work, power_price)
        backward(setting, nodes, draw, work, by_beams)
        pace = PACE_MEMORY * pace + update(work.lbfgs, point.whole, gradient.whole, work.steps.whole, value, size, done)
        value = work.lbfgs.state[VALUE]
        in_sight = propose(work.lbfgs, point.whole, work.steps.whole, size, done)
        prospect = pace + SIGHT * in_sight
        converged = done >= LEAST_STEPS and highest(value + prospect) <= highest(value) + effort.tolerance * reward_size
        finished = converged or done == effort.inner_steps or bool(draw.interrupted[0])
        if finished:
            for i in down(size):
                point.whole[i] = work.lbfgs.base[i]
        else:
            done += 1
        forward(setting, draw, point, channel, beams, users)
