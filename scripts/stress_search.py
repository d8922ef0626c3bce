"""Pit `multistart` against every other way to solve a draw, on random scenarios from the whole legal range.

The opponents are the simple agents, `gradient-ascent`, a search with 30 times the effort, and a search that serves
only a subset of the users. A scenario's gap is `multistart`'s mean loss to each draw's best opponent, over that best's
mean objective plus mean penalties. The script describes each scenario above the limit, and then exits with status 1.
Left out are the fields of time, which a one-step search ignores, and those on which `multistart` is `gradient-ascent`.
"""

import argparse
import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

import agents
from polar_env import (
    Agent,
    Design,
    InputError,
    Scenario,
    action_from_design,
    channels_from_observation,
    design_from_action,
    observation_from_channels,
    score,
)
from polar_env.arrays import Actions, Channels, Observations, Real
from polar_env.data.sampler import ChannelSampler
from polar_env.model.encoding import action_layout
from polar_env.model.estimation import posterior
from polar_env.model.fields import PER_USER_FIELDS

MOST_GAP = 0.005
LEAST_SIZE = 1e-6
"""A reward below this is not told apart from 0."""
DRAWS, ERROR_SAMPLES, MOST_SUBSETS = 4, 256, 62
ROUNDING_ERROR = 3e-14
"""Rewards are averaged over errors of float32's size. Above an SNR of 130 dB, a lucky rounding would otherwise win."""
SIMPLE_AGENTS = ("mrt", "zf", "rzf", "wmmse", "gradient-ascent")


class Range(NamedTuple):
    """A field's usual values and its legal ones. One with no limit is followed to a million or a millionth."""

    usual: tuple[float, float]
    legal: tuple[float, float]
    logarithmic: bool = False

    def draw(self, rng: np.random.Generator) -> float:
        """Mostly a usual value; otherwise any legal one, or an end of the range."""
        kind = rng.random()
        if kind < 0.1:
            return float(rng.choice(self.legal))
        low, high = self.legal if kind < 0.25 else self.usual
        return float(f"{_between(rng, max(low, 1e-6), high) if self.logarithmic else rng.uniform(low, high):.3g}")


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


_DBM = (-200, 100)
RANGES = {
    "max_power_dbm": Range((10, 55), _DBM),
    "rate_threshold": Range((0.1, 10), (0, 1e6), True),
    "harvest_threshold_dbm": Range((-55, -15), _DBM),
    "rate_weight": Range((0.2, 5), (0, 1e6), True),
    "noise_dbm": Range((-100, -40), _DBM),
    "decoder_noise_dbm": Range((-100, -40), _DBM),
    "inverse_xpd": Range((0, 1), (0, 1)),
    "rician_db": Range((-10, 40), (-100, 100)),
    "carrier_ghz": Range((0.9, 30), (1e-6, 1e6), True),
    "path_loss_exponent": Range((1.6, 4), (0, 20)),
    "csi_uncertainty": Range((1e-4, 0.3), (0, 1), True),
    "min_distance_m": Range((0.1, 5), (1e-6, 1e6), True),
    "harvest_efficiency": Range((0.1, 1), (1e-6, 1), True),
    "rate_penalty": Range((0.5, 200), (0, 1e6), True),
    "harvest_penalty": Range((0.5, 200), (0, 1e6), True),
    "harvester_saturation_dbm": Range((-35, -22), _DBM),
    "harvester_midpoint_dbm": Range((-30, -20), _DBM),
    "harvester_steepness_per_w": Range((1e5, 3e6), (1e-6, 1e12), True),
    "amplifier_efficiency": Range((0.1, 1), (1e-6, 1), True),
    "circuit_power_dbm": Range((0, 40), _DBM),
    "insertion_loss_db": Range((0, 3), (0, 100)),
    "user_gain_db": Range((-5, 10), (-100, 100)),
}
_KINDS = ("adaptive", "amplitude-phase", "linear", "circular", "slant", "rotatable", "switchable")
CHOICES: dict[str, tuple[Any, ...]] = {
    "channel": ("kronecker", "depolarized"),
    "polarization": _KINDS,
    "bs_polarization": (None, None, "dual", *_KINDS),
    "user_polarization": (None, None, *_KINDS),
    "phase_bits": (None, 1, 1, 2, 2, 3, 16),
    "harvester": ("logistic",),
    "objective": ("min-rate", "energy-efficiency", "transmit-power"),
    "receiver": ("time-switching",),
    "estimation_nmse_db": (None, None, None, None, None, -100, -25, -15, -5, 20),
    "pilot_power_dbm": (*[None] * 10, -25, -10),
    "scattered_paths": (None, 1, 3, 100),
    "x_range_m": ((0, 0), (-2, 2), (-100, 100)),
    "y_range_m": ((0, 0), (3, 3), (10, 12), (1, 1000)),
    "z_range_m": ((0, 0), (-3, 3)),
}
USERS = (1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5, 5, 6, 6, 6, 8, 12, 24)
SIDES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 8)
CHANGED = 0.35
"""The share of the fields that leave the preset's value."""


def random_scenario(seed: int) -> Scenario:
    """A preset with a random size and random changes. One in fifty has the most antennas, and one in fifty 64 users."""
    rng = np.random.default_rng([seed, 21])
    while True:
        users, across, up = (int(rng.choice(sizes)) for sizes in (USERS, SIDES, SIDES))
        users, across, up = {0: (min(users, 2), 64, 64), 1: (64, across, up)}.get(seed % 50 - 48, (users, across, up))
        fields: dict[str, Any] = {"num_users": users, "antennas_x": across, "antennas_z": up}
        fields |= {name: each.draw(rng) for name, each in RANGES.items() if rng.random() < CHANGED}
        fields |= {name: each[rng.integers(len(each))] for name, each in CHOICES.items() if rng.random() < CHANGED}
        for name in PER_USER_FIELDS:
            nothing = None if name == "harvest_threshold_dbm" else 0
            if (kind := rng.random()) < 0.15:
                fields[name] = [nothing if rng.random() < 0.2 else RANGES[name].draw(rng) for _ in range(users)]
            elif kind < 0.35 and name != "rate_weight":
                fields[name] = nothing
        with suppress(InputError):  # Some fields are each legal, but not together.
            return Scenario.load(str(rng.choice(["paper", "indoor"]))).varied(**fields)


def make(name: str, scenario: Scenario, **options: Any) -> Agent:
    """Every agent takes an estimate's errors as independent, as `draws_of` does, so that only their searches differ."""
    return agents.make(name, scenario, estimator="white" if scenario.observes_estimate else None, **options)


def subsets(users: int, rng: np.random.Generator) -> Iterator[list[int]]:
    """Every proper subset of up to six users; of more, a sample of all sizes."""
    if 2**users - 2 <= MOST_SUBSETS:
        yield from (list(each) for size in range(1, users) for each in itertools.combinations(range(users), size))
    else:
        yield from (sorted(rng.permutation(users)[: round(_between(rng, 1, users - 1))]) for _ in range(200 // users))


def serving(scenario: Scenario, observations: Observations, served: list[int]) -> Actions:
    """A short search on these users alone. The others get no beam, and only harvest."""
    each = {name: value for name in PER_USER_FIELDS if isinstance(value := getattr(scenario, name), tuple)}
    part = scenario.replace(num_users=len(served), **{name: [each[name][k] for k in served] for name in each})
    channels = channels_from_observation(scenario, observations.astype(float))
    actions = make("multistart", part, effort=0.2).act(observation_from_channels(channels[:, served]))
    found, antennas = design_from_action(part, actions.astype(float)), scenario.num_antennas
    draws, users = channels.shape[:2]
    whole = Design(
        np.zeros((draws, *action_layout(scenario).beam_shape), complex),
        np.zeros((draws, antennas + users, 2)),
        np.zeros((draws, users)),
    )
    whole.beams[:, served], whole.splits[:, served] = found.beams, found.splits
    whole.phases[:, [*range(antennas), *(antennas + k for k in served)]] = found.phases
    return action_from_design(whole, scenario)


def opponents(scenario: Scenario, observations: Observations) -> Iterator[tuple[str, Actions]]:
    for name in SIMPLE_AGENTS:
        with suppress(InputError):  # Not every agent takes every scenario.
            yield name, make(name, scenario).act(observations)
    yield "effort=30", make("multistart", scenario, effort=30, seed=1).act(observations)
    for served in subsets(scenario.num_users, np.random.default_rng(0)):
        with suppress(InputError):  # All their weights may be 0.
            yield "a subset", serving(scenario, observations, served)


def draws_of(scenario: Scenario, seed: int, draws: int = DRAWS) -> tuple[Observations, Channels]:
    """What the agents see, and [samples, draws, ...] what the channels may then be. Large scenarios get one draw."""
    rng = np.random.default_rng([seed, 22])
    is_large = scenario.num_users > 24 or scenario.num_antennas > 64
    drawn = ChannelSampler(scenario, rng).draw(1 if is_large else draws)
    mean, variance = posterior(scenario, channels_from_observation(scenario, drawn.observations.astype(float)))
    variance = variance + ROUNDING_ERROR * (abs(mean) ** 2).mean((2, 3, 4))
    errors = rng.normal(size=(ERROR_SAMPLES // (16 if is_large else 1), *mean.shape, 2)) @ [1, 1j]
    return drawn.observations, mean + errors * np.sqrt(variance / 2)[..., None, None, None]


def outcome(scenario: Scenario, channels: Channels, actions: Actions) -> Real:
    """Each draw's mean reward, and its size: the objective and the penalties, added."""
    scored = score(scenario, channels.astype(complex), actions.astype(float))
    return np.stack([scored.reward, abs(scored.objective) + scored.objective - scored.reward]).mean(1)


def gap(seed: int, draws: int = DRAWS) -> tuple[float, str]:
    """`multistart`'s gap on one random scenario, and the opponent that gains the most on any draw."""
    scenario = random_scenario(seed)
    observations, channels = draws_of(scenario, seed, draws)
    ours = outcome(scenario, channels, make("multistart", scenario).act(observations))
    names, actions = zip(*opponents(scenario, observations), strict=True)
    rewards, sizes = np.stack([outcome(scenario, channels, each) for each in actions], 1)
    best, leads = rewards.argmax(0), rewards.max(0) - ours[0]
    return leads.mean() / max(sizes[best, np.arange(len(best))].mean(), LEAST_SIZE), names[best[leads.argmax()]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first scenario")
    parser.add_argument("--scenarios", type=int, default=200)
    options, gaps = parser.parse_args(), []
    for seed in range(options.first, options.first + options.scenarios):
        found, winner = gap(seed)
        gaps.append(found)
        print(
            f"{seed}: {found:.2%}", *[f"behind {winner} on {random_scenario(seed)}"] * int(found > MOST_GAP), flush=True
        )
    lost = sum(each > MOST_GAP for each in gaps)
    print(f"{lost} of {len(gaps)} above {MOST_GAP:.1%}; median {np.median(gaps):.3%}, worst {max(gaps):.3%}")
    sys.exit(int(lost > 0))


if __name__ == "__main__":
    main()
