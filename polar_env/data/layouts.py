"""Working out which axis of a user's array is which."""

import math
import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from polar_env.arrays import Array
from polar_env.errors import InputError, unknown
from polar_env.model.scenario import Scenario

Axes = tuple[str, ...]
"""Names of an array's axes. One name may join several, as "i*N" does, the first varying slowest."""

ORDER = ("part", "draws", "slots", "K", "N", "i", "j")
"""`part` is real then imaginary, `i` is the base station's port, and `j` the user's."""
NAMES = (*ORDER, "2N", "sum", "1")
"""`2N` is the paper's N*i, `sum` is added up, and `1` has length 1."""
_ANY_LENGTH = ("draws", "sum")
_ONE_DRAW = (("K", "N", "i", "j"), ("K", "2N", "j"))
_AROUND_A_DRAW = ((("draws",), ()), ((), ("draws",)), ((), ()))
_AROUND_A_SLOT = (
    (("draws", "slots"), ()),
    ((), ("slots", "draws")),
    (("draws",), ("slots",)),
    (("slots",), ("draws",)),
    (("slots",), ()),
    ((), ("slots",)),
)
"""The usual axes before and after those of one draw."""


def _factors(*names: str) -> list[str]:
    return "*".join(names).replace("2N", "N*i").split("*")


def parse_axes(text: str) -> Axes:
    """Read names such as "draws,K,j,i*N,sum"."""
    by_lowercase = {name.lower(): name for name in NAMES}
    words = re.sub(r"\s*\*\s*", "*", text.strip("[]()'\" ")).replace(",", " ").split()
    for name in "*".join(words).split("*"):
        if name.lower() not in by_lowercase:
            raise InputError(unknown("axis", name, NAMES))
    axes = tuple("*".join(by_lowercase[name.lower()] for name in word.split("*")) for word in words)
    named = [name for name in _factors(*axes) if name in ORDER]
    if len(set(named)) < len(named) or not {"i", "j"} <= set(named):
        raise InputError(
            f"the axes {text!r} must be an order of K,N,i,j or K,2N,j or K,i*N,j, "
            "with draws, slots, part and sum where it has them"
        )
    if any(sum(name in _ANY_LENGTH for name in _factors(axis)) > 1 for axis in axes):
        raise InputError(f"the axes {text!r} join two of unknown length; reshape the array to separate them")
    return axes


def usual_axes(scenario: Scenario) -> list[Axes]:
    """The layouts that need not be named."""
    around = _AROUND_A_SLOT if scenario.sequential else _AROUND_A_DRAW
    whole = [(*before, *draw, *after) for draw in _ONE_DRAW for before, after in around]
    split = [(*axes, "part") for axes in whole] + [("part", *axes) for axes in whole]
    split += [("draws", "part", *axes[1:]) for axes in whole if axes[0] == "draws"]
    split += [(*axes[:-1], "part", "draws") for axes in whole if axes[-1] == "draws"]
    return whole + split


def readings(array: Array, scenario: Scenario, layouts: list[Axes], named: bool) -> list[Axes]:
    """Every way in which the layouts fit the array and give different draws, each with one name for each axis.

    Args:
        named: whether the user named the axes. Otherwise only the longest layouts may pass over axes of length 1,
            so that [4, 1, N, 2, 2] is not taken for one draw of four users.
    """
    distinct: dict[tuple[tuple[str, int], ...], Axes] = {}
    for layout in layouts:
        has_parts = "part" in _factors(*layout)
        may_have_spares = named or {"draws", "N"} <= set(layout)
        if (has_parts and array.dtype.kind == "c") or (array.ndim > len(layout) and not may_have_spares):
            continue
        for axes in _alignments(layout, array.shape):
            lengths = _lengths(axes, array.shape, scenario)
            if lengths and has_parts == ("part" in dict(lengths)):
                distinct.setdefault(tuple((name, length) for name, length in lengths if length > 1), axes)
    return list(distinct.values())


def _alignments(layout: Axes, shape: tuple[int, ...]) -> Iterator[Axes]:
    """One name for each axis: a shorter array lacks some of the layout's, and a longer one has spare axes."""
    if len(shape) <= len(layout):
        yield from combinations(layout, len(shape))
        return
    for spare in combinations([index for index, size in enumerate(shape) if size == 1], len(shape) - len(layout)):
        names = iter(layout)
        yield tuple("1" if index in spare else next(names) for index in range(len(shape)))


def _lengths(axes: Axes, shape: tuple[int, ...], scenario: Scenario) -> list[tuple[str, int]] | None:
    """Each name with its length, once joined axes are split; None unless that is the scenario's channels."""
    needed = {"slots": scenario.slots, "K": scenario.num_users, "N": scenario.num_antennas, "i": 2, "j": 2}
    known, lengths = needed | {"part": 2, "1": 1}, []
    for axis, size in zip(axes, shape, strict=True):
        rest = size // math.prod(known.get(name, 1) for name in _factors(axis))
        factors = [(name, known.get(name, rest)) for name in _factors(axis)]
        if math.prod(length for _, length in factors) != size:
            return None
        lengths += factors
    return lengths if all(dict(lengths).get(name, 1) == length for name, length in needed.items()) else None


def arranged(array: Array, scenario: Scenario, reading: Axes) -> list[Array]:
    """The array as [draws, slots, K, N, 2, 2], or its two parts as that. They are views, unless an axis is summed."""
    names, lengths = map(list, zip(*_lengths(reading, array.shape, scenario) or (), strict=True))
    array = array.reshape(lengths)
    if summed := tuple(index for index, name in enumerate(names) if name == "sum"):
        with np.errstate(over="ignore", invalid="ignore"):  # The file's check reports both.
            array = array.sum(summed, np.result_type(array, np.float32), keepdims=True)
    array = array.squeeze(tuple(index for index, name in enumerate(names) if name not in ORDER))
    missing = [name for name in ORDER if name not in names]
    names = missing + [name for name in names if name in ORDER]
    return list(array[(None,) * len(missing)].transpose([names.index(name) for name in ORDER]))


def usual_shapes(scenario: Scenario) -> str:
    """The shapes that a scenario needs, in words."""
    users, antennas = scenario.num_users, scenario.num_antennas
    lead = f"draws, {scenario.slots} slots" if scenario.sequential else "draws"
    shapes = f"[{lead}, {users}, {antennas}, 2, 2] or [{lead}, {users}, {2 * antennas}, 2]"
    return f"{shapes}, with draws first, last or left out"
