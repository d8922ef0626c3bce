"""Fast code is told of every field, component and parameter that it has not listed."""

import pytest

import polar_env
from polar_env import InputError, Scenario
from polar_env.model.harvesters import HARVESTERS
from polar_env.model.support import DRAW_FIELDS, HARVESTER_FIELDS, PAPER_FIELDS, SLOT_FIELDS, Support

PAPER = (*DRAW_FIELDS, *PAPER_FIELDS)


class Lossy(Scenario):
    loss_db: float = 0.0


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
    assert support.lacks(Lossy(num_users=2)) is None
    assert support.lacks(Lossy(loss_db=3).replace(slots=2).one_step()) == "loss_db=3.0"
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
