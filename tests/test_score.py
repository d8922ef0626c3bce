import json

import numpy as np
import pytest
import torch
from helpers import DATA, best_known, literal_score, random_problem, random_scenario

from polar_env import (
    Design,
    Scenario,
    action_from_design,
    channels_from_observation,
    design_from_action,
    observation_from_channels,
    sample_channels,
    score,
    score_design,
)
from polar_env.envs.spaces import observation_space
from polar_env.model.encoding import action_layout, action_size

CASES = [json.loads(line) for line in (DATA / "scoring-cases.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_reference_cases_from_float32(case, convert):
    channels = (np.array(case["channels_real"]) + 1j * np.array(case["channels_imag"])).astype(np.complex64)
    scenario = Scenario.load(case["scenario"], **case["overrides"])
    outcome = score(scenario, convert(channels), convert(np.float32(case["action"])))
    for name in ("reward", "rates", "harvested_w"):
        np.testing.assert_allclose(getattr(outcome, name), case[name], rtol=1e-4)


@pytest.mark.parametrize("preset", ["paper", "paper-rate", "indoor", "dense"])
def test_best_known_actions(preset):
    known = best_known(preset)
    outcome = score(Scenario.load(preset), known["channels"], known["actions"])
    np.testing.assert_allclose(outcome.reward, known["reward"], rtol=1e-4)
    np.testing.assert_array_equal(outcome.feasible, known["feasible"])


@pytest.mark.parametrize("seed", range(40))
def test_matches_the_literal_formula(seed):
    scenario = random_scenario(seed, extreme=seed % 2)
    channels = sample_channels(scenario, 3, seed)
    actions = np.random.default_rng(seed).uniform(-1.2, 1.2, (3, action_size(scenario))).astype(np.float32)
    if scenario.phase_bits:  # Keep clear of the midpoints, where float32 and float64 may round apart.
        actions = np.round(actions * 10) / np.float32(10)
    outcome = score(scenario, channels, actions)
    on_torch = score(scenario, torch.from_numpy(channels), torch.from_numpy(actions))
    for draw in range(3):
        reward, rates, harvested_w = literal_score(scenario, channels[draw], actions[draw])
        assert outcome.reward[draw] == pytest.approx(reward, rel=1e-3, abs=1e-3)
        assert on_torch.reward[draw].item() == pytest.approx(reward, rel=1e-3, abs=1e-3)
        np.testing.assert_allclose(outcome.rates[draw], rates, rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(outcome.harvested_w[draw], harvested_w, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize(
    "fields", [{}, {"csi_uncertainty": 0.2, "harvester": "logistic"}, {"polarization": "circular"}]
)
def test_gradients_agree_with_finite_differences(fields):
    scenario = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1, **fields)
    channels = torch.from_numpy(sample_channels(scenario, 2, 0)).to(torch.complex128)
    actions = torch.tensor(np.random.default_rng(0).uniform(-0.9, 0.9, (2, 18)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda a: score(scenario, channels, a).reward, actions)


@pytest.mark.parametrize("split", [-1.0, 1.0])
@pytest.mark.parametrize("beams", [0.0, 0.5])
def test_gradients_are_finite_at_the_edges(split, beams):
    action = torch.full((172,), beams)
    action[-4:] = split
    channels = torch.from_numpy(sample_channels(Scenario(), 1, 0)[0])
    outcome = score(Scenario(), channels, action.requires_grad_())
    outcome.reward.backward()
    assert action.grad.isfinite().all()
    assert (outcome.sum_rate == 0) == (beams == 0 or split == -1)


def test_rounded_phases_pass_the_gradient_through():
    coarse = Scenario.load("indoor", phase_bits=2)
    channels = torch.from_numpy(sample_channels(coarse, 1, 0)[0])
    action = torch.tensor(np.random.default_rng(0).uniform(-0.7, 0.7, 172), dtype=torch.float32)
    rounded = action.clone()
    rounded[128:168] = (rounded[128:168] * 2).round() / 2
    score(coarse, channels, action.requires_grad_()).reward.backward()
    score(coarse.replace(phase_bits=None), channels, rounded.requires_grad_()).reward.backward()
    assert action.grad[128:168].abs().min() > 0
    torch.testing.assert_close(action.grad, rounded.grad, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("size", [1.0, 1e-30])
def test_beams_take_the_whole_budget_whatever_their_size(size):
    action = np.random.default_rng(0).uniform(-1, 1, 172).astype(np.float32) * np.float32(size)
    assert (abs(design_from_action(Scenario(max_power_dbm=20), action).beams) ** 2).sum() == pytest.approx(0.1)


def test_a_design_survives_encoding_and_its_split_never_rises():
    scenario, rng = Scenario(), np.random.default_rng(0)
    beams = rng.normal(size=(200, 4, 16, 2)) @ [1, 1j]
    beams /= np.linalg.norm(beams, axis=(1, 2), keepdims=True)
    design = Design(beams, rng.uniform(-9, 9, (200, 20, 2)), 1 - 10 ** rng.uniform(-7, 0, (200, 4)))
    action, channels = action_from_design(design), sample_channels(scenario, 200, 0)
    assert action.dtype == np.float32 and abs(action).max() <= 1
    assert (design_from_action(scenario, action).splits <= design.splits).all()
    np.testing.assert_allclose(
        score(scenario, channels, action).rates, score_design(scenario, channels, design).rates, atol=1e-4
    )


def test_observations_are_of_order_one_and_give_the_channels_back():
    scenario = Scenario()
    channels = sample_channels(scenario, 20, 0)
    channels[0, 0], channels[1, 1] = 0, channels[1, 1] * 1e-4
    observations = observation_from_channels(channels)
    assert all(observation in observation_space(scenario) for observation in observations)
    assert 0.3 < observations[2:].std() < 3
    np.testing.assert_allclose(channels_from_observation(scenario, observations), channels, rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_a_design_encodes_alike_in_torch_and_keeps_its_gradient(seed):
    scenario = random_problem(seed).varied(phase_bits=None)
    rng, channels = np.random.default_rng(seed), torch.tensor(sample_channels(scenario, 3), dtype=torch.complex128)
    design = design_from_action(scenario, rng.uniform(-0.9, 0.9, (3, action_size(scenario))))
    design = design._replace(phases=design.phases + 2 * np.pi * rng.integers(-3, 3, design.phases.shape))
    tensors = Design(*(torch.tensor(part, requires_grad=True) for part in design))
    actions = action_from_design(tensors, scenario)
    np.testing.assert_allclose(actions.detach(), action_from_design(design, scenario), atol=1e-6)
    through = torch.autograd.grad(score(scenario, channels, actions).reward.sum(), tensors, materialize_grads=True)
    direct = torch.autograd.grad(
        score_design(scenario, channels, tensors).reward.sum(), tensors, materialize_grads=True
    )
    # Beams that are scaled to the budget lose the gradient along themselves.
    for found, expected in list(zip(through, direct, strict=True))[not action_layout(scenario).sets_power :]:
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * float(expected.abs().max()) + 1e-9)
