"""The effective channel as a function of the polarizations (Eq. 6), and the gradient back through it."""

from agents.optimiser.lanes.notation import (
    Lanes,
    Table,
    across,
    at_least,
    conj,
    down,
    part,
    phasor,
    rounded,
    squared,
    summed,
    where,
)
from agents.optimiser.lanes.products import outer, plus_product, product
from agents.optimiser.problem import Draw, Nodes, Setting
from agents.optimiser.tables import Channel, Point
from polar_env.arrays import TINY


def _weigh_ports(point: Point, channel: Channel, count: int, tilted: bool) -> None:
    for node in down(count):
        if tilted:
            channel.tilts[node] = phasor(point.tilts[node])
        channel.horizontal[node] = channel.tilts[node].imag * phasor(-point.phases[node])


def effective_channel(setting: Setting, draw: Draw, point: Point, channel: Channel) -> None:
    """X[k, n] = e_nᵀ·conj(G[k, n])·q_k, with both ends' port weights, and Γ = XXᴴ."""
    users, antennas = setting.users, setting.antennas
    _weigh_ports(point, channel, antennas + users, setting.tilts)
    user_tilts, user_horizontal = part(channel.tilts, antennas, users), part(channel.horizontal, antennas, users)
    for k in down(users):
        q_v, q_h = user_tilts[k].real, user_horizontal[k]
        for n in across(antennas):
            e_v, e_h = channel.tilts[n].real, channel.horizontal[n]
            with_user = e_v * (draw.vh[k, n] * q_h)
            with_both = draw.hh[k, n] * q_h
            with_antenna = e_h * (draw.hv[k, n] * q_v + with_both)
            channel.rows[k, n] = draw.vv[k, n] * (e_v * q_v) + with_user + with_antenna
            channel.with_antennas[k, n] = with_antenna
            channel.with_users[k, n] = plus_product(with_user, e_h, with_both)
    outer(channel.gram, channel.rows, channel.rows, users, antennas, True)


def backward_phases(setting: Setting, channel: Channel) -> None:
    """Each node's slope, from the adjoint Q on Γ."""
    users, antennas = setting.users, setting.antennas
    product(channel.ascent, channel.adjoint, channel.rows, users, users, antennas)
    user_slopes = part(channel.slopes, antennas, users)
    for n in across(antennas):
        slope = 0j
        for k in down(users):
            slope += summed(conj(channel.ascent[k, n]) * channel.with_antennas[k, n], k)
        channel.slopes[n] = slope
    for k in down(users):
        slope = 0j
        for n in across(antennas):
            slope += summed(conj(channel.ascent[k, n]) * channel.with_users[k, n], n)
        user_slopes[k] = slope


def backward_tilts(setting: Setting, point: Point, channel: Channel, gradient: Point) -> None:
    """The gradient in the tilts, after `backward_phases`. What passes no horizontal port passes a vertical one."""
    users, antennas = setting.users, setting.antennas
    of_users = part(gradient.tilts, antennas, users)
    for n in across(antennas):
        whole = 0.0
        for k in down(users):
            whole += summed((conj(channel.ascent[k, n]) * channel.rows[k, n]).real, k)
        gradient.tilts[n] = whole
    for k in down(users):
        whole = 0.0
        for n in across(antennas):
            whole += summed((conj(channel.ascent[k, n]) * channel.rows[k, n]).real, n)
        of_users[k] = whole
    for node in down(antennas + users):
        tilt, horizontal = channel.tilts[node], channel.slopes[node].real
        vertical = gradient.tilts[node] - horizontal
        tangent = tilt.imag / (tilt.real + TINY) + TINY
        gradient.tilts[node] = 2.0 * (horizontal / tangent - vertical * tangent)


def rough_angle(z: Lanes) -> Lanes:
    """The argument of z to 0.005 rad, which is enough to begin from."""
    wide = abs(z.real) >= abs(z.imag)
    ratio = z.real * z.imag / (at_least(z.real * z.real, z.imag * z.imag) + TINY)
    small = ratio / (1.0 + 0.28 * ratio * ratio)
    return where(wide, small + where(z.real < 0.0, 3.1416, 0.0), where(z.imag < 0.0, -1.5708, 1.5708) - small)


def nearest_on_grid(step: Lanes, phase: Lanes) -> Lanes:
    """The phase itself, where the step is 0."""
    return where(step + 0.0 * phase > 0.0, step * rounded(phase / (step + TINY)), phase)


def align(setting: Setting, nodes: Nodes, free: Table, draw: Draw, point: Point, channel: Channel) -> None:
    """First phases. Each user's is its offset in `point` from the one that collects the most from both ports.

    Each antenna's then raises Σ_k ‖h_k‖²/‖G_k‖².
    """
    users, antennas = setting.users, setting.antennas
    for node in down(antennas + users):
        point.tilts[node] = nodes.tilt[node]
    user_phases, user_slopes = part(point.phases, antennas, users), part(channel.slopes, antennas, users)
    turns, fixed = part(nodes.turns, antennas, users), part(nodes.phase, antennas, users)
    for k in down(users):
        adjoint, gain = 0j, TINY
        for n in across(antennas):
            vv, vh, hv, hh = draw.vv[k, n], draw.vh[k, n], draw.hv[k, n], draw.hh[k, n]
            adjoint += summed(conj(vv) * vh + conj(hv) * hh, n)
            gain += summed(squared(vv) + squared(vh) + squared(hv) + squared(hh), n)
        user_phases[k] = fixed[k] + turns[k] * (user_phases[k] + rough_angle(adjoint) - fixed[k])
        if setting.on_grid:
            held = part(free, antennas, users)[k] < turns[k]
            user_phases[k] = where(
                held, nearest_on_grid(part(nodes.grid_step, antennas, users)[k], user_phases[k]), user_phases[k]
            )
        user_slopes[k] = 0j + 1.0 / gain
    _weigh_ports(point, channel, antennas + users, True)
    tilts, horizontal = part(channel.tilts, antennas, users), part(channel.horizontal, antennas, users)
    for n in across(antennas):
        adjoint = 0j
        for k in down(users):
            upper = draw.vv[k, n] * tilts[k].real + draw.vh[k, n] * horizontal[k]
            lower = draw.hv[k, n] * tilts[k].real + draw.hh[k, n] * horizontal[k]
            adjoint += summed(conj(upper) * lower * user_slopes[k].real, k)
        point.phases[n] = nodes.phase[n] + nodes.turns[n] * (rough_angle(adjoint) - nodes.phase[n])
