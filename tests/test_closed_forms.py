import numpy as np
import pytest
import torch
from helpers import played, random_problem, random_scenario

import agents
from polar_env import (
    Design,
    InputError,
    Scenario,
    design_from_action,
    observation_from_channels,
    sample_channels,
    score,
    score_design,
)
from polar_env.closed_forms.beams import BeamFamily, complete, rzf_beams
from polar_env.closed_forms.phases import aligned, design_phases
from polar_env.closed_forms.split import best_split, best_splits, split_hinges, split_is_exact, user_rewards
from polar_env.model.link import effective_channels
from polar_env.model.score import rates_and_harvest


def powers(seed, users):
    rng, shape = np.random.default_rng(seed), (30, users)
    return 10 ** rng.uniform(-10, -4.5, shape), 1e-9 + 10 ** rng.uniform(-11, -5.5, shape)


@pytest.mark.parametrize("seed", range(60))
def test_no_split_on_a_fine_grid_beats_the_best(seed):
    scenario = random_problem(seed) if seed % 2 else random_scenario(seed)
    signal_w, interference_noise_w = powers(seed, scenario.num_users)
    splits = best_split(scenario, signal_w, interference_noise_w)
    grid = np.concatenate([np.linspace(0, 1, 1001), np.geomspace(1e-6, 1, 300), 1 - np.geomspace(1e-6, 1, 300)])
    searched = user_rewards(scenario, signal_w, interference_noise_w, grid[:, None, None]).max(0)
    assert ((splits >= 0) & (splits <= 1)).all()
    tolerance = 1e-9 if split_is_exact(scenario) else 1e-4
    assert (user_rewards(scenario, signal_w, interference_noise_w, splits) >= searched - tolerance).all()
    on_torch = best_split(scenario, torch.from_numpy(signal_w), torch.from_numpy(interference_noise_w))
    np.testing.assert_allclose(
        user_rewards(scenario, signal_w, interference_noise_w, on_torch.numpy()),
        user_rewards(scenario, signal_w, interference_noise_w, splits),
        atol=1e-6,
    )


@pytest.mark.parametrize("receiver", ["power-splitting", "time-switching"])
@pytest.mark.parametrize("fields", [{}, {"csi_uncertainty": 0.1}, {"harvester": "logistic"}])
def test_the_hinges_meet_their_thresholds_exactly(receiver, fields):
    scenario = Scenario.load("indoor", receiver=receiver, **fields)
    signal_w, interference_noise_w = np.geomspace(5e-6, 5e-5, 4), np.full(4, 2e-8)
    just_harvests, just_decodes = split_hinges(scenario, signal_w, interference_noise_w)
    np.testing.assert_allclose(
        rates_and_harvest(scenario, signal_w, interference_noise_w, just_decodes)[0], 1, rtol=1e-9
    )
    np.testing.assert_allclose(
        rates_and_harvest(scenario, signal_w, interference_noise_w, just_harvests)[1], 1e-6, rtol=1e-9
    )


def test_the_family_matches_the_n_by_n_formula():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(3, 5, 2)) @ [1, 1j], np.array([2.0, -0.02, 0.5])
    family = BeamFamily.of(rows, weights)
    beams = np.linalg.solve(np.eye(5) + rows.conj().T * weights @ rows, rows.conj().T)
    np.testing.assert_allclose(family.directions(rows), beams.T, atol=1e-12)
    np.testing.assert_allclose(family.unit_gains_w(), abs(rows @ (beams / np.linalg.norm(beams, axis=0))) ** 2)


@pytest.mark.parametrize("name", ["mrt", "zf", "rzf"])
def test_linear_precoders_follow_their_definitions(name):
    scenario = Scenario.load("indoor", max_power_dbm=10)
    channels = sample_channels(scenario, 1, 0)[0].astype(complex)
    design = design_from_action(scenario, agents.make(name, scenario).act(observation_from_channels(channels)))
    e = np.ones((16, 2))
    for _ in range(4):
        ports = np.einsum("ni,knij->knj", e.conj(), channels)
        q = np.stack([np.ones(4), np.sign((ports[..., 0] * ports[..., 1].conj()).sum(1))], 1)
        ports = np.einsum("knij,kj->kni", channels, q) / np.linalg.norm(channels.reshape(4, -1), axis=1)[:, None, None]
        e = np.stack([np.ones(16), np.sign((ports[..., 0].conj() * ports[..., 1]).sum(0))], 1)
    h = np.einsum("ni,knij,kj->nk", e.conj(), channels, q) / np.sqrt(2)
    beams = {
        "mrt": h,
        "zf": h @ np.linalg.inv(h.conj().T @ h),
        "rzf": np.linalg.solve(np.eye(16) + 0.01 / (4 * 2e-9) * h @ h.conj().T, h),
    }[name]
    beams = beams / np.linalg.norm(beams, axis=0) * np.sqrt(0.01 / 4)
    received = abs(effective_channels(scenario, channels, design.phases).conj() @ design.beams.T)
    np.testing.assert_allclose(received, abs(h.conj().T @ beams), atol=1e-4 * received.max())


@pytest.mark.parametrize("seed", range(40))
def test_aligned_rows_are_the_effective_channels_of_their_design(seed):
    scenario = random_problem(seed)
    channels = sample_channels(scenario, 3, seed).astype(complex)
    _, differences, tilts, rows = aligned(scenario, channels)
    expected = effective_channels(scenario, channels, design_phases(scenario, differences, tilts)).conj()
    np.testing.assert_allclose(rows, expected * scenario.max_power_w**0.5, atol=1e-9 * abs(rows).max())


@pytest.mark.parametrize(
    ("at_base_station", "at_user"),
    [("amplitude-phase", "amplitude-phase"), ("amplitude-phase", "circular"), ("circular", "amplitude-phase")],
)
def test_free_amplitudes_collect_all_of_a_rank_one_channel(at_base_station, at_user):
    scenario = Scenario(
        num_users=1,
        antennas_x=1,
        antennas_z=1,
        bs_polarization=at_base_station,
        user_polarization=at_user,
        user_gain_db=0,
    )
    left, right = np.random.default_rng(0).normal(size=(2, 2, 2)) @ [1, 1j]
    circular = np.array([1, 1j]) / 2**0.5
    first = np.linalg.norm(left) if at_base_station != "circular" else abs(np.vdot(circular, left))
    second = np.linalg.norm(right) if at_user != "circular" else abs(right @ circular)
    assert abs(aligned(scenario, np.outer(left, right)[None, None]).rows.item()) == pytest.approx(first * second)


@pytest.mark.parametrize("seed", range(40))
def test_no_other_splits_or_power_beat_those_of_the_closed_form(seed):
    scenario, rng = random_problem(seed), np.random.default_rng(seed)
    channels = sample_channels(scenario, 4, seed).astype(complex)
    _, differences, tilts, rows = aligned(scenario, channels)
    design = complete(scenario, rows, differences, rows.conj(), 1.0, tilts)
    ours = score_design(scenario, channels, design)
    sizes = 10 ** rng.uniform(-4, 0, (400, 1, 1))
    splits = np.clip(design.splits + sizes * rng.normal(size=(400, *design.splits.shape)), 0, 1)
    shares = np.ones((400, 4))
    if scenario.objective in ("energy-efficiency", "transmit-power"):
        tried_w = ours.transmit_w * 10 ** (sizes[..., 0] * rng.normal(size=(400, 4)))
        shares = np.clip(tried_w, 1e-4 * scenario.max_power_w, scenario.max_power_w) / ours.transmit_w
    others = design._replace(beams=design.beams * shares[..., None, None] ** 0.5, splits=splits)
    assert (score_design(scenario, channels, others).reward.max(0) <= ours.reward + 2e-3 * (1 + abs(ours.reward))).all()
    action = agents.make("mrt", scenario).act(observation_from_channels(channels))
    np.testing.assert_allclose(score(scenario, channels, action).reward, ours.reward, rtol=1e-3, atol=1e-3)


def test_one_user_gets_the_least_power_that_meets_both_thresholds():
    scenario = Scenario.load(
        "indoor",
        num_users=1,
        objective="transmit-power",
        polarization="linear",
        user_gain_db=0,
        max_power_dbm=40,
        rate_threshold=4,
    )
    channels = sample_channels(scenario, 5, 0)
    splits = np.linspace(1e-4, 0.2, 400_000)
    least_w = np.maximum(15 * (1e-9 + 1e-9 / splits), 1e-6 / 0.8 / (1 - splits) - 1e-9).min()
    outcome = played(agents.make("rzf", scenario), scenario, channels)
    np.testing.assert_allclose(outcome.transmit_w, least_w / (abs(channels[:, 0, :, 0, 0]) ** 2).sum(1), rtol=2e-5)
    assert outcome.feasible.all()


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_rzf_beams_match_the_n_by_n_formula(convert, dtype):
    h = 1e-4 * np.random.default_rng(0).normal(size=(3, 5, 2)) @ [1, 1j]
    weights, powers_w = np.array([2e10, 0, 5e7]), np.array([0.5, 2, 0])
    expected = np.linalg.solve(np.eye(5) + h.T * weights @ h.conj(), h.T).T
    expected *= (powers_w**0.5 / np.linalg.norm(expected, axis=1))[:, None]
    for given in (convert, np.asarray):
        beams = np.asarray(rzf_beams(convert(h.astype(dtype)), given(weights), given(powers_w)))
        assert beams.dtype == dtype
        np.testing.assert_allclose(beams, expected, atol=1e-6)
    np.testing.assert_allclose(rzf_beams(convert(h), 0, 4), 2 * h / np.linalg.norm(h, axis=1)[:, None])


@pytest.mark.parametrize(
    "fields",
    [{}, {"harvest_penalty": 1}, {"csi_uncertainty": 0.1, "rate_threshold": 4}, {"objective": "energy-efficiency"}],
)
def test_the_building_blocks_gradients_match_finite_differences(fields):
    scenario = Scenario.load("indoor", num_users=2, antennas_x=3, antennas_z=1, **fields)
    h = torch.tensor(np.random.default_rng(1).normal(size=(4, 2, 3, 2)) @ [1, 1j], requires_grad=True)
    weights, powers_w = (torch.tensor([0.3, 0.7], dtype=torch.float64, requires_grad=True) for _ in range(2))

    def blocks(h, weights, powers_w):
        beams = rzf_beams(h, weights, powers_w)
        return beams, best_splits(scenario, 1e-3 * h, beams)

    assert torch.autograd.gradcheck(blocks, (h, weights, powers_w), atol=1e-6, fast_mode=True)


@pytest.mark.parametrize("seed", range(24))
def test_the_building_blocks_gradients_are_finite_and_agree_in_both_precisions(seed):
    scenario, gradients = random_problem(seed), []
    channels = sample_channels(scenario, 4, seed)
    channels[1, 0], channels[2] = 0, 0
    for dtype in (torch.float32, torch.float64):
        phases = torch.ones((4, scenario.num_antennas + scenario.num_users, 2), dtype=dtype, requires_grad=True)
        weights = torch.full((4, scenario.num_users), 15.0, dtype=dtype, requires_grad=True)
        shares = torch.ones((4, scenario.num_users), dtype=dtype)
        shares[3, 0] = 0
        given = torch.from_numpy(channels).to(dtype.to_complex()).requires_grad_()
        h = effective_channels(scenario, given, phases)
        beams = rzf_beams(h, weights.exp(), shares.requires_grad_() * scenario.max_power_w / scenario.num_users)
        score_design(scenario, given, Design(beams, phases, best_splits(scenario, h, beams))).reward.sum().backward()
        assert all(leaf.grad is None or leaf.grad.isfinite().all() for leaf in (given, phases, weights, shares))
        gradients.append(weights.grad[0].double())
    np.testing.assert_allclose(*gradients, rtol=0.02, atol=1e-3)


def test_best_splits_refuse_other_users():
    with pytest.raises(InputError, match=r"shape \[..., 4, N\], got \(3, 16\)"):
        best_splits("indoor", np.ones((3, 16), complex), np.ones((3, 16), complex))


def test_best_splits_pay_for_the_pilots():
    scenario, phases = Scenario.load("pilots", num_users=1), np.zeros((17, 2))
    channels = sample_channels(scenario, 8, 0).astype(complex)
    h = effective_channels(scenario, channels, phases)
    beams = h / np.linalg.norm(h, axis=-1, keepdims=True)
    splits = np.concatenate([best_splits(scenario, h, beams)[None], np.linspace(0, 1, 500)[:, None, None].repeat(8, 1)])
    rewards = score_design(scenario, channels, Design(beams, phases, splits)).reward
    assert (rewards[0] >= rewards[1:].max(0) - 1e-6).all()
