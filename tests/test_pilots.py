"""Pilots: their noise, what they show, who chooses them, and that nothing else shows the channel."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import literal_vector

import agents
from polar_env import (
    ENV_ID,
    SEQUENTIAL_ID,
    Design,
    InputError,
    Scenario,
    action_from_design,
    channels_from_observation,
    evaluate,
    sample_channels,
)
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import ChannelSampler
from polar_env.data.traces import Traces
from polar_env.model.encoding import action_layout
from polar_env.model.estimation import pilots_of, posterior

NOISE = 1e-12 / (4 * 10**-5.5)
"""σ²_bs / (K·p) on `pilots`."""


def drawn(scenario, count=200):
    draws = ChannelSampler(scenario, np.random.default_rng(0)).draw(count)
    return draws.channels, channels_from_observation(scenario, draws.observations)


@pytest.mark.parametrize(
    ("fields", "rounds", "factor"),
    [({}, 4, 1), ({"user_gain_db": 6, "insertion_loss_db": 1.5}, 4, 10**0.3), ({"bs_polarization": "dual"}, 2, 1)],
)
def test_full_sounding_adds_noise_of_the_stated_variance(fields, rounds, factor):
    scenario = Scenario.load("pilots", **fields)
    channels, estimates = drawn(scenario)
    np.testing.assert_allclose((estimates - channels).var((0, 2, 3, 4)), NOISE * factor, rtol=0.03)
    assert (pilots_of(scenario).share, pilots_of(scenario).noise_variance) == pytest.approx(
        (rounds / 50, NOISE * factor), rel=1e-9, abs=0
    )
    np.testing.assert_array_equal(channels, drawn(scenario.replace(pilot_power_dbm=None))[0])


@pytest.mark.parametrize(
    "fields", [{"polarization": "circular"}, {"bs_polarization": "circular"}, {"user_polarization": "circular"}]
)
def test_a_fixed_end_shows_its_own_polarization_alone(fields):
    circular = np.array([[1, -1j], [1j, 1]]) / 2
    left, right = (np.eye(2) if f"{other}_polarization" in fields else circular for other in ("user", "bs"))
    expected = left @ drawn(Scenario.load("pilots"), 3)[1] @ right
    scenario = Scenario.load("pilots", **fields)
    np.testing.assert_allclose(drawn(scenario, 3)[1], expected, atol=1e-8)
    first, second = (
        Traces(each.replace(slots=2), [0]).next_slot().observations for each in (Scenario.load("pilots"), scenario)
    )
    np.testing.assert_allclose(
        channels_from_observation(scenario, second),
        left @ channels_from_observation(scenario, first) @ right,
        atol=1e-8,
    )


@pytest.mark.parametrize(
    ("at_base", "at_user"),
    [("adaptive", "adaptive"), ("rotatable", "amplitude-phase"), ("dual", "switchable"), ("adaptive", "circular")],
)
def test_one_round_shows_what_the_last_action_chose(at_base, at_user):
    scenario = Scenario.load("tracking", bs_polarization=at_base, user_polarization=at_user, bs_noise_dbm=-200, slots=3)
    env = gym.make(SEQUENTIAL_ID, scenario=scenario)
    observation, numbers = env.reset(seed=0)[0], np.zeros((20, 2))
    for seed in range(3):
        estimates, channels = channels_from_observation(scenario, observation), env.unwrapped.channels
        at_antennas, at_users = pilots_of(scenario).vectors(np.pi * (numbers + 1) if seed else None)
        for k, n in ((0, 0), (3, 5), (2, 15)):
            q = literal_vector(scenario, at_user, numbers[16 + k], 1)
            e = None if at_base == "dual" else literal_vector(scenario, at_base, numbers[n], -1)
            assert at_antennas is None if e is None else np.allclose(at_antennas[n], e)
            np.testing.assert_allclose(at_users[k], q, atol=1e-12)
            left = np.eye(2) if e is None else np.outer(e, e.conj())
            np.testing.assert_allclose(estimates[k, n], left @ channels[k, n] @ np.outer(q, q.conj()), atol=1e-8)
        action = np.random.default_rng(seed).uniform(-1, 1, env.action_space.shape)
        observation, numbers = env.step(action)[0], action[-40:].reshape(20, 2)
        assert observation in env.observation_space


def test_the_envs_and_both_rollouts_agree():
    scenario = Scenario.load("tracking", slots=3)
    actions = np.random.default_rng(0).uniform(-1, 1, (3, 2, 212)).astype(np.float32)
    plain, tensors = Rollout(Traces(scenario, [0, 1])), Rollout(Traces(scenario, [0, 1]), like=torch.zeros(()))
    envs, env = gym.make_vec(SEQUENTIAL_ID, 2, scenario=scenario), gym.make(SEQUENTIAL_ID, scenario=scenario)
    np.testing.assert_allclose(envs.reset(seed=[4, 5])[0][1], env.reset(seed=5)[0], atol=1e-5)
    for action in actions:
        np.testing.assert_allclose(plain.observe(), tensors.observe(), atol=1e-5)
        np.testing.assert_allclose(plain.step(action).reward, tensors.step(torch.tensor(action)).reward, atol=1e-3)
        np.testing.assert_allclose(envs.step(action)[0][1], env.step(action[1])[0], atol=1e-5)


def test_a_design_sounds_its_own_polarizations_unless_told():
    rng, layout = np.random.default_rng(0), action_layout("tracking")
    design = Design(np.full((1, 4, 16), 0.1 + 0j), rng.uniform(0, 6, (1, 20, 2)), np.full((1, 4), 0.5))
    seen = []
    for choice in (design, action_from_design(design, "tracking")):
        rollout = Rollout(Traces("tracking", [0]))
        rollout.observe(), rollout.step(choice)
        seen.append(rollout.observe())
    np.testing.assert_allclose(*seen, atol=1e-4)
    assert (
        action_from_design(design, "tracking", np.full((1, 20, 2), np.pi / 2))[:, layout.pilot_phases] == -0.5
    ).all()
    with pytest.raises(InputError, match="one-round"):
        action_from_design(design, "pilots", design.phases)


class Listener(torch.nn.Module):
    """Sends the beam that matches what it heard in the last two slots, and learns only what to measure."""

    def __init__(self, scenario):
        super().__init__()
        self.scenario, self.layout = scenario, action_layout(scenario)
        self.sounded = torch.nn.Parameter(torch.tensor(0.8))

    def reset(self):
        self.heard = 0

    def forward(self, observations):
        now = channels_from_observation(self.scenario, observations).sum((-2, -1))
        beams, self.heard = 1e2 * (now + 0.5 * self.heard), now
        phases = torch.zeros(len(now), *self.layout.phase_shape)
        pilots = phases + self.sounded * torch.tensor([0.0, 1.0])
        return self.layout.join(beams.real, beams.imag, phases, torch.ones(len(now), 1), pilot_phases=pilots)


def test_a_network_learns_what_to_measure():
    """It sends on equal phases, so the pilots show it the most at 0, and nothing at 1."""
    fields = {"num_users": 1, "antennas_z": 1, "slots": 4, "fading_correlation": 0, "harvest_threshold_dbm": None}
    scenario = Scenario.load("tracking", bs_noise_dbm=-85, **fields)
    recipe = {"iterations": 25, "batch_size": 64, "learning_rate": 0.08, "validation_episodes": 32, "horizon": 2}
    agents.train(Listener, scenario, out="run", **recipe)
    agent = agents.make(Listener, scenario, checkpoint="run")
    assert abs(agent.network.sounded.item()) < 0.25
    learned = evaluate({"it": agent}, scenario, 64).summary["reward"][0]
    agent.network.sounded.data.fill_(0.8)
    assert learned > evaluate({"it": agent}, scenario, 64).summary["reward"][0] + 0.3


@pytest.mark.parametrize("name", ["Pilots", "Pilots-Compact", "Pilots-PerUser"])
def test_nothing_before_the_decision_tells_two_channels_with_one_estimate_apart(name):
    env, first = gym.make(f"PolarSWIPT-{name}-v0"), sample_channels("pilots", 1, 0)[0]
    unseen = 1e-3 * np.array([[1, 1], [-1, -1]])  # A slant antenna receives none of this.
    answers = [
        env.reset(seed=0, options={"channels": first + extra, "bs_polarization": "slant"}) for extra in (0, unseen)
    ]
    np.testing.assert_allclose(answers[0][0], answers[1][0], atol=1e-3)
    if "rzf_reward" in answers[0][1]:
        info = env.reset(seed=0)[1]
        view = type(env.get_wrapper_attr("_view"))(env.unwrapped.scenario, env.unwrapped.observation[None])
        assert info.pop("rzf_reward") == pytest.approx(view.rzf_reward[0])
        assert not any(np.any(value) for value in info.values())


def test_the_compact_forms_zero_action_earns_rzf_reward():
    for env in (
        gym.make("PolarSWIPT-Pilots-Compact-v0"),
        gym.make_vec("PolarSWIPT-Pilots-Compact-v0", 16, autoreset_mode="NextStep"),
    ):
        promised = env.reset(seed=0)[1]["rzf_reward"]
        _, reward, *_, info = env.step(np.zeros(env.action_space.shape))
        np.testing.assert_allclose(reward, info["rzf_reward"], atol=1e-3)
        assert not np.allclose(reward, promised, atol=1e-3)
    assert not np.allclose(env.step(np.zeros((16, 8)))[4]["rzf_reward"], env.step(np.zeros((16, 8)))[1], atol=1e-3)


@pytest.mark.parametrize("preset", ["pilots", "tracking"])
def test_the_posterior_knows_its_own_error(preset):
    scenario = Scenario.load(preset, scattered_paths=None, rician_db=-100, inverse_xpd=1, antennas_x=16)
    channels, estimates = drawn(scenario, 50)
    mean, variance = posterior(scenario, estimates)
    assert (abs(channels - mean) ** 2).mean() == pytest.approx(variance.mean(), rel=0.03)
    assert (abs(channels - mean) ** 2).mean() < (abs(channels - estimates) ** 2).mean()


@pytest.mark.parametrize("channel", ["kronecker", "depolarized"])
def test_scattered_paths_keep_the_gain_and_correlate_the_antennas(channel):
    fields = {"channel": channel, "rician_db": -100, "user_positions_m": [(0, 2, 0)] * 4, "scattered_paths": 2}
    scenario = Scenario.load("tracking", **fields, fading_correlation=0.6)
    traces, gain = Traces(scenario, range(500)), (scenario.wavelength_m / 4 / np.pi) ** 2 * 2**-2.2 / 2
    first, second = (traces.next_slot().channels for _ in range(2))
    for channels in (sample_channels(scenario, 500, 0), first):
        correlations = (channels * channels[:, :, :1].conj()).mean((0, 1, 3, 4)) / gain
        np.testing.assert_allclose(correlations, np.sinc(np.hypot(*np.indices((4, 4)))).ravel(), atol=0.06)
    assert (second * first.conj()).mean().real / gain == pytest.approx(0.6, abs=0.05)
    sizes = np.linalg.svd(np.concatenate([first, second], -1).reshape(-1, 16, 8), compute_uv=False)
    assert (sizes[:, 2] < 1e-3 * sizes[:, 0]).all() and np.median(sizes[:, 1] / sizes[:, 0]) > 0.1


def test_a_draw_does_not_depend_on_its_batch():
    whole, sampler = drawn(Scenario.load("pilots"), 5), ChannelSampler("pilots", np.random.default_rng(0))
    parts = [sampler.draw(count) for count in (1, 4)]
    np.testing.assert_array_equal(np.concatenate([part.channels for part in parts]), whole[0])
    np.testing.assert_array_equal(channels_from_observation("pilots", parts[1].observations), whole[1][1:])


def test_designs_that_knew_more_are_refused():
    scenario = Scenario.load("pilots")
    design = Design(np.full((2, 4, 16), 0.1 + 0j), np.zeros((2, 20, 2)), np.full((2, 4), 0.5))
    for fields in ({"pilot_power_dbm": None}, {"pilot_power_dbm": -20}, {"bs_noise_dbm": -95}):
        record = f'{{"scenario": {scenario.replace(**fields).model_dump_json()}}}'
        np.savez("designs.npz", **design._asdict(), record=record)
        with pytest.raises(InputError, match=f"made for {next(iter(fields))}=.*know more"):
            evaluate({"file": "designs.npz"}, scenario, 2)


@pytest.mark.parametrize(
    ("preset", "fields", "words"),
    [
        ("pilots", {"coherence_symbols": 16}, "take 16 symbols"),
        ("pilots", {"num_users": 50}, "take 200 symbols"),
        ("pilots", {"estimation_nmse_db": -10}, "make one of them none"),
        ("indoor", {"bs_noise_dbm": -80}, "no effect without pilot_power_dbm"),
        ("indoor", {"coherence_symbols": 80}, "no effect without pilot_power_dbm"),
        ("office", {"sounding": "one-round"}, "no effect without pilot_power_dbm"),
        ("pilots", {"sounding": "one-round"}, "no effect with slots = 1"),
        ("tracking", {"sounding": "one-round", "polarization": "slant"}, "no effect with a fixed polarization"),
    ],
)
def test_what_cannot_hold_is_refused(preset, fields, words):
    with pytest.raises(InputError, match=words) as refusal:
        Scenario.load(preset, **fields)
    assert "\n" not in str(refusal.value)


def test_one_round_is_for_the_full_form_and_sets_the_spaces():
    with pytest.raises(InputError, match="cannot choose pilots"):
        gym.make("PolarSWIPT-Office-PerUser-v0", scenario="tracking")
    with pytest.raises(InputError, match="changing sounding"):
        gym.make("PolarSWIPT-Tracking-v0").reset(options={"sounding": "full"})
    assert gym.make(ENV_ID, scenario="tracking", slots=1).action_space.shape == (172,)
