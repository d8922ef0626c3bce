"""Choosing the channels among a file's arrays, and joining real and imaginary parts."""

import re
import shlex
from collections.abc import Iterable

from polar_env.arrays import Array
from polar_env.data.layouts import Layout, readings, usual_layouts, usual_shapes
from polar_env.errors import InputError, unknown
from polar_env.model.scenario import Scenario

_PART_WORDS = {"real": ("imag", "imaginary", "im", "img"), "re": ("im",), "r": ("i",), "i": ("q",)}
"""How people name a real part, and then its imaginary part."""
MOST_LISTED = 6
Candidates = dict[str, list[Array]]
"""By name: one array, or a real part and an imaginary part."""


def choose_channels(
    variables: dict[str, Array], scenario: Scenario, variable: str | None, axes: str | None, may_be_reversed: bool
) -> list[Array]:
    """Views [draws, slots, ...] of the one array that holds this scenario's channels, or of its two parts.

    Args:
        may_be_reversed: whether a program that stores its axes in reverse, as MATLAB does, may have written them.
    """
    candidates = _candidates(variables)
    if variable is not None and variables:
        candidates = _named(variable, variables, candidates)
    attempts = [usual_layouts(scenario) if axes is None else [Layout.parse(axes)]]
    if may_be_reversed and axes is None:
        attempts.append([Layout(layout.axes[::-1]) for layout in attempts[0]])
    for layouts, exact in ((layouts, exact) for layouts in attempts for exact in (True, False)):
        found = _fitting(candidates, scenario, layouts, exact)
        if len(found) > 1:
            raise InputError(_ambiguous(found, candidates))
        for name, layout in found:
            arrays = candidates[name]
            if arrays[0].shape != arrays[-1].shape:
                raise InputError(f"the parts {name} differ in shape: {arrays[0].shape} and {arrays[-1].shape}")
            return [part for array in arrays for part in layout.parts(array, scenario)]
    raise InputError(_nothing_fits(candidates, scenario, axes))


def _fitting(
    candidates: Candidates, scenario: Scenario, layouts: list[Layout], exact: bool
) -> list[tuple[str, Layout]]:
    whole = [layout for layout in layouts if "part" not in layout.axes]
    found = []
    for name, arrays in candidates.items():
        cell = re.sub(r"\{\d+\}", "", name)
        if cell == name or cell not in candidates or not readings(candidates[cell][0], scenario, layouts, False):
            fits = readings(arrays[0], scenario, layouts if len(arrays) == 1 else whole, exact)
            found += [(name, layout) for layout in fits]
    return found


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


def _ambiguous(found: list[tuple[str, Layout]], candidates: Candidates) -> str:
    listing = _listing((f"{name} {list(candidates[name][0].shape)} as {layout}" for name, layout in found), "; ")
    names = list(dict.fromkeys(name for name, _ in found))
    lone_reals = [name for name in names if len(candidates[name]) == 1 and candidates[name][0].dtype.kind != "c"]
    if len(names) == 1:
        advice = f"Choose one, as in --channels-axes {found[0][1]}"
    elif "{" in names[0] and "draws" not in found[0][1].axes:
        advice = f"The elements of {names[0].partition('{')[0]} differ in shape, or some are empty"
    elif len(lone_reals) > 1:
        advice = (
            "One real array alone has no phase. If two are a real and an imaginary part, join them, as in "
            f"--channels-variable {shlex.quote('+'.join(lone_reals[:2]))}; save a magnitude and an angle as one "
            "complex array"
        )
    else:
        whole = next(name for name in names if name not in lone_reals)
        advice = f"Choose one, as in --channels-variable {shlex.quote(whole)}"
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
        "or name the axes with --channels-axes"
    )
