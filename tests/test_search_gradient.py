"""The search's own formulas and hand-derived gradient, against the model's score and autograd."""

import itertools

import numpy as np
import pytest
import torch

from agents.optimiser.lanes.notation import LANES, Arena
from agents.optimiser.outer_iteration import backward, forward
from agents.optimiser.phase_update import effective_channel
from agents.optimiser.precoding import invert
from agents.optimiser.reward import smooth_reward
from agents.optimiser.rounds import draw_of, nodes_of
from agents.optimiser.scaling import Scaling
from agents.optimiser.user_selection import select_users
from agents.optimiser.workspace import new_workspace
from polar_env import Design, Scenario, effective_channels, sample_channels, score_design
from polar_env.model.components import components_of

USERS, ANTENNAS = 3, 4
SHARP = 1e-9


def at_a_random_point(scenario, channels, *errors):
    """The search's tables, on NumPy, with other variables in each lane and hinges that are not smoothed."""
    scaling, rng = Scaling(scenario), np.random.default_rng(0)
    setting, nodes = scaling.setting, nodes_of(scaling.nodes)
    draw = draw_of(scaling.batch(channels, None, *errors or [None]), 0)
    work = new_workspace(Arena(LANES), USERS, ANTENNAS, 1, 0)
    point, users = work.point, work.users
    point.whole.data[:] = rng.uniform(0.2, 1.2, point.whole.data.shape)
    point.targets_real.data[:] += 3 * np.eye(USERS)[..., None]
    point.backoff.data[:] *= 0.3
    for angles, fixed, free in ((point.phases, nodes.phase, nodes.turns), (point.tilts, nodes.tilt, nodes.tilts)):
        angles.data[:] = np.where(free.data, angles.data, fixed.data)
    work.turns.data[:], work.beams.loading.data[:] = nodes.turns.data, rng.uniform(50, 500, (USERS, 1, LANES))
    work.channel.tilts.data[:] = np.exp(1j * point.tilts.data)
    users.active.data[:], users.headroom.data[:], users.widths.data[:] = 1, 1.2, SHARP
    effective_channel(setting, draw, point, work.channel)
    invert(setting, work.channel, work.beams)
    forward(setting, draw, point, work.channel, work.beams, users)
    return scaling, nodes, draw, work


def in_lanes(table):
    return np.moveaxis(table.data, 2, 0).squeeze(-1) if table.data.shape[1] == 1 else np.moveaxis(table.data, 2, 0)


def literal_design(scenario, channels, loading, real, imaginary, slacks, backoff, phases, tilts):
    """The design that the search's variables stand for, in torch, with a lane in each row."""
    parts, unit_w = components_of(scenario), scenario.noise_w + scenario.decoder_noise_w
    free = torch.tensor([parts.bs_polarization.tilts] * ANTENNAS + [parts.user_polarization.tilts] * USERS)
    pairs = torch.stack([4 * tilts * free, phases], -1)
    rows = effective_channels(scenario, channels, pairs).conj()
    scaled = rows * (scenario.max_power_w / unit_w) ** 0.5
    beams = (scaled.mH @ torch.linalg.solve(loading.diag_embed() + scaled @ scaled.mH, real + 1j * imaginary)).mT

    def bump(z):
        return (z / (1 + z * z / 4)) ** 2

    share = 1e-4 ** bump(backoff[..., None]) if parts.objective.scales_power else 1
    beams = beams * (share * scenario.max_power_w / (abs(beams) ** 2).sum((1, 2), keepdim=True)) ** 0.5
    received_w = (abs(rows @ beams.mT) ** 2).sum(-1) + scenario.noise_w
    if parts.receiver.switches_time:
        demand = 1.2 * scenario.harvest_threshold_w / parts.harvester.output_w(received_w)
    else:
        demand = 1.2 * parts.harvester.input_w(scenario.harvest_threshold_w) / received_w
    filling = 1 - demand
    return Design(beams, pairs, (filling + (filling**2 + 4 * bump(slacks) * demand) ** 0.5) / 2)


@pytest.mark.parametrize(
    ("objective", "receiver", "harvester", "polarization"),
    [
        *itertools.product(
            ["sum-rate", "min-rate", "energy-efficiency", "transmit-power"],
            ["power-splitting", "time-switching"],
            ["linear", "logistic"],
            ["adaptive", "amplitude-phase"],
        )
    ],
)
def test_the_value_is_the_score_and_the_gradient_is_autograds(objective, receiver, harvester, polarization):
    fields = {"objective": objective, "receiver": receiver, "harvester": harvester, "polarization": polarization}
    scenario = Scenario.load("indoor", num_users=USERS, antennas_x=2, antennas_z=2, **fields).varied(
        csi_uncertainty=0.1, rate_weight=[1, 2, 0.5], rate_threshold=[0.2, 1, 3], max_power_dbm=39
    )
    channels = sample_channels(scenario, 1, 0).astype(complex)
    scaling, nodes, draw, work = at_a_random_point(scenario, channels)
    value, by_beams = smooth_reward(scaling.setting, draw, work.users, work.point, work.gradient, SHARP, 1.0)
    backward(scaling.setting, nodes, draw, work, by_beams)

    variables = [torch.tensor(in_lanes(table), requires_grad=True) for table in work.point[1:]]
    loading, channels = torch.tensor(in_lanes(work.beams.loading)), torch.tensor(channels)
    reward = score_design(scenario, channels, literal_design(scenario, channels, loading, *variables)).reward
    accuracy = 1e-6 if harvester == "linear" else 1e-2  # The search reads a curve from a table.
    np.testing.assert_allclose(value.ravel(), reward.detach(), rtol=accuracy / 10)
    right = torch.autograd.grad(reward.sum(), variables, materialize_grads=True)
    for name, table, expected in zip(work.point._fields[1:], work.gradient[1:], right, strict=True):
        if name != "backoff" or scaling.setting.scales_power:
            np.testing.assert_allclose(in_lanes(table), expected, atol=accuracy * abs(expected).max(), err_msg=name)


@pytest.mark.parametrize("own_factor", [1, 3])
def test_under_an_error_it_plans_on_the_mean_powers_and_has_their_gradient(own_factor):
    scenario = Scenario.load("indoor", num_users=USERS, antennas_x=2, antennas_z=2, max_power_dbm=39)
    channels, rng = sample_channels(scenario, 1, 0).astype(complex), np.random.default_rng(1)
    variance = 2 * (abs(channels) ** 2).mean((2, 3, 4))
    scaling, nodes, draw, work = at_a_random_point(scenario, channels, variance, own_factor * variance)
    setting, point = scaling.setting, work.point

    loading, variables = torch.tensor(in_lanes(work.beams.loading)), map(torch.tensor, map(in_lanes, point[1:]))
    beams, phases, _ = (each.numpy() for each in literal_design(scenario, torch.tensor(channels), loading, *variables))
    errors = rng.normal(size=(20_000, *channels.shape, 2)) @ [1, 1j] * np.sqrt(variance / 2)[..., None, None, None]
    powers_w = (abs(effective_channels(scenario, channels + errors, phases).conj() @ beams.mT) ** 2).mean(0)
    signal_w = powers_w.diagonal(0, 1, 2)
    known_w = abs((effective_channels(scenario, channels, phases).conj() * beams).sum(-1)) ** 2
    expected_w = known_w + own_factor * (signal_w - known_w)
    np.testing.assert_allclose(in_lanes(work.users.signal) * scaling.unit_w, expected_w, rtol=0.03)
    np.testing.assert_allclose(
        in_lanes(work.users.interference) * scaling.unit_w, powers_w.sum(2) - signal_w, rtol=0.03
    )

    def reward():
        forward(setting, draw, point, work.channel, work.beams, work.users)
        return smooth_reward(setting, draw, work.users, point, work.gradient, SHARP, 1.0)

    before, by_beams = reward()
    backward(setting, nodes, draw, work, by_beams)
    step = 1e-7 * rng.normal(size=point.whole.data.shape)
    step[2 * USERS * USERS + USERS] = 0  # The sum-rate does not set the power.
    expected = (work.gradient.whole.data * step).sum(0)
    point.whole.data[:] += step
    np.testing.assert_allclose((reward()[0] - before)[0], expected, rtol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_it_selects_users_as_a_literal_greedy_search_does(seed):
    fields = {"antennas_x": 2, "antennas_z": 2, "rician_db": 25, "rate_threshold": 0, "max_power_dbm": 5 * seed}
    scenario = Scenario.load("indoor", num_users=USERS, rate_weight=[1, 2, 0.5], **fields)
    scaling, _, draw, work = at_a_random_point(scenario, sample_channels(scenario, 1, seed))
    factors = Arena(LANES).table(USERS, 1, "float64")
    factors.data[:] = np.random.default_rng(seed).uniform(0.5, 2, factors.data.shape)
    select_users(scaling.setting, draw, work, factors, 1.0)
    for gram, own, found in zip(
        in_lanes(work.channel.gram), in_lanes(factors), in_lanes(work.initial.service), strict=True
    ):

        def value(served, gram=gram, weights=own * scenario.rate_weights):
            errors = np.linalg.inv(np.eye(len(served)) + gram[np.ix_(served, served)] / USERS).diagonal().real
            return weights[served] @ np.log2(1 + (1 / errors - 1) * USERS / len(served))

        served = []
        while rest := [[*served, k] for k in range(USERS) if k not in served]:
            if served and value(max(rest, key=value)) < value(served):
                break
            served = max(rest, key=value)
        assert found.nonzero()[0].tolist() == sorted(served)
