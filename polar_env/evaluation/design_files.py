"""Files of designs: scoring those made elsewhere, and keeping what each agent chose."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from polar_env.arrays import Array
from polar_env.data.variables import read_variables
from polar_env.errors import InputError, check_version
from polar_env.evaluation.agent import scenario_notes
from polar_env.evaluation.agent_handle import AgentHandle, Place, Tally, Traits
from polar_env.evaluation.columns import ArraySpec
from polar_env.model.checks import checked
from polar_env.model.components import components_of
from polar_env.model.encoding import MIN_AMPLITUDE, Design, channels_from_observation
from polar_env.model.scenario import Scenario
from polar_env.model.score import checked_power_w

FORMAT_VERSION = 1
VERSION_KEY = "polar_swipt_designs_version"
SUFFIXES = (".npz", ".mat")
_SAME_DRAW = 0.01
"""The most by which a user's channel in a file may differ from the evaluated one, relative to its norm."""
_LARGEST_PHASE = 8 * np.pi
"""An optimiser may leave a phase a few turns outside [0, 2π]. More than this is taken for degrees."""


def design_specs(scenario: Scenario, episodes: int) -> tuple[dict[str, ArraySpec], ArraySpec]:
    """Those of one agent's `beams`, `phases` and `splits`, and that of the channels."""
    lead, users, layout = _leading(scenario, episodes), scenario.num_users, components_of(scenario).layout
    designs = {
        "beams": ArraySpec((*lead, *layout.beam_shape), np.complex128),
        "phases": ArraySpec((*lead, *layout.phase_shape)),
        "splits": ArraySpec((*lead, users)),
    }
    return designs, ArraySpec((*lead, *scenario.channel_shape), np.complex64)


def _leading(scenario: Scenario, episodes: int) -> tuple[int, ...]:
    return (episodes, scenario.slots) if scenario.sequential else (episodes,)


class DesignFile(AgentHandle):
    """The designs in a `.npz` or `.mat` file, as one more agent. They are scored as they stand, never rescaled.

    The file holds `beams` [draws, K, N] in √W, `phases` [draws, N + K, 2] in radians and `splits` [draws, K], as in
    `Design`. The draws may be the last axis instead, and the beams N × K where K and N differ.
    """

    def __init__(self, path: str | os.PathLike[str], scenario: Scenario) -> None:
        self.path, self.scenario, self.tally = Path(path), scenario, Tally()
        if self.path.suffix.lower() not in SUFFIXES:
            raise InputError(
                f"{str(path)!r} is neither an agent nor a file of designs, which ends in .npz or .mat; "
                "agents.make(name, scenario) builds an agent"
            )
        found = _by_last_name(self.path)
        if VERSION_KEY in found:
            check_version(self.path, int(found[VERSION_KEY].item()), FORMAT_VERSION)
        steers = components_of(scenario).turns
        needed = [name for name in Design._fields if name in found or name != "phases" or steers]
        if missing := [name for name in needed if name not in found]:
            raise InputError(f"{path} holds {', '.join(found) or 'no numbers'}, but designs need {', '.join(missing)}")
        self.count = max(found["splits"].size // (scenario.num_users * scenario.slots), 1)
        specs, channels = design_specs(scenario, self.count)
        arrays = self._arranged({name: found[name] for name in needed}, specs)
        self._parts = {"phases": np.broadcast_to(0.0, specs["phases"].shape)} | arrays
        if steers and (largest := abs(self._parts["phases"]).max()) > _LARGEST_PHASE:
            raise InputError(f"the phases in {path} reach {largest:.0f}, as degrees do; save radians, from 0 to 2*pi")
        self._draws = {
            name: self._arranged({name: found[name]}, {name: channels})[name]
            for name in ("channels", "estimates")
            if name in found and (name == "channels" or not components_of(scenario).layout.sets_pilots)
        }
        self.tally.notes = self._check_origin()

    def _check_origin(self) -> tuple[str, ...]:
        """Refuse a record which says that the designs knew the channels better. Return what a reader must know."""
        made_for = _recorded_scenario(self.path)
        notes = scenario_notes(made_for, self.scenario)
        if "channels" not in self._draws:
            notes.append("its file holds no channels, so nothing shows that it was made for these draws")
        if self.scenario.observes_estimate and "estimates" not in self._draws:
            if made_for and (field := _better_knowledge(made_for, self.scenario)):
                raise InputError(
                    f"{self.path} was made for {field}={getattr(made_for, field)}, so its designs know more than "
                    f"{getattr(self.scenario, field)} allows; make them from this scenario's estimates"
                )
            chosen = components_of(self.scenario).layout.sets_pilots
            cause = "its estimates depended on its own pilots" if chosen else "its file holds no estimates"
            notes.append(f"{cause}, so nothing shows that it was made without the true channels")
        return tuple(notes)

    def start(self, scenario: Scenario) -> Traits:
        return Traits()

    def reset(self, place: Place) -> None:
        """There is nothing to forget."""

    def choose(self, observations: Array, place: Place) -> Design:
        return self._at(place)

    def check(self, channels: Array, observations: Array, place: Place) -> None:
        """Refuse designs that break the scenario's limits, or that the file says were made for other draws."""
        evaluated = {"channels": channels, "estimates": channels_from_observation(self.scenario, observations)}
        for name, stored in self._draws.items():
            ours, theirs = (x.reshape(*x.shape[:2], -1).astype(complex) for x in (evaluated[name], stored[place.key]))
            allowed = _SAME_DRAW * np.linalg.norm(ours, axis=2) + MIN_AMPLITUDE
            if (differs := (np.linalg.norm(ours - theirs, axis=2) > allowed).any(1)).any():
                raise InputError(
                    f"the {name} in {self.path} are not those evaluated {place.episode(int(differs.argmax()))}; use "
                    "the seed, scenario, estimation error, --channels and gain for which the designs were made"
                )
        least_w = min(self._power_w(place.episode(row)) for row in range(len(channels)))
        may_send_less = components_of(self.scenario).layout.sets_power or self.scenario.antenna_power_dbm is not None
        if least_w < 0.999 * self.scenario.max_power_w and not may_send_less:
            note = "has designs that use less than the power budget, which are scored as they stand"
            self.tally.notes = tuple(dict.fromkeys([*self.tally.notes, note]))

    def _at(self, place: Place) -> Design:
        return Design(**{name: values[place.key] for name, values in self._parts.items()})

    def _power_w(self, place: Place) -> float:
        try:
            return checked_power_w(self.scenario, self._at(place)).item()
        except InputError as error:
            raise InputError(f"{self.path}, {place}: {error}") from None

    def _arranged(self, arrays: Mapping[str, Array], specs: Mapping[str, ArraySpec]) -> dict[str, Array]:
        """The arrays in the specs' order of axes: as they are if that fits, or else by the one reading that does."""
        lead, readings = len(_leading(self.scenario, self.count)), {}
        for draws_last, columns in itertools.product((False, True), repeat=2):
            orders = {name: _order(specs[name], lead, draws_last, columns and name == "beams") for name in arrays}
            shapes = {name: [specs[name].shape[axis] for axis in order] for name, order in orders.items()}
            if all(_squeezed(arrays[name].shape) == _squeezed(shape) for name, shape in shapes.items()):
                readings[draws_last, columns] = {
                    name: array.reshape(shapes[name]).transpose(np.argsort(orders[name]))
                    for name, array in arrays.items()
                }
        if (
            (False, False) in readings
            or len({draws_last for draws_last, _ in readings}) == 1
            or (readings and self.count == 1)
        ):
            return {name: self._numbers(name, array, specs) for name, array in readings[min(readings)].items()}
        found = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        wanted = ", ".join(f"{name} {list(specs[name].shape)}" for name in arrays)
        if readings:
            raise InputError(f"{self.path} holds {found}, which read in two ways; save them as {wanted}")
        raise InputError(f"{self.path} holds {found}, but the scenario needs {wanted}, or those with the draws last")

    def _numbers(self, name: str, array: Array, specs: Mapping[str, ArraySpec]) -> Array:
        shape, dtype = specs[name]
        kinds = "fiuc" if np.dtype(dtype).kind == "c" else "fiu"
        return np.ascontiguousarray(checked(f"{name} in {self.path}", array, shape, kinds), dtype)


def _better_knowledge(made_for: Scenario, scenario: Scenario) -> str | None:
    """A field by which `made_for` shows more of the channel than `scenario`, whose agents see an estimate."""
    if not made_for.observes_estimate:
        return "estimation_nmse_db" if scenario.pilot_power_dbm is None else "pilot_power_dbm"
    for field, sign in (("estimation_nmse_db", -1), ("pilot_power_dbm", 1), ("bs_noise_dbm", -1)):
        theirs, ours = getattr(made_for, field), getattr(scenario, field)
        if None not in (theirs, ours) and sign * theirs > sign * ours:
            return field
    return None


def _by_last_name(path: Path) -> dict[str, Array]:
    """A file's variables, whether or not they are the fields of a struct."""
    found: dict[str, Array] = {}
    for name, array in read_variables(path).items():
        last = name.rpartition(".")[2]
        if last in found and last in Design._fields:
            raise InputError(f"{path} holds {last} more than once, as in {name}; keep one set of designs in a file")
        found[last] = array
    return found


def _recorded_scenario(path: Path) -> Scenario | None:
    """That of the `record` which `Results.save` writes beside designs, if the file still has it."""
    from scipy.io import loadmat

    with suppress(KeyError, TypeError, ValueError, NotImplementedError), path.open("rb") as file:
        variables = np.load(file) if path.suffix.lower() == ".npz" else loadmat(file, variable_names=["record"])
        return Scenario.stored(json.loads(variables["record"].item())["scenario"])
    return None


def _order(spec: ArraySpec, lead: int, draws_last: bool, columns: bool) -> list[int]:
    """Which of a spec's axes each axis of a stored array is."""
    leading, own = list(range(lead)), list(range(lead, len(spec.shape)))
    own = own[::-1] if columns else own
    return own + leading[::-1] if draws_last else leading + own


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
