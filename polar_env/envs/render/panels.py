"""What each panel of a frame shows. User k has the same colour in all of them."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from polar_env.arrays import Array, Beams, Channels, Complex, PerUser, Real, squared
from polar_env.envs.scene import SLOTS_SHOWN, History
from polar_env.model.components import components_of
from polar_env.model.encoding import Design
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score
from polar_env.model.thresholds import FEASIBILITY_TOLERANCE

MOST_DRAWN = 12
"""Beams, ellipses, batteries and queues are drawn for this many users, and ellipses for this many antennas."""
_COLOURS = [f"C{index}" for index in range(10)] + ["navy", "gold"]
_HARVEST_DEPTH_DB = 30
_ELLIPSES_A_ROW = 6
_LANES = np.array([0.1, 0.35])
"""Losses are marked this far beyond a panel's scale, in a lane for each user."""


def positions(space: Any, positions_m: Real) -> None:
    for user, colour in enumerate(_COLOURS[: len(positions_m)]):
        space.plot(*np.stack([np.zeros(3), positions_m[user]], 1), color=colour, lw=0.6)
        space.plot(*positions_m[user::MOST_DRAWN].T, "o", color=colour, markersize=5)
    space.plot([0], [0], [0], "^", color="black", markersize=7)


def gains(axes: Axes, channels: Channels) -> None:
    gains_db = 10 * np.log10(squared(channels.astype(complex)).mean((1, 2, 3)) + 1e-30)
    axes.set_ylim(10 * math.floor(gains_db.min() / 10 - 0.1), 10 * math.ceil(gains_db.max() / 10 + 0.1))
    axes.scatter(np.arange(len(gains_db)), gains_db, c=np.resize(_COLOURS, len(gains_db)))


def polarization_vectors(scenario: Scenario, design: Design) -> tuple[Complex, Complex]:
    """The vectors e [N, 2] and q [K, 2] that a design really applies."""
    parts, antennas = components_of(scenario), scenario.num_antennas
    at_antennas, at_users = design.phases[:antennas], design.phases[antennas:]
    return parts.bs_polarization.weights(at_antennas).conj(), parts.user_polarization.weights(at_users)


def beam_patterns(scenario: Scenario, beams: Beams, transmit: Complex) -> Real:
    """Power radiated by both ports, [beams, x/d, z/d], on even grids of direction cosines from -1 to 1."""
    ports = (beams[:, None] * transmit.T).reshape(len(beams), 2, scenario.antennas_x, scenario.antennas_z)
    points = max(256, 2 * scenario.antennas_x), max(32, 2 * scenario.antennas_z)
    return np.fft.fftshift(squared(np.fft.fft2(ports, points)).sum(1), axes=(1, 2))


def beams(axes: Axes, scenario: Scenario, vectors: Beams, transmit: Complex, positions_m: Real | None) -> None:
    patterns = beam_patterns(scenario, vectors[:MOST_DRAWN], transmit)
    patterns /= patterns.max() or 1
    drawn, across, heights = patterns.shape
    cuts = patterns.max(1).argmax(-1)
    if positions_m is not None:
        x, _, z = positions_m[:drawn].T / (np.linalg.norm(positions_m[:drawn], axis=1) + 1e-30)
        cuts = np.round((z + 1) / 2 * heights).astype(int) % heights
        axes.scatter(x, np.full(drawn, 1.5), marker="v", c=_COLOURS[:drawn])
    _curves(axes, np.arange(across) * 2 / across - 1, 10 * np.log10(patterns[np.arange(drawn), :, cuts] + 1e-9))


def ellipses(axes: Axes, transmit: Complex, receive: Complex) -> None:
    cycle = np.exp(2j * np.pi * np.linspace(0, 1, 49))
    for top, vectors, colours in ((0.3, transmit[:MOST_DRAWN], ["gray"]), (2.9, receive[:MOST_DRAWN], _COLOURS)):
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        vertical, horizontal = 0.45 * (unit.T[..., None] * cycle).real
        row, column = np.divmod(np.arange(len(vectors))[:, None], _ELLIPSES_A_ROW)
        _curves(axes, column + horizontal, top + 0.95 * row - vertical, colours=colours, linewidths=1)


def rates(axes: Axes, scenario: Scenario, outcome: Score | None) -> None:
    thresholds = np.where(scenario.rate_thresholds > 0, scenario.rate_thresholds, np.nan)
    values = np.zeros(scenario.num_users) if outcome is None else outcome.rates
    axes.set_ylim(0, _round_up(max(values.max(), scenario.rate_thresholds.max())))
    _bars(axes, values, thresholds)


def harvests(axes: Axes, scenario: Scenario, outcome: Score | None) -> None:
    thresholds_dbm = _dbm(scenario.harvest_thresholds_w)
    values_dbm = _dbm(np.zeros(scenario.num_users) if outcome is None else outcome.harvested_w)
    highest = np.nanmax([*thresholds_dbm, *values_dbm, scenario.noise_dbm])
    floor_dbm = np.nanmin([*thresholds_dbm, highest]) - _HARVEST_DEPTH_DB
    axes.set_ylim(10 * math.floor(floor_dbm / 10 + 1e-9), 10 * math.ceil(highest / 10 + 0.1))
    _bars(axes, np.fmax(values_dbm, axes.get_ylim()[0]), thresholds_dbm)


def storage(batteries: Axes, queues: Axes, scenario: Scenario, history: History) -> None:
    slots = history.first_slot + np.arange(len(history.battery))
    buffer = scenario.buffer_slots * scenario.rate_thresholds.max()
    for axes, levels, losses, capacity, lanes in (
        (batteries, history.battery, history.outage, scenario.battery_slots, -_LANES),
        (queues, history.queue, history.dropped, buffer, 1 + _LANES),
    ):
        levels, top = levels[:, :MOST_DRAWN], max(capacity, levels.max(initial=0)) or 1
        axes.set_xlim(history.first_slot - 1, history.first_slot + min(scenario.slots, SLOTS_SHOWN))
        axes.set_ylim((min(0, *lanes) - 0.07) * top, (max(1, *lanes) + 0.07) * top)
        axes.set_yticks([0, top / 2, top])
        _curves(axes, slots, levels.T, linewidths=1.2)
        for user, lane in enumerate(np.linspace(lanes[0], lanes[1], levels.shape[1])):
            if len(lost := slots[losses[:, user] > FEASIBILITY_TOLERANCE]):
                axes.plot(lost, np.full(len(lost), lane * top), "s", color=_COLOURS[user], markersize=2, mew=0)


def _curves(axes: Axes, x: Array, y: Array, colours: Any = _COLOURS, **style: Any) -> None:
    """One line for each row of `y`."""
    points: Any = np.stack(np.broadcast_arrays(x, y), -1)
    axes.add_collection(LineCollection(points, colors=colours, **style), autolim=False)


def _bars(axes: Axes, values: PerUser, thresholds: PerUser) -> None:
    """Each user's value as a bar from the panel's floor, and its threshold, unless NaN, as a dashed line."""
    users, floor = np.arange(len(values))[:, None], np.full(len(values), axes.get_ylim()[0])
    corners: Any = np.stack([users + np.array([-0.4, -0.4, 0.4, 0.4]), np.stack([floor, values, values, floor], 1)], -1)
    axes.add_collection(PolyCollection(corners, facecolors=_COLOURS, linewidths=0), autolim=False)
    axes.plot((users + np.array([-0.5, 0.5])).ravel(), thresholds.repeat(2), "--", color="black", linewidth=1.2)


def _dbm(watts: PerUser) -> PerUser:
    """NaN for no power."""
    return 10 * np.log10(np.where(watts > 0, watts, np.nan)) + 30


def _round_up(value: float) -> float:
    """The next of 1, 2, 5, 10, 20 and so on, so that the scale seldom changes from one frame to the next."""
    decade = 10.0 ** math.floor(math.log10(max(value, 0.5)))
    return next(step * decade for step in (1, 2, 5, 10, 20) if step * decade > 1.02 * max(value, 0.5))
