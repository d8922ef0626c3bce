"""The episodes that every agent of an evaluation meets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polar_env import budgets
from polar_env.arrays import Array
from polar_env.data.files import ChannelFile
from polar_env.data.sampler import ChannelSampler, Draws, draws_within, generator
from polar_env.data.traces import Traces, episode_seeds
from polar_env.errors import InputError
from polar_env.evaluation.agent_handle import Place
from polar_env.model.scenario import Scenario

DEFAULT_EPISODES = 1000
DEFAULT_SEQUENTIAL_EPISODES = 100
MAX_EPISODES = 10**8
_LEAST_CALLS = 3
"""A batched agent's first call is its warm-up, and its time needs two more to have an interval."""


def episode_count(episodes: int | None, channels: ChannelFile | None, scenario: Scenario | None = None) -> int:
    """What `episodes` means: by default 1,000 draws of a model, 100 sequential episodes, or all that a file holds.

    >>> episode_count(None, None, Scenario.load("office"))
    100
    """
    most = MAX_EPISODES if channels is None else len(channels)
    if episodes is None:
        usual = DEFAULT_SEQUENTIAL_EPISODES if scenario is not None and scenario.sequential else DEFAULT_EPISODES
        return usual if channels is None else most
    if not isinstance(episodes, int | np.integer) or not 1 <= episodes <= most:
        reason = "" if channels is None else f" (the draws in {channels.path})"
        raise InputError(f"episodes must be a whole number from 1 to {most}{reason}, got {episodes!r}")
    return int(episodes)


class Group(NamedTuple):
    """Sequential episodes that are played together."""

    start: int
    seeds: Array

    @property
    def place(self) -> Place:
        return Place(self.start, self.start + len(self.seeds))

    def singly(self) -> list["Group"]:
        """Each episode on its own."""
        return [Group(self.start + row, self.seeds[row : row + 1]) for row in range(len(self.seeds))]


@dataclass(frozen=True)
class EvaluationEpisodes:
    """The first `count` episodes of a seed's evaluation stream, or of a file. They can be gone through many times."""

    scenario: Scenario
    count: int
    seed: int
    file: ChannelFile | None = None
    chunk_size: int = 256

    def draws(self) -> Iterator[tuple[Place, Draws]]:
        """Those of a one-step scenario, in batches."""
        sampler, start = ChannelSampler(self.scenario, generator(self.seed, "evaluation"), self.file), 0
        for draws in sampler.chunks(self.count, min(self.chunk_size, -(-self.count // _LEAST_CALLS))):
            yield Place(start, start + len(draws.channels)), draws
            start += len(draws.channels)

    def groups(self) -> Iterator[Group]:
        """Those of a sequential scenario, in batches."""
        rng, size = generator(self.seed, "evaluation"), draws_within(self.scenario, budgets.CHUNK, self.chunk_size)
        for start in range(0, self.count, size):
            yield Group(start, episode_seeds(rng, min(size, self.count - start)))

    def traces(self, group: Group) -> Traces:
        """A group's slots, made afresh and one at a time."""
        indices = None if self.file is None else np.arange(group.place.start, group.place.stop)
        return Traces(self.scenario, group.seeds, self.file, indices)

    def seen(self) -> Iterator[tuple[Place, Array, Array]]:
        """Every batch's true channels [n, K, N, 2, 2] and one-step observations, slot by slot where there are slots.

        Under one-round sounding each agent has its own observations, and these are for the first slot's pilots.
        """
        if not self.scenario.sequential:
            yield from ((place, draws.channels, draws.observations) for place, draws in self.draws())
            return
        for group in self.groups():
            for index, slot in enumerate(self.traces(group)):
                yield group.place._replace(slot=index), slot.channels, slot.observations
