"""What each panel of a frame shows. User k has the same colour in all of them."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import IdentityTransform
from mpl_toolkits.mplot3d.proj3d import proj_transform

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
_SCROLL_SLOTS = 32
_LANES = np.array([0.1, 0.35])
"""Losses are marked this far beyond a panel's scale, in a lane for each user."""


def positions(space: Any, positions_m: Real) -> None:
    """The points are projected here, since flat artists draw several times faster than Matplotlib's 3D ones."""
    x, y, _ = proj_transform(*np.vstack([np.zeros(3), positions_m]).T, space.get_proj())
    ends = np.stack(np.broadcast_arrays(0, np.arange(1, len(x))[:MOST_DRAWN]), 1)
    _curves(space, x[ends], y[ends], linewidths=0.6)
    _markers(space, x[1:], y[1:], "o")
    _markers(space, x[:1], y[:1], "^", colours="black", points=8)


def gains(axes: Axes, channels: Channels) -> None:
    gains_db = 10 * np.log10(squared(channels.astype(complex)).mean((1, 2, 3)) + 1e-30)
    axes.set_ylim(10 * math.floor(gains_db.min() / 10 - 0.1), 10 * math.ceil(gains_db.max() / 10 + 0.1))
    _markers(axes, np.arange(len(gains_db)), gains_db, "o")


def polarization_vectors(scenario: Scenario, design: Design) -> tuple[Complex, Complex]:
    """The vectors e [N, 2] and q [K, 2] that a design really applies.

    Each antenna of a `dual` array has another e for each beam, so e is then [K, N, 2], and holds the beams.
    """
    parts, antennas = components_of(scenario), scenario.num_antennas
    at_antennas, at_users = design.phases[:antennas], design.phases[antennas:]
    receive = parts.user_polarization.weights(at_users)
    if parts.bs_polarization.chains == 2:
        return design.beams.reshape(-1, antennas, 2), receive
    return parts.bs_polarization.weights(at_antennas).conj(), receive


def beam_patterns(scenario: Scenario, beams: Beams, transmit: Complex) -> Real:
    """Power radiated by both ports, [beams, x/d, z/d], on even grids of direction cosines from -1 to 1."""
    ports = transmit[: len(beams)].mT if transmit.ndim == 3 else beams[:, None] * transmit.T
    ports = ports.reshape(len(beams), 2, scenario.antennas_x, scenario.antennas_z)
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
        _markers(axes, x, np.full(drawn, 1.5), "v", points=7)
    _curves(axes, np.arange(across) * 2 / across - 1, 10 * np.log10(patterns[np.arange(drawn), :, cuts] + 1e-9))


def ellipses(axes: Axes, transmit: Complex, receive: Complex) -> None:
    if transmit.ndim == 3:  # Each antenna's strongest beam.
        transmit = transmit[squared(transmit).sum(-1).argmax(0), np.arange(transmit.shape[1])]
    cycle = np.exp(2j * np.pi * np.linspace(0, 1, 49))
    for top, vectors, colours in ((0.3, transmit[:MOST_DRAWN], ["gray"]), (2.9, receive[:MOST_DRAWN], _COLOURS)):
        unit = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)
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
    left = _SCROLL_SLOTS * math.ceil((history.first_slot - 1) / _SCROLL_SLOTS)
    buffer = scenario.buffer_slots * scenario.rate_thresholds.max()
    for axes, levels, losses, capacity, lanes in (
        (batteries, history.battery, history.outage, scenario.battery_slots, -_LANES),
        (queues, history.queue, history.dropped, buffer, 1 + _LANES),
    ):
        levels, top = levels[:, :MOST_DRAWN], max(capacity, levels.max(initial=0)) or 1
        axes.set_xlim(left, left + min(scenario.slots, SLOTS_SHOWN) + 1)
        axes.set_ylim((min(0, *lanes) - 0.07) * top, (max(1, *lanes) + 0.07) * top)
        axes.set_yticks([0, top / 2, top] if capacity else [0])
        _curves(axes, slots, levels.T, linewidths=1.2)
        lost = (losses[:, :MOST_DRAWN] > FEASIBILITY_TOLERANCE).repeat(2, 0)
        heights = np.where(lost, top * np.linspace(lanes[0], lanes[1], levels.shape[1]), np.nan)
        _curves(axes, (slots[:, None] + np.array([-0.5, 0.5])).ravel(), heights.T, linewidths=2)


def _markers(axes: Axes, x: Array, y: Array, shape: str, colours: Any = _COLOURS, points: float = 6) -> None:
    marker = MarkerStyle(shape)
    outline = marker.get_path().transformed(marker.get_transform())
    style: dict[str, Any] = {"facecolors": colours, "linewidths": 0, "transform": IdentityTransform()}
    markers = PathCollection([outline], [points**2], offsets=np.c_[x, y], offset_transform=axes.transData, **style)
    Axes.add_collection(axes, markers, autolim=False)


def _curves(axes: Axes, x: Array, y: Array, colours: Any = _COLOURS, **style: Any) -> None:
    """One line for each row of `y`."""
    points: Any = np.stack(np.broadcast_arrays(x, y), -1)
    Axes.add_collection(axes, LineCollection(points, colors=colours, **style), autolim=False)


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
