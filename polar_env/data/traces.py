"""Seeded episodes of a sequential scenario, slot by slot: channels, observations and arrivals."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from polar_env import budgets
from polar_env.arrays import Array, Channels, Indices, Mask, Observations, PerUser, Phases, Real, namespace
from polar_env.data.processes import BlockageProcess, EpisodeGenerators, FadingProcess, bursts
from polar_env.data.sampler import draws_within, observed, with_errors
from polar_env.errors import InputError
from polar_env.model.checks import checked, checked_channels
from polar_env.model.components import components_of
from polar_env.model.scenario import ScenarioLike, as_scenario

MOST_SLOTS_AHEAD = 64


class Slot(NamedTuple):
    """One slot of n episodes.

    Examples:
        >>> slot = Traces("office", seeds=[0, 1]).next_slot()
        >>> slot.channels.shape, slot.arrivals.shape
        ((2, 4, 16, 2, 2), (2, 4))
    """

    channels: Channels
    """The true G, complex64 [n, K, N, 2, 2]."""
    observations: Observations
    """The one-step observation of the estimate, float32 [n, K(8N + 1)]."""
    arrivals: PerUser
    """The data that arrives before the agent acts, float64 [n, K], in bit/Hz."""
    blocked: Mask
    """Who is blocked, bool [n, K]. Nobody is where the channels were given."""


class EpisodePool(Protocol):
    """A fixed set of episodes, such as a file with a time axis."""

    def __len__(self) -> int: ...

    def read_slots(self, indices: Indices, start: int, stop: int) -> Channels:
        """Those slots of those episodes, as complex64 [len(indices), stop - start, K, N, 2, 2]."""


def episode_seeds(rng: np.random.Generator, count: int) -> Indices:
    """The seeds of the next `count` episodes, uint64 [count]. The sequence does not depend on how it is cut.

    Examples:
        >>> episode_seeds(np.random.default_rng(0), 3).shape
        (3,)
    """
    return rng.integers(2**64, size=count, dtype=np.uint64)


class Traces:
    """All that happens to a batch of episodes whatever the agent does. Iterate once, for `scenario.slots` slots.

    An episode depends on its seed alone, and not on the batch that it is in. Only a few slots are held at a time.

    Args:
        scenario: a preset's name or a `Scenario`.
        seeds: one for each of the n episodes, from `episode_seeds`.
        pool: a channel file with a time axis, in place of the scenario's fading and blockage.
        indices: which of the pool's episodes, [n]. By default each seed picks one at random.
        channels: your own G [n, slots, K, N, 2, 2], in place of the model and the pool.
        arrivals: your own arrivals [n, slots, K], in bit/Hz.

    Examples:
        >>> slots = list(Traces("office", seeds=[0, 1, 2]))
        >>> len(slots), slots[0].channels.shape, slots[0].arrivals.shape
        (128, (3, 4, 16, 2, 2), (3, 4))
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        seeds: Sequence[int] | Indices,
        pool: EpisodePool | None = None,
        indices: Indices | None = None,
        *,
        channels: Channels | None = None,
        arrivals: PerUser | None = None,
    ) -> None:
        self.scenario = scenario = as_scenario(scenario)
        shape = (len(seeds), scenario.slots)
        self._channels = None if channels is None else checked_channels(channels, (*shape, *scenario.channel_shape))
        self._arrivals = None if arrivals is None else checked_arrivals(arrivals, (*shape, scenario.num_users))
        self._pool, self._fading, self._blockage = pool, None, None
        self.positions_m: Real | None = None
        """The users' positions [n, K, 3], where the channels come from a model that has them."""
        if channels is None and pool is None:
            generators, model = EpisodeGenerators(seeds, "channels"), components_of(scenario).channel
            fadings = [model.fading(rng) for rng in generators.each]
            self._fading = FadingProcess(scenario.fading_correlation, fadings, generators)
            self._blockage = BlockageProcess(scenario) if scenario.blockage_db else None
            if fadings[0].positions_m is not None:
                self.positions_m = np.array([each.positions_m for each in fadings])
        elif pool is not None:
            if indices is None:
                indices = np.array([rng.integers(len(pool)) for rng in EpisodeGenerators(seeds, "choice").each])
            self._indices = np.asarray(indices)
        self._events = EpisodeGenerators(seeds, "events")
        self._errors = EpisodeGenerators(seeds, "errors") if scenario.observes_estimate else None
        self.awaits_pilots = components_of(scenario).layout.sets_pilots
        """Whether a slot's observation depends on the pilots that the agent chose."""
        self._ahead = max(1, min(MOST_SLOTS_AHEAD, draws_within(scenario, budgets.READ_AHEAD, 2**20) // len(seeds)))
        self._block_start = self._block_stop = self.taken = 0

    def __iter__(self) -> Iterator[Slot]:
        while self.taken < self.scenario.slots:
            yield self.next_slot()

    def next_slot(
        self, rows: int | slice | Indices = slice(None), pilot_phases: Phases | None = None, like: Any = None
    ) -> Slot:
        """The next slot of these episodes; with a tensor `like`, in torch on its device.

        One slot follows the last, so that a value can be bootstrapped from it. There, channels that were given stay
        as they were, and arrivals that were given stop. Under one-round sounding the observation is that of pilots with
        `pilot_phases` [n, N + K, 2], by default the first slot's.
        """
        if self.taken == self._block_stop:
            self._block_start = self.taken
            self._block_stop = max(self.taken + 1, min(self.taken + self._ahead, self.scenario.slots))
            self._block = self._slots(self._block_start, self._block_stop)
        channels, seen, arrivals, blocked = self._block
        at = rows, self.taken - self._block_start
        self.taken += 1
        parts: list[Array] = [channels[at], seen[at], arrivals[at], blocked[at]]
        if like is not None:
            parts = [namespace(like).asarray(part.copy(), device=like.device) for part in parts]
        if self.awaits_pilots:
            parts[1] = observed(self.scenario, parts[1], pilot_phases)
        return Slot(*parts)

    def redraw(self, seeds: Sequence[int] | Indices) -> None:
        """Draw the slots not yet taken afresh from these seeds, one for each episode, given the last that was taken.

        Positions stay, and so do channels and arrivals that were given or come from a file.
        """
        # Keyed by the slot, so that an episode's own seed does not replay its beginning.
        branches = "channels", "events", "errors"
        channels, self._events, errors = (EpisodeGenerators(seeds, branch, self.taken) for branch in branches)
        self._errors, self._block_stop, kept = self._errors and errors, self.taken, self.taken - self._block_start
        if self._fading is not None:
            self._fading.redraw(kept, channels)
        if self._blockage is not None:
            self._blockage.redraw(kept)

    def _slots(self, start: int, stop: int) -> tuple[Channels, Array, PerUser, Mask]:
        """The fields of `Slot` for several slots, but G + W in place of observations that await their pilots."""
        scenario, count = self.scenario, stop - start
        for_blockage, for_arrivals = np.moveaxis(self._events.uniforms(count, 2, scenario.num_users), 2, 0)
        channels = self._given_channels(start, stop) if self._fading is None else self._fading.channels(count)
        blocked = np.zeros(for_blockage.shape, bool)
        if self._blockage is not None:
            blocked = self._blockage.blocked(for_blockage)
            channels[blocked] *= 10 ** (-scenario.blockage_db / 20)
        estimates = channels
        if self._errors is not None:
            uniforms = self._errors.uniforms(count, scenario.num_users, 8 * scenario.num_antennas)
            estimates = with_errors(scenario, channels, uniforms)
        if self._arrivals is None:
            arrivals = bursts(scenario, for_arrivals)
        else:
            arrivals = self._arrivals[:, start:stop] if start < scenario.slots else np.zeros(blocked.shape)
        return channels, estimates if self.awaits_pilots else observed(scenario, estimates), arrivals, blocked

    def _given_channels(self, start: int, stop: int) -> Channels:
        start, stop = min(start, self.scenario.slots - 1), min(stop, self.scenario.slots)
        if self._channels is None and self._pool is not None:
            return self._pool.read_slots(self._indices, start, stop)
        return np.asarray(self._channels)[:, start:stop]


def checked_arrivals(arrivals: Any, shape: tuple[int, ...]) -> PerUser:
    """A private float64 copy of a user's arrivals."""
    array = checked("arrivals", arrivals, shape, "fiu").astype(np.float64)
    if (array < 0).any():
        raise InputError(f"arrivals must be 0 or more, got {array.min():g}")
    return array
