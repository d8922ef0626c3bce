"""Seeded streams of channel draws, and the observations made of them."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from polar_env.arrays import Array, complex_from, rows_within, squared
from polar_env.errors import InputError, choose
from polar_env.model.channels import CHANNEL_MODELS
from polar_env.model.channels.rician import gaussian, place_users
from polar_env.model.encoding import observation_from_channels, observation_size
from polar_env.model.scenario import Scenario

CHUNK_BYTES = 2**24
STREAMS = {"training": 1, "validation": 2, "evaluation": 3, "agent": 4, "export": 5}
"""Each use of randomness has its own branch of a seed. The envs take the seed's root, as Gymnasium does."""


def generator(seed: int | None, stream: str, *branch: int) -> np.random.Generator:
    """A generator that is independent of every other stream and branch of the same seed."""
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise InputError(f"seed must be a whole number, 0 or more; got {seed!r}")
    key = (choose("stream", stream, STREAMS), *branch)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Draws(NamedTuple):
    """A batch of episodes."""

    channels: Array
    """The true G, complex64 [draws, K, N, 2, 2]."""
    observations: Array
    """What agents see, float32 [draws, size]."""
    positions_m: Array | None
    """[draws, K, 3], where the channels come from a model."""


class Pool(Protocol):
    """A fixed set of draws, such as a file."""

    def __len__(self) -> int: ...

    def read(self, indices: Array) -> Array:
        """Those draws, as complex64 [len(indices), K, N, 2, 2]."""


class ChannelSampler:
    """Draws from the scenario's model or, at random, from a pool.

    The sequence depends on the generator and on the fields that enter the channel, and not on how it is
    cut into batches.
    """

    def __init__(self, scenario: Scenario, rng: np.random.Generator, pool: Pool | None = None) -> None:
        self.scenario, self.rng, self.pool = scenario, rng, pool
        # Estimation errors have their own generator, so they leave the true channels as they are.
        self._errors = None if scenario.estimation_nmse_db is None else rng.spawn(1)[0]

    def draw(self, count: int) -> Draws:
        """The next `count` draws."""
        scenario = self.scenario
        if self.pool is not None:
            return self.observe(self.pool.read((self.rng.random(count) * len(self.pool)).astype(np.intp)))
        model = CHANNEL_MODELS[scenario.channel]
        uniforms = self.rng.random((count, scenario.num_users, 3 + model.uniforms_per_user(scenario)), np.float32)
        geometry = place_users(scenario, uniforms[..., :3])
        return self.observe(model.channels(scenario, geometry, uniforms[..., 3:]), geometry.positions_m)

    def observe(self, channels: Array, positions_m: Array | None = None) -> Draws:
        """Pair true channels with their observations, which hold the estimate alone."""
        estimate, nmse_db = channels, self.scenario.estimation_nmse_db
        if self._errors is not None and nmse_db is not None:
            flat = channels.reshape(*channels.shape[:2], -1)
            deviation = np.sqrt(10 ** (nmse_db / 10) * squared(flat).mean(-1, keepdims=True))
            uniforms = self._errors.random((*flat.shape[:2], 2 * flat.shape[2]), np.float32)
            estimate = channels + complex_from(*gaussian(deviation, uniforms)).reshape(channels.shape)
        return Draws(channels, observation_from_channels(estimate), positions_m)

    def chunks(self, count: int, most: int = 256) -> Iterator[Draws]:
        """`count` draws in batches of bounded memory. A pool is read in order, each draw once."""
        size = draws_within(self.scenario, CHUNK_BYTES, most)
        for start in range(0, count, size):
            stop = min(start + size, count)
            if self.pool is None:
                yield self.draw(stop - start)
            else:
                yield self.observe(self.pool.read(np.arange(start, stop)))


def draws_within(scenario: Scenario, budget_bytes: int, most: int) -> int:
    """How many draws fit the budget, counting each one's channels and its K × K received powers."""
    return rows_within(budget_bytes, 4 * observation_size(scenario) + 8 * scenario.num_users**2, most)


def sample_channels(scenario: Scenario, count: int, seed: int | None = None, stream: str = "training") -> Array:
    """G [count, K, N, 2, 2]. `stream="evaluation"` gives the draws that `evaluate` uses for this seed."""
    return ChannelSampler(scenario, generator(seed, stream)).draw(count).channels
