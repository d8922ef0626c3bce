"""A picture of one episode: the users, the beams, the polarizations, and each user against its thresholds."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from polar_env.arrays import Array, squared
from polar_env.model.encoding import Design, design_from_action
from polar_env.model.scenario import Scenario
from polar_env.model.score import FIXED_POLARIZATIONS, quantized, score_design
from polar_env.plotting import styled

MOST_DRAWN = 12
"""Beams and ellipses are drawn for this many users, and ellipses for this many antennas."""
_COLOURS = np.array([f"C{index}" for index in range(10)] + ["navy", "gold"])


class Scene(NamedTuple):
    channels: Array
    positions_m: Array | None
    action: Array | None


def frame(scenario: Scenario, scene: Scene) -> Array:
    """The picture as uint8 [600, 960, 3]."""
    with styled(font_size=8):
        figure = Figure(figsize=(9.6, 6), dpi=100)
        figure.set_layout_engine("none")  # A fixed grid keeps video frames steady, and draws faster.
        grid = figure.add_gridspec(2, 6, left=0.06, right=0.98, bottom=0.08, top=0.89, wspace=0.75, hspace=0.36)
        beams, ellipses = figure.add_subplot(grid[0, 2:]), figure.add_subplot(grid[1, :2])
        rates, harvest = figure.add_subplot(grid[1, 2:4]), figure.add_subplot(grid[1, 4:])
        colours = np.resize(_COLOURS, scenario.num_users)
        _users(figure, grid[0, :2], scenario, scene, colours)
        beams.set(
            title="Beam patterns, each cut at its user's elevation or else its peak's",
            xlim=(-1, 1),
            ylim=(-30, 3),
        )
        beams.set(xlabel="direction cosine x/d (▼ marks the user)", ylabel="dB below the strongest beam")
        ellipses.set(
            title="Polarizations (H across, V up)",
            xticks=[],
            yticks=[],
            aspect="equal",
            xlim=(-0.6, 5.6),
            ylim=(4.6, -0.6),
        )
        rates.set(title="Rate (bit/s/Hz); threshold dashed", xlabel="user")
        harvest.set(title="Harvest (dBm); threshold dashed", xlabel="user")
        for axes, threshold in ((rates, scenario.rate_threshold), (harvest, scenario.harvest_threshold_dbm)):
            axes.axhline(threshold, color="black", linestyle="--")
            axes.set_xlim(-0.6, scenario.num_users - 0.4)
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        verdict = "waiting for an action"
        if scene.action is not None:
            design = design_from_action(scenario, scene.action)
            outcome, users = score_design(scenario, scene.channels, design), np.arange(scenario.num_users)
            verdict = f"reward {outcome.reward:.2f}, sum-rate {outcome.sum_rate:.2f}, "
            verdict += "feasible" if outcome.feasible else "not feasible"
            transmit, receive = _polarizations(scenario, design)
            _beams(beams, scenario, design.beams, transmit, scene.positions_m)
            _ellipses(ellipses, transmit, receive)
            rates.bar(users, outcome.rates, color=colours)
            floor_dbm = scenario.harvest_threshold_dbm - 30
            harvested_dbm = np.maximum(10 * np.log10(outcome.harvested_w + 1e-300) + 30, floor_dbm)
            harvest.bar(users, harvested_dbm - floor_dbm, bottom=floor_dbm, color=colours)
        figure.suptitle(f"K = {scenario.num_users}, N = {scenario.num_antennas}: {verdict}", fontsize=11)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _users(figure: Figure, place: Any, scenario: Scenario, scene: Scene, colours: Array) -> None:
    if scene.positions_m is None:
        gains_db = 10 * np.log10(squared(scene.channels.astype(complex)).mean((1, 2, 3)) + 1e-30)
        flat = figure.add_subplot(place, title="Users' gains (no positions given)", xlabel="user", ylabel="dB")
        flat.scatter(np.arange(len(gains_db)), gains_db, c=colours)
        flat.locator_params(axis="x", integer=True, min_n_ticks=1)
        return
    space: Any = figure.add_subplot(place, projection="3d", title="Users and the base station (▲)")
    space.scatter(0, 0, 0, marker="^", color="black", s=50)
    space.scatter(*scene.positions_m.T, c=colours, depthshade=False)
    for position, colour in zip(scene.positions_m[:MOST_DRAWN], colours, strict=False):
        space.plot(*np.stack([np.zeros(3), position], 1), color=colour, lw=0.6)
    for name, (low, high) in zip("xyz", scenario.box_m, strict=True):
        space.set(**{f"{name}label": f"{name} (m)", f"{name}lim": (min(low, -0.5), max(high, 0.5))})
    space.locator_params(nbins=4)
    space.set_box_aspect(None, zoom=0.9)


def _polarizations(scenario: Scenario, design: Design) -> tuple[Array, Array]:
    """The vectors e [N, 2] and q [K, 2]."""
    antennas = scenario.num_antennas
    if scenario.polarization != "adaptive":
        transmit, receive = FIXED_POLARIZATIONS[scenario.polarization]
        return np.full((antennas, 2), transmit, complex), np.full((scenario.num_users, 2), receive, complex)
    shifts = np.exp(1j * quantized(scenario, design.phases))
    return shifts[:antennas].conj(), shifts[antennas:]


def beam_patterns(scenario: Scenario, beams: Array, transmit: Array) -> Array:
    """Power radiated by both ports, [beams, x/d, z/d], on even grids of direction cosines from -1 to 1."""
    ports = (beams[:, None] * transmit.T).reshape(len(beams), 2, scenario.antennas_x, scenario.antennas_z)
    points = max(256, 2 * scenario.antennas_x), max(32, 2 * scenario.antennas_z)
    return np.fft.fftshift(squared(np.fft.fft2(ports, points)).sum(1), axes=(1, 2))


def _beams(axes: Axes, scenario: Scenario, beams: Array, transmit: Array, positions_m: Array | None) -> None:
    patterns = beam_patterns(scenario, beams[:MOST_DRAWN], transmit)
    patterns /= patterns.max() or 1
    for user, pattern in enumerate(patterns):
        across, heights = pattern.shape
        cut = pattern.max(0).argmax()
        if positions_m is not None:
            x, _, z = positions_m[user] / (np.linalg.norm(positions_m[user]) + 1e-30)
            cut = round((z + 1) / 2 * heights) % heights
            axes.plot(x, 1.5, "v", color=_COLOURS[user])
        axes.plot(np.arange(across) * 2 / across - 1, 10 * np.log10(pattern[:, cut] + 1e-9), color=_COLOURS[user])


def _ellipses(axes: Axes, transmit: Array, receive: Array) -> None:
    cycle = np.exp(2j * np.pi * np.linspace(0, 1, 49))
    for top, title, vectors in ((0, "antennas", transmit), (2.6, "users", receive)):
        axes.text(-0.5, top - 0.25, title)
        for index, vector in enumerate(vectors[:MOST_DRAWN]):
            vertical, horizontal = 0.45 * (vector[:, None] * cycle).real / np.linalg.norm(vector)
            x, y, colour = (
                index % 6 + horizontal,
                top + 0.3 + 0.95 * (index // 6) - vertical,
                _COLOURS[index] if top else "gray",
            )
            axes.plot(x, y, color=colour, lw=1)


class Window:
    """Shows frames for `render_mode="human"`. With no screen, Matplotlib's backend shows nothing."""

    def __init__(self) -> None:
        from matplotlib import pyplot

        self._figure = pyplot.figure("PolarSWIPT-v0", figsize=(9.6, 6))
        self._axes = self._figure.add_axes((0, 0, 1, 1))

    def show(self, image: Array, seconds: float) -> None:
        self._axes.clear()
        self._axes.imshow(image)
        self._axes.set_axis_off()
        if self._figure.canvas.required_interactive_framework:
            self._figure.show()
            self._figure.canvas.draw_idle()
            self._figure.canvas.start_event_loop(seconds)

    def close(self) -> None:
        from matplotlib import pyplot

        pyplot.close(self._figure)
