"""`antenna_power_dbm`, against scores from an implementation that shares no code with ours."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import DATA, literal_score, random_problem

from polar_env import (
    ENV_ID,
    SEQUENTIAL_ID,
    Design,
    InputError,
    Scenario,
    action_from_design,
    design_from_action,
    sample_channels,
    score,
    score_design,
)
from polar_env.model.encoding import action_size


@pytest.fixture(params=["antenna-limit", "antenna-limit-least-power"])
def case(request):
    with np.load(DATA / "antenna-limit.npz") as saved:
        known = {key.split(".")[1]: saved[key] for key in saved.files if key.split(".")[0] == request.param}
    return Scenario.load(str(known["scenario"]), **json.loads(str(known["overrides"]))), known


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_the_score_is_right(case, convert):
    scenario, known = case
    outcome = score(scenario, convert(known["channels"]), convert(known["actions"]))
    for name in ("reward", "objective", "rates"):
        np.testing.assert_allclose(getattr(outcome, name), known[name], atol=1e-4)
    np.testing.assert_allclose(outcome.harvested_w, known["harvested_w"], rtol=1e-4)


def test_the_envs_are_right(case):
    scenario, known = case
    for name, slots in ((ENV_ID, 1), (SEQUENTIAL_ID, 2)):
        channels = known["channels"] if slots == 1 else known["channels"][:, None].repeat(slots, 1)
        single, vector = (
            gym.make(name, scenario=scenario, slots=slots),
            gym.make_vec(name, 4, scenario=scenario, slots=slots),
        )
        for env, rows in ((single, 1), (vector, slice(None))):
            env.reset(options={"channels": channels[rows]})
            np.testing.assert_allclose(env.step(known["actions"][rows])[1], known["reward"][rows], atol=1e-4)


@pytest.mark.parametrize("seed", range(16))
def test_any_problem_matches_the_literal_formula_and_its_designs_survive_encoding(seed):
    scenario = random_problem(seed)
    scenario = scenario.replace(antenna_power_dbm=scenario.max_power_dbm - 3 * seed)
    channels = sample_channels(scenario, 3, seed)
    actions = np.random.default_rng(seed).uniform(-1, 1, (3, action_size(scenario)))
    expected = [literal_score(scenario, *each)[0] for each in zip(channels, actions, strict=True)]
    design = design_from_action(scenario, actions)
    for outcome in (
        score(scenario, channels, actions),
        score_design(scenario, channels, design),
        score(scenario, channels, action_from_design(design, scenario)),
    ):
        np.testing.assert_allclose(outcome.reward, expected, atol=1e-3)


def test_the_gradient_passes_through_the_limit_and_silence_sends_nothing():
    scenario = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1, antenna_power_dbm=20)
    channels = torch.tensor(sample_channels(scenario, 1, 0), dtype=torch.complex128)
    actions = torch.tensor(np.random.default_rng(0).uniform(-0.9, 0.9, (1, 18)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: score(scenario, channels, each).reward, actions)
    silent = score(scenario, channels, torch.zeros(1, 18))
    assert silent.transmit_w == 0 and silent.reward.isfinite()


def test_a_design_over_the_limit_is_refused():
    scenario, beams = Scenario(antenna_power_dbm=20), np.zeros((4, 16), complex)
    beams[:, 3] = 0.2
    with pytest.raises(InputError, match=r"sends 0\.16 W, over one antenna's limit of 0\.1 W"):
        score_design(scenario, sample_channels(scenario, 1, 0), Design(beams, np.zeros((20, 2)), np.ones(4)))


def test_a_scenario_stored_without_the_field_is_the_same_scenario():
    stored = Scenario.load("indoor").model_dump(mode="json", exclude={"antenna_power_dbm"})
    assert Scenario.stored(stored).preset == "indoor"
