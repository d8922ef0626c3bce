"""The empty panels of a frame, which are drawn once and kept as pixels. A frame draws only what changes on top."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from polar_env.arrays import Array

Box = tuple[tuple[float, float], ...]
WIDTH_PX = 960
HEIGHTS_PX = {False: 600, True: 800}
_HEADLINE_POINTS = 11
_HEADLINE_LETTERS = 105
"""A longer headline is set smaller, to fit."""


class Sheet:
    """The panels for K users in a box (None: their positions are unknown), with or without a row for storage."""

    def __init__(self, users: int, box_m: Box | None, storage: bool) -> None:
        height = HEIGHTS_PX[storage]
        self._figure = figure = Figure(figsize=(WIDTH_PX / 100, height / 100), dpi=100)
        figure.set_layout_engine("none")  # A fixed grid keeps video frames steady.
        margins = {"left": 0.06, "right": 0.98, "bottom": 48 / height, "top": 1 - 66 / height}
        heights = [1, 1, 0.65] if storage else [1, 1]
        grid = figure.add_gridspec(len(heights), 6, height_ratios=heights, wspace=0.75, hspace=0.38, **margins)

        self.users: Any = _space(figure, grid[0, :2], box_m) if box_m else None
        self.users = self.users or _by_user(figure, grid[0, :2], users, "Users' gains (dB); no positions given")
        self.beams = figure.add_subplot(
            grid[0, 2:],
            title="Beam patterns, each cut at its user's elevation or else its peak's",
            xlabel="direction cosine x/d (▼ marks the user)" if box_m else "direction cosine x/d",
            ylabel="dB below the strongest beam",
            xlim=(-1, 1),
            ylim=(-30, 3),
        )
        self.ellipses = figure.add_subplot(
            grid[1, :2],
            title="Polarizations (H across, V up)",
            xticks=[],
            yticks=[],
            xlim=(-0.6, 5.6),
            ylim=(4.6, -0.6),
        )
        self.ellipses.set_aspect("equal")
        self.ellipses.text(-0.5, -0.25, "antennas")
        self.ellipses.text(-0.5, 2.35, "users")
        self.rates = _by_user(figure, grid[1, 2:4], users, "Rate (bit/s/Hz); threshold dashed")
        self.harvests = _by_user(figure, grid[1, 4:], users, "Harvest (dBm); threshold dashed")
        titles = (
            ("Batteries (slots of consumption); outages marked below", "Queues (bit/Hz); dropped data marked above")
            if storage
            else ()
        )
        self.storage = [
            figure.add_subplot(grid[2, 3 * half : 3 * half + 3], title=title, xlabel="slot")
            for half, title in enumerate(titles)
        ]

        self._rescaled = [axes.yaxis for axes in (self.rates, self.harvests, *([] if box_m else [self.users]))]
        self._rescaled += [axis for axes in self.storage for axis in (axes.xaxis, axes.yaxis)]
        for axes in self.storage:
            axes.locator_params(axis="x", integer=True, nbins=5)
        for axis in self._rescaled:
            axis.set_animated(True)
        self._canvas = FigureCanvasAgg(figure)
        self._canvas.draw()
        self._empty = self._canvas.copy_from_bbox(figure.bbox)
        self._scaled = lru_cache(maxsize=4)(self._draw_scales)
        self._headline = figure.text(0.5, 1 - 22 / height, "", horizontalalignment="center")
        for axes in figure.axes:
            axes.set_autoscale_on(False)

    @contextmanager
    def cleared_afterwards(self) -> Iterator[None]:
        """Add lines and collections to the panels inside this."""
        try:
            yield
        finally:
            for artist in self._marks():
                artist.remove()

    def picture(self, headline: str) -> Array:
        """The sheet with what was added to it, as uint8 [height, width, 3]."""
        limits = tuple((*axis.get_view_interval(), len(axis.get_majorticklocs())) for axis in self._rescaled)
        self._canvas.restore_region(self._scaled(limits))
        self._headline.set(text=headline, fontsize=_HEADLINE_POINTS * min(1, _HEADLINE_LETTERS / len(headline)))
        for artist in (*self._marks(), self._headline):
            self._figure.draw_artist(artist)
        return np.asarray(self._canvas.buffer_rgba()).take([0, 1, 2], axis=-1)

    def _draw_scales(self, limits: object) -> Any:
        """The empty sheet with the axes that change, as they are now. `limits` tells them apart in the cache."""
        self._canvas.restore_region(self._empty)
        for axis in self._rescaled:
            self._figure.draw_artist(axis)
        return self._canvas.copy_from_bbox(self._figure.bbox)

    def _marks(self) -> list[Artist]:
        return [artist for axes in self._figure.axes for artist in (*axes.collections, *axes.lines)]


sheet_for = lru_cache(maxsize=4)(Sheet)


def _by_user(figure: Figure, place: Any, users: int, title: str) -> Axes:
    axes = figure.add_subplot(place, title=title, xlabel="user", xlim=(-0.6, users - 0.4))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.locator_params(axis="y", nbins=5)
    return axes


def _space(figure: Figure, place: Any, box_m: Box) -> Axes:
    space: Any = figure.add_subplot(place, projection="3d", title="Users and the base station (▲)")
    for name, (low, high) in zip("xyz", box_m, strict=True):
        space.set(**{f"{name}label": f"{name} (m)", f"{name}lim": (min(low, -0.5), max(high, 0.5))})
    space.locator_params(nbins=4)
    space.set_box_aspect(None, zoom=0.9)
    return space
