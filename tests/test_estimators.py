"""The channel estimators, and the solvers' `estimator` option."""

import numpy as np
import pytest

import agents
from agents.estimators.lmmse import Lmmse, training_draws
from agents.estimators.sparse import Sparse
from polar_env import InputError, Scenario, channels_from_observation, evaluate, sample_channels, score
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.estimation import pilots_of

PILOTS = Scenario.load("pilots")


def drawn(scenario, count):
    draws = ChannelSampler(scenario, generator(0, "validation")).draw(count)
    return draws.channels, channels_from_observation(scenario, draws.observations.astype(float)), draws.observations


def estimate(name, scenario, estimates):
    return agents.make("rzf", scenario, estimator=name).estimate(estimates)


@pytest.mark.parametrize(
    ("fields", "lmmse_db", "sparse_db"),
    [
        ({}, 0.4, 3.5),
        ({"bs_polarization": "dual", "insertion_loss_db": 2}, 0.4, 3),
        ({"user_polarization": "circular"}, 0.3, 2),
        ({"bs_polarization": "circular"}, 0.3, 2),
        ({"polarization": "circular"}, 0.2, 1.2),
        ({"antennas_x": 12, "antennas_z": 8}, 0.4, 10),
        ({"antennas_x": 1, "antennas_z": 24}, 0.4, 4),
        ({"channel": "kronecker"}, 4, 4),
        ({"pilot_power_dbm": None, "estimation_nmse_db": -3, "rician_db": 10, "scattered_paths": None}, 1.5, 4),
    ],
)
def test_each_estimator_beats_the_white_one_on_what_can_be_seen(fields, lmmse_db, sparse_db):
    scenario = PILOTS.replace(**fields)
    channels, estimates, _ = drawn(scenario, 30)
    shown = pilots.projected(channels) if (pilots := pilots_of(scenario)) else channels
    white, lmmse, sparse = (
        10 * np.log10((abs(estimate(name, scenario, estimates).mean - shown) ** 2).mean())
        for name in ("white", "lmmse", "sparse")
    )
    assert white - lmmse > lmmse_db and white - sparse > sparse_db


def test_lmmse_is_the_literal_formula():
    scenario = PILOTS.replace(antennas_x=3, antennas_z=1, channel="kronecker")
    training, (_, estimates, _) = sample_channels(scenario, 50, 0).astype(complex), drawn(scenario, 1)
    samples = training.reshape(-1, 12) / np.sqrt((abs(training.reshape(-1, 12)) ** 2).mean(1, keepdims=True))
    covariance, noise = (samples.T @ samples.conj() + 12 * np.eye(12)) / 212, 1e-12 / (4 * 10**-5.5)
    found = Lmmse(scenario, [training[:20], training[20:]])(estimates)
    for user, seen in enumerate(estimates.reshape(4, 12)):
        prior = covariance * ((abs(seen) ** 2).mean() - noise)
        gain = prior @ np.linalg.inv(prior + noise * np.eye(12))
        mean, error = gain @ seen, prior - gain @ prior
        np.testing.assert_allclose(found.mean[0, user].ravel(), mean, rtol=1e-8)
        assert found.own_variance[0, user] == pytest.approx(
            1.5 * (mean.conj() @ error @ mean / np.vdot(mean, mean)).real
        )
        ports = np.kron(np.eye(3), mean.reshape(3, 4).T @ mean.reshape(3, 4).conj()) / np.vdot(mean, mean)
        assert found.variance[0, user] == pytest.approx(np.trace(error @ ports).real / 3)


def test_lmmse_learns_each_user_of_fixed_positions():
    scenario = PILOTS.replace(rician_db=30, user_positions_m=[(3, 4, -1), (-3, 2, -2), (0, 5, -1), (1, 3, -3)])
    channels, estimates, _ = drawn(scenario, 20)
    assert (abs(estimate("lmmse", scenario, estimates).mean - channels) ** 2).mean() < 0.06 * 7.9e-8


def test_sparse_finds_paths_off_the_grid_and_filters_with_them():
    scenario, rng = PILOTS.replace(antennas_x=6, antennas_z=5, num_users=1), np.random.default_rng(0)
    directions, gains = np.array([[0.37, -0.21], [-0.58, 0.44]]), np.array([[3, 3j, -3, 3], [1, 1j, 1j, -1]])
    steering = np.exp(1j * np.pi * np.indices((6, 5)).reshape(2, -1).T @ directions.T)
    seen = steering @ gains + 0.1 * rng.normal(size=(30, 4, 2)) @ [1, 1j]
    sparse, arguments = Sparse(scenario), (seen.reshape(1, 1, 30, 2, 2), np.full((1, 1), 0.02))
    found, powers, floor = (each[0, 0] for each in sparse.paths(*arguments))
    np.testing.assert_allclose(found[:2], directions, atol=0.005)
    np.testing.assert_allclose(powers.mean(0)[:2] / 30, [9, 1], rtol=0.1)
    assert powers[:, 2:].max() < 0.1 and floor.max() < 0.005
    prior = (sparse.steering(found) * powers[:, None]) @ sparse.steering(found).conj().T + floor[
        :, None, None
    ] * np.eye(30)
    mean = (prior @ np.linalg.solve(prior + 0.02 * np.eye(30), (seen @ sparse.axes.conj()).T[..., None]))[..., 0]
    np.testing.assert_allclose(sparse(*arguments).mean.reshape(30, 4), (sparse.axes @ mean).T, atol=1e-8)


@pytest.mark.parametrize("name", ["lmmse", "sparse"])
def test_on_rayleigh_fading_they_are_nearly_white(name):
    scenario = Scenario.load("indoor", rician_db=-60, inverse_xpd=1, estimation_nmse_db=-6)
    _, estimates, _ = drawn(scenario, 20)
    white, found = estimate("white", scenario, estimates), estimate(name, scenario, estimates)
    assert np.linalg.norm(found.mean - white.mean) < 0.07 * np.linalg.norm(white.mean)
    assert (found.variance / white.variance).mean() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("fields", [{"antennas_x": 1, "antennas_z": 1}, {"antennas_x": 2, "antennas_z": 1}, {}])
@pytest.mark.parametrize(
    "noise", [{"bs_noise_dbm": -200}, {"bs_noise_dbm": 100}, {"pilot_power_dbm": None, "estimation_nmse_db": -100}]
)
def test_any_noise_and_awkward_channels_give_finite_estimates(fields, noise):
    scenario = PILOTS.replace(**fields, **noise)
    _, estimates, _ = drawn(scenario, 3)
    estimates[0, 0], estimates[0, 1] = 0, 1e-3
    for estimator in (Sparse(scenario), Lmmse(scenario, [sample_channels(scenario, 4, 0)])):
        found = estimator(estimates)
        assert all(np.isfinite(part).all() for part in found) and (np.array(found[1:]) >= 0).all()
        np.testing.assert_allclose(estimator(estimates[2:]).mean, found.mean[2:], rtol=1e-6)
        if noise.get("bs_noise_dbm") != 100:
            np.testing.assert_allclose(found.mean, estimates, atol=1e-7)


def test_the_reference_takes_the_best_estimator_and_plans_for_its_error():
    channels, estimates, observations = drawn(PILOTS, 60)
    default, white = (agents.make("multistart", PILOTS, effort=0.1, estimator=name) for name in (None, "white"))
    ours, theirs = (score(PILOTS, channels, agent.act(observations)).reward.mean() for agent in (default, white))
    as_if_white = default.problem.action(default.solve_plain(default.estimate(estimates)._replace(own_variance=None)))
    assert ours > theirs + 6 and ours > score(PILOTS, channels, as_if_white).reward.mean() + 0.5


def test_lmmse_never_learns_from_the_evaluated_draws(tmp_path):
    assert not np.isin(next(iter(training_draws(PILOTS, 0))), sample_channels(PILOTS, 4, 0, "evaluation")).any()
    for name, seed in (("train", 0), ("test", 1)):
        np.save(tmp_path / name, sample_channels(PILOTS, 200, seed)[:, :, np.arange(16) * 7 % 16])
    rivals = {"file": agents.make("rzf", PILOTS, estimator="lmmse", training_file=tmp_path / "train.npy")}
    with pytest.raises(InputError, match="trained or validated on"):
        evaluate(rivals, PILOTS, 8, channels=tmp_path / "train.npy")
    draws = ChannelSampler(PILOTS, generator(0, "validation")).observe(np.load(tmp_path / "test.npy"))
    estimates = channels_from_observation(PILOTS, draws.observations)
    from_file, from_model = rivals["file"].estimate(estimates).mean, estimate("lmmse", PILOTS, estimates).mean
    assert np.linalg.norm(from_file - draws.channels) < 0.95 * np.linalg.norm(from_model - draws.channels)


@pytest.mark.parametrize(
    ("scenario", "options", "words"),
    [
        ("indoor", {"estimator": "white"}, "no effect without pilot_power_dbm or estimation_nmse_db"),
        ("pilots", {"training_file": "a.npy"}, "no effect without estimator=lmmse"),
        ("pilots", {"estimator": "lmmse", "training_file": "missing.npy"}, "missing.npy"),
        ("pilots", {"estimator": "best"}, "'white', 'lmmse' or 'sparse'"),
    ],
)
def test_what_would_do_nothing_is_refused(scenario, options, words):
    with pytest.raises(InputError, match=words):
        agents.make("wmmse", scenario, **options)
