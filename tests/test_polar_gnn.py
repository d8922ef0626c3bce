"""`polar-gnn`: its fixed parts against literal formulas, its symmetries, and what its shipped weights earn."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, awkward, played, random_hardware

import agents
from agents.experiments.specs import Spec
from agents.polar_gnn.estimator import Estimator
from agents.polar_gnn.network import PolarGnn
from agents.polar_gnn.optimiser import WIDTH, Optimiser
from agents.polar_gnn.polarizations import port_weights
from agents.polar_gnn.tracker import Tracker
from agents.training.weights_file import Checkpoint
from polar_env import (
    InputError,
    Scenario,
    effective_channels,
    evaluate,
    sample_channels,
    score,
)
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import ChannelSampler
from polar_env.data.traces import Traces

SMALL = Scenario.load("indoor", num_users=3, antennas_x=3, antennas_z=2)
TRACKING = Scenario.load("tracking", num_users=2, antennas_x=2, antennas_z=2, slots=4)


def noise(*shape, dtype=torch.complex64):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def prepared(optimiser, channels, error, angles, log_weight):
    draws, polarizations = optimiser.scaled(channels, error), optimiser.polarizations
    if not polarizations.tilts:
        draws = draws._replace(channels=draws.channels * polarizations.amplitudes(polarizations.home[None]))
    state = optimiser.first_state(draws, angles, torch.zeros(len(angles), 3, WIDTH))
    return draws, state._replace(log_weights=0 * state.log_weights + log_weight)


def some_angles(optimiser, count):
    polarizations = optimiser.polarizations
    return polarizations.home + polarizations.free * noise(count, 2, 9, dtype=torch.float32).tanh()


@pytest.mark.parametrize("kind", ["adaptive", "amplitude-phase"])
def test_the_slopes_follow_the_gradient_of_the_gain_left_after_nulling(kind):
    scenario = SMALL.replace(polarization=kind)
    optimiser, channels = Optimiser(scenario), noise(8, 3, 6, 2, 2)
    angles, emphasis = some_angles(optimiser, 8).requires_grad_(), torch.tensor([[0.5, 0.3, 0.2]])
    h = effective_channels(scenario, channels, optimiser.polarizations.as_phases(angles))
    (-emphasis * torch.linalg.inv(h @ h.mH).diagonal(0, 1, 2).real.log()).sum().backward()
    draws, state = prepared(optimiser, channels, None, angles, 20)
    slopes = optimiser.slopes(optimiser.precode(draws, state), state, emphasis) * optimiser.polarizations.free
    clear = angles.grad.abs() > 1e-3
    assert clear.sum() > 60 and (slopes.sign() == angles.grad.sign())[clear].all()


def test_plain_controls_give_each_user_just_its_thresholds():
    """When nothing spare is spent and both gates are open, the best split meets both thresholds with 1% to spare."""
    scenario = SMALL.replace(objective="transmit-power", max_power_dbm=50, rate_threshold=[1, 3, 5])
    optimiser, channels = Optimiser(scenario), torch.tensor(sample_channels(scenario, 4, 0))
    draws, state = prepared(optimiser, channels, None, some_angles(optimiser, 4), 8)
    wide = torch.full((4, 3), 9.0)
    state = state._replace(controls=state.controls._replace(decodes=wide, harvests=wide, spend=-wide))
    _, reception = optimiser.receive(draws, state, 6)
    splits = 1 - 1.01 * 1.25e-6 / (reception.signal_w + reception.rest_w)
    sinrs = splits * reception.signal_w / (splits * reception.rest_w + 1e-9)
    torch.testing.assert_close(sinrs, 1.01 * torch.tensor([1.0, 7, 31]).expand(4, 3), rtol=0.02, atol=0)


def test_alignment_finds_a_single_links_largest_singular_value():
    scenario = SMALL.replace(num_users=1, antennas_x=1, antennas_z=1, polarization="amplitude-phase", user_gain_db=0)
    optimiser, channels = Optimiser(scenario), noise(64, 1, 1, 2, 2)
    angles = optimiser.first_angles(optimiser.scaled(channels, None), 1)[:, 0]
    h = effective_channels(scenario, channels, optimiser.polarizations.as_phases(angles))
    assert (h.abs().flatten() / torch.linalg.svdvals(channels)[..., 0].flatten()).min() > 0.97


@pytest.mark.parametrize("ports_alike", [True, False])
def test_the_error_reaches_the_users_as_sampled_errors_do(ports_alike):
    """An error that is a sum of a few channels with independent weights leaks what those channels would receive."""
    scenario = SMALL.replace(user_gain_db=0, polarization="amplitude-phase")
    optimiser, channels, parts = Optimiser(scenario), 1e-3 * noise(1, 3, 6, 2, 2), 3e-4 * noise(8, 3, 6, 2, 2)
    if ports_alike:
        shapes = parts[:2, ..., 0, 0]
        parts = torch.einsum("skn,pij->spknij", shapes, torch.eye(4).view(4, 2, 2) + 0j).flatten(0, 1)
        error = torch.einsum("skn,skm->knm", shapes, shapes.conj())[None, :, None]
    else:
        error = torch.einsum("sknij,skmab->kjbianm", parts, parts.conj()).reshape(1, 3, 16, 6, 6)
    angles = some_angles(optimiser, 1)
    _, reception = optimiser.receive(*prepared(optimiser, channels, error, angles, 3))
    h = effective_channels(scenario, torch.cat([channels, parts]), optimiser.polarizations.as_phases(angles))
    received_w = scenario.max_power_w * (h.conj() @ reception.directions.mT).abs().square().sum(0) * reception.powers
    torch.testing.assert_close(
        reception.interference_w[0] + reception.signal_w[0].diag(), received_w, rtol=1e-3, atol=0
    )


@pytest.mark.parametrize("sides", [(3, 2), (1, 4), (1, 1)])
def test_a_spectrums_covariance_is_that_of_plane_waves(sides):
    estimator = Estimator(SMALL.replace(antennas_x=sides[0], antennas_z=sides[1]))
    steering, antennas = estimator.steering, sides[0] * sides[1]
    waves = (estimator.to_real.mH @ (steering + 0j)).view(*sides, -1)
    torch.testing.assert_close(waves.abs(), torch.full_like(waves.real, antennas**-0.5))
    torch.testing.assert_close(waves[:, 2:] * waves[:, :-2], waves[:, 1:-1] ** 2)
    torch.testing.assert_close(waves[2:] * waves[:-2], waves[1:-1] ** 2)
    powers = noise(2, 3, steering.shape[1]).abs()
    literal = (steering * powers[..., None, :]) @ steering.T * antennas / steering.shape[1]
    torch.testing.assert_close(estimator.covariance(powers), literal)
    torch.testing.assert_close(estimator.beamformed(literal), (steering * (literal @ steering)).sum(-2))


def test_the_tracker_on_a_still_channel_is_the_kalman_filter():
    scenario = TRACKING.replace(fading_correlation=1)
    tracker, estimator = Tracker(scenario), Estimator(scenario)
    for slot in range(2):
        before = tracker.memory
        e, q = port_weights(noise(1 + slot, 2, 6, dtype=torch.float32)[:1]).split([4, 2], -1)
        weights, values = torch.einsum("bin,bjk->bkijn", e, q).flatten(2, 3), 3 * noise(1 + slot, 2, 4)[:1]
        mean, _ = tracker(estimator, (weights.conj().mT * values[..., None]).unflatten(-1, (2, 2)), weights, slot)
    measure = weights.diag_embed().transpose(2, 3).flatten(3)
    gain = before[1] @ measure.mH @ torch.linalg.inv(measure @ before[1] @ measure.mH + torch.eye(4))
    literal = before[0] + gain @ (values[..., None] - measure @ before[0])
    torch.testing.assert_close(mean.flatten(3).mT.flatten(2), literal[..., 0], atol=0.02, rtol=0)
    torch.testing.assert_close(tracker.memory[1], before[1] - gain @ measure @ before[1], atol=0.05, rtol=0)


@pytest.mark.parametrize("seed", range(16))
def test_it_expects_what_the_model_scores_and_survives_awkward_channels(seed):
    scenario = random_hardware(seed)
    scenario = scenario.varied(antenna_power_dbm=scenario.max_power_dbm - 9 if seed % 3 == 0 else None)
    channels = sample_channels(scenario, 3, seed)
    assert np.isfinite(played(agents.make("polar-gnn", scenario), scenario, awkward(channels)).reward).all()
    scenario = scenario.varied(pilot_power_dbm=None)
    network = agents.make("polar-gnn", scenario).network
    with torch.no_grad():
        draws = network.optimiser.scaled(*network.estimate(torch.tensor(channels)))
        choice = network.solve(draws, torch.zeros(3, scenario.num_users, 2), 5, 3)
    scored = score(scenario, channels, network.action(choice).numpy())
    np.testing.assert_allclose(choice.reward, scored.reward, rtol=2e-3, atol=0.02)


@pytest.mark.parametrize("preset", ["indoor", "pilots"])
def test_the_order_of_the_users_does_not_matter_nor_that_of_known_antennas(preset):
    scenario = Scenario.load(preset, rate_threshold=[1, 2, 0, 3], rate_weight=[1, 2, 1, 0.5])
    reordered = scenario.replace(rate_threshold=[0, 1, 3, 2], rate_weight=[1, 1, 0.5, 2])
    channels, users = sample_channels(scenario, 6, 0), [2, 0, 3, 1]
    antennas = np.random.default_rng(0).permutation(16) if preset == "indoor" else np.arange(16)
    first = played(agents.make("polar-gnn", scenario), scenario, channels)
    second = played(agents.make("polar-gnn", reordered), reordered, channels[:, users][:, :, antennas])
    np.testing.assert_allclose(second.rates, first.rates[:, users], atol=0.02)


@pytest.mark.parametrize(
    ("name", "draws", "most"),
    [("indoor", 128, 0.004), ("paper", 64, 0.02), ("dense", 32, 0.025), ("min-rate", 16, 0.04)],
)
def test_gaps_to_the_best_known(name, draws, most):
    gap, feasible = runpy.run_path(str(ROOT / "scripts/gaps.py"))["measure"](Spec.parse("polar-gnn"), name, draws)
    assert gap < most and (name == "paper" or feasible >= 0.95)


def test_it_uses_what_an_antenna_limit_leaves():
    scenario = Scenario.load("indoor", antenna_power_dbm=18)
    channels = sample_channels(scenario, 32, 0)
    blind = played(agents.make("polar-gnn", "indoor"), scenario, channels).reward.mean()
    assert played(agents.make("polar-gnn", scenario), scenario, channels).reward.mean() > blind + 2


@pytest.mark.parametrize(("preset", "rival", "episodes"), [("pilots", "multistart", 96), ("tracking", "kalman", 4)])
def test_it_leads_the_best_classical_agent(preset, rival, episodes):
    both = {name: agents.make(name, preset, threads=1) for name in ("polar-gnn", rival)}
    rewards = evaluate(both, preset, episodes).summary.set_index("agent")["reward"]
    assert rewards["polar-gnn"] > rewards[rival] and both["polar-gnn"].checkpoint_notes == []


def test_the_shipped_weights_follow_what_is_observed():
    assert agents.make("polar-gnn", SMALL).checkpoint_notes == []
    assert agents.make("polar-gnn", SMALL.replace(estimation_nmse_db=-10)).checkpoint_notes == []
    assert agents.make("polar-gnn", TRACKING).checkpoint_notes == ["trained on another scenario (tracking)"]
    assert agents.make("polar-gnn", "pilots", checkpoint="preset:indoor").checkpoint_notes
    assert agents.make("polar-gnn", "office").checkpoint_notes


def test_its_memory_ends_with_the_episode():
    agent = agents.make("polar-gnn", TRACKING)
    first, second = ([step.choice for step in Rollout(Traces(TRACKING, [0, 1])).play(agent.act)] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    observations = Rollout(Traces(TRACKING, [0, 1])).observe()
    agent.act(observations)
    with pytest.raises(InputError, match="middle of 2 episodes"):
        agent.act(observations[0])
    agent.reset()
    np.testing.assert_allclose(agent.act(observations[0])[:16], first[0][0, :16], atol=1e-3)


@pytest.mark.parametrize(
    ("scenario", "part"),
    [(SMALL, "optimiser.read"), (SMALL.replace(estimation_nmse_db=0), "estimator.read"), (TRACKING, "sounder.read")],
)
def test_training_moves_each_part(scenario, part):
    path = agents.train(
        "polar-gnn", scenario, "run", from_scratch=True, iterations=1, batch_size=4, validation_episodes=2
    )
    assert Checkpoint.read(path).tensors[f"{part}.2.weight"].any()
    assert not PolarGnn(scenario).state_dict()[f"{part}.2.weight"].any()


def test_it_makes_no_tensor_away_from_its_device():
    """With the default device set to one that holds no numbers, any tensor made there spoils the result."""
    for scenario in (SMALL.replace(antenna_power_dbm=20), SMALL.replace(estimation_nmse_db=-5), TRACKING):
        agent = agents.make("polar-gnn", scenario)
        observations = (
            Rollout(Traces(scenario, [0])).observe()
            if scenario.sequential
            else ChannelSampler(scenario, np.random.default_rng(0)).draw(2).observations
        )
        with torch.device("meta"):
            assert np.isfinite(agent.act(observations)).all()


def test_it_never_loads_the_search():
    code = "import agents, numpy, sys; agents.make('polar-gnn', 'pilots').act(numpy.ones(516)); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numba" not in loaded and "agents.optimiser" not in loaded


def test_more_episodes_than_it_can_track_are_refused():
    with pytest.raises(InputError, match="at most 128 episodes"):
        agents.make("polar-gnn", Scenario.load("tracking", antennas_x=16)).act(np.ones((129, 2060)))


@pytest.mark.parametrize(
    "fields",
    [
        {"bs_noise_dbm": -160, "fading_correlation": 1},
        {"polarization": "amplitude-phase", "fading_correlation": 0},
        {"polarization": "rotatable", "phase_bits": 3, "insertion_loss_db": 1},
        {"user_polarization": "circular"},
    ],
)
def test_it_tracks_other_antennas_and_channels(fields):
    """If it mistook what its pilots measured, its beams would not null, and a user's rate would stay near 2."""
    scenario = Scenario.load("tracking", slots=24, **fields)
    steps = list(Rollout(Traces(scenario, [0, 1, 2])).play(agents.make("polar-gnn", scenario).act))
    assert np.mean([step.outcome.sum_rate for step in steps[12:]]) > 15


def test_what_it_cannot_do_is_refused():
    for scenario, options, words in [
        (TRACKING, {"starts": 2}, "takes neither starts"),
        (TRACKING.replace(bs_polarization="dual"), {}, "dual"),
        (Scenario.load("pilots", antennas_x=32, antennas_z=16), {}, "up to 256 antennas"),
        (SMALL.replace(polarization="slant"), {"starts": 2}, "no effect"),
    ]:
        with pytest.raises(InputError, match=words):
            agents.make("polar-gnn", scenario, **options)
