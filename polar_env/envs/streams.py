"""An env's randomness: a generator whose state replays everything, and the draws made ahead from it."""

from functools import cached_property
from typing import Any

import numpy as np

from polar_env import budgets
from polar_env.arrays import Channels
from polar_env.data.sampler import ChannelSampler, Draws, draws_within
from polar_env.model.scenario import Scenario

MOST_DRAWS_AHEAD = 256
_ERRORS_KEY = "estimation_errors"


class PCG64(np.random.PCG64):
    """NumPy's generator, with the state of the estimation errors' own generator carried inside its state.

    NumPy accepts a state only from a class of the same name, so the name lets the two exchange states.
    """

    @cached_property
    def errors(self) -> np.random.Generator:
        seeds: Any = self.seed_seq
        return np.random.default_rng(np.random.SeedSequence(seeds.entropy, spawn_key=(*seeds.spawn_key, 0)))

    @property
    def state(self) -> Any:
        return {**super().state, _ERRORS_KEY: self.errors.bit_generator.state}

    @state.setter
    def state(self, value: Any) -> None:
        np.random.PCG64.state.__set__(self, value)  # type: ignore[attr-defined]
        if _ERRORS_KEY in value:
            self.errors.bit_generator.state = value[_ERRORS_KEY]


class Stream:
    """The draws of one generator, in turn.

    Draws are made ahead in blocks, which start small and grow, so that reseeding every episode stays cheap. Once
    anyone else holds the generator, nothing is made ahead, so that its state is always that of the next draw.
    """

    def __init__(self, rng: np.random.Generator, pool: Any) -> None:
        self.rng, self.pool, self._private = rng, pool, True
        self._sampler: ChannelSampler | None = None
        self._used = self._made = 0

    @classmethod
    def seeded(cls, rng: np.random.Generator, pool: Any) -> "Stream":
        """The stream of a generator that Gymnasium has just seeded."""
        return cls(np.random.Generator(PCG64(rng.bit_generator.seed_seq)), pool)  # type: ignore[arg-type]

    def shared_rng(self) -> np.random.Generator:
        """The generator, for others to read, use or restore from now on."""
        self._take_back()
        self._private = False
        return self.rng

    def take(self, scenario: Scenario, count: int) -> tuple[Draws, int]:
        """A block of draws, and where in it the next `count` begin."""
        if self._used + count > self._made or not self._is_for(scenario):
            most = draws_within(scenario, budgets.READ_AHEAD, MOST_DRAWS_AHEAD)
            steady = self._private and self._made and self._is_for(scenario)
            size = count * max(1, min(4 * self._made, most) // count) if steady else count
            sampler = self._sampler_for(scenario)
            if size > count:
                self._state_before = self.rng.bit_generator.state
            self._block, self._used, self._made = sampler.draw(size), 0, size
        self._used += count
        return self._block, self._used - count

    def observe(self, scenario: Scenario, channels: Channels) -> Draws:
        """A user's channels [n, K, N, 2, 2] as draws."""
        return self._sampler_for(scenario).observe(channels)

    def _is_for(self, scenario: Scenario) -> bool:
        return self._sampler is not None and self._sampler.scenario is scenario

    def _sampler_for(self, scenario: Scenario) -> ChannelSampler:
        self._take_back()
        if self._sampler is None or not self._is_for(scenario):
            errors = self._errors if scenario.observes_estimate else None
            self._sampler = ChannelSampler(scenario, self.rng, self.pool, errors)
        return self._sampler

    @cached_property
    def _errors(self) -> np.random.Generator:
        bits = self.rng.bit_generator
        return bits.errors if isinstance(bits, PCG64) else self.rng.spawn(1)[0]

    def _take_back(self) -> None:
        """Leave the generator as if only the draws that were used had been made."""
        if self._sampler is not None and self._used < self._made:
            self.rng.bit_generator.state = self._state_before
            self._sampler.draw(self._used)
            self._used = self._made = 0
