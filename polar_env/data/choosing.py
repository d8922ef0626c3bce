"""Choosing the channels among a file's arrays, and joining real and imaginary parts."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from polar_env.arrays import Array
from polar_env.data.layouts import Axes, arranged, parse_axes, readings, usual_axes, usual_shapes
from polar_env.data.shell import shell_word
from polar_env.errors import InputError, unknown
from polar_env.model.scenario import Scenario

_PART_WORDS = {"real": ("imag", "imaginary", "im", "img"), "re": ("im",), "r": ("i",), "i": ("q",)}
"""How people name a real part, and then its imaginary part."""
MOST_LISTED = 6
Candidates = dict[str, list[Array]]
"""By name: one array, or a real part and an imaginary part."""


class Reading(NamedTuple):
    """One way to read a file, as the options that choose it."""

    variable: str
    axes: Axes


def choose_channels(
    variables: dict[str, Array], scenario: Scenario, variable: str | None, axes: str | None, may_be_reversed: bool
) -> tuple[Reading, list[Array]]:
    """The only reading that gives this scenario's channels, and their array [draws, slots, K, N, 2, 2] or its parts.

    No reading is preferred to another, so a file that has two is refused.

    Args:
        may_be_reversed: whether a program that stores its axes in reverse, as MATLAB does, may have written them.
    """
    candidates = _candidates(variables)
    if variable is not None and variables:
        candidates = _named(variable, variables, candidates)
    layouts = usual_axes(scenario) if axes is None else [parse_axes(axes)]
    if may_be_reversed and axes is None:
        layouts += [layout[::-1] for layout in layouts]
    found = _readings(candidates, scenario, layouts, named=axes is not None)
    if len(found) != 1:
        problem = _ambiguous(found, candidates) if found else _nothing_fits(candidates, scenario, axes)
        reversal = may_be_reversed and "--channels-axes" in problem
        raise InputError(problem + " (MATLAB's h5write stores the axes in reverse order)" * reversal)
    arrays = candidates[found[0].variable]
    if arrays[0].shape != arrays[-1].shape:
        raise InputError(f"the parts {found[0].variable} differ in shape: {arrays[0].shape} and {arrays[-1].shape}")
    return found[0], [part for array in arrays for part in arranged(array, scenario, found[0].axes)]


def _readings(candidates: Candidates, scenario: Scenario, layouts: list[Axes], named: bool) -> list[Reading]:
    """A cell array that fits as a whole is not also read element by element."""
    whole = [layout for layout in layouts if not any("part" in axis for axis in layout)]
    fits = {
        name: readings(arrays[0], scenario, layouts if len(arrays) == 1 else whole, named)
        for name, arrays in candidates.items()
    }
    cells = {name: re.sub(r"\{\d+\}", "", name) for name in fits}
    return [
        Reading(name, axes) for name, cell in cells.items() if cell == name or not fits.get(cell) for axes in fits[name]
    ]


def _candidates(variables: dict[str, Array]) -> Candidates:
    real = {name.lower(): name for name, array in variables.items() if array.dtype.kind != "c"}
    pairs = {}
    for lowercase, name in real.items():
        partners = [
            lowercase[: match.start()] + imaginary + lowercase[match.end() :]
            for word, imaginaries in _PART_WORDS.items()
            for match in re.finditer(word, lowercase)
            for imaginary in imaginaries
        ]
        partners += [lowercase + ending for ending in ("_imag", "imag", "_im")]
        if partner := next((real[each] for each in partners if each in real), None):
            pairs[name] = partner
    paired = {*pairs, *pairs.values()}
    joined = {f"{name}+{partner}": [variables[name], variables[partner]] for name, partner in pairs.items()}
    return {name: [array] for name, array in variables.items() if name not in paired} | joined


def _named(variable: str, variables: dict[str, Array], candidates: Candidates) -> Candidates:
    """Naming either part of a pair means the pair."""
    name = variable if variable in variables else variable.strip("/").replace("/", ".")
    if matches := {key: arrays for key, arrays in candidates.items() if name in (key, *key.split("+"))}:
        return matches
    halves = [half.strip() for half in name.split("+")]
    if len(halves) == 2 and all(half in variables and variables[half].dtype.kind != "c" for half in halves):
        return {name: [variables[half] for half in halves]}
    raise InputError(unknown("variable", variable, candidates))


def _listing(items: Iterable[str], separator: str) -> str:
    texts = list(items)
    more = [f"and {len(texts) - MOST_LISTED} more"] * (len(texts) > MOST_LISTED)
    return separator.join(texts[:MOST_LISTED] + more)


def _ambiguous(found: list[Reading], candidates: Candidates) -> str:
    ways = [f"{name} {list(candidates[name][0].shape)} as {','.join(axes)}" for name, axes in found]
    names = list(dict.fromkeys(name for name, _ in found))
    listing = "; ".join(ways) if len(names) == 1 else _listing(ways, "; ")
    lone_reals = [name for name in names if len(candidates[name]) == 1 and candidates[name][0].dtype.kind != "c"]
    if len(names) == 1:
        advice = f"Choose one, as in --channels-axes {shell_word(','.join(found[0].axes))}"
    elif "{" in names[0] and "draws" not in found[0].axes:
        advice = f"The elements of {names[0].partition('{')[0]} differ in shape, or some are empty"
    elif len(lone_reals) > 1:
        advice = (
            "One real array alone has no phase. If two are a real and an imaginary part, join them, as in "
            f"--channels-variable {shell_word('+'.join(lone_reals[:2]))}; save a magnitude and an angle as one "
            "complex array"
        )
    else:
        whole = next(name for name in names if name not in lone_reals)
        advice = f"Choose one, as in --channels-variable {shell_word(whole)}"
    return f"it reads in {len(found)} ways: {listing}. {advice}"


def _nothing_fits(candidates: Candidates, scenario: Scenario, axes: str | None) -> str:
    shapes = {name: list(arrays[0].shape) for name, arrays in candidates.items()}
    largest_first = sorted(shapes, key=lambda name: -candidates[name][0].size)
    listing = _listing((f"{name} {shapes[name]}" for name in largest_first), ", ") or "no numbers"
    if scenario.sequential:
        time = "This scenario needs a time axis, whose length is --slots. "
    else:
        time = "For a file with a time axis, set --slots. " * any(len(shape) > 5 for shape in shapes.values())
    return (
        f"it holds {listing}, but K = {scenario.num_users} and N = {scenario.num_antennas} need "
        f"{axes or usual_shapes(scenario)}. {time}Set --num-users, --antennas-x and --antennas-z, "
        'or name the axes with --channels-axes, as in "draws,K,j,i*N,sum" for Sionna, which lists all V ports first'
    )
