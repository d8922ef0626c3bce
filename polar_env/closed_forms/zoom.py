"""Maximising many functions of one number at once, on a grid that zooms in on its own best point."""

from collections.abc import Callable

import numpy as np

from polar_env.arrays import Real, clip, constant, like, namespace

POINTS = 17


def best_of(value: Callable[[Real], Real], candidates: Real) -> Real:
    """The best of the candidates [m, ...] under `value`, which maps them to [m, ...]."""
    xp = namespace(candidates)
    return xp.take_along_axis(candidates, xp.argmax(value(constant(candidates)), axis=0, keepdims=True), axis=0)[0]


def zoomed(value: Callable[[Real], Real], shaped: Real, zooms: int) -> Real:
    """The points in [0, 1], with the shape of `shaped`, at which `value` is highest.

    Each zoom is 8 times finer than the last. It finds the peak of any function that has only one.
    """
    offsets = like(np.linspace(-0.5, 0.5, POINTS).reshape(-1, *[1] * shaped.ndim), shaped)
    centre = 0.5 * namespace(shaped).ones_like(shaped)
    for _ in range(zooms):
        centre = best_of(value, clip(centre + offsets, 0.0, 1.0))
        offsets = offsets * 2 / (POINTS - 1)
    return centre
