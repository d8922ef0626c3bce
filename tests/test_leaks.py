"""Training, validation and test draws stay apart, and a checkpoint knows the draws that it has seen."""

from pathlib import Path

import numpy as np
import pytest
import torch

import agents
from agents.training.weights_file import Checkpoint
from polar_env import ChannelFile, Scenario, evaluate, sample_channels
from polar_env.data.seen import SeenDraws

SMALL = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
FLAGS = "--scenario indoor --num-users 2 --antennas-x 2 --antennas-z 1"
RECIPE = {"iterations": 4, "validate_every": 2, "validation_episodes": 8, "batch_size": 8}


def test_two_files_share_draws_only_with_one_seed(cli):
    seeds = [cli(f"channels {FLAGS} --draws 30 --out {name}.npy")[1].split()[-1] for name in "ab"]
    assert not set(np.load("a.npy").ravel()) & set(np.load("b.npy").ravel())
    assert cli(f"channels {FLAGS} --draws 10 --seed {seeds[0]} --out again.h5")[0] == 0
    np.testing.assert_array_equal(ChannelFile("again.h5", SMALL).read(slice(None)), np.load("a.npy")[:10])


@pytest.mark.parametrize("preset", ["paper", "indoor", "dense"])
def test_draws_are_recognised_in_every_disguise(preset):
    draws = sample_channels(preset, 700, 0)
    seen, copies = SeenDraws.of(np.array_split(draws[:500], 3)), draws[499:399:-1]
    halved = (copies * 1e4).view(np.float32).astype(np.float16).astype(np.float64).view(complex) / 1e4
    for disguised in (copies, copies.astype(complex) / 3 * 3, halved, copies * 0.1, copies[:, ::-1]):
        assert seen.count(np.concatenate([disguised, draws[500:]])) == 100


@pytest.mark.parametrize(
    "fields",
    [
        {"num_users": 1, "antennas_x": 1, "antennas_z": 1},
        {"num_users": 1, "rician_db": 100},
        {"rician_db": 40, "x_range_m": (1, 1), "y_range_m": (5, 5), "z_range_m": (0, 0)},
    ],
)
def test_fresh_draws_that_look_alike_are_not_taken_for_copies(fields):
    draws = sample_channels(Scenario(**fields), 4000, 0)
    draws[::10] = 0
    seen = SeenDraws.of([draws[:3000]])
    assert (seen.count(draws[:3000]), seen.count(draws[3000:])) == (2700, 0)


def test_a_stored_sketch_keeps_its_meaning():
    """Checkpoints hold these numbers, so they may never change. The second is a draw of NumPy's frozen generator."""
    draw = np.zeros((1, 1, 1, 2, 2))
    draw.flat[0] = 1e-4
    np.testing.assert_allclose(SeenDraws.of([draw]).sketches[0, :2], [-4, 1.7640524], rtol=1e-6)


def test_a_checkpoint_remembers_its_files_through_fine_tuning():
    first, second, fresh = np.split(sample_channels(SMALL, 90, 0), 3)
    np.save("first.npy", first), np.save("second.npy", second)
    agents.train("dnn", SMALL, "a", channels="first.npy", **RECIPE)
    agents.train("dnn", SMALL, "b", checkpoint="a", **RECIPE)
    agents.train("dnn", SMALL, "c", checkpoint="b", channels="second.npy", **RECIPE)
    known = [agents.make("dnn", SMALL, checkpoint=run).trained_on for run in "abc"]
    assert [[seen.count(draws) for draws in (first, second, fresh)] for seen in known] == [
        [30, 0, 0],
        [30, 0, 0],
        [30, 30, 0],
    ]
    assert Checkpoint.read(agents.train("dnn", SMALL, "d", **RECIPE)).trained_on is None


@pytest.mark.parametrize("scenario", [SMALL, SMALL.replace(slots=3, fading_correlation=0.5)], ids=["draws", "episodes"])
@pytest.mark.parametrize("from_file", [False, True])
def test_training_validation_and_evaluation_never_meet(scenario, from_file):
    shown = {True: [], False: []}

    class Spy(torch.nn.Linear):
        def __init__(self, scenario):
            super().__init__(34, 18)

        def forward(self, observations):
            if observations[:, :32].min() < 0:  # The probes at the start hold no channels.
                shown[self.training] += [row.numpy().tobytes() for row in observations[:, :34].detach()]
            return super().forward(observations[:, :34]).tanh()

    draws = sample_channels(SMALL, 40 * scenario.slots, 5).reshape(40, scenario.slots, 2, 2, 2, 2)
    np.save("g.npy", draws if scenario.sequential else draws[:, 0])
    agents.train(Spy, scenario, "run", channels=Path("g.npy") if from_file else None, **RECIPE)
    trained, validated, shown[False] = shown[True], shown[False], []
    agent = agents.make(Spy, scenario, checkpoint="run")
    evaluate({"spy": agent}, scenario, 8)
    assert len(trained) == 32 * scenario.slots and (from_file or len(set(trained)) == len(trained))
    assert len(validated) == 2 * len(set(validated)) == 2 * (4 if from_file else 8) * scenario.slots
    assert shown[False] and not set(trained) & set(validated) and not set(shown[False]) & {*trained, *validated}
