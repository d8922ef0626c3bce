"""The compact and per-user forms, on both envs."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from helpers import DATA, awkward, best_known, played, random_scenario
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import agents
from polar_env import (
    ENV_ID,
    SEQUENTIAL_ID,
    Compact,
    CompactVector,
    InputError,
    PerUser,
    PerUserVector,
    Scenario,
    design_from_action,
    observation_from_channels,
    sample_channels,
    score,
)
from polar_env.closed_forms.beams import BeamFamily
from polar_env.closed_forms.phase_update import antenna_gradients, user_gradients
from polar_env.envs.forms import per_user, phase_rounds
from polar_env.envs.forms.compact import CompactView
from polar_env.envs.forms.per_user import PerUserView
from polar_env.model.support import Support

OPTIONS = [
    {"objective": "min-rate"},
    {"objective": "energy-efficiency"},
    {"objective": "transmit-power"},
    {"receiver": "time-switching"},
    {"polarization": "amplitude-phase"},
    {"bs_polarization": "circular"},
    {"user_polarization": "slant"},
    {"phase_bits": 2},
    {"estimation_nmse_db": -15},
    {"harvester": "logistic"},
    {"rate_threshold": [0, 1, 6, 2], "rate_weight": [0, 1, 2, 1], "harvest_threshold_dbm": [-28, None, -35, -30]},
]


def viewed(view_class, scenario, channels):
    return view_class(scenario, observation_from_channels(channels))


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


@pytest.mark.parametrize("preset", ["paper", "indoor", "dense"])
def test_the_compact_form_gives_its_released_numbers(preset):
    scenario, channels = Scenario.load(preset), best_known(preset)["channels"][:2]
    view = viewed(CompactView, scenario, channels)
    actions = uniform(2, 2 * scenario.num_users)
    with np.load(DATA / "compact-form.npz") as released:
        np.testing.assert_allclose(view.features, released[f"{preset}.features"], atol=1e-5)
        np.testing.assert_allclose(view.rzf_reward, released[f"{preset}.rzf_reward"], atol=1e-5)
        changes = view.expand(actions) - released[f"{preset}.actions"]
    np.testing.assert_allclose((changes + 1) % 2, 1, atol=1e-5)  # A phase of 0 may be written -1 or 1.


@pytest.mark.parametrize("preset", ["paper", "indoor", "dense"])
def test_the_per_user_form_gives_its_released_numbers(preset):
    scenario, channels = Scenario.load(preset), best_known(preset)["channels"][:2]
    view = viewed(PerUserView, scenario, channels)
    with np.load(DATA / "per-user-form.npz") as released:
        np.testing.assert_allclose(view.features, released[f"{preset}.features"], atol=1e-5)
        changes = view.expand(uniform(2, 4 * scenario.num_users)) - released[f"{preset}.actions"]
    np.testing.assert_allclose((changes + 1) % 2, 1, atol=1e-5)


@pytest.mark.parametrize("fields", [each for each in OPTIONS if "estimation_nmse_db" not in each], ids=str)
def test_the_zero_compact_action_is_rzf_under_every_option(fields):
    scenario = Scenario.load("indoor", **fields)
    channels = sample_channels(scenario, 6, 0)
    view, rzf = viewed(CompactView, scenario, channels), played(agents.make("rzf", scenario), scenario, channels)
    np.testing.assert_allclose(score(scenario, channels, view.expand(np.zeros((6, 8)))).reward, rzf.reward, atol=2e-3)
    np.testing.assert_allclose(view.rzf_reward, rzf.reward, atol=2e-3)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("view_class", [CompactView, PerUserView])
def test_awkward_draws_stay_within_the_spaces(view_class, seed):
    scenario = random_scenario(seed, extreme=seed % 2)
    view = viewed(view_class, scenario, awkward(sample_channels(scenario, 2, seed)))
    observed, actions = view_class.spaces(scenario)
    assert all(features in observed for features in view.features)
    for action in (uniform(6, *actions.shape), np.sign(uniform(6, *actions.shape))):
        assert (abs(view.expand(action)) <= 1).all()


@pytest.mark.parametrize("fields", OPTIONS, ids=str)
def test_the_zero_per_user_action_is_no_worse_than_rzf_under_every_option(fields):
    envs = gym.make_vec("PolarSWIPT-Indoor-PerUser-v0", 48, **fields)
    envs.reset(seed=0)
    channels, observations = envs.unwrapped.channels, envs.unwrapped.observation
    rzf = score(envs.scenario, channels, agents.make("rzf", envs.scenario).act(observations))
    assert envs.step(np.zeros((48, 16)))[1].mean() > rzf.reward.mean() - 0.1


@pytest.mark.parametrize("fields", [{}, {"estimation_nmse_db": -10}, {"estimation_nmse_db": -3, **OPTIONS[1]}], ids=str)
@pytest.mark.parametrize("form", ["Compact", "PerUser"])
def test_rzf_reward_is_what_rzf_earns_on_the_draw(form, fields):
    name = f"PolarSWIPT-Indoor-{form}-v0"
    rzf = agents.make("rzf", Scenario.load("indoor", **fields))
    for env in (gym.make(name, **fields), gym.make_vec(name, 5, **fields)):
        env.reset(seed=0)
        for options in (None, None, {"rate_penalty": 10}):  # The second comes from a block, and the third does not.
            _, first = env.reset(options=options)
            earned = score(rzf.scenario, env.unwrapped.channels, rzf.act(env.unwrapped.observation)).reward
            np.testing.assert_allclose(env.step(env.action_space.sample())[4]["rzf_reward"], earned, atol=2e-3)
            assert np.allclose(first["rzf_reward"], earned, atol=2e-3) == (not fields)


def test_both_forms_give_one_rzf_reward_at_a_reset():
    envs = (gym.make(f"PolarSWIPT-Indoor-{form}-v0", estimation_nmse_db=-10) for form in ("Compact", "PerUser"))
    compact, per_user = (env.reset(seed=0)[1]["rzf_reward"] for env in envs)
    assert compact == pytest.approx(per_user)


def test_the_per_user_form_plans_for_the_estimation_error():
    scenario = Scenario.load("indoor", estimation_nmse_db=-10, max_power_dbm=40)
    estimates = sample_channels(scenario, 32, 0)
    view = viewed(PerUserView, scenario.replace(harvest_threshold_dbm=None), estimates)
    error_w = 0.1 / 1.1**2 * (abs(estimates) ** 2).mean((2, 3, 4)) * 10 * 2  # The variance, times P and ‖q‖².
    np.testing.assert_allclose(view.weights, 1 / (4 * (2e-9 + error_w)), rtol=1e-4)
    # On the channel's mean, the zero action gives the harvesters more than they need: a margin for the error.
    actions = viewed(PerUserView, scenario, estimates).expand(np.zeros((32, 16)))
    assert np.median(score(scenario, estimates / 1.1, actions).harvested_w) > 1.1e-6


def test_the_zero_action_feeds_the_harvesters_whatever_the_penalties():
    channels, feasible = sample_channels("indoor", 64, 0), []
    for penalty in (0, 1e-3, 50):
        scenario = Scenario.load("indoor", rate_penalty=penalty, harvest_penalty=penalty)
        outcome = score(scenario, channels, viewed(PerUserView, scenario, channels).expand(np.zeros((64, 16))))
        feasible.append(outcome.feasible)
        np.testing.assert_allclose(outcome.harvested_w[outcome.feasible], 1e-6, rtol=1e-3)
        assert outcome.sum_rate[outcome.feasible].mean() > 35
    assert np.mean(feasible[0]) > 0.6
    np.testing.assert_array_equal(feasible[0], feasible[2])


def test_each_number_of_a_users_action_does_what_it_says():
    scenario = Scenario.load("indoor")
    channels = sample_channels(scenario, 1, 0)
    view = viewed(PerUserView, scenario, channels)

    def design(control=0, value=0.0):
        action = np.zeros((4, 4))
        action[1, control] = value
        return design_from_action(scenario, view.expand(action.reshape(1, 16))[0])

    zero, powers = design(), (abs(design(0, 0.5).beams) ** 2).sum(1)
    np.testing.assert_allclose(powers / powers[0], [1, np.exp(1.5), 1, 1], rtol=1e-4)
    splits = [design(2, value).splits[1] for value in (-1, -0.5, 0.5, 1)]
    np.testing.assert_allclose(splits, [0, 0.875 * zero.splits[1], 0.125 + 0.875 * zero.splits[1], 1], atol=1e-6)
    turns = np.exp(1j * (design(3, 0.5).phases - zero.phases)[:, 1])
    np.testing.assert_allclose(turns[16:], [1, 1j, 1, 1], atol=1e-5)
    assert abs(turns[:16] - 1).max() > 0.1  # The antennas follow.
    soft, hard = (score(scenario, channels[0], view.expand(np.eye(16)[[5]] * value)[0]).rates for value in (-1, 1))
    assert hard[1] > soft[1] + 1 and hard[0] < soft[0]


def test_the_mean_power_action_sets_the_level_where_the_objective_counts_it():
    scenario = Scenario.load("indoor", objective="energy-efficiency")
    channels = sample_channels(scenario, 1, 0)
    view = viewed(PerUserView, scenario, channels)
    low, zero, full = (
        score(scenario, channels, view.expand(np.tile([level, 0, 0, 0], (1, 4)))).transmit_w for level in (-0.5, 0, 1)
    )
    np.testing.assert_allclose([10 * np.log10(low / zero), full], [[-5], [1]], atol=1e-3)


def test_a_gradient_points_at_the_phase_of_highest_capacity():
    rng = np.random.default_rng(0)
    still, shifted = rng.normal(size=(2, 1, 3, 5)) + 1j * rng.normal(size=(2, 1, 3, 5))
    rows, weights, angles = still + shifted, np.array([[0.3, 2.0, 9.0]]), np.linspace(-np.pi, np.pi, 2001)
    family = BeamFamily.of(rows, weights)

    def best_turn(mask):
        turned = still + shifted * np.exp(-1j * angles[:, None, None] * mask)
        return angles[np.linalg.slogdet(np.eye(3) + weights[0, :, None] * turned @ turned.conj().mT)[1].argmax()]

    for_antennas, (for_users, _) = (
        gradients(rows, shifted, family, weights) for gradients in (antenna_gradients, user_gradients)
    )
    np.testing.assert_allclose(np.angle(for_antennas[0]), [best_turn(mask) for mask in np.eye(5)], atol=4e-3)
    np.testing.assert_allclose(np.angle(for_users[0]), [best_turn(mask[:, None]) for mask in np.eye(3)], atol=4e-3)


def test_permuting_the_users_permutes_the_per_user_form():
    scenario, order = Scenario.load("indoor"), [2, 0, 3, 1]
    channels, actions = sample_channels(scenario, 3, 0), 0.3 * uniform(3, 4, 4)
    view, other = viewed(PerUserView, scenario, channels), viewed(PerUserView, scenario, channels[:, order])
    blocks, others = (view.layout.structured(each.features, 4) for each in (view, other))
    np.testing.assert_allclose(others["users"], blocks["users"][:, order], atol=1e-4)
    np.testing.assert_allclose(others["pairs"], blocks["pairs"][:, order][:, :, order], atol=1e-4)
    rates = score(scenario, channels, view.expand(actions.reshape(3, 16))).rates
    permuted = score(scenario, channels[:, order], other.expand(actions[:, order].reshape(3, 16))).rates
    np.testing.assert_allclose(permuted, rates[:, order], atol=1e-3)


def test_the_per_user_form_reaches_the_best_known_designs():
    scenario, known = Scenario.load("indoor"), best_known("indoor")
    channels, rng = known["channels"], np.random.default_rng(0)
    draws = np.arange(8).repeat(32)
    view, best = viewed(PerUserView, scenario, channels).take(draws), np.zeros((8, 1, 16))
    for deviation in np.geomspace(0.2, 0.01, 40):
        tried = best + deviation * rng.normal(size=(8, 32, 16)) * (np.arange(32) > 0)[:, None]
        rewards = score(scenario, channels[draws], view.expand(tried.reshape(-1, 16))).reward.reshape(8, 32)
        best = tried[np.arange(8), rewards.argmax(1), None]
    rzf = played(agents.make("rzf", scenario), scenario, channels).reward.mean()
    assert (rewards.max(1).mean() - rzf) / (known["reward"].mean() - rzf) > 0.95


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Indoor-PerUser", {}),
        ("Indoor-PerUser", {"flat": False}),
        ("Office-PerUser", {"slots": 4}),
        ("Office-Compact", {"slots": 4}),
    ],
)
def test_the_checkers_pass(name, arguments):
    env = gym.make(f"PolarSWIPT-{name}-v0", **arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(env, skip_render_check=True)
        if "flat" not in arguments:
            sb3_check_env(env)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("name", ["Indoor-Compact", "Indoor-PerUser", "Office-PerUser", "Office-Compact"])
def test_a_vector_form_is_gymnasiums_vector_of_single_ones(name, mode):
    name, arguments = f"PolarSWIPT-{name}-v0", {"slots": 3} if "Office" in name else {}
    native = gym.make_vec(name, 2, autoreset_mode=mode, **arguments)
    looped = gym.make_vec(name, 2, "sync", {"autoreset_mode": mode}, **arguments)
    np.testing.assert_allclose(native.reset(seed=[3, 4])[0], looped.reset(seed=[3, 4])[0], atol=1e-4)
    for step in range(7):
        actions = 0.5 * uniform(*native.action_space.shape, seed=step)
        (*ours, info), (*theirs, expected) = native.step(actions), looped.step(actions)
        for mine, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(mine, other, atol=5e-3)
        if "final_obs" in expected:
            np.testing.assert_allclose(info["final_obs"], np.stack(expected["final_obs"]), atol=5e-3)
            info, expected = info["final_info"], expected["final_info"]
        np.testing.assert_allclose(info.get("rzf_reward", 0), expected.get("rzf_reward", 0), atol=1e-3)


def test_the_structured_view_holds_the_flat_ones_numbers():
    flat, structured = (PerUserVector(gym.make_vec(ENV_ID, 2, scenario="indoor"), flat) for flat in (True, False))
    features, blocks = flat.reset(seed=0)[0], structured.reset(seed=0)[0]
    np.testing.assert_array_equal(features, np.c_[blocks["users"].reshape(2, -1), blocks["pairs"].reshape(2, -1)])
    actions = uniform(2, 4, 4)
    np.testing.assert_array_equal(flat.step(actions.reshape(2, 16))[1], structured.step(actions)[1])


def test_the_sequential_per_user_form_shows_and_fills_the_batteries():
    env = PerUser(gym.make(SEQUENTIAL_ID, scenario="office", blockage_db=0), flat=False)
    first, _ = env.reset(seed=0)
    observation, _, _, _, info = env.step(np.tile([0, -1, -1, 0], (4, 1)))
    np.testing.assert_allclose(first["users"][:, -4], 0)
    np.testing.assert_allclose(observation["users"][:, -4], 4 * info["battery"] / 20 - 2, atol=1e-5)
    assert info["battery"].mean() > 10 and info["sum_rate"] == 0


@pytest.mark.parametrize("form", [Compact, PerUser])
def test_a_form_follows_the_scenario_in_force(form):
    env, expected = (
        form(gym.make(ENV_ID, scenario="indoor")),
        form(gym.make(ENV_ID, scenario="indoor", max_power_dbm=36)),
    )
    action, observation = 0.2 * uniform(*env.action_space.shape), expected.reset(seed=0)[0]
    reward = expected.step(action)[1]
    np.testing.assert_allclose(env.reset(seed=0, options={"max_power_dbm": 36})[0], observation, atol=1e-5)
    assert env.step(action)[1] == pytest.approx(reward, abs=1e-3)
    env.reset(seed=0)
    env.scenario = expected.scenario
    assert env.step(action)[1] == pytest.approx(reward, abs=1e-3)


class Halving(gym.Wrapper):
    def __init__(self, env, what):
        super().__init__(env)
        self.observed, self.acted = (0.5, 1) if what == "observations" else (1, 0.5)

    def reset(self, **keywords):
        observation, info = self.env.reset(**keywords)
        return observation * self.observed, info

    def step(self, action):
        return self.env.step(action * self.acted)


@pytest.mark.parametrize("form", [Compact, PerUser])
def test_a_wrapper_that_changes_what_a_form_decodes_is_refused(form):
    for wrapper in (gym.wrappers.NormalizeObservation, lambda env: gym.wrappers.RescaleAction(env, 0, 1), PerUser):
        with pytest.raises(InputError, match="put that wrapper outside"):
            form(wrapper(gym.make(ENV_ID)))
    with pytest.raises(InputError, match="own observations"):
        form(Halving(gym.make(ENV_ID), "observations")).reset()
    env = form(Halving(gym.make(ENV_ID), "actions"))
    env.reset()
    with pytest.raises(InputError, match="own actions"):
        env.step(env.action_space.sample())
    harmless = gym.wrappers.NormalizeObservation(form(gym.wrappers.RecordEpisodeStatistics(gym.make(ENV_ID))))
    harmless.reset()
    assert harmless.step(harmless.action_space.sample())[4]["episode"]["l"] == 1


def test_other_misuse_is_named():
    normalised = gym.wrappers.vector.NormalizeObservation(gym.make_vec(ENV_ID, 2, autoreset_mode="NextStep"))
    for make, message in [
        (lambda: CompactVector(normalised), "which NormalizeObservation changes"),
        (lambda: PerUserVector(gym.make_vec(ENV_ID, 2, "sync")), "wrap each env in PerUser"),
        (lambda: PerUser(gym.make("CartPole-v1")), "single env of polar-swipt"),
    ]:
        with pytest.raises(InputError, match=message):
            make()
    env = PerUser(gym.make(ENV_ID))
    with pytest.raises(ResetNeeded):
        env.step(np.zeros(16))
    env.reset()
    with pytest.raises(InputError, match=r"shape \(16,\)"):
        env.step(np.zeros(8))


@pytest.mark.parametrize("seed", range(24))
def test_the_compiled_expansion_is_the_batched_one(seed):
    scenario = Scenario.load("indoor", **OPTIONS[-seed]) if seed < len(OPTIONS) else random_scenario(seed)
    channels = awkward(sample_channels(scenario, 2, seed))
    view, actions = viewed(CompactView, scenario, channels), 1.2 * uniform(6, 2 * scenario.num_users, seed=seed)
    alone = [view.expand_one(row, action) for row, action in enumerate(actions)]
    np.testing.assert_allclose(alone, view.expand(actions), atol=1e-5)


SIZES = [{"num_users": 1}, {"num_users": 7, "antennas_x": 1}, {"antennas_x": 1, "antennas_z": 1}]
EDGES = [{"harvest_penalty": 0}, {"csi_uncertainty": 0.1}, {"noise_dbm": -130, "decoder_noise_dbm": -130}]


@pytest.mark.parametrize("fields", [{}, *OPTIONS, *SIZES, *EDGES], ids=str)
def test_the_compiled_per_user_form_is_the_plain_one(fields, monkeypatch):
    scenario = Scenario.load("indoor", **fields)
    channels = sample_channels(scenario, phase_rounds.DRAWS_TOGETHER + 3, 0)
    channels[1, 0] = 0
    actions = 1.2 * uniform(len(channels), 4 * scenario.num_users)
    view = viewed(PerUserView, scenario, channels)
    together, alone = view.expand(actions), view.expand_one(2, actions[2])
    monkeypatch.setattr(phase_rounds, "MOST_PRODUCTS", 0)
    monkeypatch.setattr(per_user, "SUPPORT", Support())
    plain = viewed(PerUserView, scenario, channels)
    np.testing.assert_allclose(view.features, plain.features, atol=1e-5)
    changes = np.r_[together, [alone]] - plain.expand(actions)[[*range(len(actions)), 2]]
    np.testing.assert_allclose((changes + 1) % 2, 1, atol=1e-5)
