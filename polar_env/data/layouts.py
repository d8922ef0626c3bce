"""Working out which axis of a user's array is which."""

from typing import NamedTuple

from polar_env.arrays import Array
from polar_env.errors import InputError, unknown
from polar_env.model.scenario import Scenario

AXES = ("draws", "K", "N", "2N", "i", "j")
"""`i` is the base station's port, `j` the user's, and `2N` is the paper's stacking of N with `i`."""
_ONE_DRAW = (("K", "N", "i", "j"), ("K", "2N", "j"))
_USUAL = [layout for draw in _ONE_DRAW for layout in (("draws", *draw), (*draw, "draws"), draw)]


class Layout(NamedTuple):
    """The names of an array's axes."""

    axes: tuple[str, ...]

    def __str__(self) -> str:
        return ",".join(self.axes)

    @classmethod
    def parse(cls, text: str) -> "Layout":
        by_lowercase = {axis.lower(): axis for axis in AXES}
        names = text.strip("[]() ").replace(",", " ").split()
        for name in names:
            if name.lower() not in by_lowercase:
                raise InputError(unknown("axis", name, AXES))
        axes = tuple(by_lowercase[name.lower()] for name in names)
        if sorted(axes) not in [sorted(layout) for layout in _USUAL]:
            raise InputError(f"the axes {text!r} must be an order of draws,K,N,i,j or draws,K,2N,j; draws is optional")
        return cls(axes)

    def fits(self, shape: tuple[int, ...], scenario: Scenario) -> bool:
        """Whether the sizes agree. Missing last axes count as 1, since MATLAB drops those when it saves."""
        sizes = {"K": scenario.num_users, "N": scenario.num_antennas, "2N": 2 * scenario.num_antennas}
        return len(shape) <= len(self.axes) and all(
            size > 0 if axis == "draws" else size == sizes.get(axis, 2)
            for axis, size in zip(self.axes, self._padded(shape), strict=True)
        )

    def draws_first(self, array: Array) -> Array:
        """A view of `array` in the order draws, K, N, i, j."""
        array, axes = array.reshape(self._padded(array.shape)), self.axes
        if "draws" not in axes:
            array, axes = array[None], ("draws", *axes)
        return array.transpose([axes.index(axis) for axis in AXES if axis in axes])

    def _padded(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape, *[1] * (len(self.axes) - len(shape)))


def readings(shape: tuple[int, ...], scenario: Scenario, axes: str | None) -> list[Layout]:
    """The different ways to read this shape: the named one, or any usual one that fits."""
    if axes is not None:
        return [layout for layout in [Layout.parse(axes)] if layout.fits(shape, scenario)]
    fitting = [Layout(layout) for layout in _USUAL if len(layout) == len(shape)]
    fitting = [layout for layout in fitting if layout.fits(shape, scenario)]
    is_one_draw = [layout for layout in fitting if "draws" not in layout.axes or shape[layout.axes.index("draws")] == 1]
    # All the usual layouts of a single draw hold its numbers in the same order.
    return fitting[:1] if is_one_draw else fitting


def usual_shapes(scenario: Scenario) -> str:
    users, antennas = scenario.num_users, scenario.num_antennas
    return (
        f"[draws, {users}, {antennas}, 2, 2] or [draws, {users}, {2 * antennas}, 2], with draws first, last or left out"
    )
