"""Stable-Baselines3's `VecEnv` over the native batched envs."""

import time
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from agents.rl.whole_batch import WholeBatchVecEnv
from polar_env.arrays import Array
from polar_env.envs.forms import FORMS
from polar_env.envs.sequential import PolarSWIPTSequentialVectorEnv
from polar_env.envs.vector import PolarSWIPTVectorEnv
from polar_env.errors import InputError, choose, unknown
from polar_env.model.scenario import Scenario, ScenarioLike, scenario_fields

_OF_EACH_ENV = ("channels", "observation", "action")
"""The native env's attributes that have a row for each env."""
_TRACES = ("channels", "arrivals")
"""The reset options that each env has for itself."""


class PolarVecEnv(WholeBatchVecEnv):
    """`num_envs` episodes at once, one-step or sequential as the scenario is.

    Each `info` has the env's own keys. An episode's last one adds `terminal_observation`, `TimeLimit.truncated`, and
    `episode` as `Monitor` would write it.

    Args:
        form: "full", "compact" or "per-user".
        channels: a channel file to draw from, in place of the scenario's model.
        overrides: any scenario field.

    Example:
        >>> envs = PolarVecEnv(8, "indoor", form="per-user")
        >>> envs.get_attr("action_space", 0)
        [Box(-1.0, 1.0, (16,), float32)]
    """

    def __init__(
        self,
        num_envs: int,
        scenario: ScenarioLike = "paper",
        form: str = "full",
        channels: Any = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        wrappers = choose("form", form, {"full": None, **FORMS})
        is_sequential = Scenario.load(scenario, **overrides).sequential
        native_class = PolarSWIPTSequentialVectorEnv if is_sequential else PolarSWIPTVectorEnv
        self._native = native_class(num_envs, scenario, channels, render_mode, AutoresetMode.SAME_STEP, **overrides)
        self.env: Any = wrappers[1](self._native) if wrappers else self._native
        self._began, self._returns, self._slots = time.time(), np.zeros(num_envs), 0
        super().__init__(num_envs, self.env.single_observation_space, self.env.single_action_space)
        self.metadata = self._native.metadata
        self._settable = {"scenario", "scenario_source"}
        self.set_options()

    @property
    def scenario(self) -> Scenario:
        """The scenario of the open episodes. Setting it is `set_attr("scenario", ...)`."""
        return self._native.scenario

    @scenario.setter
    def scenario(self, scenario: ScenarioLike) -> None:
        self.set_attr("scenario", scenario)

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """The options of the next reset: one dict for every env, or a list with one for each."""
        each = [options or {}] * self.num_envs if isinstance(options, dict | None) else [one or {} for one in options]
        if len(each) != self.num_envs:
            raise InputError(f"a list of options needs one for each of the {self.num_envs} envs, got {len(each)}")
        fields = [{name: value for name, value in one.items() if name not in _TRACES} for one in each]
        for name in set().union(*fields):
            if not all(name in one and np.array_equal(one[name], fields[0].get(name)) for one in fields):
                raise InputError(f"the envs share one scenario, so the option {name} must be the same for them all")
        self._next_fields = fields[0]
        self._next_traces = [{name: np.array(one[name]) for name in _TRACES if name in one} for one in each]

    def reset(self) -> Array:
        """Begin new episodes, with what `seed` and `set_options` last gave. The first seed drives them all."""
        fields, traces = self._next_fields, self._next_traces
        self.set_options()
        groups = {tuple(own): np.array([own.keys() == other.keys() for other in traces]) for own in _kinds(traces)}
        options = fields | (_stacked(traces, traces[0]) if len(groups) == 1 else {})
        observations, _ = self.env.reset(seed=self.take_seed(), options=options)
        for names, mask in groups.items():
            if names and not mask.all():
                own = _stacked(traces, traces[mask.argmax()])
                observations, _ = self.env.reset(options=fields | own | {"reset_mask": mask})
        self._returns[:], self._slots = 0, 0
        return observations

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        ended = terminated | truncated
        self._returns += rewards
        self._slots += 1
        columns = {
            key: values.tolist() if values.ndim == 1 else list(values)
            for key, values in info.get("final_info", info).items()
            if not key.startswith("_")
        }
        columns["TimeLimit.truncated"] = truncated.tolist()
        if ended.all():  # The episodes begin together and are equally long.
            seconds = round(time.time() - self._began, 6)
            columns["terminal_observation"] = list(info["final_obs"])
            columns["episode"] = [{"r": total, "l": self._slots, "t": seconds} for total in self._returns.tolist()]
            self._returns[:], self._slots = 0, 0
        infos = [dict(zip(columns, row)) for row in zip(*columns.values())]  # noqa: B905
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[Array | None]:
        return self.env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The attribute as one env of the form in use has it."""
        is_space = attr_name in ("observation_space", "action_space")
        value = getattr(self.env, f"single_{attr_name}") if is_space else getattr(self._native, attr_name)
        has_rows = attr_name in _OF_EACH_ENV and value is not None
        return [value[row] if has_rows else value for row in self.rows(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set the scenario of all the envs, or an attribute of your own. The envs are one object."""
        if len(set(self.rows(indices))) < self.num_envs:
            raise InputError(f"the envs are one object, so {attr_name} is set for all of them or none; omit indices")
        if attr_name in scenario_fields():
            attr_name, value = "scenario", self._native.scenario_with({attr_name: value})
        elif attr_name not in self._settable and hasattr(self._native, attr_name):
            raise InputError(f"{attr_name} is fixed when the envs are made; you can set the scenario or its fields")
        elif attr_name not in self._settable and get_close_matches(attr_name, scenario_fields(), cutoff=0.85):
            raise InputError(unknown("scenario field", attr_name, scenario_fields()))
        setattr(self._native, attr_name, value)
        self._settable.add(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any) -> list[Any]:
        """Call a method of Gymnasium's single env, and give each env's own answer."""
        rows = self.rows(indices)
        if method_name == "get_wrapper_attr":
            return self.get_attr(*args, *keywords.values(), rows)
        if method_name == "has_wrapper_attr":
            return [self.has_attr(*args, *keywords.values())] * len(rows)
        if method_name == "set_wrapper_attr":
            self.set_attr(*args, indices=rows)
            return [True] * len(rows)
        if method_name == "render":
            frames = self.get_images()
            return [frames[row] for row in rows]
        if len(set(rows)) < self.num_envs or method_name not in ("reset", "close"):
            return super().env_method(method_name)
        if method_name == "close":
            return [self.close()] * len(rows)
        self._next_seed = keywords.get("seed")
        self.set_options(keywords.get("options"))
        observations = self.reset()
        return [(observations[row], {}) for row in rows]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """It keeps `Monitor`'s statistics itself."""
        return [wrapper_class is Monitor] * len(self.rows(indices))


def _kinds(traces: list[dict[str, Array]]) -> Iterable[dict[str, Array]]:
    """One env's options for each set of names that occurs."""
    return {tuple(own): own for own in traces}.values()


def _stacked(traces: list[dict[str, Array]], example: dict[str, Array]) -> dict[str, list[Array]]:
    """The options named in `example`, with a row for each env; an env that lacks one gets a filler."""
    return {name: [own.get(name, filler) for own in traces] for name, filler in example.items()}
