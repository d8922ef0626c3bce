"""What all four envs share: their arguments, their scenario, their generator and their frames."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding

from polar_env.arrays import Array
from polar_env.data.files import ChannelFile
from polar_env.envs import arguments
from polar_env.envs.arguments import ChannelsLike, EnvScenario
from polar_env.envs.episodes import Episodes
from polar_env.envs.scene import Scene
from polar_env.envs.streams import Stream
from polar_env.errors import InputError, unknown
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario, scenario_fields

RENDER_MODES = ("rgb_array", "human")
ScenarioSource = Callable[[np.random.Generator], Scenario]


def _field_attribute(name: str) -> property:
    def assign(env: "EnvBase", value: Any) -> None:
        env.scenario = env.scenario_with({name: value})

    return property(lambda env: getattr(env.scenario, name), assign)


class EnvBase(ABC):
    """The part of an env that does not depend on how many episodes it plays at once.

    Each scenario field, a plugin's included, is also an attribute, so that assigning one takes effect.
    """

    episodes_class: ClassVar[type[Episodes]]
    metadata: dict[str, Any]
    _np_random: np.random.Generator | None
    _np_random_seed: int | None
    scenario_source: ScenarioSource | None = None
    """If set, it is called with the env's generator for the scenario of each new episode."""
    action: Array | None = None
    """The checked float32 action that the last step received."""

    def _set_up(
        self, scenario: EnvScenario, channels: ChannelsLike | None, render_mode: str | None, fields: dict[str, Any]
    ) -> None:
        if "frameskip" in fields:  # TorchRL passes it to every env, and tries again without it on these words.
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument 'frameskip'")
        self.render_mode = render_mode
        loaded = arguments.overridden(arguments.scenario_from(scenario), fields, channels is not None)
        arguments.check_kind(loaded, self.episodes_class.TRUNCATES)
        self._pool = arguments.pool_from(channels, loaded)
        self._scenario = self._base_scenario = loaded
        self._spec: EnvSpec | None = None
        self._stream: Stream | None = None
        self._window: Any = None
        self._check_scenario(loaded)
        for name in scenario_fields().keys() - dir(self):
            setattr(EnvBase, name, _field_attribute(name))

    @property
    def scenario(self) -> Scenario:
        """The scenario in force.

        Assigning one that keeps the spaces changes the rewards from the next step. What was already drawn for an open
        episode stays: its channels, its arrivals and its length.
        """
        return self._scenario

    @scenario.setter
    def scenario(self, source: EnvScenario) -> None:
        scenario = self._check_scenario(arguments.scenario_from(source))
        if self._pool is not None:
            arguments.check_some_effect(self._base_scenario, scenario)
        self._scenario = self._base_scenario = scenario
        if self._spec is not None:
            kept = {name: value for name, value in self._spec.kwargs.items() if name not in dict(self._scenario)}
            self.spec = dataclasses.replace(self._spec, kwargs=kept | {"scenario": self._scenario})

    @property
    def full_env(self) -> Self:
        """The env with the full observation and action, which under a form is not `unwrapped` itself."""
        return self

    @property
    def base_scenario(self) -> Scenario:
        """The scenario that was given or assigned, without the changes that hold for one episode."""
        return self._base_scenario

    def scenario_with(self, fields: Mapping[str, Any]) -> Scenario:
        """The base scenario with these fields changed, if this env can play it."""
        return self._check_scenario(arguments.overridden(self._base_scenario, fields, self._pool is not None))

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if mode not in (None, *RENDER_MODES):
            raise InputError(unknown("render_mode", mode, RENDER_MODES))
        self._render_mode = mode

    @property
    def spec(self) -> EnvSpec | None:
        """How to make this env again, with its arguments as plain data, so that `spec.to_json()` works.

        On a sequential scenario its `max_episode_steps` is `slots`.
        """
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and dataclasses.replace(
            spec,
            kwargs={name: arguments.plain(each) for name, each in spec.kwargs.items() if name != "max_episode_steps"},
            max_episode_steps=self._base_scenario.slots if self.episodes_class.TRUNCATES else None,
        )

    @property
    def np_random(self) -> Any:
        """The generator of every draw. Restoring its state replays the episodes that followed it.

        Assigning one draws the future afresh from it, the rest of an open episode included. The present slot stays.
        """
        return self._main_stream().shared_rng()

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        if not isinstance(rng, np.random.Generator):
            raise InputError(f"np_random must be a Generator, such as np.random.default_rng(0); got {rng!r:.60}")
        stream = Stream(rng, self._pool)
        stream.shared_rng()
        self._use(stream, seed=-1)
        for episodes in self._open_episodes():
            episodes.redraw_from = stream

    @property
    def np_random_seed(self) -> Any:
        self._main_stream()
        return self._np_random_seed

    @abstractmethod
    def _open_episodes(self) -> list[Episodes]:
        """None before the first reset."""

    def _main_stream(self) -> Stream:
        return self._stream or self._seed(None)

    def _seed(self, seed: int | None) -> Stream:
        stream, seed = self._new_stream(seed)
        self._use(stream, seed)
        return stream

    def _new_stream(self, seed: int | None) -> tuple[Stream, int]:
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise InputError(f"seed must be a whole number, 0 or more; got {seed!r}")
        rng, seed = seeding.np_random(None if seed is None else int(seed))
        return Stream.seeded(rng, self._pool), seed

    def _use(self, stream: Stream, seed: int) -> None:
        self._stream, self._np_random, self._np_random_seed = stream, stream.rng, seed

    def _check_scenario(self, scenario: Scenario) -> Scenario:
        arguments.check_kind(scenario, self.episodes_class.TRUNCATES)
        arguments.check_same_shapes(self._base_scenario, scenario)
        if isinstance(self._pool, ChannelFile):
            self._pool.require_fits(scenario)
        if scenario.sequential and self._pool is None:
            components_of(scenario).channel.require_fading()
        return scenario

    def _next_episode(
        self, stream: Stream, options: Mapping[str, Any] | None, batch: tuple[int, ...]
    ) -> tuple[Scenario, dict[str, Array]]:
        """The next episodes' scenario, and what the reset options give them, with a batch axis."""
        scenario, kind = self._base_scenario, self.episodes_class
        if self.scenario_source is not None:
            scenario = self._check_scenario(self.scenario_source(stream.shared_rng()))
        if options is not None and not isinstance(options, Mapping):
            raise InputError(f"reset's options must be a dictionary, got {type(options).__name__}")
        if not options:
            return scenario, {}
        fields = {name: value for name, value in options.items() if name not in kind.GIVEN}
        if "scenario" in fields:
            scenario = arguments.scenario_from(fields.pop("scenario"))
        arguments.check_option_names(fields, (*kind.GIVEN, "scenario"), scenario)
        from_file = self._pool is not None or "channels" in options
        scenario = self._check_scenario(arguments.overridden(scenario, fields, from_file))
        given = {name: kind.checked(scenario, name, options[name], batch) for name in kind.GIVEN if name in options}
        return scenario, given if batch else {name: values[None] for name, values in given.items()}

    def _frames(self, scenario: Scenario, scenes: list[Scene]) -> list[Array] | None:
        """A frame for each scene, or the first one in a window."""
        from polar_env.envs.render import frame

        if self._render_mode == "rgb_array":
            return [frame(scenario, scene) for scene in scenes]
        from polar_env.envs.render.window import Window

        image = frame(scenario, scenes[0])
        self._window = self._window or Window(image.shape)
        self._window.show(image, 1 / self.metadata["render_fps"])
        return None

    def _close_window(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
