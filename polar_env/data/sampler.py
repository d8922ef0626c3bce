"""Seeded streams of channel draws, and the observations made of them."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from polar_env.arrays import Channels, Indices, Observations, Phases, Real, complex_from, rows_within, squared
from polar_env.budgets import CHUNK
from polar_env.errors import InputError, choose
from polar_env.model.channels.rician import gaussian
from polar_env.model.components import components_of
from polar_env.model.encoding import observation_from_channels, observation_size
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario

STREAMS = {"training": 1, "validation": 2, "evaluation": 3, "agent": 4, "export": 5}
"""Each use of randomness has its own branch of a seed. The envs take the seed's root, as Gymnasium does."""


def generator(seed: int | None, stream: str, *branch: int) -> np.random.Generator:
    """A generator that is independent of every other stream and branch of the same seed.

    Examples:
        >>> generator(0, "training").random() == generator(0, "evaluation").random()
        False
    """
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"seed must be a whole number, 0 or more; got {seed!r}")
    key = (choose("stream", stream, STREAMS), *branch)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Draws(NamedTuple):
    """A batch of episodes."""

    channels: Channels
    """The true G, complex64 [draws, K, N, 2, 2]."""
    observations: Observations
    """What agents see, float32 [draws, size]."""
    positions_m: Real | None
    """[draws, K, 3], where the channels come from a model."""


class Pool(Protocol):
    """A fixed set of draws, such as a file."""

    def __len__(self) -> int: ...

    def read(self, indices: Indices) -> Channels:
        """Those draws, as complex64 [len(indices), K, N, 2, 2]."""


def with_errors(scenario: Scenario, channels: Channels, uniforms: Real) -> Channels:
    """G + W for channels [..., K, N, 2, 2], from float32 uniform numbers [..., K, 8N].

    The entries of W are independent complex Gaussians. Their power is the pilots' noise, or else `estimation_nmse_db`
    times the user's mean |G|².
    """
    if (pilots := components_of(scenario).pilots) is not None:
        deviation: Real | float = math.sqrt(pilots.noise_variance)
    else:
        assert scenario.estimation_nmse_db is not None
        mean_gain = squared(channels.reshape(*channels.shape[:-3], -1)).mean(-1, keepdims=True)
        deviation = np.sqrt(10 ** (scenario.estimation_nmse_db / 10) * mean_gain)
    return channels + complex_from(*gaussian(deviation, uniforms)).reshape(channels.shape)


def observed(scenario: Scenario, estimates: Channels, pilot_phases: Phases | None = None) -> Observations:
    """The observation of G + W: all of it, or what pilots with these phases show of it."""
    pilots = components_of(scenario).pilots
    return observation_from_channels(estimates if pilots is None else pilots.projected(estimates, pilot_phases))


class ChannelSampler:
    """Draws from the scenario's model or, at random, from a pool.

    The sequence depends on the generator and on the fields that enter the channel, and not on how it is
    cut into batches.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        rng: np.random.Generator,
        pool: Pool | None = None,
        errors: np.random.Generator | None = None,
    ) -> None:
        self.scenario, self.rng, self.pool = as_scenario(scenario), rng, pool
        # Estimation errors have their own generator, so they leave the true channels as they are.
        self._errors = (errors or rng.spawn(1)[0]) if self.scenario.observes_estimate else None

    def draw(self, count: int) -> Draws:
        """The next `count` draws."""
        if self.pool is not None:
            return self.observe(self.pool.read((self.rng.random(count) * len(self.pool)).astype(np.intp)))
        return self.observe(*components_of(self.scenario).channel.draw(self.rng, count))

    def observe(self, channels: Channels, positions_m: Real | None = None) -> Draws:
        """Pair true channels with their observations, which hold the estimate alone."""
        estimate = channels
        if self._errors is not None:
            uniforms = self._errors.random((*channels.shape[:2], 8 * channels.shape[2]), np.float32)
            estimate = with_errors(self.scenario, channels, uniforms)
        return Draws(channels, observed(self.scenario, estimate), positions_m)

    def chunks(self, count: int, most: int = 256) -> Iterator[Draws]:
        """`count` draws in batches of bounded memory. A pool is read in order, each draw once."""
        size = draws_within(self.scenario, CHUNK, most)
        for start in range(0, count, size):
            stop = min(start + size, count)
            if self.pool is None:
                yield self.draw(stop - start)
            else:
                yield self.observe(self.pool.read(np.arange(start, stop)))


def draws_within(scenario: Scenario, budget_bytes: int, most: int) -> int:
    """How many draws fit the budget, counting each one's channels and its K × K received powers."""
    return rows_within(budget_bytes, 4 * observation_size(scenario) + 8 * scenario.num_users**2, most)


def sample_channels(scenario: ScenarioLike, count: int, seed: int | None = None, stream: str = "training") -> Channels:
    """Draw complex64 G [count, K, N, 2, 2] from the scenario's channel model.

    `stream="evaluation"` gives the draws that `evaluate` uses for this seed.

    Examples:
        >>> sample_channels("dense", 5, seed=0).shape
        (5, 12, 16, 2, 2)
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count must be a whole number, 1 or more; got {count!r}")
    return ChannelSampler(scenario, generator(seed, stream)).draw(count).channels
