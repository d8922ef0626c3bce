"""One lap: quasi-Newton steps in all the variables, with D and the smoothing held."""

from agents.optimiser.beaming import deliver, invert, pull_on_beams, rebase
from agents.optimiser.climbing import VALUE, learn, propose
from agents.optimiser.kinks import update_multipliers
from agents.optimiser.lanes.notation import Lanes, at_least, clip, down, highest, log, part, summed, where
from agents.optimiser.polarizing import polarize, pull_on_phases, pull_on_tilts
from agents.optimiser.problem import LEVELS, TOP, Draw, Effort, Nodes, Setting
from agents.optimiser.reception import allowed, bump_inverse, bump_slope, demand_of, slack_for
from agents.optimiser.reward import MOST_BACKOFF, reception_at, smooth_reward, transmit_power
from agents.optimiser.work import Work
from agents.optimiser.workspace import Beams, Channel, Point, Users, point_size
from polar_env.arrays import TINY

PHASE_STEP = 1.6
"""A phase's inverse curvature, times the reward at stake at its node."""
HEADROOM = 5.0
"""How far a harvest may pass its top level, in widths of the smoothed kink."""
LEAST_STEPS = 3
PACE_MEMORY, SIGHT, HOPE = 0.4, 3.4, 0.3
"""A lane's prospect is its recent gains, fading by the first each step, plus the second times its next step's slope.
The third is the part of that prospect which counts toward another lap."""


def realise(setting: Setting, draw: Draw, point: Point, channel: Channel, beams: Beams, users: Users) -> None:
    """What the users receive at `point`."""
    if setting.turns:
        polarize(setting, draw, point, channel)
        invert(setting, channel, beams)
    deliver(setting, point, beams, users, transmit_power(setting, point))


def _smooth_kinks(setting: Setting, draw: Draw, point: Point, users: Users, smoothing: float) -> None:
    """Set the kinks' widths. On a start's first lap, a harvest's multiplier is what its split shows it to be worth."""
    for k in down(setting.users):
        got = reception_at(setting, draw, users, point, k, smoothing)
        shown = (users.rate_worth[k] + 0.1) * got.rate_by_split / (TINY - got.harvest_by_split * draw.prices[TOP, k])
        shown = shown + setting.saving_weight / (setting.users * draw.prices[TOP, k] + TINY)
        shown = where(got.harvest < 0.8 * draw.levels[TOP, k], 0.95, clip(shown, 0.003, 0.4))
        users.logits[TOP, k] = where(users.headroom[k] > 1.0, users.logits[TOP, k], log(shown / (1.0 - shown)))
        users.headroom[k] = 1.0 + HEADROOM * smoothing
        for kink in range(LEVELS):
            users.widths[kink, k] = smoothing * clip(draw.levels[kink, k], 1e-3, 1.5)
            users.widths[LEVELS + kink, k] = smoothing * clip(draw.levels[LEVELS + kink, k], 1e-3, 3.0)


def _scale_steps(setting: Setting, nodes: Nodes, work: Work, power_price: Lanes) -> None:
    """The inverse curvature in every variable but T."""
    count, antennas, steps, users = setting.users, setting.antennas, work.steps, work.users
    for n in down(antennas):
        steps.phases[n] = PHASE_STEP * antennas / power_price
    of_users, stiffness = part(steps.phases, antennas, count), 0.0
    for k in down(count):
        stake = abs(users.signal_worth[k] * users.signal[k] + users.background_worth[k] * users.interference[k])
        of_users[k] = PHASE_STEP / (stake + 0.1 * power_price / count)
        steps.slacks[k] = 0.4 / (users.slack_bend[k] + 0.01 * power_price / count)
        stiffness += summed(users.signal[k] * users.signal[k] * users.signal_bend[k], k)
    for node in down(antennas + count):
        steps.tilts[node] = 0.25 * nodes.tilts[node] * steps.phases[node]
        steps.phases[node] = work.turns[node] * steps.phases[node]
    reach = MOST_BACKOFF * bump_slope(work.point.backoff[0])
    steps.backoff[0] = (1.0 if setting.scales_power else 0.0) / ((stiffness + power_price) * (reach * reach + 1.0))


def _pull_on_angles(setting: Setting, nodes: Nodes, work: Work) -> None:
    count, gradient = setting.antennas + setting.users, work.gradient
    pull_on_phases(setting, work.channel)
    for node in down(count):
        gradient.phases[node] = 2.0 * work.turns[node] * work.channel.slopes[node].imag
    if setting.tilts:
        pull_on_tilts(setting, work.point, work.channel, gradient)
        for node in down(count):
            gradient.tilts[node] = where(nodes.tilts[node] > 0.0 * work.turns[node], gradient.tilts[node], 0.0)


def run_lap(
    setting: Setting, nodes: Nodes, draw: Draw, effort: Effort, work: Work, smoothing: float, enough: float
) -> tuple[Lanes, int]:
    """Climb from a settled point, and leave the best one realised. Return the reward that it foretells, and its steps.

    The lap ends once no lane, at its recent pace, would pass the leader by more than `enough`.
    """
    point, gradient, channel, beams, users = work.point, work.gradient, work.channel, work.beams, work.users
    size = point_size(setting.users, setting.antennas, 2 if setting.tilts else int(setting.turns))
    if not setting.uncertain:
        _smooth_kinks(setting, draw, point, users, smoothing)
    for k in down(setting.users):
        most = allowed(setting, users, k, demand_of(setting, draw, users, k)[0])
        point.slacks[k] = bump_inverse(slack_for(users.splits[k], most))
        if setting.couples_users:  # Off the ends, where the gradient is zero whichever way the split should go.
            point.slacks[k] = clip(point.slacks[k], 0.01, 1.9)
    pace, prospect, done, finished = 0.0, 0.0, 0, False
    while True:
        value, by_beams = smooth_reward(setting, draw, users, point, gradient, smoothing)
        if finished:
            return value + update_multipliers(setting, draw, users) + HOPE * prospect, done + 2
        power = transmit_power(setting, point)
        if done == 0:
            power_price = at_least(by_beams, 0.05 * setting.users)
            rebase(setting, channel, beams, users, point, work.steps, power_price / power)
            deliver(setting, point, beams, users, power)
            _scale_steps(setting, nodes, work, power_price)
        pull_on_beams(setting, channel, beams, users, gradient, by_beams * beams.scale[0] / power)
        if setting.turns:
            _pull_on_angles(setting, nodes, work)
        pace = PACE_MEMORY * pace + learn(work.climb, point.whole, gradient.whole, work.steps.whole, value, size, done)
        value = work.climb.state[VALUE]
        in_sight = propose(work.climb, point.whole, work.steps.whole, size, done)
        prospect = pace + SIGHT * in_sight
        finished = done == effort.lap_steps or (
            done >= LEAST_STEPS and highest(value + prospect) <= highest(value) + enough
        )
        if finished:
            for i in down(size):
                point.whole[i] = work.climb.base[i]
        else:
            done += 1
        realise(setting, draw, point, channel, beams, users)
