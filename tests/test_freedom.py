"""What must hold of the reference in any combination of the model's options."""

from itertools import pairwise

import pytest
from helpers import played, random_problem

import agents
from polar_env import sample_channels
from polar_env.closed_forms.bounds import bounds

SEEDS = range(40)


def mean_reward(scenario, channels):
    return played(agents.make("multistart", scenario), scenario, channels).reward.mean()


def at_equal_gain(seed, at_base_station, at_user):
    """With no rounding, since a coarse grid need not hold a fixed kind's phase."""
    fields = {"bs_polarization": at_base_station, "user_polarization": at_user, "user_gain_db": 0, "phase_bits": None}
    return random_problem(seed).varied(**fields)


@pytest.mark.parametrize("seed", SEEDS)
def test_more_freedom_never_lowers_the_mean_reward(seed):
    fixed = ("circular", "slant")[seed % 2]
    steps = [
        (fixed, fixed),
        (("adaptive", fixed), (fixed, "adaptive"))[seed % 4 < 2],
        ("adaptive", "adaptive"),
        ("amplitude-phase", "amplitude-phase"),
    ]
    scenarios = [at_equal_gain(seed, *kinds) for kinds in steps]
    channels = sample_channels(scenarios[0], 6, seed)
    rewards = [mean_reward(scenario, channels) for scenario in scenarios]
    for fewer, more in pairwise(rewards):
        assert more >= fewer - 2e-3 * (1 + abs(fewer))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reference_stays_under_the_bound_and_above_the_closed_form(seed):
    scenario = random_problem(100 + seed)
    channels = sample_channels(scenario, 6, seed)
    outcome, closed = (played(agents.make(name, scenario), scenario, channels) for name in ("multistart", "rzf"))
    upper_bound, proven_infeasible = bounds(scenario, channels, priced=True)
    assert (outcome.reward <= upper_bound + 1e-9).all() and not (outcome.feasible & proven_infeasible).any()
    assert outcome.reward.mean() >= closed.reward.mean() - 2e-3 * (1 + abs(closed.reward.mean()))
