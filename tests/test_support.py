"""Fast code is told of every field, component and parameter that it has not listed."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import WithFeederLoss, score_feeder_loss

import polar_env
from polar_env import ENV_ID, PRESETS, SEQUENTIAL_ID, Compact, InputError, PerUser, Scenario
from polar_env.envs import quick_score
from polar_env.envs.render import panels
from polar_env.model.harvesters import HARVESTERS
from polar_env.model.support import DRAW_FIELDS, HARVESTER_FIELDS, PAPER_FIELDS, SLOT_FIELDS, Support

PAPER = (*DRAW_FIELDS, *PAPER_FIELDS)


def test_a_field_that_is_not_listed_must_be_at_its_default():
    support = Support(*PAPER)
    assert support.lacks(Scenario(num_users=2, csi_uncertainty=0.1)) is None
    assert support.lacks(Scenario(receiver="time-switching")) == "receiver=time-switching"
    assert support.lacks(Scenario(slots=4)) == "slots=4"
    assert Support(*PAPER, *SLOT_FIELDS, "user_gain_db").lacks(Scenario.load("office")) is None
    with pytest.raises(InputError, match="wmmse does not handle phase_bits=2; gradient-ascent and multistart do"):
        support.require(Scenario(phase_bits=2), "wmmse")


def test_a_new_field_is_caught_however_it_was_added():
    support = Support(*Scenario.model_fields)
    assert support.lacks(WithFeederLoss(num_users=2)) is None
    assert support.lacks(WithFeederLoss(feeder_loss_db=3).replace(slots=2).one_step()) == "feeder_loss_db=3.0"
    assert support.lacks(Scenario().model_copy(update={"loss_db": 3})) == "loss_db=3"


@pytest.mark.parametrize("field", ["polarization", "bs_polarization", "user_polarization"])
def test_the_kinds_of_polarization_hold_for_each_end(field):
    support = Support(*PAPER, polarization=("adaptive", "slant"))
    assert support.lacks(Scenario(**{field: "slant"})) is None
    assert support.lacks(Scenario(**{field: "linear"})) == f"{field}=linear"


def test_parameters_follow_their_component(monkeypatch):
    class Half:
        def __init__(self, scenario, share=0.5):
            self.output_w = lambda input_w: share * input_w

    monkeypatch.setattr(HARVESTERS, "entries", dict(HARVESTERS.entries))
    polar_env.register_harvester("half", Half)
    scenario = Scenario(harvester="half", share=0.25)
    assert Support(*HARVESTER_FIELDS).lacks(scenario) is None
    assert Support(harvester=lambda parts: parts.harvester.is_linear).lacks(scenario) is None
    assert Support(harvester=lambda parts: not parts.harvester.is_linear).lacks(scenario) == "harvester=half"
    assert Support(harvester=("linear", "logistic")).lacks(scenario) == "harvester=half"
    assert Support(harvester=("half",)).lacks(scenario) == "share=0.25"
    assert Support(harvester=("half",)).lacks(Scenario(harvester="half")) is None


@pytest.mark.parametrize("count", [None, 3])
@pytest.mark.parametrize(("name", "preset"), [(ENV_ID, "indoor"), (SEQUENTIAL_ID, "office")])
def test_the_envs_take_the_plain_score_under_a_new_field(name, preset, count, monkeypatch):
    score_feeder_loss(monkeypatch)
    steps = []
    for scenario in (WithFeederLoss(**PRESETS[preset], feeder_loss_db=6), Scenario.load(preset, max_power_dbm=24)):
        env = gym.make(name, scenario=scenario) if count is None else gym.make_vec(name, count, scenario=scenario)
        env.reset(seed=0)
        steps.append(env.step(np.random.default_rng(0).uniform(-1, 1, env.action_space.shape)))
    (_, reward, *_, info), (_, expected, *_, at_less_power) = steps
    np.testing.assert_allclose(reward, expected, atol=1e-3)
    np.testing.assert_allclose(info["harvested_w"], at_less_power["harvested_w"], rtol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_gets_the_compiled_score(preset):
    assert quick_score.SUPPORT.lacks(Scenario.load(preset)) is None


@pytest.mark.parametrize("form", [Compact, PerUser])
def test_the_forms_refuse_a_new_field(form):
    with pytest.raises(InputError, match=r"do not handle feeder_loss_db=6.*; use the full form"):
        form(gym.make(ENV_ID, scenario=WithFeederLoss(feeder_loss_db=6)))
    env = form(gym.make(ENV_ID, scenario=WithFeederLoss()))
    env.reset(seed=0)
    with pytest.raises(InputError, match="do not handle feeder_loss_db"):
        env.reset(options={"feeder_loss_db": 6})


def test_a_frame_has_no_beam_patterns_under_a_new_field(monkeypatch):
    drawn = []
    monkeypatch.setattr(panels, "beams", lambda axes, scenario, *rest: drawn.append(scenario.feeder_loss_db))
    for loss_db in (0, 6):
        env = gym.make(ENV_ID, scenario=WithFeederLoss(feeder_loss_db=loss_db), render_mode="rgb_array").unwrapped
        env.reset(seed=0)
        env.step(env.action_space.sample())
        assert env.render().shape == (600, 960, 3)
    assert drawn == [0]
