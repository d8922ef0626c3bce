"""The whole network, from observations to actions. It is written, and trained, as a user's own would be."""

from typing import Any

import torch
from torch import Tensor, nn

from agents.polar_gnn.beams import Draws
from agents.polar_gnn.estimator import MOST_SNR, Estimator
from agents.polar_gnn.layers import for_tensors, squared
from agents.polar_gnn.optimiser import Choice, Optimiser
from agents.polar_gnn.tracker import Sounder, Tracker
from polar_env import Design, InputError, Scenario, budgets, channels_from_observation
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.estimation import pilots_of

MOST_ESTIMATED_ANTENNAS = 256
RETRY_LAYERS, RETRY_STARTS = 16, 8
DEEP_LAYERS, DEEP_SHARE = 10, 0.3
"""This share of the training steps has at least so many layers, so that the weights serve more than one depth."""
FEASIBLE_BONUS = 0.25
"""The reward that it gives up for a design that meets every threshold."""


def default_layers(scenario: Scenario) -> int:
    """More with more users, or with an estimate; few when each slot goes on from the last."""
    least = 8 if scenario.observes_estimate else 5
    return 4 if scenario.sounding == "one-round" else min(max(2 + 3 * scenario.num_users // 4, least), 12)


def default_starts(scenario: Scenario) -> int:
    """One for each user beyond four. Up to there, the two circular polarizations, or under an error the better one."""
    return min(scenario.num_users, 16) if scenario.num_users > 4 else 1 if scenario.observes_estimate else 2


class PolarGnn(nn.Module):
    """An estimator, if the channel is not known, and then the optimiser from one or more starting polarizations.

    With neither `layers` nor `starts`, a known one-step channel is solved again with more of both if a threshold is
    missed or the users outnumber the antennas. Training always takes one start.
    """

    problem: Any

    def __init__(self, scenario: Scenario, layers: int | None = None, starts: int | None = None) -> None:
        super().__init__()
        self.scenario, self.problem, self.pilots = scenario, equivalent_problem(scenario), pilots_of(scenario)
        self.tracks, users = scenario.sounding == "one-round", scenario.num_users
        if scenario.observes_estimate and scenario.num_antennas > MOST_ESTIMATED_ANTENNAS:
            raise InputError(f"polar-gnn estimates channels of up to {MOST_ESTIMATED_ANTENNAS} antennas")
        if self.tracks and (starts or scenario.bs_polarization == "dual"):
            raise InputError("under sounding=one-round, polar-gnn takes neither starts nor bs_polarization=dual")
        self.optimiser = Optimiser(self.problem.scenario)
        self.estimator = Estimator(scenario if scenario.observes_estimate else Scenario())
        self.tracker, self.sounder = Tracker(scenario), Sounder(scenario)
        if starts and not self.optimiser.polarizations.turns:
            raise InputError("starts has no effect where neither end turns its polarization")
        self.layers = int(layers or default_layers(scenario))
        self.most_starts = max(1, budgets.CHUNK // (32 * users * max(scenario.num_antennas, users)))
        self.starts = int(starts or min(default_starts(scenario), self.most_starts))
        self.retries = not (layers or starts or scenario.observes_estimate or scenario.sequential)

    def reset(self) -> None:
        """Begin new episodes."""
        self.tracker.memory = None

    def forward(self, observations: Tensor) -> Tensor:
        scenario, users = self.scenario, self.scenario.num_users
        channels = for_tensors(channels_from_observation)(scenario, observations)
        storage = observations.new_zeros(len(observations), users, 2)
        if scenario.sequential:
            kept = storage.new_tensor([scenario.battery_slots > 0, scenario.buffer_slots > 0])
            storage = (observations[:, -2 * users :].unflatten(1, (2, users)).mT - 0.5) * kept
        if self.tracks:
            return self.track(channels, storage)
        draws = self.optimiser.scaled(*self.estimate(channels))
        if torch.is_grad_enabled():
            is_deep = self.training and self.retries and torch.rand(()) < DEEP_SHARE
            return self.action(self.solve(draws, storage, max(self.layers, DEEP_LAYERS * int(is_deep)), 1))
        choice = self.solve(draws, storage, self.layers, self.starts)
        hard = ~choice.feasible | (users > draws.channels.shape[-1])
        if self.retries and hard.any():
            again = self.solve(draws.rows(hard), storage[hard], RETRY_LAYERS, min(RETRY_STARTS, self.most_starts))
            for part, better in zip(choice, best([Choice(*(x[hard] for x in choice)), again], 1), strict=True):
                part[hard] = better
        return self.action(choice)

    def extra_loss(self, channels: Tensor) -> Tensor | float:
        """The true channels' negative log-likelihood about the last estimate, for an error of unknown variance."""
        if not self.scenario.observes_estimate:
            return 0.0
        if self.tracks:  # Most polarizations are never sounded, so only those of the design count.
            error = (self.mean - self.problem.channels(channels)).flatten(3).mT
            return (squared((self.used * error).sum(2)).mean(2) + 1e-30).log().sum(1).mean() / 2
        return (squared(self.mean - channels).mean((2, 3, 4)) + 1e-30).log().sum(1).mean()

    def noise(self, channels: Tensor) -> Tensor:
        """[n, K, 1, 1, 1]: the variance of an observed entry's noise, kept within what single precision can filter."""
        power = squared(channels.detach()).mean((2, 3, 4), keepdim=True)
        share = 1 / (1 + 10 ** (-(self.scenario.estimation_nmse_db or 0) / 10))
        return (power / MOST_SNR + 1e-30).clamp(min=self.pilots.noise_variance if self.pilots else share * power)

    def estimate(self, channels: Tensor) -> tuple[Tensor, Tensor | None]:
        """The plain problem's mean channels, and their error as `Draws` has it."""
        if not self.scenario.observes_estimate:
            return self.problem.channels(channels), None
        noise = self.noise(channels)
        mean, error = self.estimator(channels * noise.rsqrt())
        self.mean = mean * noise.sqrt()
        if self.scenario.bs_polarization == "dual":
            error = torch.kron(error.contiguous(), torch.eye(2, device=channels.device))
        return self.problem.channels(self.mean), self.problem.variance(noise) * error[:, :, None]

    def solve(self, draws: Draws, storage: Tensor, layers: int, starts: int) -> Choice:
        """Each draw's best design from so many starts."""
        angles, strict = self.optimiser.first_angles(draws, starts), starts > 2 and draws.error is None
        if (starts := angles.shape[1]) > 1:
            index = torch.arange(len(angles), device=angles.device).repeat_interleave(starts)
            draws, storage = draws.rows(index), storage[index]
        return best(self.optimiser(draws, storage, angles.flatten(0, 1), layers, strict), starts)

    def track(self, channels: Tensor, storage: Tensor) -> Tensor:
        """One slot of one-round sounding: filter, design near what was sounded, and choose the next pilots."""
        optimiser, sounder, polarizations = self.optimiser, self.sounder, self.optimiser.polarizations
        most = budgets.COVARIANCES // (128 * self.scenario.num_users * self.scenario.num_antennas**2)
        if len(channels) > most:
            raise InputError(f"polar-gnn tracks at most {most} episodes of this size at once, got {len(channels)}")
        if self.tracker.memory is None or sounder.slot == self.scenario.slots:
            self.tracker.memory, self.unit = None, self.problem.variance(self.noise(channels))
            sounder.begin(polarizations, len(channels))
        if len(channels) != len(sounder.sounded):
            raise InputError(f"polar-gnn is in the middle of {len(sounder.sounded)} episodes; call reset() first")
        weights = polarizations.weights(sounder.sounded)
        seen = self.problem.channels(channels) * self.unit.rsqrt()
        mean, error = self.tracker(self.estimator, seen, weights, sounder.slot)
        draws = optimiser.scaled(mean, error)
        draws = draws._replace(gains_w=draws.gains_w * self.unit.flatten(1))
        (choice,) = optimiser(draws, storage, sounder.start, self.layers)
        self.mean, self.used = mean * self.unit.sqrt(), polarizations.weights(choice.angles.detach())
        sounder(polarizations, draws, choice.angles, optimiser.first_angles(draws, 1)[:, 0])
        return self.action(choice, sounder.sounded)

    def action(self, choice: Choice, pilots: Tensor | None = None) -> Tensor:
        """Encode a design, and the angles of the next pilots."""
        as_phases = self.optimiser.polarizations.as_phases
        design = for_tensors(Design)(choice.beams, as_phases(choice.angles), choice.splits)
        return self.problem.action(design, None if pilots is None else as_phases(pilots))


def best(choices: list[Choice], starts: int) -> Choice:
    """For each draw, the best of its rows in all the choices. Each has `starts` rows for a draw, side by side."""
    fields = zip(*choices, strict=True)
    rows = Choice(*(torch.cat([x.unflatten(0, (-1, starts)) for x in parts], 1) for parts in fields))
    index = (rows.reward + FEASIBLE_BONUS * rows.feasible).argmax(1)
    return Choice(*(x[torch.arange(len(index), device=index.device), index] for x in rows))
