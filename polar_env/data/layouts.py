"""Working out which axis of a user's array is which."""

import math
from typing import NamedTuple

from polar_env.arrays import Array
from polar_env.errors import InputError, unknown
from polar_env.model.scenario import Scenario

AXES = ("part", "draws", "slots", "K", "N", "2N", "i", "j")
"""`i` is the base station's port, `j` the user's, `2N` the paper's stacking of N with `i`, and `part` is real then
imaginary."""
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


class Layout(NamedTuple):
    """The names of an array's axes."""

    axes: tuple[str, ...]

    def __str__(self) -> str:
        return ",".join(self.axes)

    @classmethod
    def parse(cls, text: str) -> "Layout":
        """Read names such as "K,N,i,j,draws"."""
        by_lowercase = {axis.lower(): axis for axis in AXES}
        names = text.strip("[]() ").replace(",", " ").split()
        for name in names:
            if name.lower() not in by_lowercase:
                raise InputError(unknown("axis", name, AXES))
        axes = tuple(by_lowercase[name.lower()] for name in names)
        if len(set(axes)) < len(axes) or set(axes) - set(AXES[:3]) not in map(set, _ONE_DRAW):
            raise InputError(
                f"the axes {text!r} must be an order of K,N,i,j or K,2N,j, with draws, slots and part where it has them"
            )
        return cls(axes)

    def shape_for(self, array: Array, scenario: Scenario) -> tuple[int, ...] | None:
        """The size of each axis, if the array is that, give or take axes of size 1."""
        sizes = {"K": scenario.num_users, "N": scenario.num_antennas, "2N": 2 * scenario.num_antennas}
        sizes |= {"slots": scenario.slots, "draws": 1}
        sizes["draws"] = array.size // math.prod(sizes.get(axis, 2) for axis in self.axes)
        shape = tuple(sizes.get(axis, 2) for axis in self.axes)
        if ("part" in self.axes and array.dtype.kind == "c") or (scenario.sequential and "slots" not in self.axes):
            return None
        # Spare axes are dropped only from a longer array: [4, 1, N, 2, 2] is not one draw of four users.
        is_padded = array.ndim > len(self.axes) and "draws" in self.axes and "N" in self.axes
        return shape if _less_ones(shape, array.shape) or (is_padded and _less_ones(array.shape, shape)) else None

    def parts(self, array: Array, scenario: Scenario) -> list[Array]:
        """Views [draws, slots, K, N, i, j] or [draws, slots, K, 2N, j] of the array, or of its two parts."""
        missing = tuple(axis for axis in AXES[:3] if axis not in self.axes)
        array = array.reshape((1,) * len(missing) + (self.shape_for(array, scenario) or ()))
        axes = missing + self.axes
        return list(array.transpose([axes.index(axis) for axis in AXES if axis in axes]))


def _less_ones(longer: tuple[int, ...], shorter: tuple[int, ...]) -> bool:
    """Whether `shorter` is `longer` without some of its 1s."""
    rest = list(shorter)
    for size in longer:
        if rest and rest[0] == size:
            del rest[0]
        elif size != 1:
            return False
    return not rest


def usual_layouts(scenario: Scenario) -> list[Layout]:
    """The layouts that need not be named."""
    around = _AROUND_A_SLOT if scenario.sequential else _AROUND_A_DRAW
    whole = [(*before, *draw, *after) for draw in _ONE_DRAW for before, after in around]
    split = [(*axes, "part") for axes in whole] + [("part", *axes) for axes in whole]
    split += [("draws", "part", *axes[1:]) for axes in whole if axes[0] == "draws"]
    split += [(*axes[:-1], "part", "draws") for axes in whole if axes[-1] == "draws"]
    return [Layout(axes) for axes in whole + split]


def readings(array: Array, scenario: Scenario, layouts: list[Layout], exact: bool) -> list[Layout]:
    """The layouts that fit the array and give different draws. If `exact`, no axis may be missing or spare."""
    distinct: dict[tuple[str, ...], Layout] = {}
    for layout in layouts:
        shape = layout.shape_for(array, scenario)
        if shape is not None and (shape == array.shape or not exact):
            order = " ".join(axis for axis, size in zip(layout.axes, shape, strict=True) if size > 1)
            distinct.setdefault(tuple(order.replace("2N", "N i" if scenario.num_antennas > 1 else "i").split()), layout)
    return list(distinct.values())


def usual_shapes(scenario: Scenario) -> str:
    """The shapes that a scenario needs, in words."""
    users, antennas = scenario.num_users, scenario.num_antennas
    lead = f"draws, {scenario.slots} slots" if scenario.sequential else "draws"
    shapes = f"[{lead}, {users}, {antennas}, 2, 2] or [{lead}, {users}, {2 * antennas}, 2]"
    return f"{shapes}, with draws first, last or left out"
