"""`wmmse`, `sca` and `sdr` beyond the paper's problem, and planning for an estimation error."""

import numpy as np
import pytest
from helpers import awkward, played, random_problem, solved_problem
from scipy.stats import norm

import agents
from polar_env import InputError, Scenario, channels_from_observation, observation_from_channels, sample_channels, score
from polar_env.closed_forms.estimation_error import error_power_w, expected_excess, expected_powers, margin
from polar_env.closed_forms.phases import aligned, design_phases
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.estimation import posterior
from polar_env.model.link import effective_channels

SAVING = {"objective": "transmit-power", "polarization": "circular", "max_power_dbm": 40, "rate_threshold": 4}


@pytest.mark.parametrize("problem", ["mixed-users", "base-station-only", "users-only"])
@pytest.mark.parametrize(("name", "options"), [("wmmse", {}), ("sca", {"iterations": 8})])
def test_differing_users_and_one_free_end_come_near_the_best_known(name, options, problem):
    scenario, known = solved_problem(problem)
    outcome = played(agents.make(name, scenario, **options), scenario, known["channels"])
    assert outcome.reward.mean() > 0.95 * known["reward"].mean()


@pytest.mark.parametrize("seed", range(30))
def test_wmmse_is_never_worse_than_rzf_where_users_differ(seed):
    ends = {
        "bs_polarization": ("adaptive", "circular")[seed % 2],
        "user_polarization": ("adaptive", "linear")[seed % 3 == 0],
    }
    scenario = random_problem(seed, seed % 5 == 0).varied(objective="sum-rate", receiver="power-splitting", **ends)
    channels = awkward(sample_channels(scenario, 3, seed))
    ours, theirs = (played(agents.make(name, scenario), scenario, channels).reward for name in ("wmmse", "rzf"))
    assert (ours >= theirs - 2e-3 * (1 + abs(theirs))).all()


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        *(
            (name, {field: value}, f"{field}={value}")
            for name in ("wmmse", "sca")
            for field, value in [
                ("objective", "min-rate"),
                ("objective", "energy-efficiency"),
                ("receiver", "time-switching"),
                ("polarization", "amplitude-phase"),
                ("user_polarization", "amplitude-phase"),
            ]
        ),
        *((name, {"antenna_power_dbm": 18}, "antenna_power_dbm=18") for name in ("mrt", "zf", "rzf", "wmmse", "sca")),
        ("sdr", SAVING | {"antenna_power_dbm": 18}, "antenna_power_dbm=18"),
        ("sdr", {"polarization": "circular"}, "objective=sum-rate"),
        ("sdr", SAVING | {"bs_polarization": "adaptive"}, "bs_polarization=adaptive"),
        ("sdr", SAVING | {"receiver": "time-switching"}, "receiver=time-switching"),
    ],
)
def test_what_a_method_cannot_do_is_refused(name, fields, words):
    with pytest.raises(InputError, match=f"{name} does not handle {words}"):
        agents.make(name, Scenario(**fields))


def test_sdr_reaches_the_known_optimum():
    scenario, known = solved_problem("transmit-power-circular")
    outcome = played(agents.make("sdr", scenario), scenario, known["channels"])
    assert outcome.objective.mean() == pytest.approx(12.72, abs=0.01)
    assert outcome.feasible.all() and (outcome.reward > known["reward"] - 1e-3).all()


@pytest.mark.parametrize(
    "fields",
    [
        {"rate_threshold": [2, 5, 0], "harvest_threshold_dbm": [-30, None, -27]},
        {"rate_threshold": 0},
        {"harvest_threshold_dbm": None},
        {"harvester": "logistic", "csi_uncertainty": 0.01},
    ],
)
def test_sdr_spends_just_the_power_of_its_relaxation(fields):
    """The relaxation's value is a lower limit, so reaching it proves the design optimal."""
    scenario = Scenario.load("indoor", **SAVING | {"num_users": 3, "rate_penalty": 100} | fields)
    sdr, channels = agents.make("sdr", scenario), sample_channels(scenario, 1, 0)
    outcome = played(sdr, scenario, channels)
    gains = (abs(effective_channels(scenario, channels[0], None)) ** 2).sum(1)
    # The relaxation's covariances are in units of what the users would need, each alone.
    least_w = sdr.program.value * (sdr.units_w / gains).sum()
    assert outcome.feasible.all() and outcome.transmit_w[0] == pytest.approx(least_w, rel=1e-3)


def test_sdr_falls_back_where_nothing_is_feasible():
    scenario = Scenario.load("indoor", **SAVING, num_users=3, antennas_x=2, antennas_z=1)
    channels, sdr = awkward(sample_channels(scenario, 1, 0)), agents.make("sdr", scenario)
    theirs = played(agents.make("rzf", scenario), scenario, channels).reward
    assert (played(sdr, scenario, channels).reward >= theirs - 1e-3).all() and sdr.solver_failures == 0


def test_the_gaussian_approximations():
    z, chances = np.linspace(-6, 6, 121), np.geomspace(1e-3, 0.9, 30)
    np.testing.assert_allclose(
        expected_excess(3 * z, np.full(121, 3.0)), 3 * (norm.pdf(z) + z * norm.cdf(z)), rtol=2e-3
    )
    np.testing.assert_allclose(expected_excess(z, 0 * z), np.maximum(z, 0), atol=1e-100)
    np.testing.assert_allclose(margin(chances), norm.isf(chances), atol=0.06)


def test_the_posterior_leaves_an_error_of_its_stated_size_that_the_mean_does_not_predict():
    scenario = Scenario.load("indoor", estimation_nmse_db=-3)
    draws = ChannelSampler(scenario, generator(0, "training")).draw(500)
    mean, variance = posterior(scenario, channels_from_observation(scenario, draws.observations))
    error = (draws.channels - mean) / np.sqrt(variance)[..., None, None, None]
    assert (abs(error) ** 2).mean() == pytest.approx(1, abs=0.03)
    assert abs(np.vdot(mean, draws.channels - mean)) < 0.02 * np.vdot(mean, mean).real


def test_expected_powers_match_a_simulation_of_the_error():
    scenario, rng = Scenario.load("indoor", estimation_nmse_db=-10, rician_db=10), np.random.default_rng(0)
    estimate = sample_channels(scenario, 1, 0)[0].astype(complex)
    mean, variance = posterior(scenario, estimate)
    error_w = error_power_w(scenario, variance)
    _, differences, _, rows = aligned(scenario, mean)
    beams = rows.conj() + rows.conj()[0]
    beams /= np.linalg.norm(beams)
    signal_w, interference_noise_w, deviations = expected_powers(scenario, rows, beams, error_w)
    errors = rng.normal(size=(4000, *mean.shape, 2)) @ [1, 1j] * np.sqrt(variance / 2)[:, None, None, None]
    true_rows = effective_channels(scenario, mean + errors, design_phases(scenario, differences)).conj()
    powers_w = abs(true_rows @ beams.T) ** 2
    np.testing.assert_allclose(powers_w.diagonal(0, 1, 2).mean(0), signal_w, rtol=0.02)
    np.testing.assert_allclose(powers_w.sum(2).mean(0) + 1e-9, signal_w + interference_noise_w, rtol=0.02)
    np.testing.assert_allclose(
        powers_w.sum(2).std(0) / (signal_w + interference_noise_w), deviations.received, rtol=0.06
    )


@pytest.mark.parametrize(
    ("name", "count", "fields", "lead"),
    [
        ("mrt", 100, {}, 3),
        ("zf", 100, {}, 8),
        ("rzf", 100, {}, 8),
        ("rzf", 100, {"receiver": "time-switching"}, 4),
        ("rzf", 30, {"objective": "transmit-power", "max_power_dbm": 40}, 4),
        ("wmmse", 30, {}, 10),
        ("wmmse", 30, {"harvester": "logistic"}, 10),
        ("sca", 4, {}, 10),
        ("sdr", 8, SAVING | {"rate_threshold": 1}, 4),
    ],
)
def test_planning_for_the_error_beats_trusting_the_estimate(name, count, fields, lead):
    scenario = Scenario.load("indoor", estimation_nmse_db=-10, **fields)
    draws = ChannelSampler(scenario, generator(0, "training")).draw(count)
    options = {"iterations": 6} if name == "sca" else {}
    planning, trusting = (
        score(scenario, draws.channels, agents.make(name, believed, **options).act(draws.observations)).reward.mean()
        for believed in (scenario, scenario.replace(estimation_nmse_db=None))
    )
    assert planning > trusting + lead


@pytest.mark.parametrize("name", ["rzf", "wmmse"])
def test_the_margins_vanish_with_the_error(name):
    channels = sample_channels("indoor", 10, 0)
    faint, none = (
        score(
            "indoor",
            channels,
            agents.make(name, Scenario.load("indoor", estimation_nmse_db=nmse_db)).act(
                observation_from_channels(channels)
            ),
        ).reward.mean()
        for nmse_db in (-100, None)
    )
    assert faint == pytest.approx(none, abs=0.1)
