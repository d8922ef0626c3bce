"""`kalman` as users run it, and the other planners under pilots."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from helpers import awkward

import agents
from agents.planning.tuning import tune_drift_plus_penalty
from polar_env import InputError, Scenario, observation_from_channels, sample_channels, score
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces
from polar_env.envs.spaces import action_space
from polar_env.model.dynamics import initial_storage, observe
from polar_env.model.encoding import design_from_action, pilot_phases_of
from polar_env.model.estimation import pilots_of

PLANNERS = ["myopic", "drift-plus-penalty", "price-gnn"]
SMALL = Scenario.load("tracking", num_users=2, antennas_z=2, slots=24)
STORAGE = {"battery_slots": 10, "buffer_slots": 5, "blockage_db": 10}


def rewards(name, scenario, episodes, channels=None, **options):
    """[slots, episodes]."""
    agent, traces = (
        agents.make(name, scenario, threads=1, **options),
        Traces(scenario, range(episodes), channels=channels),
    )
    return np.array([step.outcome.reward for step in Rollout(traces).play(agent.act)])


def test_it_leads_itself_under_circular():
    scenario = Scenario.load("tracking", slots=24)
    circular = scenario.varied(polarization="circular", sounding="full")
    assert (rewards("kalman", scenario, 8) - rewards("kalman", circular, 8))[4:].mean() > 2.3


@pytest.mark.parametrize(
    "fields",
    [
        {"bs_polarization": "circular"},
        {"user_polarization": "linear"},
        {"bs_polarization": "dual"},
        {"polarization": "rotatable", "insertion_loss_db": 0.5},
        {"polarization": "switchable"},
        {"polarization": "amplitude-phase", "user_gain_db": 3},
        {"scattered_paths": None},
    ],
    ids=str,
)
def test_on_a_clean_still_channel_it_nears_perfect_knowledge(fields):
    scenario = SMALL.varied(fading_correlation=1, bs_noise_dbm=-125, max_power_dbm=40, **fields)
    told = scenario.varied(pilot_power_dbm=None)
    best = (1 - pilots_of(scenario).share) * rewards("myopic", told.varied(slots=2), 4).mean()
    assert 0.93 * best < rewards("kalman", scenario, 4)[-4:].mean() < 1.02 * best


def test_users_receive_on_what_they_sounded_and_the_pilots_move():
    steps = list(Rollout(Traces(SMALL, [0])).play(agents.make("kalman", SMALL).act))
    actions = np.concatenate([step.choice for step in steps])
    sounded, used = pilot_phases_of(SMALL, actions)[:-1], design_from_action(SMALL, actions).phases[1:]
    apart = abs(np.exp(1j * np.diff(sounded)) - np.exp(1j * np.diff(used)))[..., 0]
    assert apart[:, -2:].max() < 1e-5 and apart[:, :-2].mean() > 0.3


def test_it_learns_the_gains_and_the_fading_of_given_channels():
    """The scenario that it is given has other distances, another model and no correlation."""
    scenario = SMALL.varied(max_power_dbm=40)
    channels = np.stack([slot.channels for slot in Traces(scenario, range(4))], 1)
    misled = scenario.varied(fading_correlation=0, channel="kronecker", path_loss_exponent=4, scattered_paths=None)
    informed, learned = (rewards("kalman", each, 4, channels).mean() for each in (scenario, misled))
    assert learned > informed - 0.5


def test_it_prices_batteries_and_queues():
    scenario = SMALL.varied(**STORAGE)
    careless = {f"{side}_{name}": 0 for side in ("energy", "data") for name in ("floor", "slope", "surge")}
    assert rewards("kalman", scenario, 6).mean() > rewards("kalman", scenario, 6, **careless).mean() + 1
    assert len(tune_drift_plus_penalty(scenario.varied(slots=3), iterations=1, pairs=1)) == 8


def test_on_the_true_channel_it_is_drift_plus_penalty():
    scenario = Scenario.load("office", slots=4)
    np.testing.assert_array_equal(rewards("kalman", scenario, 2), rewards("drift-plus-penalty", scenario, 2))


def test_on_one_slot_of_pilots_it_uses_the_directions():
    seen = Traces(Scenario.load("pilots", slots=2), range(32)).next_slot()
    sparse, white = (
        score("pilots", seen.channels, agents.make(n, "pilots").act(seen.observations)) for n in ("kalman", "myopic")
    )
    assert sparse.reward.mean() > white.reward.mean() + 2


@pytest.mark.parametrize(
    "fields", [{}, {"bs_polarization": "dual", "user_polarization": "switchable", "insertion_loss_db": 1}], ids=str
)
def test_planning_pays_under_full_sounding(fields):
    scenario = SMALL.varied(sounding="full", coherence_symbols=100, **STORAGE | fields)
    myopic, drift, learned = (rewards(name, scenario, 6).mean() for name in PLANNERS)
    assert min(drift, learned) > myopic + 1
    assert drift > rewards("drift-plus-penalty", scenario, 6, filter=False).mean()


def test_episodes_are_independent_of_their_batch_and_reset_clears_them():
    scenario = SMALL.varied(slots=10)
    agent, rollout, seen, together = agents.make("kalman", scenario), Rollout(Traces(scenario, range(3))), [], []
    for _ in range(scenario.slots):
        seen.append(rollout.observe())
        together.append(agent.act(seen[-1]))
        rollout.step(together[-1])
    with pytest.raises(InputError, match=r"batch of 3 episodes.*reset\(\)"):
        agent.act(seen[1][1])
    agent.reset()
    np.testing.assert_allclose([agent.act(each[1]) for each in seen], np.array(together)[:, 1], atol=0.02)


def test_it_tells_a_final_observation_from_a_first_one():
    """A vector env asks for an action on the final observation, and there are no batteries to tell it by."""
    scenario = SMALL.varied(slots=3)
    envs, agent = gym.make_vec("PolarSWIPTSequential-v0", 2, scenario=scenario), agents.make("kalman", scenario)
    seen, _ = envs.reset(seed=0)
    for _ in range(2 * (scenario.slots + 1)):
        seen = envs.step(agent.act(seen))[0]
    np.testing.assert_array_equal(agent.act(seen), agents.make("kalman", scenario).act(seen))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"bs_noise_dbm": -200},
        {"bs_noise_dbm": 0},
        {"sounding": "full"},
        {"antennas_x": 1, "antennas_z": 1},
        {"antennas_x": 17},
    ],
    ids=str,
)
def test_valid_actions_on_awkward_episodes(fields):
    scenario = SMALL.varied(**fields)
    agent, channels = agents.make("kalman", scenario), awkward(sample_channels(scenario, 1, 0))
    for slot in range(10):
        now = pilots_of(scenario).projected(np.roll(channels, slot // 2, 0))
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            actions = agent.act(observe(scenario, observation_from_channels(now), initial_storage(scenario, (5,))))
        assert all(action in action_space(scenario) for action in actions)


def test_memory_on_a_large_array():
    """One joint covariance for each user would take 1 GiB."""
    scenario = Scenario.load("tracking", antennas_x=32, antennas_z=32, slots=2)
    rewards("kalman", SMALL.varied(slots=2), 1)
    tracemalloc.start()
    rewards("kalman", scenario, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2**20


def test_refusals():
    for name in PLANNERS:
        with pytest.raises(InputError, match=r"cannot choose its pilots.*use kalman"):
            agents.make(name, "tracking")
    with pytest.raises(InputError, match="kalman always filters"):
        agents.make("kalman", "tracking", filter=False)
    with pytest.raises(InputError, match="energy_slope has no effect"):
        agents.make("kalman", "tracking", energy_slope=1)
