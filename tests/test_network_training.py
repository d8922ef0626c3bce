"""What the trainer offers any network: a spread of scenarios, a loss of its own, SOAP, and caps on the gradient."""

import runpy
import shutil

import pandas as pd
import pytest
import torch
from helpers import DATA
from torch import nn

import agents
from agents.training.gradient_cap import capped
from agents.training.soap import Soap
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario
from polar_env.model.encoding import action_size

SMALL = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
RECIPE = {"iterations": 12, "batch_size": 4, "validation_episodes": 2}


class Level(nn.Module):
    """Every number of its action is one parameter. Another is moved by its own loss alone."""

    built = []  # noqa: RUF012

    def __init__(self, scenario):
        super().__init__()
        self.level, self.guess = nn.Parameter(torch.tensor(0.3)), nn.Parameter(torch.tensor(0.0))
        self.size = action_size(scenario)
        self.built.append(scenario)

    def forward(self, observations):
        return self.level.expand(len(observations), self.size)

    def extra_loss(self, channels):
        return (self.guess - channels.abs().mean().log()) ** 2


class Tied(Level):
    def __init__(self, scenario):
        super().__init__(scenario)
        self.each = nn.Parameter(torch.zeros(scenario.num_users))


class Overflowing(Level):
    def forward(self, observations):
        return super().forward(observations) + (0 * self.level).sqrt()


def stop(row):
    raise KeyboardInterrupt


@pytest.mark.parametrize("scenario", [SMALL, SMALL.replace(estimation_nmse_db=-5)])
def test_a_spread_trains_the_same_parameters_on_scenarios_that_are_observed_alike(scenario):
    Level.built.clear()
    weights = Checkpoint.read(agents.train(Level, scenario, "run", spread=True, spread_share=0.999, **RECIPE)).tensors
    assert weights["guess"] == pytest.approx(-12 * 0.001, rel=0.1)  # Adam's steps, all towards a negative logarithm.
    assert len({each.num_users for each in Level.built}) > 4
    assert {each.observes_estimate for each in Level.built} == {scenario.observes_estimate}
    for other in (Scenario.load("dense"), Scenario.load("pilots")):
        notes = agents.make(Level, other, checkpoint="run").checkpoint_notes
        assert bool(notes) == (other.observes_estimate != scenario.observes_estimate)


def test_a_networks_own_loss_counts_in_rollouts_too():
    timed = SMALL.replace(slots=4)
    weights = Checkpoint.read(agents.train(Level, timed, "run", horizon=2, **RECIPE | {"iterations": 3})).tensors
    assert weights["guess"] == pytest.approx(-6 * 0.001, rel=0.1)


def test_a_gradient_that_is_not_finite_leaves_the_weights_alone():
    weights = Checkpoint.read(agents.train(Overflowing, SMALL, "run", max_gradient_norm=1, **RECIPE)).tensors
    assert weights["level"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("network", "scenario", "settings", "words"),
    [
        (Tied, SMALL, {"spread": True}, "same parameters at every size"),
        (Level, "office", {"spread": True}, "one-step scenarios"),
        (Level, SMALL, {"spread_share": 0.5}, "no effect without spread"),
    ],
)
def test_a_spread_that_cannot_work_is_refused(network, scenario, settings, words):
    with pytest.raises(InputError, match=words):
        agents.train(network, scenario, "run", **settings, **RECIPE)


def test_the_cap_keeps_directions_and_ignores_draws_with_no_gradient():
    x = torch.ones(6, 2, requires_grad=True)
    (capped(x, 2) * torch.tensor([[0, 0], [0, 0], [0, 0], [3, 4], [0, 1], [600, -800]])).sum().backward()
    torch.testing.assert_close(x.grad[3:], torch.tensor([[3.0, 4], [0, 1], [6, -8]]))
    assert not x.grad[:3].any()


def test_soap_is_adam_in_the_gradients_own_basis():
    """Gradients that are diagonal in some fixed basis move those singular values as Adam would."""
    generator = torch.Generator().manual_seed(0)
    left, right = torch.linalg.qr(torch.randn(2, 3, 3, generator=generator, dtype=torch.float64)).Q
    weight, values = torch.zeros(3, 3, dtype=torch.float64), torch.zeros(3, dtype=torch.float64)
    mean = square = 0 * values
    optimiser = Soap([weight], lr=0.1)
    for step in range(1, 30):
        sizes = torch.tensor([1.0, -4, 16]) * (1 + torch.rand(3, generator=generator, dtype=torch.float64))
        weight.grad = left * sizes @ right.T
        optimiser.step()
        mean, square = 0.95 * mean + 0.05 * sizes, square + (sizes**2 - square) / step
        values = values - 0.1 * mean / square.sqrt()
    torch.testing.assert_close(weight, left * values @ right.T, atol=0.005, rtol=0)


def test_every_seed_validates_on_the_same_draws():
    frozen = RECIPE | {"iterations": 1, "learning_rate": 1e-12}
    for seed in (0, 1):
        agents.train(Level, SMALL, f"run{seed}", seed=seed, **frozen)
    first, second = (pd.read_csv(f"run{seed}/curve.csv").iloc[0] for seed in (0, 1))
    assert first["validation_reward"] == second["validation_reward"]
    assert first["training_reward"] != second["training_reward"]


@pytest.mark.parametrize("version", [3, 4])
def test_a_stored_run_goes_on_with_the_validation_draws_that_it_began_with(version):
    """These runs have seed 1, and a rate so low that only other draws could change the validation reward."""
    run = shutil.copytree(DATA / f"formats/seeded-run-v{version}", "run")
    settings = {"iterations": 3, "validate_every": 1, "validation_episodes": 4, "learning_rate": 1e-12, "seed": 1}
    network = runpy.run_path(str(DATA / "formats/network.txt"), run_name="net")["Net"]
    with pytest.raises(KeyboardInterrupt):
        agents.train(network, SMALL.replace(num_users=1, antennas_x=1), run, report=stop, **settings)
    agents.train(network, SMALL.replace(num_users=1, antennas_x=1), run, **settings)
    rewards = pd.read_csv("run/curve.csv")["validation_reward"].tolist()
    assert rewards == pytest.approx([rewards[0]] * 3, rel=1e-5)
