"""Initialising a start: cheap steps of the phases alone, whose sizes a small network or a few constants set."""

from typing import Any, NamedTuple

from agents.optimiser.lanes.notation import (
    Lanes,
    Table,
    across,
    at_least,
    at_most,
    down,
    exp,
    log,
    shared,
    sqrt,
    squared,
    summed,
    where,
)
from agents.optimiser.lanes.products import outer, product
from agents.optimiser.phase_update import backward_phases, effective_channel
from agents.optimiser.power_allocation import essential, rebalance, share_power
from agents.optimiser.precoding import bounded_loading, invert
from agents.optimiser.problem import HARVEST, RATE, Draw, Nodes, Setting
from agents.optimiser.tables import (
    NO_SERVICE,
    STEP_FEATURES,
    STEP_OUTPUTS,
    Beams,
    Channel,
    Initialisation,
    Point,
    Users,
)
from polar_env.arrays import TINY

CURVATURE, ENERGY, STEADINESS, AGREEMENT, MOTION, IS_ANTENNA, IS_USER = range(7)
LOG_RATE, MOMENTUM, DRIFT = range(3)
BASE_MOMENTUM = 0.62
MOST_TURN = 1.5
CLOSING_STEPS = 3
"""In these the phases rest, so that D and the powers catch up with them."""


class PhaseRule(NamedTuple):
    """The map, shared by all nodes, from a node's features to its step: relu(read·features), then write."""

    read: Any
    """[steps, width, STEP_FEATURES]."""
    write: Any
    """[STEP_OUTPUTS, width]."""
    loading: Any
    """[1]: the first D, as a multiple of `rzf`'s."""
    rates: Any
    """[steps + CLOSING_STEPS, 4]: how far D, the shares and the two floors move toward their conditions."""


def _tanh(x: Lanes) -> Lanes:
    return 1.0 - 2.0 / (1.0 + exp(at_most(2.0 * x, 40.0)))


def bound_and_invert(setting: Setting, channel: Channel, beams: Beams, initial: Initialisation) -> None:
    for k in down(setting.users):
        beams.loading[k] = bounded_loading(channel, k, where(initial.service[k] > NO_SERVICE, beams.loading[k], 1e300))
    invert(setting, channel, beams)


def _uplink_adjoint(setting: Setting, channel: Channel, beams: Beams, users: Users, initial: Initialisation) -> None:
    """The adjoint of Σ_k p_k·log g_k, for the gains g_k and the powers p_k = S_k / g_k of the dual uplink."""
    for j in across(setting.users):
        scale = initial.gains[j] * beams.inverse[j, j].real
        weight = users.signal[j] / (scale * scale)
        for k in down(setting.users):
            beams.first_spare[k, j] = beams.inverse[k, j] * weight
    outer(channel.adjoint, beams.first_spare, beams.inverse, setting.users, setting.users, True)


def _update_phases(
    setting: Setting,
    nodes: Nodes,
    free: Table,
    point: Point,
    channel: Channel,
    initial: Initialisation,
    read: Table,
    write: Table,
    width: int,
) -> None:
    """One step of every free phase. The antennas' slopes, and the users', are scaled to a mean square of 1."""
    count, features = setting.antennas + setting.users, initial.features
    of_antennas = of_users = drift = TINY
    for node in across(count):
        energy = squared(channel.slopes[node])
        of_antennas += summed(energy * (1.0 - nodes.is_user[node]), node)
        of_users += summed(energy * nodes.is_user[node], node)
    per_antenna, per_user = sqrt(setting.antennas / of_antennas), sqrt(setting.users / of_users)
    for node in across(count):
        is_user = nodes.is_user[node]
        slope = channel.slopes[node] * (per_user * is_user + per_antenna * (1.0 - is_user))
        gradient, last, turn = slope.imag, initial.gradient[node], initial.turns[node]
        energy = gradient * gradient + last * last + 1e-8
        features[CURVATURE, node], features[ENERGY, node] = slope.real, log(energy)
        features[STEADINESS, node] = gradient * last / energy
        features[AGREEMENT, node] = gradient * turn / sqrt(energy * (turn * turn + 1e-8))
        features[MOTION, node], features[IS_ANTENNA, node], features[IS_USER, node] = (
            turn * turn,
            1.0 - is_user,
            is_user,
        )
        initial.gradient[node] = gradient
        drift += summed(gradient * (1.0 - is_user), node)
    product(initial.hidden, read, features, width, STEP_FEATURES, count)
    for unit in down(width):
        for node in across(count):
            initial.hidden[unit, node] = at_least(initial.hidden[unit, node], 0.0)
    product(initial.outputs, write, initial.hidden, STEP_OUTPUTS, width, count)
    drift = drift * (3.0 / setting.antennas)  # All the antennas turning together is a slow mode.
    for node in across(count):
        turn = exp(at_most(initial.outputs[LOG_RATE, node], 3.0)) * initial.gradient[node]
        turn = turn + (BASE_MOMENTUM + initial.outputs[MOMENTUM, node]) * initial.turns[node]
        turn = turn + initial.outputs[DRIFT, node] * drift
        turn = free[node] * MOST_TURN * _tanh(turn * (1.0 / MOST_TURN))
        initial.turns[node], point.phases[node] = turn, point.phases[node] + turn


def initialise_phases(
    setting: Setting,
    nodes: Nodes,
    free: Table,
    draw: Draw,
    point: Point,
    channel: Channel,
    beams: Beams,
    users: Users,
    initial: Initialisation,
    phase_rule: PhaseRule,
) -> None:
    """From aligned phases, move the phases, D and the shares toward the conditions of an optimum."""
    count = setting.users
    for node in down(setting.antennas + count):
        initial.gradient[node], initial.turns[node] = 0.0, 0.0
    for k in down(count):
        beams.loading[k] = count * shared(phase_rule.loading)[0] * initial.loading_factor[k]
        initial.held[RATE, k], initial.held[HARVEST, k] = 1.0, essential(draw, k)
        initial.shares[k] = initial.favour[k] * initial.service[k]
        initial.powers[k] = initial.service[k] * (0.1 if setting.scales_power else 1.0) / count
    for step in range(len(phase_rule.rates)):
        if draw.interrupted[0]:
            return
        if step == 0 or (setting.turns and step <= len(phase_rule.read)):
            effective_channel(setting, draw, point, channel)
        bound_and_invert(setting, channel, beams, initial)
        power = share_power(setting, draw, beams, users, initial)
        if setting.turns and step < len(phase_rule.read):
            _uplink_adjoint(setting, channel, beams, users, initial)
            backward_phases(setting, channel)
            read, write = shared(phase_rule.read[step]), shared(phase_rule.write)
            _update_phases(setting, nodes, free, point, channel, initial, read, write, phase_rule.write.shape[1])
        rebalance(setting, draw, channel.gram, beams, users, initial, power, shared(phase_rule.rates[step]))
